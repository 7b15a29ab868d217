"""`kind: binary`."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, logit

from rankloom.metrics.estimates import auc_of_counts
from rankloom.metrics.tasks import BinaryPredictions
from rankloom.models.deferred import tf
from rankloom.models.heads.base import Head, Measures

AUC_BINS = 8192
LOGIT_LIMIT = 16.0
EPSILON = 1e-7
LARGEST_SHIFT = 30.0


class Binary(Head):
    """The output is a logit z, the prediction `σ(z)`, and the loss `softplus(z) − y z`."""

    metrics = BinaryPredictions
    label_rule = "0 or 1"
    label_advice = "Compare it with something, as in `x > 0`, or set `kind: regression`."
    has_positives = has_linear_model = True

    @staticmethod
    def invalid_labels(labels: np.ndarray) -> np.ndarray:
        return (labels != 0) & (labels != 1)

    def initial_outputs(self) -> list[np.ndarray]:
        rate = np.clip(self.mean, 1e-5, 1 - 1e-5)
        return [np.log(rate / (1 - rate))]

    def expected(self, *outputs: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(outputs[0])

    def loss(self, labels: tf.Tensor, *outputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.softplus(outputs[0]) - labels * outputs[0]

    def newton_terms(
        self, labels: np.ndarray, outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rates = 1 / (1 + np.exp(-outputs.clip(min=-LARGEST_SHIFT)))  # Thrice as quick as expit.
        return labels - rates, rates * (1 - rates)

    def measure(
        self, predictions: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """The AUC comes from histograms of the logit, so that it takes fixed memory."""
        rates = tf.clip_by_value(predictions, EPSILON, 1 - EPSILON)
        logits, count = tf.math.log(rates) - tf.math.log1p(-rates), len(self.mean)
        position = tf.clip_by_value((logits / LOGIT_LIMIT + 1) / 2, 0, 1 - EPSILON)
        bins = tf.cast(position * AUC_BINS, tf.int32) + np.arange(count, dtype=np.int32) * AUC_BINS

        def histogram(amounts: tf.Tensor) -> tf.Tensor:
            totals = tf.math.unsorted_segment_sum(amounts, bins, count * AUC_BINS)
            return tf.reshape(totals, [count, AUC_BINS])

        return {
            "weight": tf.reduce_sum(weights, 0),
            "loss": tf.reduce_sum(weights * self.loss(labels, logits), 0),
            "positives": histogram(weights * labels),
            "negatives": histogram(weights * (1 - labels)),
        }

    def summarise(self, task: int, sums: Mapping[str, np.ndarray]) -> Measures:
        counts = sums["positives"], sums["negatives"]
        auc = auc_of_counts(*counts) if all(map(np.any, counts)) else None
        return {"loss": super().summarise(task, sums)["loss"], "auc": auc}

    @staticmethod
    def recalibration(predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
        from scipy.optimize import brentq  # Slow to load, and seldom needed.

        if not 0 < weights @ labels < weights.sum():
            return 0.0
        logits = logit(np.clip(predictions, EPSILON, 1 - EPSILON))
        return brentq(
            lambda shift: weights @ (expit(logits + shift) - labels), -LARGEST_SHIFT, LARGEST_SHIFT
        )
