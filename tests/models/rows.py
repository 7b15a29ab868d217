"""A small layout with every kind of slot, and rows whose labels can be learned."""

import numpy as np

from rankloom.config.model import Model
from rankloom.config.training import Training
from rankloom.data.tensors import list_chunks, write_tensors
from rankloom.models.features.layout import Layout, Slot
from rankloom.models.ranker import Ranker
from rankloom.models.tasks import TaskSpec


def slot(name, group, kind, id_columns, dense_columns, first_row, rows, attends_to=None):
    return Slot(**locals())


LAYOUT = Layout(
    slots=(
        slot("user", "user", "id", 1, 0, 1, 10),
        slot("hour", "context", "number", 1, 1, 11, 4),
        slot("recent", "user", "sequence", 3, 0, 15, 10, "item"),
        slot("item", "item", "id", 1, 0, 15, 10),
        slot("tags", "item", "tags", 2, 0, 25, 5),
        slot("picture", "item", "vector", 0, 2, 0, 0),
    )
)
TASKS = (
    TaskSpec(name="click"),
    TaskSpec(name="buy", parents=["click"], chained_to="click"),
    TaskSpec(
        name="spend",
        kind="regression",
        parents=["click"],
        chained_to="click",
        mean=100,
        std=20,
        low=0,
        high=200,
    ),
)


def make_ranker(tasks=TASKS, training=None, layout=LAYOUT, **settings):
    small = {"embedding_dim": 4, "expert_units": [16], "tower_units": [12], "members": 1}
    plain = {"dropout": 0, "id_dropout": 0, "task_experts": 1, "shared_experts": 2, "levels": 2}
    return Ranker(layout, tasks, Model(**small | plain | settings), training or Training())


def make_rows(count, seed=0):
    """Click follows the item and the hour, buy the user, and spend the picture."""
    random = np.random.default_rng(seed)

    def ids(first, last, columns=1, padded=0.0):
        values = random.integers(first, last + 1, (count, columns))
        return values * (random.random(values.shape) >= padded)

    user, item = ids(2, 10), ids(16, 24)
    hour, picture = random.normal(size=(count, 1)), random.normal(size=(count, 2))
    click = 3 * (item[:, 0] % 2 - 0.5) + hour[:, 0] > random.logistic(size=count)
    buy = 4 * (user[:, 0] % 2 - 0.5) > random.logistic(size=count)
    spend = 100 + 20 * picture[:, 0]
    masks = np.stack([np.ones(count), click, click], 1).astype(np.float32)
    return {
        "request_ids": np.hstack([user, ids(12, 14), ids(16, 24, 3, 0.4)]).astype(np.int32),
        "item_ids": np.hstack([item, ids(26, 29, 2, 0.4)]).astype(np.int32),
        "request_dense": hour.astype(np.float32),
        "item_dense": picture.astype(np.float32),
        "labels": np.stack([click, buy, spend], 1).astype(np.float32) * masks,
        "masks": masks,
        "weights": np.ones(count, np.float32),
    }


def write_rows(folder, *counts, seed=0):
    for number, count in enumerate(counts):
        write_tensors(folder / f"{number}.arrow", make_rows(count, seed + number))
    return list_chunks(folder)
