"""A lookup of int64 keys that needs no table resource."""

import numpy as np
import tensorflow as tf

from rankloom.models.features.tokens import KEY_RANGE


class Index(tf.Module):
    """Maps int64 keys to int32 values by binary search."""

    def __init__(self, keys: np.ndarray, values: np.ndarray) -> None:
        super().__init__()
        order = np.argsort(keys)
        # The last key is above all others, so that every search ends inside the array.
        self.keys = tf.Variable(np.append(keys[order], KEY_RANGE)[None], trainable=False)
        self.values = tf.Variable(np.append(values[order], 0).astype(np.int32), trainable=False)

    def __call__(self, keys: tf.Tensor, default: tf.Tensor) -> tf.Tensor:
        known = self.keys.value()
        found = tf.raw_ops.LowerBound(sorted_inputs=known, values=tf.reshape(keys, [1, -1]))
        found = tf.reshape(found, tf.shape(keys))
        is_known = tf.gather(tf.reshape(known, [-1]), found) == keys
        return tf.where(is_known, tf.gather(self.values, found), default)
