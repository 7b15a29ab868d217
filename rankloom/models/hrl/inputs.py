"""From encoded rows to what the agents read about a request and its items."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rankloom.models.features.embedding import Embedding, Encoded, column_owners
from rankloom.models.features.layout import PADDING_ROW, Side
from rankloom.models.hrl.agent import unit
from rankloom.models.hrl.attributes import CHANNEL, ITEM, Roles, count_repeats, item_attributes
from rankloom.models.layers.dense import Dense


class UserInputs(NamedTuple):
    user: tf.Tensor  # [R, dim]
    context: tf.Tensor  # [R, dim]
    history: tf.Tensor  # [R, H, attributes], newest first
    in_history: tf.Tensor  # [R, H], false for padding


class Items(NamedTuple):
    """Each is [R, N, ...]."""

    attributes: tf.Tensor
    channel: tf.Tensor
    """The unit vector that the channel agent's action is compared with."""
    item: tf.Tensor
    """The same for the item agent."""
    pointwise: tf.Tensor
    """The pointwise ranker's click logit, which knows nothing of the list."""
    history_repeats: tf.Tensor
    features: tf.Tensor
    """All its embeddings and numbers."""


def by_request(rows: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Reshapes [R · N, width] to [R, N, width], given any [R, N]."""
    return tf.reshape(rows, [*tf.unstack(tf.shape(like)), rows.shape[1]])


class Inputs(keras.layers.Layer):
    def __init__(self, embedding: Embedding, roles: Roles) -> None:
        super().__init__()
        self.embedding, self.layout, self.roles = embedding, embedding.layout, roles
        self.user, self.context, self.channel, self.item = (
            Dense(embedding.dim, relu=False) for _ in range(4)
        )
        if roles.history:
            # A history holds only ids. This gives each its channel and tags.
            width = self.attributes(tf.zeros([1, self.layout.id_width("item")], tf.int32)).shape[1]
            shape = (self.layout.slot(roles.history).rows, width)
            self.catalogue = self.add_weight("catalogue", shape, tf.int32, "zeros", trainable=False)

    def attributes(self, item_ids: tf.Tensor) -> tf.Tensor:
        return item_attributes(item_ids, self.layout, self.roles)

    def remember(self, item_ids: np.ndarray) -> None:
        """Notes the channel and tags of these encoded items, for when they are in a history."""
        if self.roles.history:
            attributes = self.attributes(tf.constant(item_ids)).numpy()[::-1]
            rows, latest = np.unique(attributes[:, ITEM], return_index=True)
            known = rows != PADDING_ROW
            rows = rows[known] - self.layout.slot(self.roles.history).first_row
            self.catalogue.scatter_update(tf.IndexedSlices(attributes[latest[known]], rows))

    def request(self, encoded: Encoded, width: int, training: bool = False) -> UserInputs:
        """`width` is the number of attributes that an item has."""
        ids = encoded["request_ids"]
        user, context = self._by_group(encoded, "request", ("user", "context"), training)
        if self.roles.history:
            slot = self.layout.slot(self.roles.history)
            rows = ids[:, self.layout.id_span(slot)]
            history = tf.gather(self.catalogue, tf.maximum(rows - slot.first_row, 0))
        else:
            rows = tf.fill([tf.shape(ids)[0], 1], PADDING_ROW)
            history = tf.tile(rows[:, :, None], [1, 1, width])
        return UserInputs(self.user(user), self.context(context), history, rows != PADDING_ROW)

    def read(
        self, encoded: Encoded, pointwise: tf.Tensor, training: bool = False
    ) -> tuple[UserInputs, Items]:
        """Takes R requests, R · N items and their click logits [R, N]."""
        attributes = self.attributes(encoded["item_ids"])
        request = self.request(encoded, attributes.shape[1], training)
        channel = unit(self.channel(self.embedding.lookup(attributes[:, CHANNEL])))
        (features,) = self._by_group(encoded, "item", ("item",), training)
        attributes, channel, item, features = (
            by_request(rows, pointwise)
            for rows in (attributes, channel, unit(self.item(features)), features)
        )
        repeats = count_repeats(attributes, request.history)
        return request, Items(attributes, channel, item, pointwise, repeats, features)

    def elements(self, attributes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The vectors [..., dim] by which the two agents remember a channel and an item."""

        def total(rows: tf.Tensor) -> tf.Tensor:
            present = tf.cast(rows != PADDING_ROW, tf.float32)[..., None]
            return tf.reduce_sum(self.embedding.lookup(rows) * present, axis=-2)

        not_channel = np.delete(np.arange(attributes.shape[-1]), CHANNEL)
        return total(attributes[..., CHANNEL, None]), total(
            tf.gather(attributes, not_channel, axis=-1)
        )

    def _by_group(
        self, encoded: Encoded, side: Side, groups: tuple[str, ...], training: bool
    ) -> list[tf.Tensor]:
        """Each group's embeddings and numbers, side by side."""
        fields = self.embedding.fields(encoded[f"{side}_ids"], side, training)
        fields = tf.reshape(fields, [tf.shape(fields)[0], fields.shape[1] * fields.shape[2]])
        columns = tf.concat([fields, encoded[f"{side}_dense"]], axis=1)
        group_of = [slot.group for slot in column_owners(self.layout, side, self.embedding.dim)]
        if side == "item" and group_of:
            return [columns]
        chosen = [np.flatnonzero(np.isin(group_of, group)) for group in groups]
        # oneDNN aborts on a product with no columns, so a group with no features gets a blank one.
        blank = tf.zeros([tf.shape(columns)[0], 1])
        return [tf.gather(columns, own, axis=1) if len(own) else blank for own in chosen]
