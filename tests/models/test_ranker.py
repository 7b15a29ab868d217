import types
from typing import get_args

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

from rankloom.config.model import ModelType
from rankloom.config.training import Training
from rankloom.errors import InputError
from rankloom.models import task_heads
from rankloom.models.features.layout import Layout
from rankloom.models.heads import Head, head_of
from rankloom.models.layers.dense import joined
from rankloom.models.multitask import ARCHITECTURES, Architecture
from rankloom.models.tasks import TaskSpec
from rankloom.serving.graph.constants import freeze
from tests.models.rows import LAYOUT, TASKS, make_ranker, make_rows, slot

ROWS = make_rows(300)
EPOCH = tf.constant(0.0)


def with_tasks(**changes):
    return [task.model_copy(update=changes.get(task.name, {})) for task in TASKS]


def loss_and_gradients(ranker, rows):
    with tf.GradientTape() as tape:
        loss = ranker.batch_loss(rows, EPOCH)
    gradients = tape.gradient(loss, ranker.trainable_weights)
    return loss.numpy(), [tf.convert_to_tensor(gradient).numpy() for gradient in gradients]


def test_every_type_in_the_config_has_an_architecture():
    assert set(get_args(ModelType)) == {*ARCHITECTURES, "custom", "hrl_rec"}


@pytest.mark.parametrize(
    "settings",
    [{"type": name} for name in ARCHITECTURES] + [{"cross_layers": 2}, {"members": 2}],
    ids=str,
)
def test_scoring_by_request_equals_scoring_each_row_alone(settings):
    ranker = make_ranker(**settings)
    ranker.table.assign(ranker.table * 50)
    items = make_rows(6)
    requests = {name: items[name][:2] for name in ("request_ids", "request_dense")}
    flat = items | {name: np.repeat(array, 3, axis=0) for name, array in requests.items()}
    grouped = ranker(items | requests)
    np.testing.assert_allclose(grouped, ranker(flat, training=True), rtol=1e-4)
    alone = ranker({name: array[4:5] for name, array in flat.items()})
    np.testing.assert_allclose(grouped[4:5], alone, rtol=1e-4)
    assert ranker({name: array[:0] for name, array in flat.items()}).shape == (0, 3)


@pytest.mark.parametrize("kind", ["ple", "ml_mmoe", "sluice"])
def test_frozen_weights_predict_the_same(kind):
    ranker, rows = make_ranker(type=kind, cross_layers=1), make_rows(6)
    before, count = ranker(rows), len(ranker.weights)
    freeze(ranker)
    traced = tf.function(lambda: ranker(rows)).get_concrete_function()
    np.testing.assert_allclose(traced(), before, rtol=1e-5)
    assert len(traced.variables) < count / 2


@pytest.mark.parametrize(
    "only", [slot("a", "user", "id", 1, 0, 1, 30), slot("a", "item", "vector", 0, 2, 0, 0)]
)
def test_a_single_feature_is_enough(only):
    layout = Layout(slots=[only])
    rows = dict(ROWS)
    for side in ("request", "item"):
        rows[f"{side}_ids"] = rows[f"{side}_ids"][:, : layout.id_width(side)]
        rows[f"{side}_dense"] = rows[f"{side}_dense"][:, : layout.dense_width(side)]
    ranker = make_ranker(layout=layout)
    traced = tf.function(ranker, autograph=False)(rows)
    np.testing.assert_allclose(traced, ranker(rows, training=True), rtol=1e-4)
    assert np.std(traced, axis=0).all() and np.isfinite(ranker.batch_loss(rows, EPOCH))


def test_loss_and_measures_agree_with_scikit_learn():
    ranker = make_ranker(with_tasks(buy={"weight": 3.0, "decay": 0.5}))
    rows = ROWS | {"weights": np.random.default_rng(0).uniform(0.1, 5, 300).astype(np.float32)}
    click, buy, spend = (
        {
            "y_true": rows["labels"][:, task],
            "sample_weight": rows["masks"][:, task] * rows["weights"],
        }
        for task in range(3)
    )
    predicted = ranker(rows).numpy().T
    mse = mean_squared_error(y_pred=predicted[2], **spend)
    losses = [
        log_loss(y_pred=predicted[0], **click),
        log_loss(y_pred=predicted[1], **buy),
        mse / 400,
    ]
    for epoch, weight in (0.0, 3), (2.0, 0.75):
        loss = ranker.batch_loss(rows, tf.constant(epoch)).numpy()
        assert loss == pytest.approx(np.dot(losses, [1, weight, 1]), rel=1e-4)
    tasks = ranker.summarise({n: v.numpy() for n, v in ranker.measure(rows).items()}).tasks
    assert [task["loss"] for task in tasks.values()] == pytest.approx(losses, rel=1e-4)
    assert tasks["spend"]["mse"] == pytest.approx(mse, rel=1e-4)
    assert tasks["buy"]["auc"] == pytest.approx(
        roc_auc_score(y_score=predicted[1], **buy), abs=5e-3
    )


@pytest.mark.parametrize("kind", ["ple", "cgc", "single_task", "mmoe"])
def test_skipping_rows_outside_a_space_changes_no_gradient(kind):
    skipping = make_ranker(with_tasks(buy={"share": 0.5}, spend={"share": 0.5}), type=kind)
    assert len(skipping._spaces(ROWS["masks"])[1]) < 300
    loss, gradients = loss_and_gradients(skipping, ROWS)
    plain_loss, plain_gradients = loss_and_gradients(make_ranker(type=kind), ROWS)
    assert loss == pytest.approx(plain_loss, rel=1e-5)
    for gradient, plain in zip(gradients, plain_gradients, strict=True):
        np.testing.assert_allclose(gradient, plain, atol=1e-5)


