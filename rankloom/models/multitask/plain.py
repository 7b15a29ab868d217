"""Architectures with no gates: what is shared is fixed by the wiring."""

from collections.abc import Sequence

import tensorflow as tf

from rankloom.models.layers.dense import MLP, Space, Vectors, narrowed
from rankloom.models.multitask.base import Architecture


class SingleTask(Architecture):
    """A whole network for each task, embeddings included."""

    @staticmethod
    def view_count(tasks: int) -> int:
        return tasks

    def create(self) -> None:
        self.own = [MLP(self.deep_units) for _ in self.tasks]

    def bottom_in_spaces(
        self, views: Sequence[Vectors], spaces: Sequence[Space]
    ) -> list[tf.Tensor]:
        parts = zip(self.own, views, spaces, strict=True)
        return [network(narrowed(view, space)) for network, view, space in parts]


class SharedBottom(Architecture):
    """Hard sharing: one bottom under all towers."""

    def create(self) -> None:
        self.shared = MLP(self.deep_units)

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        return [self.shared(views[0])] * len(self.tasks)


class Asymmetric(Architecture):
    """A bottom for each task. A tower also reads the bottoms of its task's parents."""

    def create(self) -> None:
        self.own = [MLP(self.deep_units) for _ in self.tasks]

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        own = {name: network(views[0]) for name, network in zip(self.names, self.own, strict=True)}
        return [tf.concat([own[n] for n in (task.name, *task.parents)], 1) for task in self.tasks]


class Customized(Architecture):
    """A tower reads its task's own bottom and a shared one."""

    def create(self) -> None:
        self.own = [MLP(self.deep_units) for _ in self.tasks]
        self.shared = MLP(self.deep_units)

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        shared = self.shared(views[0])
        return [tf.concat([network(views[0]), shared], 1) for network in self.own]
