"""Copies stored weights and optimiser state into a model whose vocabularies have changed."""

from collections.abc import Collection, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import tensorflow as tf

from rankloom.artifacts.encoding import load_encoding
from rankloom.models.features.encoding import Encoding
from rankloom.models.learner import Learner
from rankloom.models.optimiser import Optimiser
from rankloom.training.weights import OPTIMISER, WEIGHTS, read_arrays


def copy_state(
    model: Learner, optimiser: Optimiser, encoding: Encoding, state: Path, rescaled: Collection[str]
) -> bool:
    """Table rows go by token, so vocabularies may have grown or shrunk. False if shapes differ."""
    variables = [*model.weights, optimiser.table_state, *optimiser.dense_state]
    arrays = [*read_arrays(state / WEIGHTS), *read_arrays(state / OPTIMISER)]
    # Integer weights refer to table rows. They are not learned, and are filled in afresh.
    learned = [variable.dtype != tf.int32 for variable in variables]
    if len(variables) == len(arrays):
        variables, arrays = list(compress(variables, learned)), list(compress(arrays, learned))
    by_token = [
        variable is model.table or variable is optimiser.table_state for variable in variables
    ]
    if not _fit_together(variables, arrays, by_token):
        return False
    source = encoding.rows_in(load_encoding(state), rescaled)
    for variable, array, is_by_token in zip(variables, arrays, by_token, strict=True):
        if is_by_token:
            array = np.where((source >= 0)[:, None], array[source], variable.numpy())
        variable.assign(array)
    return True


def _fit_together(
    variables: Sequence[tf.Variable], arrays: Sequence[np.ndarray], by_token: Sequence[bool]
) -> bool:
    return len(variables) == len(arrays) and all(
        variable.shape[skip:] == array.shape[skip:]
        for variable, array, skip in zip(variables, arrays, map(int, by_token), strict=True)
    )
