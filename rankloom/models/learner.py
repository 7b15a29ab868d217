"""What the training loop needs from a model."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rankloom.models.tasks import Validation

Batch = Mapping[str, tf.Tensor]


class Learner(keras.Model):
    """A model that `fit` can train. All its variables exist once it is constructed."""

    @property
    def table(self) -> tf.Variable:
        """The embedding table, which gets sparse updates."""
        raise NotImplementedError

    def batch_loss(self, batch: Batch, epoch: tf.Tensor) -> tf.Tensor:
        """Returns the mean loss of a training batch. `epoch` is a float32 scalar, from 0."""
        raise NotImplementedError

    def after_step(self) -> None:
        """Runs in the step's graph, after the weights have been updated."""

    def measure(self, batch: Batch) -> dict[str, tf.Tensor]:
        """Returns what a validation batch adds to the sums that `summarise` reads."""
        raise NotImplementedError

    def summarise(self, sums: Mapping[str, np.ndarray]) -> Validation:
        raise NotImplementedError
