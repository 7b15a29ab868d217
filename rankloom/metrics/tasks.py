"""One task's predictions within its space, and the metrics that are reported for them."""

from dataclasses import dataclass, replace
from functools import cached_property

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
    lead: Interval | None = None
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
class Scored:
    is_binary: bool
    labels: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray
    """They count in losses and calibration, as in training. AUC counts every row once."""
    users: np.ndarray | None

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, keep: np.ndarray) -> "Scored":
        users = None if self.users is None else self.users[keep]
        return Scored(
            self.is_binary, self.labels[keep], self.predictions[keep], self.weights[keep], users
        )

    def constant(self, value: float) -> "Scored":
        return replace(self, predictions=np.full(len(self), value))

    def has(self, rows: int) -> bool:
        """Whether there are this many rows (of each class, if binary) with labels that vary."""
        if self.is_binary:
            return rows <= int(np.count_nonzero(self.labels)) <= len(self) - rows
        return len(self) >= rows and bool(np.ptp(self.labels))

    @property
    def metric_name(self) -> str:
        return "AUC" if self.is_binary else "MSE"

    @property
    def lead_name(self) -> str:
        return "AUC above 0.5" if self.is_binary else "R²"

    @cached_property
    def loss(self) -> Estimate:
        losses = log_losses if self.is_binary else squared_errors
        return mean(losses(self.labels, self.predictions), self.weights)

    @cached_property
    def metric(self) -> Estimate:
        return auc(self.labels, self.predictions) if self.is_binary else self.loss

    @property
    def observed(self) -> Estimate:
        return mean(self.labels, self.weights)

    @property
    def calibration(self) -> Estimate:
        return mean(self.predictions, self.weights) / self.observed

    @property
    def lead(self) -> Estimate:
        if self.is_binary:
            return Estimate(self.metric.value - 0.5, self.metric.influence)
        baseline = self.constant(self.observed.value).loss
        return (baseline - self.loss) / baseline

    def gain_over(self, other: "Scored") -> Estimate:
        """Signed so that more is better: in AUC, or as a share of the other's MSE."""
        if self.is_binary:
            return self.metric - other.metric
        return (other.loss - self.loss) / other.loss

    def summary(self, with_curve: bool = True) -> TaskMetrics:
        if not len(self):
            return TaskMetrics(rows=0)
        observed, varies = self.observed.value, self.has(1)
        found = {
            "predicted_over_observed": self.calibration.value if observed else None,
            "lead": self.lead.interval(self.users) if varies else None,
            "mse": mean(squared_errors(self.labels, self.predictions), self.weights).value,
            "mae": mean(np.abs(self.predictions - self.labels), self.weights).value,
            "calibration_curve": self._curve() if with_curve else [],
        }
        if self.is_binary:
            found |= {"log_loss": self.loss.value, "auc": self.metric.value if varies else None}
            if self.users is not None:
                found["gauc"] = grouped_auc(self.labels, self.predictions, self.users)
        return TaskMetrics.model_validate({"rows": len(self), "observed": observed, **found})

    def _curve(self) -> list[tuple[float, float]]:
        bins = np.array_split(np.argsort(self.predictions), min(CALIBRATION_BINS, len(self)))
        return [
            (
                mean(self.predictions[rows], self.weights[rows]).value,
                self.where(rows).observed.value,
            )
            for rows in bins
        ]
