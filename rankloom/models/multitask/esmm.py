"""The Entire Space Multi-task Model (Ma et al., SIGIR 2018)."""

import math
from collections.abc import Sequence

import tensorflow as tf

from rankloom.models.layers.dense import MLP, Vectors
from rankloom.models.learner import Batch
from rankloom.models.losses import mean_in_space, space_weights
from rankloom.models.multitask.base import Architecture


class Esmm(Architecture):
    """A network for each task, over shared embeddings.

    A chained task has no loss of its own. Its prediction times the chance of reaching its space
    is fitted over the whole space of the chain's first task, where its label is otherwise 0.
    That holds for events and squared errors: a task of another kind keeps its head's loss.
    """

    tasks_are_independent = False

    def create(self) -> None:
        self.own = [MLP(self.deep_units) for _ in self.tasks]

    def bottom(self, views: Sequence[Vectors]) -> list[tf.Tensor]:
        return [network(views[0]) for network in self.own]

    def task_losses(self, outputs: tf.Tensor, batch: Batch) -> tf.Tensor:
        heads = self.heads
        losses = tf.unstack(heads.row_losses(outputs, batch["labels"]), axis=1)
        log_rates = tf.unstack(tf.math.log_sigmoid(heads.first(outputs)), axis=1)
        chains = [
            self.chain(task) if head.has_positives or head.is_squared_error else [task]
            for task, head in enumerate(heads.of_task)
        ]
        for task, *before in chains:
            if not before:
                continue
            label = batch["labels"][:, task]
            log_reach = tf.add_n([log_rates[parent] for parent in before])
            if heads.of_task[task].has_positives:
                log_joint = tf.minimum(log_reach + log_rates[task], -1e-7)
                log_not = tf.math.log(-tf.math.expm1(log_joint))
                losses[task] = -label * log_joint - (1 - label) * log_not
            else:
                mean, std = self.tasks[task].mean, self.tasks[task].std
                reach = math.prod(self.tasks[parent].mean for parent in before)
                # The variance of the label over the whole space, zeros included.
                variance = max(reach, 1e-5) * (std**2 + (1 - reach) * mean**2)
                value = heads.expected(outputs)[:, task]
                losses[task] = tf.square(tf.exp(log_reach) * value - label) / variance
        weights = tf.gather(space_weights(batch), [chain[-1] for chain in chains], axis=1)
        return mean_in_space(tf.stack(losses, 1), weights)
