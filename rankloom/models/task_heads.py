"""All of a model's tasks at once, each through the head of its kind."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from rankloom.errors import InputError
from rankloom.models.heads import Head, head_of
from rankloom.models.tasks import TaskSpec, Validation


class _Kind(NamedTuple):
    name: str
    head: Head
    tasks: list[int]
    outputs: list[list[int]]
    """For each of the head's outputs, its column for each of the tasks."""


class TaskHeads:
    """`outputs` is [N, T + more]: each task's first output, then the further ones of wide heads.

    Every other tensor is [N, T].
    """

    def __init__(self, tasks: Sequence[TaskSpec]) -> None:
        self.tasks = tuple(tasks)
        self.of_task = [head_of(task.kind) for task in tasks]
        further = np.cumsum([len(tasks), *(head.width - 1 for head in self.of_task)]).tolist()
        self._kinds = []
        for kind in dict.fromkeys(task.kind for task in tasks):
            own = [number for number, task in enumerate(tasks) if task.kind == kind]
            head = head_of(kind)([tasks[number] for number in own])
            columns = [[further[number] + n for number in own] for n in range(head.width - 1)]
            self._kinds.append(_Kind(kind, head, own, [own, *columns]))

    def initial_outputs(self) -> list[list[float]]:
        """For each task, the biases of its output layer."""
        by_task = {
            task: biases
            for kind in self._kinds
            for task, *biases in zip(kind.tasks, *kind.head.initial_outputs(), strict=True)
        }
        return [list(map(float, by_task[task])) for task in range(len(self.tasks))]

    def arrange(self, by_task: Sequence[tf.Tensor]) -> tf.Tensor:
        """`outputs`, from each task's [N, width]."""
        first = [own[:, :1] if own.shape[1] > 1 else own for own in by_task]
        return tf.concat([*first, *(own[:, 1:] for own in by_task if own.shape[1] > 1)], 1)

    def first(self, outputs: tf.Tensor) -> tf.Tensor:
        """Each task's first output, which for a task with positives is a logit."""
        return _columns(outputs, list(range(len(self.tasks))))

    def expected(self, outputs: tf.Tensor) -> tf.Tensor:
        return self._by_kind(outputs, lambda kind, own: kind.head.expected(*own))

    def predictions(self, outputs: tf.Tensor) -> tf.Tensor:
        return self._by_kind(outputs, lambda kind, own: kind.head.predict(*own))

    def row_losses(self, outputs: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return self._by_kind(
            outputs, lambda kind, own: kind.head.loss(_columns(labels, kind.tasks), *own)
        )

    def measure(
        self, predictions: tf.Tensor, labels: tf.Tensor, weights: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        return {
            f"{kind.name}/{name}": sums
            for kind in self._kinds
            for name, sums in kind.head.measure(
                *(_columns(tensor, kind.tasks) for tensor in (predictions, labels, weights))
            ).items()
        }

    def summarise(self, sums: Mapping[str, np.ndarray]) -> Validation:
        found = {}
        for name, head, tasks, _ in self._kinds:
            own = {k.partition("/")[2]: x for k, x in sums.items() if k.startswith(f"{name}/")}
            for place, task in enumerate(tasks):
                found[task] = head.summarise(place, {key: x[place] for key, x in own.items()})
        by_name = {task.name: found[number] for number, task in enumerate(self.tasks)}
        total = sum(t.loss_weight * (by_name[t.name]["loss"] or 0.0) for t in self.tasks)
        return Validation(loss=total, tasks=by_name)

    def _by_kind(
        self, outputs: tf.Tensor, apply: Callable[[_Kind, list[tf.Tensor]], tf.Tensor]
    ) -> tf.Tensor:
        parts = [apply(kind, [_columns(outputs, c) for c in kind.outputs]) for kind in self._kinds]
        for kind, part in zip(self._kinds, parts, strict=True):
            if part.shape[1:] != [len(kind.tasks)]:
                raise InputError(f"The kind {kind.name!r} gave {part.shape}, not [rows, tasks].")
        places = np.argsort([task for kind in self._kinds for task in kind.tasks]).tolist()
        return _columns(tf.concat(parts, 1) if len(parts) > 1 else parts[0], places)


def _columns(tensor: tf.Tensor, columns: list[int]) -> tf.Tensor:
    """Not `tf.gather`, whose gradient along this axis is slow."""
    if columns == list(range(tensor.shape[1])):
        return tensor
    every = tf.unstack(tensor, axis=1)
    return tf.stack([every[column] for column in columns], 1)
