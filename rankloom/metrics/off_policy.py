"""What a policy would have earned, estimated from lists that another policy served.

Arrays are [lists, slots]. A *per-slot* estimate is the mean reward of a slot if the new policy
filled it after the logged slots before it. A *whole-list* estimate is the total reward of a list
that the new policy builds from the top; it needs far more data. Intervals are 95%, by the delta
method, with each list as one observation.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

MIN_EFFECTIVE_SAMPLE_SIZE = 30
Estimator = Literal["snips", "doubly_robust"]
Scope = Literal["per_slot", "whole_list"]


class Replay(NamedTuple):
    shown: np.ndarray
    """True for the first slots of each list. The other arrays are ignored elsewhere."""
    reward: np.ndarray
    weight: np.ndarray
    """The new policy's chance of the logged choice, over the logged propensity."""
    predicted_logged: np.ndarray
    """A model's prediction of the reward of the logged choice."""
    predicted_policy: np.ndarray
    """The same model's mean prediction over the new policy's choices."""


@dataclass(frozen=True)
class PolicyValue:
    estimator: Estimator
    scope: Scope
    effective_sample_size: float
    value: float | None = None
    """None where the logs overlap too little with the new policy to say."""
    low: float | None = None
    high: float | None = None


def effective_sample_size(weight: np.ndarray) -> float:
    """Kish's: how many equally weighted observations would be as informative."""
    squares = np.square(weight).sum()
    return float(weight.sum() ** 2 / squares) if squares else 0.0


def per_slot_estimates(replay: Replay) -> list[PolicyValue]:
    shown, reward, weight, predicted_logged, predicted_policy = _zero_unshown(replay)
    size = effective_sample_size(weight)
    corrected = predicted_policy + weight * (reward - predicted_logged)

    def by_list(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1, keepdims=True)

    return [
        _estimate("snips", "per_slot", size, by_list(weight * reward), by_list(weight)),
        _estimate("doubly_robust", "per_slot", size, by_list(corrected), by_list(shown)),
    ]


def whole_list_estimates(replay: Replay) -> list[PolicyValue]:
    shown, reward, weight, predicted_logged, predicted_policy = _zero_unshown(replay)
    # A list that has ended keeps its weight: it stands for users who would have left by then.
    through = np.cumprod(np.where(shown, weight, 1.0), axis=1)
    before = np.hstack([np.ones((len(shown), 1)), through[:, :-1]])
    # The total is only as well known as its least known slot.
    size = min(
        (effective_sample_size(slot) for slot in (through * shown).T[shown.any(axis=0)]), default=0
    )
    corrected = before * predicted_policy + through * (reward - predicted_logged)
    return [
        _estimate("snips", "whole_list", size, through * reward, through),
        _estimate("doubly_robust", "whole_list", size, corrected, np.ones_like(corrected)),
    ]


def _zero_unshown(replay: Replay) -> Replay:
    values = (np.where(replay.shown, array, 0.0).astype(np.float64) for array in replay[1:])
    return Replay(replay.shown, *values)


def _estimate(
    estimator: Estimator, scope: Scope, size: float, numerator: np.ndarray, denominator: np.ndarray
) -> PolicyValue:
    """The sum over columns of Σ numerator / Σ denominator."""
    if size < MIN_EFFECTIVE_SAMPLE_SIZE:
        return PolicyValue(estimator, scope, size)
    totals = denominator.sum(axis=0)
    ratios = numerator.sum(axis=0) / totals
    influence = ((numerator - ratios * denominator) / totals).sum(axis=1)
    value, margin = (
        float(ratios.sum()),
        float(NormalDist().inv_cdf(0.975) * np.linalg.norm(influence)),
    )
    return PolicyValue(estimator, scope, size, value, value - margin, value + margin)
