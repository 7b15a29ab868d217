"""Moves a model to a new label rate, and leaves the order of its predictions as it is."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from rankloom.data.periods import Period, numbers_of
from rankloom.data.tensors import Chunk, read_chunk
from rankloom.models.learner import Learner
from rankloom.models.multitask import Architecture

SAMPLE_ROWS = 200_000
LARGEST_SHIFT = 30.0


def recalibrate(model: Learner, chunks: Sequence[Chunk], outdated: Collection[Period]) -> None:
    """Shifts each binary task's logit so that its mean is right on the other days' rows.

    Gradient steps would get there too, but through every weight, and at a cost in AUC.
    """
    days, parts, rows = numbers_of(outdated), [], 0
    for tensors in map(read_chunk, reversed(chunks)):
        if (keep := ~np.isin(tensors["days"], days)).any():
            batch = {name: array[keep] for name, array in tensors.items()}
            weights = batch["masks"] * batch["weights"][:, None]
            parts.append((model(batch).numpy(), batch["labels"], weights))
            if (rows := rows + keep.sum()) >= SAMPLE_ROWS:
                break
    predictions, labels, weights = (
        np.concatenate(x).T.astype(float) for x in zip(*parts, strict=True)
    )
    for member in (layer for layer in model.submodules if isinstance(layer, Architecture)):
        for task in np.flatnonzero(member.targets.binary):
            member.heads[task].bias.assign_add(
                [_shift(predictions[task], labels[task], weights[task])]
            )


def _shift(predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    if not 0 < weights @ labels < weights.sum():
        return 0.0
    logits = logit(np.clip(predictions, 1e-7, 1 - 1e-7))
    return brentq(lambda x: weights @ (expit(logits + x) - labels), -LARGEST_SHIFT, LARGEST_SHIFT)
