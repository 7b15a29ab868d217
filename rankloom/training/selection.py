"""Chooses among the encoded training rows: fewer negatives, or mostly the new days."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from rankloom.config.root import Config
from rankloom.data.periods import Period, numbers_of
from rankloom.data.tensors import Chunk, Tensors, list_chunks, read_chunk, write_tensors
from rankloom.models.heads import head_of


def select_rows(
    chunks: Sequence[Chunk],
    config: Config,
    folder: Path,
    new_days: Collection[Period] = (),
    old_share: float = 1.0,
    left_out: Collection[Period] = (),
) -> Sequence[Chunk]:
    """Keeps every row of `new_days`, none of `left_out` and `old_share` of the other days', then
    thins the negatives."""
    if config.training.keep_negatives == 1 and old_share >= 1 and not left_out:
        return chunks
    random = np.random.default_rng(config.training.seed)
    days = numbers_of(new_days)
    for number, chunk in enumerate(chunks):
        tensors = read_chunk(chunk)
        keep = np.isin(tensors["days"], days) | (random.random(chunk.rows) < old_share)
        keep &= ~np.isin(tensors["days"], numbers_of(left_out))
        tensors = thin_negatives(
            {name: array[keep] for name, array in tensors.items()}, config, random
        )
        write_tensors(folder / f"{number:07}.arrow", tensors)
    return list_chunks(folder)


def thin_negatives(tensors: Tensors, config: Config, random: np.random.Generator) -> Tensors:
    """A kept negative stands for those dropped, so every task stays calibrated under any model."""
    share = config.training.keep_negatives
    has_positives = [head_of(task.kind).has_positives for task in config.tasks.values()]
    labels = tensors["labels"][..., has_positives]
    is_negative = ~labels.any(axis=tuple(range(1, labels.ndim)))
    keep = ~is_negative | (random.random(len(labels)) < share)
    weights = (tensors["weights"].T * np.where(is_negative, 1 / share, 1).astype(np.float32)).T
    return {name: array[keep] for name, array in (tensors | {"weights": weights}).items()}
