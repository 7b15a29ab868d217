"""Moves a model to a new label rate, and leaves the order of its predictions as it is."""

from collections.abc import Collection, Sequence

import numpy as np

from rankloom.data.periods import Period, numbers_of
from rankloom.data.tensors import Chunk, read_chunk
from rankloom.models.learner import Learner
from rankloom.models.multitask import Architecture

SAMPLE_ROWS = 200_000


def recalibrate(model: Learner, chunks: Sequence[Chunk], outdated: Collection[Period]) -> None:
    """Shifts each binary task's logit so that its mean is right on the other days' rows.

    Gradient steps would get there too, but through every weight, and at a cost in AUC.
    """
    if model.linear:  # It is fitted afterwards, and its share chosen again.
        model.linear.shares.assign(0 * model.linear.shares)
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
        for task, head in enumerate(member.heads.of_task):
            shift = head.recalibration(predictions[task], labels[task], weights[task])
            member.output_layers[task].bias.assign_add([shift] + [0.0] * (head.width - 1))
