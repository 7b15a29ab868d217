"""`type: sequence`."""

from __future__ import annotations

import numpy as np

from rankloom.config.features import Feature
from rankloom.models.deferred import tf
from rankloom.models.features.layout import Slot
from rankloom.models.features.rules import Rules
from rankloom.models.features.types.base import Fitted, Observed, TokenPlaces
from rankloom.models.features.types.tags import Tags


class Sequence(Tags):
    """The last `length` ids of an item feature, whose table rows it shares. The newest is first.

    It has no vector of its own: the model attends to it from each candidate.
    """

    reads = "sequence"
    column_order, default_length, keeps_last = 3, 50, True

    def tokens(self, name: str, feature: Feature, texts: tf.Tensor) -> TokenPlaces:
        return super().tokens(feature.of[0], feature, texts)

    def fit(self, feature: Feature, observed: Observed) -> Fitted:
        return Fitted(
            id_columns=feature.length or self.default_length,
            tokens=super().fit(feature, observed).tokens,
            attends_to=feature.of[0],
        )

    def fields(self, slot: Slot) -> int:
        return 0

    def matching_rows(self, slot: Slot, new: Rules, old: Rules, is_rescaled: bool) -> np.ndarray:
        return np.arange(0)
