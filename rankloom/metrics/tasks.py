"""One task's predictions within its space, and the metrics that are reported for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import BaseModel

from rankloom.metrics.estimates import (
    Estimate,
    Interval,
    auc,
    grouped_auc,
    log_losses,
    mean,
    squared_errors,
)
from rankloom.metrics.ranking import RankingMetrics

CALIBRATION_BINS = 10


class TaskMetrics(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    rows: int
    observed: float | None = None
    predicted_over_observed: float | None = None
    auc: float | None = None
    gauc: float | None = None
    log_loss: float | None = None
    mse: float | None = None
    mae: float | None = None
    lift: Interval | None = None
    """Over a constant: AUC - 0.5 for a binary task, otherwise R²."""
    calibration_curve: list[tuple[float, float]] = []
    """Mean prediction and mean label, by tenths of the prediction."""
    ranking: RankingMetrics | None = None
    """Of the score, not of this task's own prediction."""

    @property
    def headline(self) -> str | None:
        if self.log_loss is None:
            return None if self.mse is None else f"MSE {self.mse:.4f}"
        return None if self.auc is None else f"AUC {self.auc:.4f}"


@dataclass(frozen=True)
class TaskPredictions:
    """One task's labels and predictions. A subclass for each sort of label judges them.

    Each measure is an `Estimate`, so that two models can be compared row by row.
    """

    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray
    """They count in losses and calibration, as in training. AUC counts every row once."""
    users: np.ndarray | None

    is_binary: ClassVar[bool]
    metric_name: ClassVar[str]
    metric_sign: ClassVar[int]
    """1 if more of the metric is better, otherwise -1."""
    loss_name: ClassVar[str]
    lift_name: ClassVar[str]
    order_name: ClassVar[str]
    """Of the measure of the order within requests."""
    order_span: ClassVar[int]
    """From that measure's worst value to its best."""
    tolerance_key: ClassVar[str]
    """The gate's setting that bounds `gain_over`."""

    def __len__(self) -> int:
        return len(self.labels)

    def has(self, rows: int) -> bool:
        """Whether there are this many rows (of each class, if binary) with labels that vary."""
        raise NotImplementedError

    @cached_property
    def loss(self) -> Estimate:
        raise NotImplementedError

    @cached_property
    def metric(self) -> Estimate:
        raise NotImplementedError

    @property
    def lift(self) -> Estimate:
        """Over a constant prediction, which has none."""
        raise NotImplementedError

    def gain_over(self, other: Self) -> Estimate:
        """Signed so that more is better."""
        raise NotImplementedError

    def where(self, keep: np.ndarray) -> Self:
        users = None if self.users is None else self.users[keep]
        return type(self)(self.labels[keep], self.predictions[keep], self.weights[keep], users)

    def constant(self, value: float) -> Self:
        return replace(self, predictions=np.full(len(self), value))

    @property
    def observed(self) -> Estimate:
        return mean(self.labels, self.weights)

    @property
    def predicted(self) -> Estimate:
        return mean(self.predictions, self.weights)

    @property
    def calibration(self) -> Estimate:
        return self.predicted / self.observed

    def summary(self, with_curve: bool = True) -> TaskMetrics:
        if not len(self):
            return TaskMetrics(rows=0)
        observed = self.observed.value
        return TaskMetrics(
            rows=len(self),
            observed=observed,
            predicted_over_observed=self.calibration.value if observed else None,
            lift=self.lift.interval(self.users) if self.has(1) else None,
            mse=mean(squared_errors(self.labels, self.predictions), self.weights).value,
            mae=mean(np.abs(self.predictions - self.labels), self.weights).value,
            calibration_curve=self._curve() if with_curve else [],
        )

    def _curve(self) -> list[tuple[float, float]]:
        bins = np.array_split(np.argsort(self.predictions), min(CALIBRATION_BINS, len(self)))
        parts = map(self.where, bins)
        return [(mean(x.predictions, x.weights).value, x.observed.value) for x in parts]


class BinaryPredictions(TaskPredictions):
    """Chances of a label that is 0 or 1."""

    is_binary, tolerance_key = True, "tolerance"
    metric_name, metric_sign, loss_name, lift_name = "AUC", 1, "log loss", "AUC above 0.5"
    order_name, order_span = "AUC", 1

    def has(self, rows: int) -> bool:
        return rows <= int(np.count_nonzero(self.labels)) <= len(self) - rows

    @cached_property
    def loss(self) -> Estimate:
        return mean(log_losses(self.labels, self.predictions), self.weights)

    @cached_property
    def metric(self) -> Estimate:
        return auc(self.labels, self.predictions)

    @property
    def lift(self) -> Estimate:
        return Estimate(self.metric.value - 0.5, self.metric.influence)

    def gain_over(self, other: Self) -> Estimate:
        return self.metric - other.metric

    def summary(self, with_curve: bool = True) -> TaskMetrics:
        if not len(self):
            return super().summary()
        found = {"log_loss": self.loss.value, "auc": self.metric.value if self.has(1) else None}
        if self.users is not None:
            found["gauc"] = grouped_auc(self.labels, self.predictions, self.users)
        return super().summary(with_curve).model_copy(update=found)


class RealPredictions(TaskPredictions):
    """Expected values of a label that is any number."""

    is_binary, tolerance_key = False, "mse_tolerance"
    metric_name, metric_sign, loss_name, lift_name = "MSE", -1, "MSE", "R²"
    order_name, order_span = "Spearman", 2

    def has(self, rows: int) -> bool:
        return len(self) >= rows and bool(np.ptp(self.labels))

    @cached_property
    def loss(self) -> Estimate:
        return mean(squared_errors(self.labels, self.predictions), self.weights)

    @cached_property
    def metric(self) -> Estimate:
        return self.loss

    @property
    def lift(self) -> Estimate:
        return self.gain_over(self.constant(self.observed.value))

    def gain_over(self, other: Self) -> Estimate:
        """As a share of the other's MSE."""
        return (other.loss - self.loss) / other.loss
