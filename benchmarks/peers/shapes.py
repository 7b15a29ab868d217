"""The model shapes that every library is timed on: two-level PLE, with 2 + 2 experts a task."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

LEVELS, TASK_EXPERTS, SHARED_EXPERTS, NUMBERS = 2, 2, 2, 8
Rows = dict[str, np.ndarray]


class Shape(NamedTuple):
    vocabularies: list[int]
    dim: int
    expert_units: list[int]
    tower_units: list[int]
    tasks: int
    batch_size: int
    steps: int
    """In one timed round."""

    @property
    def model_settings(self) -> dict:
        """The `model` section of Rankloom's config."""
        return {
            "embedding_dim": self.dim,
            "expert_units": self.expert_units,
            "tower_units": self.tower_units,
            "levels": LEVELS,
            "task_experts": TASK_EXPERTS,
            "shared_experts": SHARED_EXPERTS,
        }

    @property
    def flops_per_row(self) -> int:
        """In the experts' and towers' matmuls: one forward and two backward."""

        def weights(*widths: int) -> int:
            return sum(a * b for a, b in pairwise(widths))

        inputs = [len(self.vocabularies) * self.dim + NUMBERS] + self.expert_units[-1:] * LEVELS
        experts = sum(weights(width, *self.expert_units) for width in inputs[:LEVELS])
        towers = self.tasks * weights(inputs[-1], *self.tower_units, 1)
        return 6 * (experts * (self.tasks * TASK_EXPERTS + SHARED_EXPERTS) + towers)


_WIDE = [200_000, 50_000, 10_000] + [1000] * 6 + [50] * 10
SHAPES = {
    "small": Shape([50] * 30, 8, [64, 32], [16], 2, 1024, 320),
    "wide": Shape([1_000_000, *_WIDE], 16, [256, 128], [64], 3, 4096, 24),
    "10m": Shape([10_000_000, *_WIDE], 16, [256, 128], [64], 3, 4096, 8),
}


def make_rows(shape: Shape, count: int, seed: int) -> Rows:
    """Draws Zipf(1.1) ids, normal numbers, and binary labels that depend on both.

    The first task's space is all rows. The others' is its positives, about 40% of them.
    """
    random, truth = np.random.default_rng([1, seed]), np.random.default_rng(0)
    ids = np.stack([(random.zipf(1.1, count) - 1) % size for size in shape.vocabularies], 1)
    numbers = random.normal(size=(count, NUMBERS)).astype(np.float32)
    columns = np.arange(ids.shape[1])
    effects = truth.normal(size=(len(columns), 4096, shape.tasks))[columns, ids % 4096]
    logits = effects.sum(1) / len(columns) ** 0.5 + effects[:, -1] * effects[:, -2] / 2
    logits += np.tanh(numbers @ truth.normal(size=(NUMBERS, shape.tasks)) / 2)
    labels = logits - 0.5 > random.logistic(size=logits.shape)
    masks = (labels[:, :1] | (np.arange(shape.tasks) == 0)).astype(np.float32)
    return {
        "ids": ids.astype(np.int32),
        "numbers": numbers,
        "labels": labels * masks,
        "masks": masks,
    }
