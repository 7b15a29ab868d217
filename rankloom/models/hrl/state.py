"""An agent's state: attention across the fields of each earlier element, then a GRU along them."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rankloom.config.hrl import Hrl
from rankloom.models.hrl.gru import Gru
from rankloom.models.layers.dense import Dense, project

# oneDNN compiles a kernel for each new shape, so there must be few shapes.
ROW_MULTIPLE = 64


class Fields(NamedTuple):
    """What is known of one element of the sequence. Each is [..., dim]."""

    user: tf.Tensor
    context: tf.Tensor
    element: tf.Tensor
    """Its channel, for the channel agent; the item itself, for the item agent."""
    channels_so_far: tf.Tensor


class FieldAttention(keras.layers.Layer):
    """Multi-head self-attention across the first axis of [fields, N, dim].

    With four fields, a batched product would be thousands of 4 × 4 ones. Elementwise products,
    summed within each head by one large matrix product, are several times faster.
    """

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.head_dim = math.ceil(dim / heads)
        self.width = heads * self.head_dim
        self.kernel = self.add_weight("kernel", (dim, 3 * self.width))
        self.head_of = np.repeat(np.eye(heads, dtype=np.float32), self.head_dim, axis=0)

    def call(self, fields: tf.Tensor) -> tf.Tensor:
        query, key, value = tf.split(project(fields, self.kernel), 3, axis=2)
        scores = project(tf.expand_dims(query, 1) * key, self.head_of / math.sqrt(self.head_dim))
        # tf.nn.softmax is slow along any axis but a long last one.
        scores = tf.exp(scores - tf.stop_gradient(tf.reduce_max(scores, axis=1, keepdims=True)))
        weights = project(scores / tf.reduce_sum(scores, axis=1, keepdims=True), self.head_of.T)
        return tf.reduce_sum(weights * value, axis=1)


class StateEncoder(keras.layers.Layer):
    def __init__(self, dim: int, settings: Hrl) -> None:
        super().__init__()
        self.units = settings.state_dim
        self.attention = FieldAttention(dim, settings.heads) if settings.attention else None
        self.mix = Dense(self.units, relu=False)
        self.gru = Gru(self.units, self.units) if settings.gru else None

    def call(self, fields: Fields, present: tf.Tensor) -> tf.Tensor:
        """The state [B, T, units] after each element. `user` and `context` are [B, dim]."""
        states = self._mix_by_time(fields, present)
        if self.gru:
            states = self.gru(states, tf.transpose(present))
        return tf.transpose(states, [1, 0, 2])

    def last_state(self, fields: Fields, present: tf.Tensor) -> tf.Tensor:
        """`call`'s last state [B, units], for serving."""
        mixed = self._mix_by_time(fields, present)
        return self.gru.last_state(mixed, tf.transpose(present)) if self.gru else mixed[-1]

    def step(self, fields: Fields, state: tf.Tensor) -> tf.Tensor:
        """The state [B, units] after one more element."""
        mixed = self._mix(fields)
        return self.gru.step(mixed, state) if self.gru else mixed

    def _mix_by_time(self, fields: Fields, present: tf.Tensor) -> tf.Tensor:
        """[T, B, units], zero where an element is absent."""
        # Most of a history is often padding, so only the elements that are present are mixed.
        lists, length = tf.unstack(tf.shape(present))
        rows = tf.cast(tf.where(tf.reshape(present, [-1]))[:, 0], tf.int32)
        spare = [[0, -tf.size(rows) % ROW_MULTIPLE]]
        sources = tf.pad(rows, spare)
        mixed = self._mix(
            Fields(
                *(tf.gather(field, sources // length) for field in fields[:2]),
                *(tf.gather(tf.reshape(f, [-1, f.shape[2]]), sources) for f in fields[2:]),
            )
        )
        by_time = tf.pad(rows % length * lists + rows // length, spare, constant_values=-1)
        states = tf.math.unsorted_segment_sum(mixed, by_time, length * lists)
        states = tf.reshape(states, [length, lists, self.units])
        return tf.ensure_shape(states, [present.shape[1], None, self.units])

    def _mix(self, fields: Fields) -> tf.Tensor:
        vectors = list(fields)
        if self.attention:
            vectors += tf.unstack(self.attention(tf.stack(vectors)))
        return tf.tanh(self.mix(tf.concat(vectors, axis=1)))
