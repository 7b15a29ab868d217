"""`kind: amount`."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rankloom.models.deferred import tf
from rankloom.models.heads.base import Head, Measures

LIMIT = 20.0
"""Of the output, so that a prediction is never 0 or infinite."""


class Amount(Head):
    """For watch time or revenue: never negative, skewed and often 0.

    The prediction is `mean · exp(z)`, and the loss Tweedie's deviance with power 1.5, which is
    least at the expected label. Labels count as `high` at most.
    """

    label_rule, label_advice = "0 or more", "Use `greatest(x, 0)`, or set `kind: regression`."
    has_linear_model, is_capped, likelihood_scale = True, True, 0.5

    @staticmethod
    def invalid_labels(labels: np.ndarray) -> np.ndarray:
        return labels < 0

    def initial_outputs(self) -> list[np.ndarray]:
        return [np.zeros_like(self.mean)]

    def expected(self, *outputs: tf.Tensor) -> tf.Tensor:
        return self.mean * tf.exp(tf.clip_by_value(outputs[0], -LIMIT, LIMIT))

    def loss(self, labels: tf.Tensor, *outputs: tf.Tensor) -> tf.Tensor:
        root = tf.exp(tf.clip_by_value(outputs[0], -LIMIT, LIMIT) / 2)
        error = tf.sqrt(tf.minimum(labels, self.high) / self.mean) - root
        return 4 * tf.square(error) / root / self._dispersion

    def newton_terms(
        self, labels: np.ndarray, outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        root = np.exp(outputs.clip(-LIMIT, LIMIT) / 2)
        slopes = np.minimum(labels, self.high) / self.mean / root - root
        return slopes / self._dispersion, root / self._dispersion

    def measure(
        self, predictions: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        sums = super().measure(predictions, tf.minimum(labels, self.high), weights)
        deviance = self.loss(labels, tf.math.log(predictions / self.mean))
        return sums | {"deviance": tf.reduce_sum(weights * deviance, 0)}

    def summarise(self, task: int, sums: Mapping[str, np.ndarray]) -> Measures:
        loss = float(sums["deviance"] / sums["weight"]) if sums["weight"] else None
        return super().summarise(task, sums) | {"loss": loss}

    @property
    def _dispersion(self) -> np.ndarray:
        return np.square(self.std / self.mean)
