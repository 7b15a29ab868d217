"""Architectures whose gates choose, row by row, which experts a task listens to."""

from collections.abc import Sequence

import tensorflow as tf

from rankloom.config.model import Model
from rankloom.models.layers.dense import Space, Vectors
from rankloom.models.layers.mmoe import MMoE
from rankloom.models.layers.ple import PLE
from rankloom.models.multitask.base import Architecture


def make_ple(tasks: Sequence[str], model: Model, units: Sequence[int], levels: int) -> PLE:
    return PLE(tasks, units, levels, model.task_experts, model.shared_experts)


def make_mmoe(tasks: Sequence[str], model: Model, units: Sequence[int], levels: int) -> MMoE:
    """Gives MMoE as many experts as PLE has."""
    return MMoE(tasks, units, model.shared_experts + len(tasks) * model.task_experts, levels)


class Ple(Architecture):
    def create(self) -> None:
        self.experts = make_ple(self.names, self.model, self.model.expert_units, self.model.levels)

    def bottom_in_spaces(
        self, views: Sequence[Vectors], spaces: Sequence[Space]
    ) -> list[tf.Tensor]:
        return self.experts(views[0], spaces)


class Cgc(Ple):
    def create(self) -> None:
        self.experts = make_ple(self.names, self.model, self.deep_units, 1)


class Mmoe(Architecture):
    def create(self) -> None:
        self.experts = make_mmoe(self.names, self.model, self.deep_units, 1)

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        return self.experts(views[0])


class MlMmoe(Mmoe):
    def create(self) -> None:
        self.experts = make_mmoe(self.names, self.model, self.model.expert_units, self.model.levels)
