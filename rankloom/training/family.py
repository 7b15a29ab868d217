"""What the pipeline needs to know about a kind of model."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rankloom.artifacts.run import Run
from rankloom.config.root import Config
from rankloom.config.training import Training
from rankloom.data.tensors import Chunk
from rankloom.models.features.layout import Layout
from rankloom.models.learner import Learner
from rankloom.models.optimiser import Optimiser
from rankloom.models.ranker import Ranker
from rankloom.models.tasks import TaskSpec
from rankloom.serving.description import Description
from rankloom.serving.graph.model_graph import ModelGraph
from rankloom.serving.graph.signatures import Signature

Splits = dict[str, list[Chunk]]


class Examples(NamedTuple):
    """What a model's batches are made of."""

    splits: Splits
    training: Training
    """With the batch size counted in examples."""
    rows_each: float = 1.0


class Family:
    """The rankers, which score one row at a time. Another family overrides what differs.

    `rankloom.families.family_of` picks a config's. The train step, experiments and the export know
    a model only through its family.
    """

    learns_from_rows = True
    """Whether a warm start can choose among single rows, before they are encoded."""

    def build(self, config: Config, layout: Layout, tasks: Sequence[TaskSpec]) -> Learner:
        """An untrained model, with all its variables made."""
        return Ranker(layout, tasks, config.model, config.training)

    def examples(self, run: Run, model: Learner, rows: Splits, scratch: Path) -> Examples:
        """From the encoded rows. Any files go under `scratch`."""
        return Examples(rows, run.config.training)

    def updating(
        self, model: Learner, optimiser: Optimiser, examples: Examples
    ) -> contextlib.AbstractContextManager:
        """Surrounds the training that adds new days to weights which are trained already."""
        return contextlib.nullcontext()

    def signatures(self, graph: ModelGraph, description: Description) -> dict[str, Signature]:
        """Those that the export has beside `rank` and `serving_default`."""
        return {}

    def warm_up_requests(
        self, description: Description, rank: Mapping[str, np.ndarray]
    ) -> dict[str, dict[str, np.ndarray]]:
        """For the public ones among `signatures`, given a request for `rank`."""
        return {}
