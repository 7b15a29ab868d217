"""What the peers share in `benchmarks.quality_peers`: its arrays, and a search of settings."""

import itertools
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

Arrays = dict[str, np.ndarray]


class Fit(NamedTuple):
    validation_loss: float
    predictions: Arrays
    """By binary task, for every row."""


def of_kind(arrays: Arrays, kind: str) -> Arrays:
    prefix = f"{kind}:"
    return {key.removeprefix(prefix): v for key, v in arrays.items() if key.startswith(prefix)}


def tuned_fits(fit: Callable[..., Fit], grid: dict[str, list], seeds: int) -> list[Fit]:
    """One fit per seed, with the settings that give seed 0 the least validation loss."""
    trials = []
    for values in itertools.product(*grid.values()):
        settings = dict(zip(grid, values, strict=True))
        trials.append((fit(seed=0, **settings), settings))
        print(f"  {settings}: validation loss {trials[-1][0].validation_loss:.4f}", file=sys.stderr)
    first, best = min(trials, key=lambda trial: trial[0].validation_loss)
    return [first, *(fit(seed=seed, **best) for seed in range(1, seeds))]


def aucs_on_test(arrays: Arrays, fit: Fit) -> dict[str, float]:
    aucs = {}
    for task, predictions in fit.predictions.items():
        labels = arrays[f"binary:{task}"]
        rows = (arrays["split"] == "test") & ~np.isnan(labels)
        aucs[task] = roc_auc_score(labels[rows], predictions[rows])
    return aucs
