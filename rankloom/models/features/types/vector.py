"""`type: vector`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rankloom.config.features import Feature
from rankloom.models.deferred import tf
from rankloom.models.features.layout import Slot
from rankloom.models.features.types.base import FeatureType, Fitted, Observed

if TYPE_CHECKING:
    from rankloom.models.features.encoder import Encoder


class Vector(FeatureType):
    """`length` numbers, given to the model as they are. What is missing or not finite is 0."""

    reads, column_order = "vector", 4

    def fit(self, feature: Feature, observed: Observed) -> Fitted:
        return Fitted(dense_columns=feature.length or 0)

    def encode(
        self, encoder: Encoder, slots: Sequence[Slot], values: Sequence[tf.Tensor]
    ) -> tuple[None, tf.Tensor]:
        vectors = tf.concat(values, 1)
        return None, tf.where(tf.math.is_finite(vectors), vectors, 0.0)
