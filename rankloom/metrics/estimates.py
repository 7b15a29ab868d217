"""Metrics that carry each row's influence, from which paired and clustered intervals follow."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

_EPSILON = 1e-7


class Interval(NamedTuple):
    low: float
    high: float


class Measure(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """A value with its interval."""

    value: float
    low: float
    high: float

    def signed(self, sign: int) -> "Measure":
        return self if sign > 0 else Measure(value=-self.value, low=-self.high, high=-self.low)

    def apart_from(self, other: "Measure") -> "Measure":
        """The difference from a measure of other rows. It excludes 0 if the two do not overlap."""
        value, low, high = self.value - other.value, self.low - other.high, self.high - other.low
        return Measure(value=value, low=low, high=high)

    def is_outside(self, low: float, high: float) -> bool:
        """Whether its whole interval is."""
        return self.low > high or self.high < low

    def __format__(self, sign: str) -> str:
        return f"{self.value:{sign}.4f} ± {(self.high - self.low) / 2:.4f}"

    def __str__(self) -> str:
        return format(self)


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: np.ndarray
    """What each row adds to the estimate's error, to first order. It sums to 0."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference. Both must be over the same rows."""
        return Estimate(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        ratio = self.value / other.value
        return Estimate(ratio, (self.influence - ratio * other.influence) / other.value)

    def standard_error(self, clusters: np.ndarray | None = None) -> float:
        """Rows of one cluster, such as one user's, may be correlated in any way."""
        sums, count = self.influence, len(self.influence)
        if clusters is not None and (found := int(np.count_nonzero(np.bincount(clusters)))) > 1:
            sums, count = np.bincount(clusters, self.influence), found
        return float(np.sqrt(np.square(sums).sum() * count / max(count - 1, 1)))

    def interval(self, clusters: np.ndarray | None = None, confidence: float = 0.95) -> Interval:
        margin = NormalDist().inv_cdf(0.5 + confidence / 2) * self.standard_error(clusters)
        return Interval(self.value - margin, self.value + margin)

    def measure(self, clusters: np.ndarray | None = None, confidence: float = 0.95) -> Measure:
        low, high = self.interval(clusters, confidence)
        return Measure(value=self.value, low=low, high=high)


def mean(values: np.ndarray, weights: np.ndarray | None = None) -> Estimate:
    shares = 1 / len(values) if weights is None else weights / weights.sum(dtype=np.float64)
    value = float(np.sum(values * shares, dtype=np.float64))
    return Estimate(value, (values - np.float64(value)) * shares)


def log_losses(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    clipped = np.clip(predictions.astype(np.float64), _EPSILON, 1 - _EPSILON)
    return -np.log(np.where(labels > 0, clipped, 1 - clipped))


def squared_errors(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return np.square(predictions.astype(np.float64) - labels)


def _below(counts: np.ndarray) -> np.ndarray:
    """At each level, the rows at lower levels and half of those that tie."""
    return np.cumsum(counts) - counts / 2


def auc_of_counts(positives: np.ndarray, negatives: np.ndarray) -> float:
    """From the counts at each distinct score, in rising order."""
    return float(positives @ _below(negatives) / (positives.sum() * negatives.sum()))


def auc(labels: np.ndarray, scores: np.ndarray) -> Estimate:
    """Exact, with DeLong's influences. Needs both classes."""
    level = np.unique(scores, return_inverse=True)[1]
    positives, negatives = np.bincount(level, labels), np.bincount(level, 1 - labels)
    p, n = positives.sum(), negatives.sum()
    value = auc_of_counts(positives, negatives)
    as_positive = (_below(negatives) / n - value) / p
    as_negative = (1 - _below(positives) / p - value) / n
    return Estimate(value, np.where(labels > 0, as_positive[level], as_negative[level]))


def grouped_auc(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> float | None:
    """GAUC: the mean AUC of the groups that have both classes, weighted by their rows."""
    order = np.lexsort((scores, groups))
    labels, scores, groups = labels[order], scores[order], groups[order]
    starts = np.append(True, (scores[1:] != scores[:-1]) | (groups[1:] != groups[:-1]))
    level, group_of_level = np.cumsum(starts) - 1, groups[starts]
    positives, negatives = np.bincount(groups, labels), np.bincount(groups, 1 - labels)
    in_earlier_groups = (np.cumsum(negatives) - negatives)[group_of_level]
    beaten = _below(np.bincount(level, 1 - labels)) - in_earlier_groups
    wins = np.bincount(group_of_level, np.bincount(level, labels) * beaten)
    mixed = (positives > 0) & (negatives > 0)
    if not mixed.any():
        return None
    aucs = wins[mixed] / (positives * negatives)[mixed]
    return float(np.average(aucs, weights=(positives + negatives)[mixed]))
