"""`type: number`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rankloom.config.features import Feature
from rankloom.models.deferred import tf
from rankloom.models.features.layout import Slot
from rankloom.models.features.rules import Rules, Scale
from rankloom.models.features.types.base import FeatureType, Fitted, Observed

if TYPE_CHECKING:
    from rankloom.models.features.encoder import Encoder

_LARGEST_SCALED = 1e6


class Number(FeatureType):
    """Both the embedding of its quantile bucket, and `asinh((x − centre) / spread)`.

    That is linear near the centre and logarithmic in the tails, so outliers cannot swamp a layer.
    A missing value has a bucket of its own, and counts as the centre.
    """

    reads, column_order = "number", 1

    def fit(self, feature: Feature, observed: Observed) -> Fitted:
        scale = Scale.fit(observed.sample(), feature.buckets)
        return Fitted(id_columns=1, dense_columns=1, rows=len(scale.boundaries) + 2, scale=scale)

    def encode(
        self, encoder: Encoder, slots: Sequence[Slot], values: Sequence[tf.Tensor]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        scales = [encoder.rules.scales[slot.name] for slot in slots]
        widest = max(len(scale.boundaries) for scale in scales) + 1
        boundaries = np.full([len(slots), widest], np.inf, np.float32)
        for row, scale in zip(boundaries, scales, strict=True):
            row[: len(scale.boundaries)] = scale.boundaries
        centre = np.array([scale.centre for scale in scales], np.float32)
        spread = np.array([scale.spread for scale in scales], np.float32)

        numbers = tf.stack(values, 1)
        is_missing = tf.math.is_nan(numbers)
        numbers = tf.minimum(tf.where(is_missing, centre, numbers), tf.float32.max)
        buckets = tf.raw_ops.UpperBound(sorted_inputs=boundaries, values=tf.transpose(numbers))
        first = np.array([slot.first_row for slot in slots], np.int32)
        ids = first + tf.where(is_missing, 0, tf.transpose(buckets) + 1)
        scaled = tf.clip_by_value((numbers - centre) / spread, -_LARGEST_SCALED, _LARGEST_SCALED)
        return ids, tf.asinh(scaled)

    def matching_rows(self, slot: Slot, new: Rules, old: Rules, is_rescaled: bool) -> np.ndarray:
        """The old bucket of each new one's middle or, in other units, that of its quantile."""
        now, before = new.scales[slot.name].boundaries, old.scales[slot.name].boundaries
        if is_rescaled:
            buckets = np.linspace(0, len(before), len(now) + 1).round().astype(int)
        else:
            edges = np.array([-np.inf, *now, np.inf])
            middles = np.append(edges[:-2] / 2 + edges[1:-1] / 2, edges[-2])
            buckets = np.searchsorted(before, middles, side="right")
        return np.append(0, 1 + buckets)
