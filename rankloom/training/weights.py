"""Builds the configured model, and saves, restores and releases its variables."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from rankloom.artifacts.space_summary import SpaceSummary, count
from rankloom.config.root import Config
from rankloom.lists.regrouping import build_hrl
from rankloom.models.features.layout import Layout
from rankloom.models.hrl.model import HrlRec
from rankloom.models.ranker import Ranker
from rankloom.models.tasks import TaskSpec

WEIGHTS = "weights.npz"
FINAL_WEIGHTS = "final_weights.npz"
OPTIMISER = "optimiser.npz"


def task_specs(config: Config, spaces: SpaceSummary, train_rows: int) -> list[dict[str, Any]]:
    specs = []
    for name, task in config.tasks.items():
        tallies = spaces.of(name, "train")
        rows = count(tallies)
        mean = sum(tally.total for tally in tallies) / rows
        variance = sum(tally.squares for tally in tallies) / rows - mean**2
        is_chained = len(task.parents) == 1 and (name, task.parents[0]) in spaces.chains
        spec = TaskSpec(
            name=name,
            **task.model_dump(include={"kind", "parents", "weight", "decay"}),
            mean=mean,
            std=max(variance, 1e-12) ** 0.5,
            low=min(tally.low for tally in tallies),
            high=max(tally.high for tally in tallies),
            share=rows / train_rows,
            chained_to=task.parents[0] if is_chained else None,
        )
        specs.append(spec.model_dump(mode="json"))
    return specs


def build_model(
    config: Config, layout: Layout, tasks: Sequence[Mapping[str, Any]]
) -> Ranker | HrlRec:
    specs = [TaskSpec.model_validate(task) for task in tasks]
    if config.model.type == "hrl_rec":
        return build_hrl(config, layout, specs)
    return Ranker(layout, specs, config.model, config.training)


def save_variables(variables: Sequence[tf.Variable], path: Path) -> None:
    np.savez(path, *variables)


def read_arrays(path: Path) -> Iterator[np.ndarray]:
    with np.load(path) as saved:
        yield from saved.values()


def load_weights(variables: Sequence[tf.Variable], path: Path) -> None:
    for variable, array in zip(variables, read_arrays(path), strict=True):
        variable.assign(array)


@contextlib.contextmanager
def releasing(*tables: tf.Variable) -> Iterator[None]:
    """Empties them at the end. A traced graph that reads them may never be collected."""
    try:
        yield
    finally:
        for table in tables:
            tf.raw_ops.AssignVariableOp(resource=table.handle, value=tf.zeros([0]))
