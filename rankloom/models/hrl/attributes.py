"""An item's attributes: its id, channel and tags, as rows of the embedding table.

Two items share an attribute exactly when they share a row, so repeats are equal integers.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from pydantic import BaseModel

from rankloom.models.features.layout import PADDING_ROW, Layout

ITEM, CHANNEL, TAGS = 0, 1, slice(2, None)
MAX_TAGS = 8
# Repeats are counted among the last item, the last three, the last ten, and all.
SPANS = (1, 3, 10, 2**30)


class Roles(BaseModel, frozen=True):
    """The features that HRL-Rec reads by name. It works without any of them."""

    item: str | None = None
    channel: str | None = None
    tags: str | None = None
    history: str | None = None
    """A sequence of `item`'s ids."""


def item_attributes(item_ids: tf.Tensor, layout: Layout, roles: Roles) -> tf.Tensor:
    """[N, 2 + tags] from the encoded items. Unknown ids and tags are blank: they match nothing."""

    def columns(name: str | None, keep_unknown: bool = False) -> tf.Tensor:
        if name is None:
            return tf.fill([tf.shape(item_ids)[0], 1], PADDING_ROW)
        slot = layout.slot(name)
        rows = item_ids[:, layout.id_span(slot)][:, :MAX_TAGS]
        return rows if keep_unknown else tf.where(rows == slot.first_row, PADDING_ROW, rows)

    channel = columns(roles.channel, keep_unknown=True)[:, :1]
    return tf.concat([columns(roles.item), channel, columns(roles.tags)], axis=1)


def count_list_repeats(attributes: tf.Tensor, reach: int) -> tf.Tensor:
    """For each slot of the lists [B, L, M], `count_repeats` in the `reach` slots before it."""
    numbered, slots = Numbered.of(attributes), np.arange(attributes.shape[1], dtype=np.int32)
    age = (slots - slots[:, None] - 1)[:, :, None]  # Of each item, as seen from each slot.
    in_span = (age >= 0) & (age < np.minimum(SPANS, reach))
    totals = tf.reshape(numbered.totals(numbered.countable, in_span), [-1, len(SPANS)])
    return tf.gather(totals, numbered.numbers * len(slots) + slots[:, None])


def count_repeats(attributes: tf.Tensor, earlier: tf.Tensor) -> tf.Tensor:
    """How often each attribute [B, N, M] is in each span of `earlier` [B, E, M], newest first.

    Returns [B, N, M, spans].
    """
    count = earlier.shape[1]
    both = Numbered.of(tf.concat([earlier, attributes], axis=1))
    earlier = tf.ensure_shape(both.countable[:, :count], earlier.shape)
    return both.repeats(both.numbers[:, count:], earlier)


class Numbered(NamedTuple):
    """Attributes [B, N, M] as small numbers, equal only for equal ones of the same list."""

    numbers: tf.Tensor
    countable: tf.Tensor
    """The same, but -1 for a blank."""
    size: tf.Tensor

    @classmethod
    def of(cls, attributes: tf.Tensor) -> "Numbered":
        lists = tf.shape(attributes)[0]
        owner = tf.cast(tf.range(lists), tf.int64)[:, None, None]
        keys = tf.cast(attributes, tf.int64) * tf.cast(lists, tf.int64) + owner
        distinct, numbers = tf.unique(tf.reshape(keys, [-1]))
        numbers = tf.ensure_shape(tf.reshape(numbers, tf.shape(attributes)), attributes.shape)
        return cls(numbers, tf.where(attributes == PADDING_ROW, -1, numbers), tf.size(distinct))

    def repeats(self, numbers: tf.Tensor, earlier: tf.Tensor) -> tf.Tensor:
        """`count_repeats` of some `numbers` among some of the `countable`."""
        in_span = np.arange(earlier.shape[1])[:, None] < SPANS
        return tf.gather(self.totals(earlier, in_span), numbers)

    def totals(self, countable: tf.Tensor, counts: np.ndarray) -> tf.Tensor:
        """For each number, `counts` [E, ...] summed over its places in `countable` [B, E, M]."""
        of_list = counts.reshape(len(counts), -1).repeat(countable.shape[2], 0).astype(np.float32)
        each = tf.tile(of_list, [tf.shape(self.numbers)[0], 1])
        return tf.math.unsorted_segment_sum(each, tf.reshape(countable, [-1]), self.size)


def repeat_features(counts: tf.Tensor) -> tf.Tensor:
    """[B · N, 16]: the log counts of the item, its channel, its first tag and its other tags."""
    width = counts.shape[2]
    group = np.eye(4)[np.minimum(np.arange(width), 3)]
    pooling = np.kron(group, np.eye(len(SPANS))).astype(np.float32)
    return tf.math.log1p(tf.reshape(counts, [-1, width * len(SPANS)]) @ pooling)


def share_of_new_tags(attributes: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """[B, N]: the share of each item's tags that were not counted at all. 0 with no tags."""
    is_tag = tf.cast(attributes[:, :, TAGS] != PADDING_ROW, tf.float32)
    is_new = is_tag * tf.cast(counts[:, :, TAGS, -1] == 0, tf.float32)
    return tf.math.divide_no_nan(tf.reduce_sum(is_new, axis=2), tf.reduce_sum(is_tag, axis=2))
