"""How one day's tokens, and the labels that go with them, compare with other days'."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

from rankloom.components.ingest.screening.profile import Profile

SMOOTHING = 20
"""Rows at the overall mean that are added to each token's own."""
FEW_TOKENS = 100
SURGE_ODDS = 8
NEW_ROWS, NEW_ODDS = SMOOTHING, 4
SURGE_EVIDENCE = 10
"""A log likelihood ratio. Chance gives it to about one token in 100,000."""


class Pattern(NamedTuple):
    """Each is [columns] or [columns, tasks]."""

    distance: np.ndarray
    """Total variation: the share of the rows that would have to take another token."""
    correlation: np.ndarray
    """Between the day's labels and the other days' mean label for the same token."""
    error: np.ndarray
    """The correlation's standard error."""
    luck: np.ndarray
    """How much of the correlation rests on a few of many tokens, such as one keen user."""
    explained: np.ndarray
    """The share of the day's variance in labels that its own tokens explain, beyond chance."""
    explained_error: np.ndarray
    surge: np.ndarray
    """Positives beyond the expected, among tokens whose odds have leapt."""
    surge_rate: np.ndarray
    """The label rate of those tokens."""
    surging: np.ndarray
    """[tokens, tasks]: each token's part of `surge`."""


def compare_days(day: Profile, others: Sequence[Profile], columns: int) -> Pattern:
    own = day.tokens

    def by_column(values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(own.columns, x, columns) for x in values.T], axis=1)

    rows, labelled, totals = _pooled(day, others)
    all_rows = sum(np.bincount(o.tokens.columns, o.tokens.rows, columns) for o in others)
    own_rows = np.bincount(own.columns, own.rows, columns)
    shares = np.minimum(
        own.rows / own_rows[own.columns], rows / np.maximum(all_rows, 1)[own.columns]
    )

    sizes = np.array([[labels.rows for labels in other.labels] for other in others])
    means = np.array([other.compressed[:, 0] for other in others])
    overall = (sizes * means).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)
    expected = (totals + SMOOTHING * overall) / (labelled + SMOOTHING)
    # A token that the other days lack says nothing either way.
    known, known_totals = own.labelled * (labelled > 0), own.totals * (labelled > 0)
    count = np.maximum(by_column(known), 1)
    centred = expected - (by_column(known * expected) / count)[own.columns]
    scale = np.sqrt(by_column(known * centred**2) * count * day.compressed[:, 1])
    is_measured = scale > 1e-6 * count

    scale = np.where(is_measured, scale, np.inf)
    parts = centred * (known_totals - known * (by_column(known_totals) / count)[own.columns])
    has_many = np.bincount(own.columns, minlength=columns)[:, None] > FEW_TOKENS

    # A new item may be a hit. It stands out only if it is far beyond the best of other days.
    best = np.max([_best_rates(other, overall, columns) for other in others], axis=0)
    is_plausible = (labelled < NEW_ROWS) & ~_has_leapt(
        own.totals / np.maximum(own.labelled, 1), best[own.columns], NEW_ODDS
    )
    surging = _surging(own.labelled, own.totals, expected) * ~is_plausible
    return Pattern(
        distance=1 - np.bincount(own.columns, shares, columns),
        correlation=by_column(parts) / scale,
        error=np.where(is_measured, count**-0.5, np.inf),
        luck=has_many * np.sqrt(by_column(parts**2)) / scale,
        explained=by_column(_spread_beyond_chance(day))
        / np.maximum(by_column(own.labelled) * day.compressed[:, 1], 1e-9),
        explained_error=np.sqrt(2 * by_column(own.labelled > 0))
        / np.maximum(by_column(own.labelled), 1),
        surge=by_column(surging),
        surge_rate=by_column(own.totals * (surging > 0))
        / np.maximum(by_column(own.labelled * (surging > 0)), 1),
        surging=surging,
    )


def _pooled(day: Profile, others: Sequence[Profile]) -> list[np.ndarray]:
    """The other days' rows, labelled rows and label totals, for each of the day's tokens."""
    own = day.tokens
    pooled = [np.zeros_like(x) for x in (own.rows, own.labelled, own.totals)]
    for tokens in (other.tokens for other in others):
        _, here, there = np.intersect1d(own.codes, tokens.codes, True, return_indices=True)
        for sums, added in zip(pooled, (tokens.rows, tokens.labelled, tokens.totals), strict=True):
            sums[here] += added[there]
    return pooled


def _spread_beyond_chance(day: Profile) -> np.ndarray:
    """Each token's part of the sum of squares between tokens, less what noise alone gives."""
    tokens, (mean, variance) = day.tokens, day.compressed.T
    squares = (tokens.totals - tokens.labelled * mean) ** 2 / np.maximum(tokens.labelled, 1)
    return squares - variance * (tokens.labelled > 0)


def _surging(rows: np.ndarray, positives: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Means something for binary tasks only."""
    rate, expected = np.clip(positives / np.maximum(rows, 1), 0, 1), np.clip(expected, 1e-6, 0.999)
    evidence = rows * (rel_entr(rate, expected) + rel_entr(1 - rate, 1 - expected))
    has_leapt = _has_leapt(rate, expected, SURGE_ODDS)
    return np.where(has_leapt & (evidence > SURGE_EVIDENCE), positives - rows * expected, 0)


def _has_leapt(rate: np.ndarray, before: np.ndarray, odds: float) -> np.ndarray:
    return rate * (1 - before) > odds * before * (1 - rate)


def _best_rates(day: Profile, overall: np.ndarray, columns: int) -> np.ndarray:
    """[columns, tasks]: the highest smoothed rate of any token."""
    tokens, best = day.tokens, np.zeros([columns, len(overall)])
    rates = (tokens.totals + SMOOTHING * overall) / (tokens.labelled + SMOOTHING)
    np.maximum.at(best, tokens.columns, rates)
    return best
