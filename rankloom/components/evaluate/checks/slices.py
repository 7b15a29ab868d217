"""`slices`: as `regression`, for each common value of `evaluation.slices`."""

import itertools
from collections.abc import Iterator

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.evidence import Evidence


def check(evidence: Evidence) -> Iterator[Check]:
    if not (comparison := evidence.comparison):
        return
    cases = list(itertools.product(evidence.rows.slices(), comparison.comparable))
    for (column, value, among), task in cases:
        subject, own = f"{task}, {column} = {value}", evidence.predictions
        yield from comparison.compare("slices", subject, own, task, len(cases), among)
