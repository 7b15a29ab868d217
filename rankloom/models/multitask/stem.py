"""STEM-Net: shared and task-specific embeddings (Su et al., AAAI 2024)."""

from collections.abc import Sequence

import tensorflow as tf

from rankloom.models.layers.dense import Vectors
from rankloom.models.layers.experts import ExpertGate, Experts
from rankloom.models.multitask.base import Architecture


class Stem(Architecture):
    """Each task's experts read its own embeddings, and the shared experts read shared ones.

    A task's gate mixes all experts, but sends no gradient into those of other tasks.
    """

    @staticmethod
    def view_count(tasks: int) -> int:
        return tasks + 1

    def create(self) -> None:
        model = self.model
        self.groups = [Experts(name, model.task_experts, self.deep_units) for name in self.names]
        self.groups.append(Experts("shared expert", model.shared_experts, self.deep_units))
        self.gates = [ExpertGate(f"level 1: {name}", self.groups) for name in self.names]

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        *own, shared = [group(view) for group, view in zip(self.groups, views, strict=True)]
        outputs = []
        for task, gate in enumerate(self.gates):
            experts = [
                expert if owner == task else tf.stop_gradient(expert)
                for owner, group in enumerate(own)
                for expert in group
            ]
            rows = tf.nest.map_structure(tf.add, views[task], views[-1])
            outputs.append(gate(rows, experts + shared))
        return outputs
