"""Dense layers that do a request's share of the work once for all its candidates."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
import tf_keras as keras


class Sides(NamedTuple):
    """Rows whose first columns are stored once per request: [R, a] and [R · C, b]."""

    request: tf.Tensor
    item: tf.Tensor

    def by_request(self, rows: tf.Tensor) -> tf.Tensor:
        """Reshapes [R · C, n] to [R, C, n]."""
        requests = tf.shape(self.request)[0]
        candidates = tf.shape(self.item)[0] // tf.maximum(requests, 1)
        return tf.reshape(rows, [requests, candidates, rows.shape[-1]])


Vectors: TypeAlias = tf.Tensor | Sides
Space: TypeAlias = tf.Tensor | None
"""The numbers of the rows that a task needs, or None for all of them."""


def joined(rows: Vectors) -> tf.Tensor:
    """Writes each request's columns out for each of its candidates."""
    if not isinstance(rows, Sides):
        return rows
    if not rows.request.shape[-1]:
        return rows.item
    candidates = tf.shape(rows.by_request(rows.item))[1]
    repeated = tf.tile(rows.request[:, None], [1, candidates, 1])
    shape = [tf.shape(rows.item)[0], rows.request.shape[-1]]
    return tf.concat([tf.reshape(repeated, shape), rows.item], 1)


def narrowed(rows: Vectors, space: Space) -> Vectors:
    return rows if space is None else tf.gather(rows, space)


def project(vectors: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`vectors @ kernel` as one plain product. A batched one takes five times as long to start."""
    *leading, width = vectors.shape
    if len(leading) == 1:
        return vectors @ kernel
    unknown = [axis for axis, size in enumerate(leading) if size is None]
    for axis in unknown:
        leading[axis] = tf.shape(vectors)[axis] if len(unknown) > 1 else -1
    return tf.reshape(tf.reshape(vectors, [-1, width]) @ kernel, [*leading, kernel.shape[1]])


def affine(rows: Vectors, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """`x W + b`."""
    # oneDNN aborts the process on a product with no columns.
    if not (isinstance(rows, Sides) and all(side.shape[-1] for side in rows)):
        return tf.nn.bias_add(project(joined(rows), kernel), bias)
    of_request, of_item = tf.split(kernel, [side.shape[-1] for side in rows])
    once = tf.nn.bias_add(rows.request @ of_request, bias)
    return tf.reshape(rows.by_request(rows.item @ of_item) + once[:, None], [-1, kernel.shape[1]])


@keras.saving.register_keras_serializable("rankloom")
class Dense(keras.layers.Layer):
    """`x W + b` and an optional ReLU, over a matrix or over `Sides`."""

    def __init__(
        self, units: int, relu: bool = True, bias: float | Sequence[float] = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.relu, self.first_bias = units, relu, np.asarray(bias, float).tolist()

    def build(self, input_shape: Any) -> None:
        width = sum(shape[-1] for shape in tf.nest.flatten(input_shape))
        self.kernel = self.add_weight("kernel", [width, self.units], initializer="glorot_uniform")
        first_bias = keras.initializers.Constant(self.first_bias)
        self.bias = self.add_weight("bias", [self.units], initializer=first_bias)

    def call(self, rows: Vectors) -> tf.Tensor:
        output = affine(rows, self.kernel, self.bias)
        return tf.nn.relu(output) if self.relu else output

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "units": self.units,
            "relu": self.relu,
            "bias": self.first_bias,
        }


@keras.saving.register_keras_serializable("rankloom")
class MLP(keras.layers.Layer):
    """Dense layers with ReLU, one after another."""

    def __init__(self, units: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stack = [Dense(size) for size in units]

    def call(self, rows: Vectors) -> tf.Tensor:
        for layer in self.stack:
            rows = layer(rows)
        return rows

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": [layer.units for layer in self.stack]}
