"""`type: id`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rankloom.config.features import Feature, ValueType
from rankloom.models.deferred import tf
from rankloom.models.features.layout import Slot
from rankloom.models.features.rules import Rules, TokenRules
from rankloom.models.features.types.base import FeatureType, Fitted, Observed, TokenPlaces

if TYPE_CHECKING:
    from rankloom.models.features.encoder import Encoder


class Id(FeatureType):
    """One token, and a table row for each common one. Rare and new tokens share the first row."""

    reads: ValueType = "id"
    has_tokens, column_order = True, 0

    def tokens(self, name: str, feature: Feature, texts: tf.Tensor) -> TokenPlaces:
        return TokenPlaces(name, texts, np.arange(len(texts)), np.zeros(len(texts), np.int64))

    def fit(self, feature: Feature, observed: Observed) -> Fitted:
        return Fitted(
            id_columns=1,
            rows=1 + (feature.hash_buckets or len(observed.vocabulary)),
            tokens=TokenRules(separator=feature.separator, is_hashed=bool(feature.hash_buckets)),
            vocabulary=observed.vocabulary,
        )

    def encode(
        self, encoder: Encoder, slots: Sequence[Slot], values: Sequence[tf.Tensor]
    ) -> tuple[tf.Tensor, None]:
        return encoder.table_rows(slots, tf.stack(values, 1)), None

    def matching_rows(self, slot: Slot, new: Rules, old: Rules, is_rescaled: bool) -> np.ndarray:
        return np.arange(slot.rows if new.tokens[slot.name].is_hashed else 1)
