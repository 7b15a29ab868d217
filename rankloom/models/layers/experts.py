"""Gates, which mix the outputs of experts."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from rankloom.models.layers.dense import MLP, Dense, Vectors, affine


class Experts(keras.layers.Layer):
    """Networks of one shape that read the same input.

    Each has its own matmuls. On a CPU that is quicker than one wide matmul: they run side by side,
    and their outputs need no splitting.
    """

    def __init__(self, owner: str, count: int, units: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.labels = tuple(f"{owner} {number + 1}" for number in range(count))
        self.networks = [MLP(units) for _ in range(count)]

    def call(self, rows: Vectors) -> list[tf.Tensor]:
        return [network(rows) for network in self.networks]


class ExpertGate(keras.layers.Layer):
    """`Σ_e softmax(x W + b)_e · expert_e`, over the experts of some groups, in their order."""

    def __init__(self, label: str, groups: Sequence[Experts], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.label = label
        self.expert_labels = tuple(name for group in groups for name in group.labels)
        self.scores = Dense(len(self.expert_labels), relu=False)
        self.observer: Callable[[ExpertGate, tf.Tensor], None] | None = None
        """If set, it is shown the gate's weights [N, experts] on each call."""

    def call(self, rows: Vectors, experts: Sequence[tf.Tensor]) -> tf.Tensor:
        return self.mix(self.scores(rows), experts)

    def mix(self, scores: tf.Tensor, experts: Sequence[tf.Tensor]) -> tf.Tensor:
        weights = tf.nn.softmax(scores)
        if self.observer:
            self.observer(self, weights)
        shares = tf.split(weights, len(experts), axis=1)
        return tf.add_n([share * expert for share, expert in zip(shares, experts, strict=True)])


def gated(
    gates: Sequence[ExpertGate], inputs: Sequence[Vectors], experts: Sequence[Sequence[tf.Tensor]]
) -> list[tf.Tensor]:
    """Calls each gate on its own input and experts. Gates with one input share a matmul.

    A gate's matmul has so few columns that its time goes on reading the input.
    """
    if not all(gate.built and rows is inputs[0] for gate, rows in zip(gates, inputs, strict=True)):
        return [gate(*own) for gate, *own in zip(gates, inputs, experts, strict=True)]
    kernel = tf.concat([gate.scores.kernel for gate in gates], 1)
    bias = tf.concat([gate.scores.bias for gate in gates], 0)
    scores = tf.split(affine(inputs[0], kernel, bias), [len(own) for own in experts], axis=1)
    return [gate.mix(*own) for gate, *own in zip(gates, scores, experts, strict=True)]
