"""The linear model that a ranker's network is blended with."""

from collections.abc import Collection, Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rankloom.models.features.embedding import Encoded
from rankloom.models.features.layout import SIDES, Layout
from rankloom.models.layers.dense import Sides
from rankloom.models.task_heads import TaskHeads
from rankloom.models.tasks import TaskSpec

FIRST_PENALTY = 4.0


class LinearModel(keras.layers.Layer):
    """For each task, a bias plus a weight for each id, tag and number's bucket in the row.

    A network learns little of an id that it has seen a few times, least of all for a rare label.
    This model learns from those. `training/linear.py` fits it, apart from the network.

    Attributes:
        table: [the embedding table's rows, T].
        curvature: The same shape. How much evidence each weight rests on.
        penalties: [1 + slots, T]. The L2 penalty of the bias, and of each feature's weights.
        shares: [T]. Its part in each task's prediction.
    """

    def __init__(self, layout: Layout, tasks: Sequence[TaskSpec]) -> None:
        super().__init__()
        self.layout, self.heads = layout, TaskHeads(tasks)
        self.slots = tuple(s for s in layout.slots if s.id_columns and not s.attends_to)

        def variable(name: str, *rows: int) -> tf.Variable:
            return self.add_weight(name, [*rows, len(tasks)], initializer="zeros", trainable=False)

        self.table = variable("table", layout.table_rows)
        self.curvature = variable("curvature", layout.table_rows)
        self.bias, self.bias_curvature = variable("bias"), variable("bias_curvature")
        self.penalties, self.shares = variable("penalties", 1 + len(self.slots)), variable("shares")
        self.bias.assign([outputs[0] for outputs in self.heads.initial_outputs()])
        self.penalties.assign(tf.fill(self.penalties.shape, FIRST_PENALTY))

    def unsettle(self, tasks: Collection[str], has_new_pattern: bool) -> None:
        """After a lasting change in these tasks' labels: frees the bias, and any old pattern."""
        kept = np.array([task.name not in tasks for task in self.heads.tasks], np.float32)
        self.bias_curvature.assign(self.bias_curvature * kept)
        if has_new_pattern:
            self.table.assign(self.table * kept)
            self.curvature.assign(self.curvature * kept)

    def call(self, encoded: Encoded) -> tf.Tensor:
        """Its own predictions, [N, T]."""
        sums = Sides(*(self._total(encoded[f"{side}_ids"], side) for side in SIDES))
        first = sums.by_request(sums.item) + (sums.request + self.bias)[:, None]
        first = tf.reshape(first, [-1, self.bias.shape[0]])
        # A wide head has no share, so any value will do for its further outputs.
        further = sum(head.width - 1 for head in self.heads.of_task)
        return self.heads.predictions(tf.pad(first, [[0, 0], [0, further]]) if further else first)

    def blend(self, network: tf.Tensor, encoded: Encoded) -> tf.Tensor:
        return (1 - self.shares) * network + self.shares * self(encoded)

    def _total(self, ids: tf.Tensor, side: str) -> tf.Tensor:
        """The padding row's weights stay 0."""
        places = np.arange(ids.shape[1])
        own = [places[self.layout.id_span(slot)] for slot in self.slots if slot.side == side]
        if len(columns := np.concatenate([places[:0], *own])) < len(places):
            ids = tf.gather(ids, columns, axis=1)
        return tf.reduce_sum(tf.gather(self.table, ids), 1)
