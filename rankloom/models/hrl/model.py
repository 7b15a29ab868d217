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
from rankloom.models.hrl.response import Response
from rankloom.models.hrl.rewards import beside_clicks, list_effect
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
    response: Response
    list_repeats: tf.Tensor
    shown: tf.Tensor
    dwell: tf.Tensor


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
            self._cosine_loss(self.episodes(_blank_list(layout, len(tasks)), training=False))
        self.built = True

    @property
    def table(self) -> tf.Variable:
        return self.ranker.table

    @property
    def token_tables(self) -> list[tf.Variable]:
        return [self.table, self.policy.channel_bonus]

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
        states = policy.states(request, attributes[:, :-1])
        steps = {name: Transitions(states[name], getattr(items, name), weight) for name in states}
        noise = self.settings.action_noise if training else 0.0
        actions = {n: agent.actor(states[n], noise) for n, agent in policy.agents.items()}
        slots = tf.range(shown.shape[1], dtype=tf.float32)
        prepared = policy.head.prepare(request, items)
        response = policy.respond(states, actions["item"], items, prepared, repeats, slots)
        return Episodes(items, steps, actions, click, response, repeats, shown, batch["dwell"])

    def batch_loss(self, batch: Batch, epoch: tf.Tensor) -> tf.Tensor:
        pointwise = self.ranker.batch_loss(_as_rows(batch), epoch, grouped=True)
        return pointwise + self.list_loss(self.episodes(batch, training=True))

    def list_loss(self, episodes: Episodes) -> tf.Tensor:
        """`λ_l L_low + λ_h L_high + λ_c L_click + λ_s L_sim`."""
        weights, target = self.settings.losses, self._returns(episodes)
        total = weights.click * (self._response_loss(episodes) + self._cosine_loss(episodes))
        for name, agent in self.policy.agents.items():
            steps, action = episodes.steps[name], episodes.actions[name]
            pull = steps.weight * tf.maximum(episodes.click, UNCLICKED_PULL)
            own = agent.loss(steps, action, target)
            total += (weights.high if name == "item" else weights.low) * own
            total += weights.similarity * losses.similarity_loss(action, steps.logged, pull)
            total += CROWDING_WEIGHT * losses.crowding_loss(steps.logged, steps.weight)
            # The item's critic learns what the channel's leaves.
            target -= tf.stop_gradient(agent.critic(steps.state, steps.logged))
        return total

    def after_step(self) -> None:
        self.ranker.after_step()
        for agent in self.policy.agents.values():
            agent.update_target(self.settings.target_rate)

    def measure(self, batch: Batch) -> dict[str, tf.Tensor]:
        episodes = self.episodes(batch, training=False)
        total = tf.reduce_sum(episodes.steps["item"].weight)
        loss = total * self._response_loss(episodes)
        return self.ranker.measure(_as_rows(batch)) | {"list_loss": loss, "list_weight": total}

    def summarise(self, sums: Mapping[str, np.ndarray]) -> Validation:
        """The critics' errors are left out: their targets move from epoch to epoch."""
        ranker = self.ranker.summarise(sums)
        in_list = float(sums["list_loss"] / max(sums["list_weight"], 1e-9))
        return ranker.model_copy(update={"loss": (ranker.loss + in_list) / 2})

    def _returns(self, episodes: Episodes) -> tf.Tensor:
        """What the critics together should give: all of a choice's worth but its own click and
        the clicks that leaving would cost, which the response head knows better."""
        rewards, items, steps = self.settings.rewards, episodes.items, episodes.steps
        now = beside_clicks(rewards, episodes.dwell, items, episodes.list_repeats)
        later = list_effect(tf.sigmoid(episodes.response.click), items, steps["item"].weight)
        values = [a.target_critic(*steps[n][:2]) for n, a in self.policy.agents.items()]
        return losses.lambda_returns(
            now, rewards.click * later, tf.add_n(values), episodes.shown, self.settings.gamma
        )

    def _response_loss(self, episodes: Episodes) -> tf.Tensor:
        """Whether the user would have stayed after a full list's last slot is not known."""
        click, after_skip, after_click = episodes.response
        weight, stayed = episodes.steps["item"].weight, tf.cast(episodes.shown[:, 1:], tf.float32)
        stay = tf.where(episodes.click > 0, after_click, after_skip)[:, :-1]
        return losses.click_loss(click, episodes.click, weight) + losses.click_loss(
            stay, stayed, weight[:, :-1]
        )

    def _cosine_loss(self, episodes: Episodes) -> tf.Tensor:
        """Of the click as predicted from each action and what was shown."""
        total = 0.0
        for name, steps in episodes.steps.items():
            cosine = tf.reduce_sum(episodes.actions[name] * steps.logged, axis=2)
            logit = COSINE_SCALE * cosine + self.click_baselines[name](steps.state)[:, :, 0]
            total += losses.click_loss(logit, episodes.click, steps.weight)
        return total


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