@pytest.mark.parametrize("loss_weights", ["fixed", "uncertainty", "pareto"])
def test_a_wholly_masked_batch_changes_nothing(loss_weights):
    ranker = make_ranker(with_tasks(buy={"share": 0.1}), Training(loss_weights=loss_weights))
    loss, gradients = loss_and_gradients(ranker, ROWS | {"masks": 0 * ROWS["masks"]})
    assert loss == 0 and not any(gradient.any() for gradient in gradients)


def test_regression_stays_within_the_labels_range():
    spend = make_ranker()(ROWS | {"item_dense": ROWS["item_dense"] * 1e6})[:, 2].numpy()
    assert spend.min() >= 0 and spend.max() <= 200 and {0, 200} & set(spend)


@pytest.mark.parametrize("id_dropout", [0, 0.2])
def test_id_dropout_trains_the_unknown_rows_and_never_padding(id_dropout):
    ranker = make_ranker(id_dropout=id_dropout)
    with tf.GradientTape() as tape:
        loss = ranker.batch_loss(ROWS, EPOCH)
    gradient = tape.gradient(loss, ranker.table)
    assert isinstance(gradient, tf.IndexedSlices)
    trained = tf.convert_to_tensor(gradient).numpy().any(axis=1)
    assert not trained[0]
    assert {trained[s.first_row] for s in LAYOUT.slots if s.id_columns} == {id_dropout > 0}


def test_features_are_lookups_mean_tags_and_attention():
    ranker = make_ranker()
    table = ranker.table.assign(ranker.table * 50).numpy()
    rows = make_rows(2) | {
        "request_ids": np.array([[2, 12, 16, 17, 0], [2, 12, 0, 0, 0]], np.int32),
        "item_ids": np.array([[18, 26, 27], [18, 0, 0]], np.int32),
    }
    ((request, item),) = ranker.features(rows)
    np.testing.assert_allclose(request[0], [*table[2], *table[12], *rows["request_dense"][0]])
    attention = np.exp(table[16:18] @ table[18])
    recent = attention @ table[16:18] / attention.sum()
    expected = [table[18], table[26:28].mean(0), rows["item_dense"][0], recent, recent * table[18]]
    np.testing.assert_allclose(item[0], np.concatenate(expected), atol=1e-5)
    assert not item[1, 4:8].numpy().any() and not item[1, 10:].numpy().any()


def test_expert_utilisation_names_each_gates_experts():
    gates = make_ranker().expert_utilisation(ROWS)
    assert list(gates["level 2: buy"]) == ["buy 1", "shared expert 1", "shared expert 2"]
    assert len(gates) == 7 and len(gates["level 1: shared"]) == 5
    for experts in gates.values():
        assert sum(expert.mean for expert in experts.values()) == pytest.approx(1)
    assert make_ranker(type="shared_bottom").expert_utilisation(ROWS) == {}


class Echo(Architecture):
    """Keeps each feature as `feature` gives it."""

    def create(self):
        self.seen = types.SimpleNamespace()

    def bottom(self, views):
        vars(self.seen).update({s.name: self.feature(views[0], s.name) for s in LAYOUT.slots})
        return [joined(views[0])] * len(self.tasks)


class Misspelt(Echo):
    def bottom(self, views):
        return [self.feature(views[0], "Huor")] * len(self.tasks)


@pytest.mark.parametrize("requests", [6, 2])
def test_an_architecture_gets_a_feature_by_name(requests, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "ple", Echo)
    ranker, rows = make_ranker(), make_rows(6)
    ranker(rows | {name: rows[name][:requests] for name in ("request_ids", "request_dense")})
    seen, table = ranker.members[0].seen, ranker.table.numpy()
    own = np.arange(6) // (6 // requests)
    np.testing.assert_allclose(seen.user, table[rows["request_ids"][own, 0]])
    hour = np.hstack([table[rows["request_ids"][own, 1]], rows["request_dense"][own]])
    np.testing.assert_allclose(seen.hour, hour)
    np.testing.assert_allclose(seen.item, table[rows["item_ids"][:, 0]])
    np.testing.assert_allclose(seen.picture, rows["item_dense"])
    assert (seen.tags.shape, seen.recent.shape) == ((6, 4), (6, 8))
    monkeypatch.setitem(ARCHITECTURES, "ple", Misspelt)
    with pytest.raises(InputError, match="Did you mean 'hour'"):
        make_ranker()


class Hurdle(Head):
    width = 2

    def initial_outputs(self):
        return [np.zeros_like(self.mean), np.log(2 * self.mean)]

    def expected(self, logit, log_size):
        return tf.sigmoid(logit) * tf.exp(log_size)


def test_a_head_may_have_several_outputs(monkeypatch):
    monkeypatch.setattr(task_heads, "head_of", lambda k: Hurdle if k == "hurdle" else head_of(k))
    kinds = {"a": ("hurdle", 3), "b": ("binary", 0.2), "c": ("hurdle", 5)}
    heads = task_heads.TaskHeads([TaskSpec(name=n, kind=k, mean=m) for n, (k, m) in kinds.items()])
    outputs = heads.arrange([tf.constant([biases]) for biases in heads.initial_outputs()])
    np.testing.assert_allclose(heads.predictions(outputs), [[3, 0.2, 5]], rtol=1e-5)
