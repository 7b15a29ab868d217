"""How well one column alone predicts a label."""

from typing import NamedTuple

import numpy as np

from rankloom.metrics.estimates import auc_of_counts

LEAK_AUC = 0.96
LEAK_R2 = 0.9
MIN_ROWS = 20
NOISE_SHARE, NOISE_ERRORS = 0.9, 5


class Power(NamedTuple):
    value: float
    is_binary: bool

    @property
    def is_leak(self) -> bool:
        return self.value >= (LEAK_AUC if self.is_binary else LEAK_R2)

    def __str__(self) -> str:
        return f"an {'AUC' if self.is_binary else 'R²'} of {self.value:.3f}"


def lone_power(codes: np.ndarray, labels: np.ndarray, is_binary: bool) -> Power | None:
    """Learns each code's mean label on the even rows and judges it on the odd. None if too few."""
    judged = labels[1::2]
    if len(judged) < 2 * MIN_ROWS:
        return None
    codes = codes - codes.min()
    size, overall = codes.max() + 1, labels[::2].mean(dtype=np.float64)
    sums, counts = np.bincount(codes[::2], labels[::2], size), np.bincount(codes[::2], None, size)
    means = np.where(counts > 0, sums / np.maximum(counts, 1), overall)
    if not is_binary:
        error, variance = np.mean((means[codes[1::2]] - judged) ** 2), judged.var(dtype=np.float64)
        return Power(float(1 - error / variance), False) if variance else None
    if min(judged.sum(), len(judged) - judged.sum()) < MIN_ROWS:
        return None
    levels = np.unique(means, return_inverse=True)[1][codes[1::2]]
    return Power(auc_of_counts(np.bincount(levels, judged), np.bincount(levels, 1 - judged)), True)


class KeySums(NamedTuple):
    """Of one task's labels, for each key of a side table."""

    rows: np.ndarray
    totals: np.ndarray
    squares: np.ndarray


def knows_the_noise(codes: np.ndarray, sums: KeySums, given: np.ndarray | None = None) -> bool:
    """Whether a column, as a code for each key, fits the keys' mean labels impossibly well.

    A key's mean label is its true rate plus noise, whose size shows in how its own rows differ.
    What was known beforehand can explain the true rate at most. Only a column that was computed
    from these labels can explain the noise too. `given` are codes that explain some of it honestly.
    """
    given = np.zeros(len(codes), int) if given is None else given
    keep = sums.rows > 1
    if keep.sum() < 5 * MIN_ROWS:
        return False
    rows, totals, squares = (values[keep] for values in sums)
    noise = (squares - totals**2 / rows) / (rows - 1)

    def unexplained(groups: np.ndarray) -> np.ndarray:
        group = np.unique(groups[keep], return_inverse=True)[1]
        size = np.bincount(group, rows)[group]
        misses = (totals - rows * np.bincount(group, totals)[group] / size) ** 2 / rows
        # A key pulls its group's mean toward itself. Alone in it, it tells nothing.
        return np.where(rows < size, misses / np.maximum(1 - rows / size, 1e-9), noise)

    # Logs with one positive for each user leave less than the noise, whatever the column.
    least = NOISE_SHARE * min(1, unexplained(given).sum() / (noise.sum() or 1))
    shortfall = least * noise - unexplained(codes)
    return bool(shortfall.mean() > NOISE_ERRORS * shortfall.std() / np.sqrt(len(shortfall)) > 0)
