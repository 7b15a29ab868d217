"""HRL-Rec's rivals: a DQN, a diversity re-rank, and its own scores without the list."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from scipy.special import logit

from benchmarks.feed_lab import Lab
from rankloom.config.hrl import Hrl, Rewards
from rankloom.models.hrl import losses
from rankloom.models.hrl.attributes import count_repeats
from rankloom.models.hrl.model import HrlRec
from rankloom.models.tasks import Validation
from rankloom.simulation.policies import Served, fill_slots, list_shape
from rankloom.simulation.world import Requests

DQN_SETTINGS = Hrl(hierarchy=False, gamma=0.3, rewards=Rewards(click=0))


class Dqn(HrlRec):
    """Double and dueling, on the item agent's state, for clicks. Its critic alone chooses.

    `Q(s, a) = V(s) + A(s, a) − mean A(s, ·)`, where the mean is over the batch's items. The next
    action is the best, by the trained network, of those that the list went on to show.
    """

    def pointwise(self, encoded) -> tf.Tensor:
        return tf.zeros(tf.shape(encoded["item_ids"])[:1])

    def batch_loss(self, batch, epoch, training: bool = True) -> tf.Tensor:
        agent = self.policy.agents["item"]
        episodes = self.episodes(batch, training)
        (state, logged, weight), shown = episodes.steps["item"], episodes.shown
        centred = logged - tf.stop_gradient(tf.reduce_mean(logged[shown], axis=0))
        slope = agent.critic.of_action + state @ agent.critic.kernel
        slots = np.arange(shown.shape[1])
        on_offer = shown[:, None, :] & (slots >= slots[:, None])
        gains = tf.where(on_offer, tf.matmul(slope, centred, transpose_b=True), -np.inf)
        value = agent.target_critic(state, tf.gather(centred, tf.argmax(gains, 2), batch_dims=1))
        following = tf.pad(tf.where(shown, value, 0.0)[:, 1:], [[0, 0], [0, 1]])
        target = tf.stop_gradient(episodes.click + self.settings.gamma * following)
        return losses.critic_loss(agent.critic(state, centred), target, weight)

    def measure(self, batch) -> dict[str, tf.Tensor]:
        weight = tf.reduce_sum(batch["weights"])
        return {"weight": weight, "loss": weight * self.batch_loss(batch, None, training=False)}

    def summarise(self, sums: Mapping[str, np.ndarray]) -> Validation:
        return Validation(loss=sums["loss"] / sums["weight"])


def sort_by(lab: Lab, requests: Requests, scores: np.ndarray, epsilon: float = 0.0) -> Served:
    """The best first, or with chance ε any candidate that is left."""

    def log_chances(slots: np.ndarray) -> np.ndarray:
        left = scores.copy()
        np.put_along_axis(left, slots, -np.inf, axis=1)
        is_best = np.arange(left.shape[1]) == left.argmax(axis=1, keepdims=True)
        return np.log(epsilon / (left.shape[1] - slots.shape[1]) + (1 - epsilon) * is_best)

    if not epsilon:
        return fill_slots(lambda _: scores, list_shape(lab.world, requests))
    random = np.random.default_rng([lab.world.seed, 5, requests.day])
    return fill_slots(log_chances, list_shape(lab.world, requests), random)


def rerank(
    lab: Lab,
    requests: Requests,
    clicks: np.ndarray,
    tag_penalty: float = 0.3,
    channel_penalty: float = 0.2,
    window: int = 5,
) -> Served:
    """Greedy: each tag or channel shared with one of the last few items costs some logits.

    The defaults are the best of a 4 × 3 × 3 grid on a tuning seed.
    """
    tags, channel = (lab.world.topic_weights > 0).astype(float), lab.world.channel

    def scores(slots: np.ndarray) -> np.ndarray:
        recent, offered = requests.items(slots[:, -window:]), requests.candidates
        same_tags = np.einsum("rt,rct->rc", tags[recent].sum(axis=1), tags[offered])
        same_channel = (channel[offered][:, :, None] == channel[recent][:, None]).sum(axis=2)
        return logit(clicks) - tag_penalty * same_tags - channel_penalty * same_channel

    return fill_slots(scores, list_shape(lab.world, requests))


def first_slot_clicks(lab: Lab, model: HrlRec, requests: Requests) -> np.ndarray:
    """HRL-Rec's chance of a click on each candidate at the top of the list."""
    encoded, policy = lab.encode(requests, requests.candidates), model.policy
    logits = tf.reshape(model.pointwise(encoded), requests.candidates.shape)
    request, items = policy.inputs.read(encoded, logits)
    no_repeats = count_repeats(items.attributes, tf.zeros_like(items.attributes[:, :1]))
    prepared = policy.head.prepare(request, items)
    return policy.judge(policy.start(request), items, prepared, no_repeats).click.numpy()
