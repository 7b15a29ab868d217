"""Saves, restores and releases a model's variables. They are stored by name."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from rankloom.artifacts.encoding import load_encoding
from rankloom.artifacts.migrations import named_by_position
from rankloom.models.features.embedding import FeatureColumns
from rankloom.models.features.encoding import Encoding
from rankloom.models.learner import Learner
from rankloom.models.optimiser import Optimiser

WEIGHTS = "weights.npz"
FINAL_WEIGHTS = "final_weights.npz"
OPTIMISER = "optimiser.npz"


class StoredState(NamedTuple):
    """The folder of an earlier train step."""

    folder: Path
    format_version: int
    rescaled: Collection[str] = ()
    """The numbers that had other units then."""

    def among(self, variables: Mapping[str, tf.Variable]) -> dict[str, tf.Variable]:
        """Those that its format has. Format 1 had no linear model, which then starts blank."""
        has_linear = self.format_version > 1
        return {n: x for n, x in variables.items() if has_linear or not n.startswith("linear/")}

    def read(self, file: str, variables: Mapping[str, tf.Variable]) -> dict[str, np.ndarray]:
        with np.load(self.folder / file) as saved:
            if self.format_version == 1:
                return named_by_position(saved, list(variables))
            return dict(saved)


def save_variables(variables: Mapping[str, tf.Variable], path: Path) -> None:
    np.savez(path, **variables)


def load_weights(model: Learner, path: Path) -> None:
    with np.load(path) as saved:
        for name, variable in model.named_weights().items():
            variable.assign(saved[name])


def copy_state(
    stored: StoredState, model: Learner, optimiser: Optimiser, encoding: Encoding
) -> bool:
    """Table rows go by token, so vocabularies may have grown or shrunk. False if shapes differ."""
    pairs = []
    for file, every in {WEIGHTS: model.named_weights(), OPTIMISER: optimiser.state}.items():
        variables = stored.among(every)
        arrays = stored.read(file, variables)
        if arrays.keys() != variables.keys():
            return False
        # Integer weights refer to table rows. They are not learned, and are filled in afresh.
        pairs += [(v, arrays[name]) for name, v in variables.items() if v.dtype != tf.int32]

    def is_by_token(variable: tf.Variable) -> bool:
        return any(variable is x for x in (*model.token_tables, optimiser.table_state))

    old = load_encoding(stored.folder)
    before, now = (model.view_columns(known.rules.layout) for known in (old, encoding))
    pairs = [(v, x if is_by_token(v) else _by_feature(x, v.shape, before, now)) for v, x in pairs]
    for variable, array in pairs:
        fixed = slice(1 if is_by_token(variable) else 0, None)
        if variable.shape[fixed] != array.shape[fixed]:
            return False
    source = encoding.rows_in(old, stored.rescaled)
    for variable, array in pairs:
        if is_by_token(variable):
            array = np.where((source >= 0)[:, None], array[source], variable.numpy())
        variable.assign(array)
    return True


def _by_feature(
    array: np.ndarray, shape: Sequence[int], before: FeatureColumns, now: FeatureColumns
) -> np.ndarray:
    """Widens weights that read the features. A feature that is new starts with no effect."""
    sizes = len(before.owners), len(now.owners)
    for axis, pair in enumerate(zip(array.shape, shape, strict=False)):
        if pair == sizes and sizes[0] != sizes[1]:
            blank = np.zeros_like(array.take([0], axis))
            array = np.concatenate([array, blank], axis).take(now.places_in(before), axis)
    return array


@contextlib.contextmanager
def releasing(*tables: tf.Variable) -> Iterator[None]:
    """Empties them at the end. A traced graph that reads them may never be collected."""
    try:
        yield
    finally:
        for table in tables:
            tf.raw_ops.AssignVariableOp(resource=table.handle, value=tf.zeros([0]))
