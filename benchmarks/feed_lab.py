"""A simulated feed in memory, for studies that train many models.

The models, the training loop and the list builder are the product's. Only the encoding of
examples/feed.yaml's features is done here, from the simulator's own numbers, to save the files.
"""

import contextlib
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy.stats import rankdata

from rankloom.artifacts.train_summary import FitResult
from rankloom.config.training import Training
from rankloom.data.tensors import Tensors, concatenated, list_chunks, write_tensors
from rankloom.lists.padding import pad_lists
from rankloom.lists.shares import steady_shares
from rankloom.metrics.diversity import channel_shares, distinct_tags
from rankloom.models.features.layout import Layout, Slot
from rankloom.models.hrl.attributes import Roles
from rankloom.models.hrl.builder import build_lists
from rankloom.models.hrl.model import HrlRec
from rankloom.models.learner import Learner
from rankloom.models.optimiser import Optimiser
from rankloom.simulation.policies import Served, logging_policy
from rankloom.simulation.world import AGE_BANDS, REGIONS, TOPICS, Feedback, Requests, World
from rankloom.training.fit import fit

BUCKETS = 32


class Day(NamedTuple):
    requests: Requests
    items: np.ndarray
    feedback: Feedback


class Lab:
    """A world and the logs of the days so far."""

    def __init__(self, world: World, history: int = 50) -> None:
        self.world, self.history, self.days = world, history, []
        self.roles = Roles(
            item="item_id", channel="channel", tags="tags", history="recent" if history else None
        )
        self.layout = self._layout()

    def log(self, served: Served | None = None) -> None:
        """Adds a day on which `served`, or else the logging policy's lists, were shown."""
        requests = self.today()
        random = np.random.default_rng([self.world.seed, 3, requests.day])
        items = requests.items((served or logging_policy(self.world, requests, random)).slots)
        self.days.append(Day(requests, items, self.world.respond(requests, items, random)))

    def today(self) -> Requests:
        return self.world.requests(len(self.days))

    def encode(self, requests: Requests, items: np.ndarray) -> Tensors:
        """R requests and their items [R, N], as `rank` takes them."""
        world, user, item = self.world, requests.user, items.ravel()
        tenure, length = (rankdata(x) / (len(x) + 1) for x in (world.tenure_days, world.length_s))
        values = {
            "user_id": user,
            "age_band": world.age_band[user],
            "region": world.region[user],
            "network": requests.on_wifi,
            "tenure_days": tenure[user] * BUCKETS,
            "recent": self._recent(requests.day)[user],
            "item_id": item,
            "channel": world.channel[item],
            "length_s": length[item] * BUCKETS,
            "tags": np.c_[world.topic[item], world.second_topic[item]],
        }
        encoded = {}
        for side, number in (("request", tenure[user]), ("item", length[item])):
            rows = [
                np.where(values[slot.name] < 0, 0, slot.first_row + 1 + values[slot.name])
                for slot in self.layout.on(side)
            ]
            encoded[f"{side}_ids"] = np.column_stack(rows).astype(np.int32)
            encoded[f"{side}_dense"] = (np.sqrt(12) * (number[:, None] - 0.5)).astype(np.float32)
        return encoded

    def examples(self, days: list[Day], as_lists: bool) -> Tensors:
        parts = []
        for requests, items, feedback in days:
            request, _ = np.nonzero(feedback.seen)
            rows = {
                name: array[request if name.startswith("request") else feedback.seen.ravel()]
                for name, array in self.encode(requests, items).items()
            }
            rows["labels"] = feedback.click[feedback.seen][:, None].astype(np.float32)
            rows["masks"] = np.ones_like(rows["labels"])
            rows["weights"] = rows["masks"][:, 0]
            if as_lists:
                rows["dwell"] = feedback.dwell_s[feedback.seen].astype(np.float32)
                rows = pad_lists(rows, request, items.shape[1])
            parts.append(rows)
        return concatenated(parts)

    def train(
        self,
        model: Learner,
        training: Training,
        days: list[Day],
        held_out: list[Day],
        optimiser: Optimiser | None = None,
        holds_shares: bool = False,
    ) -> FitResult:
        with tempfile.TemporaryDirectory() as folder:
            chunks = []
            for name, split in (("train", days), ("validation", held_out)):
                if split:
                    examples = self.examples(split, as_lists=isinstance(model, HrlRec))
                    write_tensors(Path(folder, name, "part.arrow"), examples)
                chunks.append(list_chunks(Path(folder, name)))
            if isinstance(model, HrlRec):
                every_item = np.arange(len(self.world.channel))[None]
                model.policy.inputs.remember(self.encode(self.today(), every_item)["item_ids"])
            holding = steady_shares(model, optimiser, chunks[1])
            with holding if holds_shares else contextlib.nullcontext():
                return fit(model, *chunks, training, optimiser=optimiser)

    def recommend(self, model: HrlRec, requests: Requests, epsilon: float = 0.0) -> Served:
        encoded = tf.nest.map_structure(tf.constant, self.encode(requests, requests.candidates))
        mask = tf.ones(requests.candidates.shape, tf.bool)
        epsilons, free = tf.fill(len(mask), epsilon), tf.fill([len(mask), model.list_length], -1)
        built = build_lists(model, encoded, mask, requests.candidates, epsilons, free)
        return Served(built.slots.numpy(), built.propensity.numpy())

    def click_chances(self, model: Learner, requests: Requests) -> np.ndarray:
        clicks = model(self.encode(requests, requests.candidates))
        return clicks.numpy().reshape(requests.candidates.shape)

    def measure(self, requests: Requests, served: Served) -> dict[str, float]:
        """Clicks and views are exact means. Dwell and tags come from one draw of the users."""
        world, items = self.world, requests.items(served.slots)
        chance = world.click_chance(requests, items)
        reach = world.reach_chance(items, chance)
        clicks, users = (chance * reach).sum(), len(np.unique(requests.user))
        feedback = world.respond(requests, items, np.random.default_rng([world.seed, 4]))
        request, _ = np.nonzero(feedback.seen)
        tags = [np.flatnonzero(row) for row in world.topic_weights]
        return {
            "clicks per list": clicks / len(items),
            "CTR": clicks / reach.sum(),
            "clicks per user": clicks / users,
            "dwell per user": feedback.dwell_s.sum() / users,
            "tags per user": distinct_tags(
                requests.user[request], (tags[item] for item in items[feedback.seen])
            ),
        }

    def shares(self, requests: Requests, served: Served) -> dict[str, float]:
        return channel_shares(self.world.channel[requests.items(served.slots)])

    def _recent(self, day: int) -> np.ndarray:
        """Each user's clicked items of earlier days, newest first, padded with -1."""
        recent = np.full((self.world.users, self.history), -1)
        if day and self.history:
            user = np.concatenate(
                [d.requests.user[np.nonzero(d.feedback.click)[0]] for d in self.days[:day]]
            )
            item = np.concatenate([d.items[d.feedback.click] for d in self.days[:day]])
            order = np.lexsort((-np.arange(len(user)), user))
            age = np.arange(len(user)) - np.searchsorted(user[order], user[order])
            kept = age < self.history
            recent[user[order][kept], age[kept]] = item[order][kept]
        return recent

    def _layout(self) -> Layout:
        world, slots, first_row = self.world, [], 1
        for name, group, kind, size in (
            ("user_id", "user", "id", world.users),
            ("age_band", "user", "id", len(AGE_BANDS)),
            ("region", "user", "id", len(REGIONS)),
            ("network", "context", "id", 2),
            ("tenure_days", "user", "number", BUCKETS),
            ("item_id", "item", "id", len(world.channel)),
            ("channel", "item", "id", world.settings.channels),
            ("length_s", "item", "number", BUCKETS),
            ("tags", "item", "tags", len(TOPICS)),
        ):
            columns = {"id_columns": 1 + (kind == "tags"), "dense_columns": int(kind == "number")}
            rows = {"first_row": first_row, "rows": size + 1}
            slots.append(Slot(name=name, group=group, kind=kind, **columns, **rows))
            first_row += size + 1
        if self.history:
            recent = {"name": "recent", "group": "user", "kind": "sequence"}
            recent |= {"id_columns": self.history, "attends_to": "item_id"}
            slots.append(slots[5].model_copy(update=recent))
        return Layout(slots=tuple(slots))
