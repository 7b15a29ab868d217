"""Ways to make one loss of the tasks' losses."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rankloom.models.tasks import TaskSpec

PARETO_STEPS = 50


def decayed_weights(tasks: Sequence[TaskSpec], epoch: tf.Tensor) -> tf.Tensor:
    weight, decay = np.array([[task.loss_weight, task.decay] for task in tasks], np.float32).T
    return weight * tf.pow(decay, epoch)


class Uncertainty(keras.layers.Layer):
    """`exp(−s_k) L_k + s_k / 2`, with s learned and squared errors halved (Kendall, 2018)."""

    def __init__(self, likelihood_scales: Sequence[float]) -> None:
        super().__init__()
        self.scale = np.array(likelihood_scales, np.float32)
        self.log_variance = self.add_weight("log_variance", self.scale.shape, initializer="zeros")

    def call(self, losses: tf.Tensor) -> tf.Tensor:
        weighted = tf.exp(-self.log_variance) * self.scale * losses + self.log_variance / 2
        # An empty space has loss 0, which would otherwise drive its weight up without end.
        return tf.where(losses > 0, weighted, 0.0)


def pareto_weights(gradients: tf.Tensor, floor: float) -> tf.Tensor:
    """Returns the w that minimises `‖Σ w_k g_k‖²`, with `Σ w = 1` and `w_k ≥ floor`.

    `gradients` is [T, n]. The problem is that of Lin et al. (RecSys 2019). Each step moves weight
    from the task with the steepest slope that has some to spare to the task with the least.
    """
    count = gradients.shape[0]
    gram = tf.matmul(gradients, gradients, transpose_b=True)

    def improve(weights: tf.Tensor) -> list[tf.Tensor]:
        slope = tf.linalg.matvec(gram, weights)
        giver = tf.argmax(tf.where(weights > floor + 1e-6, slope, -np.inf))
        move = tf.one_hot(tf.argmin(slope), count) - tf.one_hot(giver, count)
        curvature = tf.tensordot(move, tf.linalg.matvec(gram, move), 1)
        best = tf.math.divide_no_nan(-tf.tensordot(move, slope, 1), curvature)
        return [weights + move * tf.clip_by_value(best, 0.0, weights[giver] - floor)]

    even = tf.fill([count], 1 / count)
    return tf.while_loop(lambda _: True, improve, [even], maximum_iterations=PARETO_STEPS)[0]
