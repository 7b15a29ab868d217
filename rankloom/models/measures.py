"""Each task's validation loss and AUC or MSE, from sums that take fixed memory."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from rankloom.models.learner import Batch
from rankloom.models.losses import Targets, space_weights
from rankloom.models.tasks import TaskSpec, Validation

AUC_BINS = 8192
LOGIT_LIMIT = 16.0
EPSILON = 1e-7


def task_sums(targets: Targets, predictions: tf.Tensor, batch: Batch) -> dict[str, tf.Tensor]:
    labels, weights = batch["labels"], space_weights(batch)
    rates = tf.clip_by_value(predictions, EPSILON, 1 - EPSILON)
    logits = tf.math.log(rates) - tf.math.log1p(-rates)
    outputs = tf.where(targets.binary, logits, (predictions - targets.mean) / targets.std)
    position = tf.clip_by_value((logits / LOGIT_LIMIT + 1) / 2, 0, 1 - EPSILON)
    count = len(targets.binary)
    bins = tf.cast(position * AUC_BINS, tf.int32) + np.arange(count, dtype=np.int32) * AUC_BINS

    def histogram(amounts: tf.Tensor) -> tf.Tensor:
        totals = tf.math.unsorted_segment_sum(amounts, bins, count * AUC_BINS)
        return tf.reshape(totals, [count, AUC_BINS])

    return {
        "weight": tf.reduce_sum(weights, 0),
        "loss": tf.reduce_sum(weights * targets.row_losses(outputs, labels), 0),
        "positives": histogram(weights * labels),
        "negatives": histogram(weights * (1 - labels)),
    }


def summarise_tasks(tasks: Sequence[TaskSpec], sums: Mapping[str, np.ndarray]) -> Validation:
    total = 0.0
    by_task: dict[str, dict[str, float | None]] = {}
    for index, task in enumerate(tasks):
        weight = sums["weight"][index]
        loss = sums["loss"][index] / weight if weight else None
        total += task.weight * (loss or 0.0)
        if task.kind == "binary":
            auc = _auc(sums["positives"][index], sums["negatives"][index])
            by_task[task.name] = {"loss": loss, "auc": auc}
        else:
            by_task[task.name] = {"loss": loss, "mse": loss and loss * (task.std or 1.0) ** 2}
    return Validation(loss=total, tasks=by_task)


def _auc(positives: np.ndarray, negatives: np.ndarray) -> float | None:
    pairs = positives.sum() * negatives.sum()
    return positives @ (negatives.cumsum() - negatives / 2) / pairs if pairs else None
