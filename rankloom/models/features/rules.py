"""What was learned of each feature, but for its vocabulary."""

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


class TokenRules(BaseModel, frozen=True):
    separator: str = ","
    is_hashed: bool = False


class Rules(BaseModel, frozen=True):
    layout: Layout
    scales: dict[str, Scale]
    tokens: dict[str, TokenRules]
    parameters: dict[str, tuple[float, ...]] = {}

    def typical(self, name: str) -> float:
        """What a missing number counts as in the score."""
        return self.scales[name].centre
