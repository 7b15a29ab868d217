"""Cross-stitch networks (Misra et al., CVPR 2016) and sluice networks (Ruder et al., AAAI 2019)."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rankloom.models.layers.dense import Dense, Vectors
from rankloom.models.learner import Batch
from rankloom.models.multitask.base import Architecture

OWN_SHARE = 0.9
ORTHOGONALITY = 0.01


class CrossStitch(Architecture):
    """A network for each task. After each layer a learned matrix mixes them, alike on all rows."""

    subspaces = 1

    def create(self) -> None:
        widths = [units + -units % self.subspaces for units in self.deep_units]
        self.stacks = [[Dense(width) for _ in self.tasks] for width in widths]
        size = len(self.tasks) * self.subspaces
        first = keras.initializers.Constant(OWN_SHARE * np.eye(size) + (1 - OWN_SHARE) / size)
        self.stitches = [self.add_weight("stitch", [size, size], initializer=first) for _ in widths]

    def stitched(self, rows: Vectors) -> Iterator[list[tf.Tensor]]:
        """Yields each task's vector after each layer."""
        inputs = [rows] * len(self.tasks)
        for layers, stitch in zip(self.stacks, self.stitches, strict=True):
            parts = [
                part
                for layer, x in zip(layers, inputs, strict=True)
                for part in tf.split(layer(x), self.subspaces, axis=1)
            ]
            mixed = tf.unstack(tf.tensordot(stitch, tf.stack(parts), 1), len(parts))
            starts = range(0, len(mixed), self.subspaces)
            inputs = [tf.concat(mixed[start : start + self.subspaces], 1) for start in starts]
            yield inputs

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        return list(self.stitched(views[0]))[-1]


class Sluice(CrossStitch):
    """Stitches two subspaces of each task, and lets a tower read all layers by learned weights."""

    subspaces = 2

    def create(self) -> None:
        super().create()
        shape = [len(self.tasks), len(self.stacks)]
        self.skips = self.add_weight("skips", shape, initializer="ones")

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        by_task = zip(*self.stitched(views[0]), strict=True)
        return [
            tf.concat([self.skips[task, depth] * x for depth, x in enumerate(vectors)], 1)
            for task, vectors in enumerate(by_task)
        ]

    def penalty(self, outputs: tf.Tensor, batch: Batch) -> tf.Tensor:
        """Keeps the two subspaces of each layer apart: the mean square of `W_1ᵀ W_2`."""
        halves = [tf.split(layer.kernel, 2, axis=1) for layers in self.stacks for layer in layers]
        overlaps = [tf.reduce_mean(tf.matmul(a, b, transpose_a=True) ** 2) for a, b in halves]
        return ORTHOGONALITY * tf.add_n(overlaps)
