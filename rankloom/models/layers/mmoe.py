"""Multi-gate Mixture-of-Experts (Ma et al., KDD 2018), with one level or several."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from rankloom.models.layers.dense import Vectors
from rankloom.models.layers.experts import ExpertGate, Experts, gated


class MMoE(keras.layers.Layer):
    """Maps [N, d] to a list with one [N, units[-1]] for each task.

    All experts are shared. Each task has a gate over the top level's experts, and each upper
    expert has a gate over the level below. Every gate reads the input.
    """

    def __init__(
        self, tasks: Sequence[str], units: Sequence[int], experts: int, levels: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.levels = [Experts("expert", experts, units) for _ in range(levels)]
        readers = [level.labels for level in self.levels[1:]] + [tasks]
        self.gates = [
            [ExpertGate(f"level {number + 1}: {reader}", [level]) for reader in readers[number]]
            for number, level in enumerate(self.levels)
        ]

    def call(self, rows: Vectors) -> list[tf.Tensor]:
        def mixed(gates: Sequence[ExpertGate], experts: list[tf.Tensor]) -> list[tf.Tensor]:
            return gated(gates, [rows] * len(gates), [experts] * len(gates))

        outputs = self.levels[0](rows)
        for gates, level in zip(self.gates[:-1], self.levels[1:], strict=True):
            inputs = mixed(gates, outputs)
            outputs = [network(x) for network, x in zip(level.networks, inputs, strict=True)]
        return mixed(self.gates[-1], outputs)
