"""HRL-Rec's losses and targets, as pure functions over [lists, slots].

`weight` is 0 in the slots past the end of a list.
"""

import numpy as np
import tensorflow as tf

TRACE = 0.8
"""λ."""


def weighted_mean(values: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    values.shape.assert_is_compatible_with(weight.shape)
    return tf.math.divide_no_nan(tf.reduce_sum(values * weight), tf.reduce_sum(weight))


def lambda_returns(
    now: tf.Tensor, later: tf.Tensor, value: tf.Tensor, shown: tf.Tensor, gamma: float
) -> tf.Tensor:
    """TD(λ) targets along the logged list: `G_t = now_t + γ (later + (1 − λ) value + λ G)_(t+1)`.

    They never leave the logs, so a critic cannot feed on values that no reward corrects.
    """
    following = tf.where(shown, later + (1 - TRACE) * value, 0.0)
    steps = tf.where(shown, now, 0.0) + gamma * tf.pad(following[:, 1:], [[0, 0], [0, 1]])
    ahead = np.arange(shown.shape[1])[:, None] - np.arange(shown.shape[1])
    discounts = np.where(ahead >= 0, (gamma * TRACE) ** np.abs(ahead), 0)
    return tf.stop_gradient(steps @ discounts.astype(np.float32))


def critic_loss(value: tf.Tensor, target: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return weighted_mean(tf.square(value - target), weight)


def actor_loss(value: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`−Q(s, π(s))`. The caller keeps this gradient out of the critic."""
    return -weighted_mean(value, weight)


def click_loss(logit: tf.Tensor, click: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return weighted_mean(tf.nn.sigmoid_cross_entropy_with_logits(click, logit), weight)


def similarity_loss(action: tf.Tensor, logged: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """`1 − cosine` of unit vectors. It moves only the action, or all items would meet at it."""
    return weighted_mean(1 - tf.reduce_sum(action * tf.stop_gradient(logged), axis=2), weight)


def crowding_loss(logged: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """The squared length of the mean unit vector shown (ours).

    Without it the vectors crowd into a narrow cone, the similarity loss pulls every action to its
    axis, and the nearest channel is the same for everyone.
    """
    total = tf.reduce_sum(logged * weight[:, :, None], axis=[0, 1])
    return tf.reduce_sum(tf.square(tf.math.divide_no_nan(total, tf.reduce_sum(weight))))
