"""HRL-Rec as a model to train: a pointwise ranker, and the agents on the same embeddings.

A batch holds whole lists: the tensors that a ranker trains on, with the request side once per list
and the rest as [lists, slots, ...], and `shown` and `dwell` [lists, slots]. Called on encoded rows,
the model answers as its ranker does.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from rankloom.config.model import Model
from rankloom.config.training import Training
from rankloom.internals import seeded_initializers
from rankloom.models.features.embedding import Encoded, FeatureColumns
from rankloom.models.features.layout import SIDES, Layout
from rankloom.models.hrl import losses
from rankloom.models.hrl.agent import Transitions
from rankloom.models.hrl.attributes import Roles, count_list_repeats
from rankloom.models.hrl.inputs import Inputs, Items
from rankloom.models.hrl.policy import Policy
from rankloom.models.hrl.rewards import item_reward
from rankloom.models.layers.dense import Dense
from rankloom.models.learner import Batch, Learner
from rankloom.models.ranker import Ranker
from rankloom.models.tasks import ExpertUtilisation, TaskSpec, Validation

CLICK_TASK = "click"
COSINE_SCALE = 4.0
"""Logits for a cosine of 1, in the click that is predicted from the action alone."""
CROWDING_WEIGHT = 0.1
UNCLICKED_PULL = 0.1
"""How hard an item that was passed over pulls the action, beside a clicked one."""


class Episodes(NamedTuple):
    """Logged lists as the policy sees them, over [lists, slots]."""

    items: Items
    steps: dict[str, Transitions]
    actions: dict[str, tf.Tensor]
    click: tf.Tensor
    click_logit: tf.Tensor
    list_repeats: tf.Tensor


class HrlRec(Learner):
    def __init__(
        self,
        layout: Layout,
        tasks: Sequence[TaskSpec],
        model: Model,
        training: Training,
        roles: Roles,
    ) -> None:
        super().__init__()
        self.tasks, self.settings, self.list_length = tuple(tasks), model.hrl, model.list_length
        self.click_column = [task.name for task in tasks].index(CLICK_TASK)
        with seeded_initializers(training.seed):
            ple = model.model_copy(update={"type": "ple", "linear": False})
            self.ranker = Ranker(layout, tasks, ple, training)
            self.policy = Policy(Inputs(self.ranker.features.embedding, roles), model.hrl)
            self.click_baselines = {name: Dense(1, relu=False) for name in self.policy.agents}
            self._click_loss(self.episodes(_blank_list(layout, len(tasks)), training=False))
        self.built = True

    @property
    def table(self) -> tf.Variable:
        return self.ranker.table

    def view_columns(self, layout: Layout) -> FeatureColumns:
        return self.ranker.view_columns(layout)

    @tf.autograph.experimental.do_not_convert
    def call(self, encoded: Encoded, training: bool = False) -> tf.Tensor:
        return self.ranker(encoded, training=training)

    def expert_utilisation(self, encoded: Encoded) -> ExpertUtilisation:
        return self.ranker.expert_utilisation(encoded)

    def pointwise(self, encoded: Encoded) -> tf.Tensor:
        """The ranker's click logit for each row."""
        click = tf.clip_by_value(self.ranker(encoded)[:, self.click_column], 1e-6, 1 - 1e-6)
        return tf.stop_gradient(tf.math.log(click / (1 - click)))

    def episodes(self, batch: Batch, training: bool) -> Episodes:
        shown, policy = batch["shown"], self.policy
        encoded = _as_rows(batch)
        pointwise = tf.reshape(self.pointwise(encoded), tf.shape(shown))
        request, items = policy.inputs.read(encoded, pointwise, training)
        attributes = tf.ensure_shape(items.attributes, [None, shown.shape[1], None])
        repeats = count_list_repeats(attributes, self.list_length)

        click = batch["labels"][:, :, self.click_column]
        weight = batch["weights"] * batch["masks"][:, :, self.click_column]
        rewards = {
            "channel": click,
            "item": item_reward(
                self.settings.rewards,
                click,
                batch["dwell"],
                attributes,
                repeats,
                items.history_repeats,
            ),
        }
        steps = {
            name: Transitions(state, getattr(items, name), rewards[name], shown, weight)
            for name, state in policy.states(request, attributes[:, :-1]).items()
        }
        noise = self.settings.action_noise if training else 0.0
        actions = {n: agent.actor(steps[n].state, noise) for n, agent in policy.agents.items()}
        slots = tf.range(shown.shape[1], dtype=tf.float32)
        prepared = policy.click.prepare(request, items)
        logit = policy.click(items, prepared, actions["item"], repeats, slots)
        return Episodes(items, steps, actions, click, logit, repeats)

    def batch_loss(self, batch: Batch, epoch: tf.Tensor) -> tf.Tensor:
        pointwise = self.ranker.batch_loss(_as_rows(batch), epoch, grouped=True)
        return pointwise + self.list_loss(self.episodes(batch, training=True))

    def list_loss(self, episodes: Episodes) -> tf.Tensor:
        """`λ_l L_low + λ_h L_high + λ_c L_click + λ_s L_sim`."""
        weights = self.settings.losses
        total = weights.click * self._click_loss(episodes)
        for name, agent in self.policy.agents.items():
            steps, action = episodes.steps[name], episodes.actions[name]
            pull = steps.weight * tf.maximum(episodes.click, UNCLICKED_PULL)
            total += (weights.high if name == "item" else weights.low) * agent.loss(steps, action)
            total += weights.similarity * losses.similarity_loss(action, steps.logged, pull)
            total += CROWDING_WEIGHT * losses.crowding_loss(steps.logged, steps.weight)
        return total

    def after_step(self) -> None:
        self.ranker.after_step()
        for agent in self.policy.agents.values():
            agent.update_targets(self.settings.target_rate)

    def measure(self, batch: Batch) -> dict[str, tf.Tensor]:
        episodes = self.episodes(batch, training=False)
        weight = episodes.steps["item"].weight
        total = tf.reduce_sum(weight)
        loss = total * losses.click_loss(episodes.click_logit, episodes.click, weight)
        return self.ranker.measure(_as_rows(batch)) | {"list_loss": loss, "list_weight": total}

    def summarise(self, sums: Mapping[str, np.ndarray]) -> Validation:
        """TD errors are left out: their targets move, so one epoch's says little of another's."""
        ranker = self.ranker.summarise(sums)
        in_list = float(sums["list_loss"] / max(sums["list_weight"], 1e-9))
        return ranker.model_copy(update={"loss": (ranker.loss + in_list) / 2})

    def _click_loss(self, episodes: Episodes) -> tf.Tensor:
        """Of the click head, and of the click predicted from each action and what was shown."""
        logits = [episodes.click_logit]
        for name, steps in episodes.steps.items():
            cosine = tf.reduce_sum(episodes.actions[name] * steps.logged, axis=2)
            logits.append(COSINE_SCALE * cosine + self.click_baselines[name](steps.state)[:, :, 0])
        weight = episodes.steps["item"].weight
        return tf.add_n([losses.click_loss(logit, episodes.click, weight) for logit in logits])


def _as_rows(batch: Batch) -> dict[str, tf.Tensor]:
    """R requests and R · L items, as in `rank`. Slots past the end of a list have no weight."""
    rows = tf.size(batch["shown"])
    by_slot = ("item_ids", "item_dense", "labels", "masks", "weights")
    flat = {name: tf.reshape(batch[name], [rows, *batch[name].shape[2:]]) for name in by_slot}
    return flat | {name: batch[name] for name in ("request_ids", "request_dense")}


def _blank_list(layout: Layout, tasks: int) -> dict[str, tf.Tensor]:
    batch = {name: tf.zeros([1, 1, tasks]) for name in ("labels", "masks")}
    batch |= {name: tf.zeros([1, 1]) for name in ("weights", "dwell")}
    for side, shape in zip(SIDES, ([1], [1, 1]), strict=True):
        batch[f"{side}_ids"] = tf.zeros([*shape, layout.id_width(side)], tf.int32)
        batch[f"{side}_dense"] = tf.zeros([*shape, layout.dense_width(side)])
    return batch | {"shown": tf.ones([1, 1], tf.bool)}
