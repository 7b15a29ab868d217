"""The cap on an amount's labels: far above all but the top few, so that only outliers meet it."""

import math
from collections.abc import Iterable

import numpy as np

TOP_ROWS, TOP_SHARE, ROOM_ABOVE = 10, 0.001, 4
Sizes = dict[int, tuple[float, float, float]]
"""The count, total and squares of the positive labels, by the power of 2 next above them."""


def sizes_of(labels: np.ndarray) -> Sizes:
    labels = labels[labels > 0].astype(np.float64)
    powers, places = np.unique(np.frexp(labels)[1], return_inverse=True)
    sums = [np.bincount(places, labels**moment).tolist() for moment in range(3)]
    return dict(zip(powers.tolist(), zip(*sums, strict=True), strict=True))


def capped_sums(parts: Iterable[Sizes]) -> tuple[float, float, float]:
    """The total and squares of the capped labels, and the cap."""
    if not (sizes := sorted((pair for part in parts for pair in part.items()), reverse=True)):
        return 0.0, 0.0, math.inf
    powers, sums = map(np.array, zip(*sizes, strict=True))
    rows = sums[:, 0]
    top = min(max(TOP_ROWS, TOP_SHARE * rows.sum()), rows.sum() / 2)
    cap = ROOM_ABOVE * 2.0 ** powers[np.searchsorted(rows.cumsum(), top, "right")]
    is_over = 2.0**powers > cap
    _, total, squares = sums[~is_over].sum(0) + rows[is_over].sum() * cap ** np.arange(3)
    return total, squares, cap


def capped(labels: np.ndarray) -> np.ndarray:
    return np.minimum(labels, capped_sums([sizes_of(labels)])[2])
