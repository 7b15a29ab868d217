"""DBMTL over an MLP, MMoE or PLE bottom. The towers are the paper's specific layers."""

from collections.abc import Sequence

import tensorflow as tf

from rankloom.models.layers.dbmtl import DBMTL
from rankloom.models.layers.dense import MLP, Vectors
from rankloom.models.multitask.base import Architecture
from rankloom.models.multitask.gated import make_mmoe, make_ple


class Dbmtl(Architecture):
    tasks_are_independent = False

    def create(self) -> None:
        model = self.model
        if model.bottom == "ple":
            self.shared = make_ple(self.names, model, model.expert_units, model.levels)
        elif model.bottom == "mmoe":
            self.shared = make_mmoe(self.names, model, self.deep_units, 1)
        else:
            self.shared = MLP(self.deep_units)
        self.network = DBMTL({t.name: t.parents for t in self.tasks}, model.tower_units[-1:])

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        shared = self.shared(views[0])
        return [shared] * len(self.tasks) if self.model.bottom == "mlp" else shared

    def relate(self, hidden: list[tf.Tensor]) -> list[tf.Tensor]:
        related = self.network(dict(zip(self.names, hidden, strict=True)))
        return [related[name] for name in self.names]
