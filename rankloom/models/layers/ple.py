"""Progressive Layered Extraction (Tang, Liu, Zhao and Gong, RecSys 2020)."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import tensorflow as tf
import tf_keras as keras

from rankloom.models.layers.dense import Space, Vectors, narrowed
from rankloom.models.layers.experts import ExpertGate, Experts, gated


class _Level(keras.layers.Layer):
    """Maps one input for each task, and a last one for the shared branch, to the same."""

    def __init__(
        self, label: str, own: Sequence[Experts], shared: Experts, tasks: Sequence[str], last: bool
    ) -> None:
        super().__init__()
        self.own, self.shared = own, shared
        self.gates = [
            ExpertGate(f"{label}: {task}", [experts, shared])
            for task, experts in zip(tasks, own, strict=True)
        ]
        self.shared_gate = None if last else ExpertGate(f"{label}: shared", [*own, shared])

    def call(self, inputs: Sequence[Vectors], spaces: Sequence[Space]) -> list[tf.Tensor]:
        shared = self.shared(inputs[-1])
        rows = list(map(narrowed, inputs[:-1], spaces))
        own = [experts(x) for experts, x in zip(self.own, rows, strict=True)]
        choices = [
            mine + [narrowed(expert, space) for expert in shared]
            for mine, space in zip(own, spaces, strict=True)
        ]
        if self.shared_gate is None:
            return gated(self.gates, rows, choices)
        everyone = [*chain(*own), *shared]
        return gated([*self.gates, self.shared_gate], [*rows, inputs[-1]], [*choices, everyone])


@keras.saving.register_keras_serializable("rankloom")
class PLE(keras.layers.Layer):
    """Maps [N, d] to a list with one [N, units[-1]] for each task. With one level it is CGC.

    In each level, a task's gate mixes its own experts and the shared ones, and the shared gate
    mixes all of them. A branch's experts and gate read that branch's output of the level below.
    The last level has no shared gate.
    """

    def __init__(
        self,
        tasks: Sequence[str],
        units: Sequence[int] = (128,),
        levels: int = 2,
        task_experts: int = 1,
        shared_experts: int = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tasks, self.units = tuple(tasks), tuple(units)
        self.task_experts, self.shared_experts = task_experts, shared_experts
        self.levels = [
            _Level(
                f"level {level}",
                [Experts(task, task_experts, units) for task in tasks],
                Experts("shared expert", shared_experts, units),
                tasks,
                last=level == levels,
            )
            for level in range(1, levels + 1)
        ]

    def call(self, rows: Vectors, spaces: Sequence[Space] | None = None) -> list[tf.Tensor]:
        """With `spaces`, each task's output holds only the rows that its space lists."""
        everywhere = [None] * len(self.tasks)
        inputs = [rows] * (len(self.tasks) + 1)
        for level in self.levels[:-1]:
            inputs = level(inputs, everywhere)
        return self.levels[-1](inputs, spaces or everywhere)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "tasks": list(self.tasks),
            "units": list(self.units),
            "levels": len(self.levels),
            "task_experts": self.task_experts,
            "shared_experts": self.shared_experts,
        }
