"""A task's loss is a mean over the rows of its sample space."""

import tensorflow as tf

from rankloom.models.learner import Batch


def space_weights(batch: Batch) -> tf.Tensor:
    """Returns [N, T]: the row's weight inside a task's space and 0 outside."""
    return batch["masks"] * batch["weights"][:, None]


def mean_in_space(losses: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Returns the weighted mean over rows, which is 0 for an empty space."""
    return tf.reduce_sum(losses * tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 0)), 0)
