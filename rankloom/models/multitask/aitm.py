"""Adaptive Information Transfer Multi-task (Xi et al., KDD 2021)."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rankloom.models.layers.dbmtl import parents_first
from rankloom.models.layers.dense import MLP, Dense, Vectors
from rankloom.models.learner import Batch
from rankloom.models.losses import mean_in_space, space_weights
from rankloom.models.multitask.base import Architecture

CALIBRATOR_WEIGHT = 0.6


class _Transfer(keras.layers.Layer):
    """Attention over a task's own vector and one passed from each parent."""

    def __init__(self, parents: int, units: int) -> None:
        super().__init__()
        self.passes = [Dense(units) for _ in range(parents)]
        self.project = Dense(3 * units, relu=False)

    def call(self, own: tf.Tensor, parents: Sequence[tf.Tensor]) -> tf.Tensor:
        if not parents:
            return own
        vectors = [own, *(layer(x) for layer, x in zip(self.passes, parents, strict=True))]
        query, key, value = tf.split(tf.stack([self.project(x) for x in vectors], 1), 3, axis=2)
        weights = tf.nn.softmax(tf.reduce_sum(query * key, 2) / own.shape[1] ** 0.5)
        return tf.reduce_sum(weights[:, :, None] * value, 1)


class Aitm(Architecture):
    """A network for each task, over shared embeddings, with a transfer from its parents.

    A chained binary task learns the joint chance of it and the tasks before it, so its prediction
    is that over its parent's.
    """

    tasks_are_independent = False

    def create(self) -> None:
        self.own = [MLP(self.deep_units) for _ in self.tasks]
        self.transfers = [_Transfer(len(t.parents), self.model.tower_units[-1]) for t in self.tasks]
        chains = [
            self.chain(index) if head.has_positives else [index]
            for index, head in enumerate(self.heads.of_task)
        ]
        self.joint = np.array([len(chain) > 1 for chain in chains])
        # A task that is not joint is its own parent and root here.
        self.parent, self.root = np.array([[chain[:2][-1], chain[-1]] for chain in chains]).T

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        return [network(views[0]) for network in self.own]

    def relate(self, hidden: list[tf.Tensor]) -> list[tf.Tensor]:
        for name in parents_first({task.name: task.parents for task in self.tasks}):
            index = self.names.index(name)
            parents = [hidden[self.names.index(parent)] for parent in self.tasks[index].parents]
            hidden[index] = self.transfers[index](hidden[index], parents)
        return hidden

    def predictions(self, outputs: tf.Tensor) -> tf.Tensor:
        log_rates = tf.math.log_sigmoid(self.heads.first(outputs))
        ratios = tf.exp(tf.minimum(log_rates - tf.gather(log_rates, self.parent, axis=1), 0.0))
        return tf.where(self.joint, ratios, super().predictions(outputs))

    def task_losses(self, outputs: tf.Tensor, batch: Batch) -> tf.Tensor:
        masks = tf.gather(batch["masks"], self.root, axis=1)
        return super().task_losses(outputs, {**batch, "masks": masks})

    def penalty(self, outputs: tf.Tensor, batch: Batch) -> tf.Tensor:
        """A joint chance should not exceed its parent's."""
        rates = tf.sigmoid(self.heads.first(outputs))
        excess = tf.nn.relu(rates - tf.gather(rates, self.parent, axis=1))
        weights = tf.gather(space_weights(batch), self.root, axis=1)
        return CALIBRATOR_WEIGHT * tf.reduce_sum(mean_in_space(excess, weights))
