"""What a task kind has to say about itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rankloom.metrics.tasks import RealPredictions, TaskPredictions
from rankloom.models.deferred import tf
from rankloom.models.tasks import TaskSpec

Measures = dict[str, float | None]


class Head:
    """Turns the last layer's outputs into predictions and losses, for all T tasks of one kind.

    A subclass needs `initial_outputs`, `expected` and `loss`. The other defaults suit a label that
    is a real number and is judged by its squared error. docs/extending.md has an example.

    Tensors are float32 [N, T]. `*outputs` stands for `width` of them. A label outside its task's
    space is 0, and its loss is given no weight, but must be finite.

    Attributes:
        mean, std, low, high: Of each task's training labels within its space. Each is [T].
    """

    width = 1
    """How many outputs each task has."""
    metrics: type[TaskPredictions] = RealPredictions
    """How the gate and experiments judge the predictions."""
    label_rule, label_advice = "", ""
    """For the message about `invalid_labels`: what a label must be, and what to do about it."""
    has_positives = False
    """Whether a label is an event, which happens (1) or not (0). Only such a task can have
    another chained to it, be watched for bots, or have its negatives thinned."""
    is_squared_error = False
    """Whether `loss` is the squared error of `expected`. Only then, or with `has_positives`, does
    `esmm` fit a chained task through its parents. Any other kind keeps its own loss."""
    likelihood_scale = 1.0
    """What turns `loss` into a negative log likelihood, for `loss_weights: uncertainty`."""
    has_linear_model = False
    """Whether it has `newton_terms` and a width of 1, so that a linear model can be blended in."""
    is_capped = False
    """Whether labels far above the others count as less, in `mean`, `std` and the metrics."""

    def __init__(self, tasks: Sequence[TaskSpec]) -> None:
        self.mean, self.std, self.low, self.high = np.array(
            [[task.mean, task.std or 1.0, task.low, task.high] for task in tasks], np.float32
        ).T

    @staticmethod
    def invalid_labels(labels: np.ndarray) -> np.ndarray:
        """Which of these finite labels the kind cannot learn from. Any such label stops the run."""
        return np.zeros(labels.shape, bool)

    def initial_outputs(self) -> list[np.ndarray]:
        """`width` arrays [T], best those that predict each task's mean."""
        raise NotImplementedError

    def expected(self, *outputs: tf.Tensor) -> tf.Tensor:
        """The expected label."""
        raise NotImplementedError

    def loss(self, labels: tf.Tensor, *outputs: tf.Tensor) -> tf.Tensor:
        """Of each row. It should be near 1 at the start whatever the label's units."""
        raise NotImplementedError

    def predict(self, *outputs: tf.Tensor) -> tf.Tensor:
        """What is served."""
        return self.expected(*outputs)

    def newton_terms(
        self, labels: np.ndarray, outputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of one task's rows: the log likelihood's slope, and its expected curvature, above 0."""
        raise NotImplementedError

    def measure(
        self, predictions: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """What a validation batch adds to the sums that `summarise` reads. Each is [T, ...]."""
        errors = tf.square((predictions - self.mean) / self.std - (labels - self.mean) / self.std)
        return {"weight": tf.reduce_sum(weights, 0), "loss": tf.reduce_sum(weights * errors, 0)}

    def summarise(self, task: int, sums: Mapping[str, np.ndarray]) -> Measures:
        """One task's `loss`, which stops training early, and its metric under its lower-case name.

        `sums` are that task's own. A measure that the rows cannot give is None.
        """
        loss = float(sums["loss"] / sums["weight"]) if sums["weight"] else None
        return {"loss": loss, "mse": loss and loss * float(self.std[task]) ** 2}

    @staticmethod
    def recalibration(predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
        """What to add to a task's first output, after a lasting change in how many positives."""
        return 0.0
