"""`type: tags`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rankloom.config.features import Feature, ValueType
from rankloom.models.deferred import tf
from rankloom.models.features.layout import PADDING_ROW, Slot
from rankloom.models.features.tokens import split_tokens
from rankloom.models.features.types.base import Fitted, Observed, TokenPlaces
from rankloom.models.features.types.id import Id

if TYPE_CHECKING:
    from rankloom.models.features.embedding import Embedding
    from rankloom.models.features.encoder import Encoder


class Tags(Id):
    """Tokens in one text, of which the first `length` are kept. The model gets their mean."""

    reads: ValueType = "tags"
    column_order, default_length, keeps_last = 2, 32, False

    def tokens(self, name: str, feature: Feature, texts: tf.Tensor) -> TokenPlaces:
        length = feature.length or self.default_length
        places, tokens = split_tokens(texts, feature.separator, length, self.keeps_last)
        return TokenPlaces(name, tokens, *places.numpy().T)

    def fit(self, feature: Feature, observed: Observed) -> Fitted:
        return (
            super().fit(feature, observed)._replace(id_columns=feature.length or observed.longest)
        )

    def encode(
        self, encoder: Encoder, slots: Sequence[Slot], values: Sequence[tf.Tensor]
    ) -> tuple[tf.Tensor, None]:
        parts = []
        for slot, text in zip(slots, values, strict=True):
            separator, length = encoder.rules.tokens[slot.name].separator, slot.id_columns
            places, tokens = split_tokens(text, separator, length, self.keeps_last)
            rows = encoder.table_rows([encoder.layout.slot(slot.attends_to or slot.name)], tokens)
            parts.append(tf.scatter_nd(places, rows, [tf.size(text, tf.int64), length]))
        return tf.concat(parts, 1), None

    @staticmethod
    def embed(
        embedding: Embedding, ids: tf.Tensor, slots: Sequence[Slot], training: bool
    ) -> list[tf.Tensor]:
        means = []
        for slot in slots:
            tags, vectors = embedding.slot_vectors(ids, [slot], training, is_padded=True)
            present = tf.cast(tags != PADDING_ROW, tf.float32)
            shares = present / tf.maximum(tf.reduce_sum(present, 1, keepdims=True), 1.0)
            means.append(tf.reduce_sum(shares[:, :, None] * vectors, 1, keepdims=True))
        return means

    def fields(self, slot: Slot) -> int:
        return 1
