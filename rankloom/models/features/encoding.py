"""What was learned of each feature from the training rows: vocabularies, quantiles and scales."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from rankloom.models.features.layout import Layout


class Scale(BaseModel, frozen=True):
    """A number is given to the model as a bucket's embedding and as a scaled value."""

    boundaries: tuple[float, ...]
    """The least value of each bucket but the first."""
    centre: float
    spread: float

    @classmethod
    def fit(cls, sample: np.ndarray, buckets: int) -> "Scale":
        values = sample[np.isfinite(sample)].astype(np.float64)
        if not len(values):
            return cls(boundaries=(), centre=0, spread=1)
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) > buckets:
            # A value that fills many quantiles, such as 0, gets one bucket and frees the others.
            weights = counts.astype(np.float64)
            for _ in range(10):
                weights = np.minimum(counts, weights.sum() / buckets)
            bucket = ((np.cumsum(weights) - weights / 2) * buckets / weights.sum()).astype(int)
            distinct = distinct[np.diff(bucket, prepend=-1) > 0]
        low, centre, high = np.quantile(values, [0.16, 0.5, 0.84])
        spread = (high - low) / 2 or values.std()
        return cls(boundaries=distinct[1:], centre=centre, spread=spread if spread > 1e-30 else 1)


class Tokens(BaseModel, frozen=True):
    separator: str = ","
    is_hashed: bool = False


class Rules(BaseModel, frozen=True):
    layout: Layout
    scales: dict[str, Scale]
    tokens: dict[str, Tokens]


@dataclass(frozen=True)
class Encoding:
    rules: Rules
    keys: np.ndarray
    """The key of every token in any vocabulary."""
    rows: np.ndarray
    """The table row of each key."""

    def rows_in(self, old: "Encoding", rescaled: Collection[str] = ()) -> np.ndarray:
        """For each row of the table, the row that meant the same under `old`, or -1.

        The numbers named in `rescaled` have other units than they had.
        """
        source = np.full(self.rules.layout.table_rows, -1)
        _, here, there = np.intersect1d(self.keys, old.keys, return_indices=True)
        source[self.rows[here]] = old.rows[there]
        for slot in self.rules.layout.slots:
            if slot.kind in ("vector", "sequence"):
                continue
            first = old.rules.layout.slot(slot.name).first_row
            source[slot.first_row] = first
            rest = slice(slot.first_row + 1, slot.first_row + slot.rows)
            if slot.kind == "number":
                scales = self.rules.scales[slot.name], old.rules.scales[slot.name]
                match = _same_quantiles if slot.name in rescaled else _nearest_buckets
                source[rest] = first + 1 + match(*scales)
            elif self.rules.tokens[slot.name].is_hashed:
                source[rest] = first + np.arange(1, slot.rows)
        return source


def _nearest_buckets(new: Scale, old: Scale) -> np.ndarray:
    edges = np.array([-np.inf, *new.boundaries, np.inf])
    middles = np.append(edges[:-2] / 2 + edges[1:-1] / 2, edges[-2])
    return np.searchsorted(old.boundaries, middles, side="right")


def _same_quantiles(new: Scale, old: Scale) -> np.ndarray:
    return np.linspace(0, len(old.boundaries), len(new.boundaries) + 1).round().astype(int)
