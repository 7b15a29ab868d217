"""`kind: regression`."""

from __future__ import annotations

import numpy as np

from rankloom.models.deferred import tf
from rankloom.models.heads.base import Head


class Regression(Head):
    """The output is the standardised label, `(y − mean) / std`, and the loss its squared error.

    Predictions are clipped to the range of the training labels.
    """

    is_squared_error, likelihood_scale, has_linear_model = True, 0.5, True

    def initial_outputs(self) -> list[np.ndarray]:
        return [np.zeros_like(self.mean)]

    def expected(self, *outputs: tf.Tensor) -> tf.Tensor:
        return outputs[0] * self.std + self.mean

    def loss(self, labels: tf.Tensor, *outputs: tf.Tensor) -> tf.Tensor:
        return tf.square(outputs[0] - (labels - self.mean) / self.std)

    def newton_terms(
        self, labels: np.ndarray, outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return (labels - self.mean) / self.std - outputs, np.ones_like(outputs)

    def predict(self, *outputs: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(self.expected(*outputs), self.low, self.high)
