"""Checks of the score's order within requests: by itself, and against the live model's."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from rankloom.artifacts.check import Check
from rankloom.config.root import Config
from rankloom.config.score import formula_names, parse_formula
from rankloom.data.arrays import as_array
from rankloom.metrics.estimates import Measure
from rankloom.metrics.tasks import TaskMetrics
from rankloom.serving.graph.export import example_requests
from rankloom.serving.graph.score import compute_score
from rankloom.serving.session import LoadedModel

TIED_SHARE = 0.95
TIE_REQUESTS, TIE_CANDIDATES = 5, 200
LEAST_INFLUENCE = 0.05
SMALL_LOSS, LARGE_LOSS, LEAST_RETURN = 0.02, 0.1, 0.1


def directions(config: Config, typical: Mapping[str, float]) -> dict[str, int]:
    """Whether the score rises (1), falls (-1) or stays (0) as each task's prediction rises."""
    formula, tasks = config.score_formula, list(config.tasks)
    values = {}
    for name in formula_names(parse_formula(formula)):
        value = typical.get(name, 0.5)
        raised = [value + 0.1 * (abs(value) or 1) * (name == task) for task in tasks]
        values[name] = tf.constant([value, *raised], tf.float32)
    base, *scores = compute_score(formula, values).numpy().tolist()
    return {task: int(np.sign(score - base)) for task, score in zip(tasks, scores, strict=True)}


def check_ties(model: LoadedModel, rows: pa.Table) -> Check:
    """Asks `rank` itself. In the logs, a request's context may vary enough to hide the ties."""
    description = model.description
    items = [spec for spec in description.inputs.values() if spec.side == "item"]
    if not items:
        detail = "no feature is listed under item, so every candidate of a request gets one score"
        return Check.of("order", "ties", True, detail)
    rows = rows.take(np.random.default_rng(0).permutation(len(rows))[:TIE_CANDIDATES])
    values = {s.column: as_array(rows[s.column], s.length) for s in description.inputs.values()}
    shares = []
    for request in range(min(TIE_REQUESTS, len(rows))):
        shifted = {column: np.roll(array, -request, axis=0) for column, array in values.items()}
        scores = model.run("rank", example_requests(description, shifted)["rank"])
        shares.append(np.unique_counts(scores["score"]).counts.max() / len(rows))
    # Candidates that are alike in every input must tie.
    alike = np.unique_counts([repr([values[s.column][n] for s in items]) for n in range(len(rows))])
    if alike.counts.max() > TIED_SHARE * len(rows):
        return Check.not_judged("order", "ties", "nearly all test rows are of one item")
    tied = float(np.median(shares))
    detail = f"{tied:.0%} of a request's candidates get the same score; bound {TIED_SHARE:.0%}"
    return Check.of("order", "ties", tied > TIED_SHARE, detail)


def check_direction(
    config: Config,
    metrics: Mapping[str, TaskMetrics],
    rises: Mapping[str, int],
    rose_before: Mapping[str, int],
) -> Check:
    """A score may fall with a task such as `hide`. It must rank some task that it rises with."""
    first, formula = next(iter(config.tasks)), f"the score `{config.score_formula}`"
    if min(rises.values()) < 0 and max(rises.values()) < 1:
        return Check.of(
            "order", "score", True, f"{formula} falls with every task in it: worst first"
        )
    above, below = [], []
    for task, found in metrics.items():
        if (ranking := found.ranking) and ranking.requests >= config.gate.min_rows:
            chance = 0.5 if ranking.auc else 0.0
            words = f"{task}'s {ranking.order_name} within requests is {ranking.order}"
            is_turned = task == first and rises[task] < 0 < rose_before.get(task, 0)
            if is_turned and ranking.order.high < chance:
                detail = f"{formula} now falls with {task}, and ranks it worst first: {words}"
                return Check.of("order", "score", True, detail)
            above += [words] if rises[task] > 0 and ranking.order.low > chance else []
            below += [words] if rises[task] > 0 and ranking.order.high < chance else []
    if not (above or below):
        return Check.not_judged(
            "order", "score", "it ranks no task clearly better or worse than chance"
        )
    if above:
        return Check.of("order", "score", False, f"better than chance: {'; '.join(above)}")
    return Check.of(
        "order", "score", True, f"{formula} ranks worse than chance: {'; '.join(below)}"
    )


class Aims(NamedTuple):
    """What a score cares for, by task."""

    formula: str
    rises: Mapping[str, int]
    """From `directions`. It has every task of the score's model."""
    influence: Mapping[str, float] = {}
    """From 0 to 1: how closely the score's order follows the task's prediction."""


def check_gains(
    config: Config, gains: Mapping[str, Measure], new: Aims, old: Aims, against: str
) -> Iterator[Check]:
    """A clear loss on a task that either score cares for blocks, unless a new formula trades it.

    `gains` are in the order within requests. `against` says over what.
    """

    def wanted(task: str) -> Measure:
        return gains[task].signed(new.rises[task] or old.rises.get(task) or 1)

    def bound(task: str) -> float:
        # Spearman's correlation spans twice the AUC's range.
        span = 1 if config.tasks[task].kind == "binary" else 2
        return -config.gate.ranking_tolerance * span / influence(task, new, old, LEAST_INFLUENCE)

    def words(task: str) -> str:
        name = "AUC" if config.tasks[task].kind == "binary" else "Spearman"
        return f"{task}'s {name} within requests changes by {gains[task]:+}"

    cared = [task for task in gains if new.rises[task] or old.rises.get(task)] or list(gains)
    losers = [task for task in cared if wanted(task).high < bound(task)]
    bought = []
    if losers and new.formula != old.formula:
        loss = max(-wanted(task).value for task in losers)
        bought = [words(task) for task in gains if new.rises[task] and _pays(wanted(task), loss)]
        # A task that the live model lacks cannot be compared, and is an aim all the same.
        bought += [f"{task} is new" for task, x in new.rises.items() if x and task not in old.rises]
    if bought:
        lost = "; ".join(words(task) for task in gains if wanted(task).value < 0)
        detail = f"{against}, {lost}. In return, {'; '.join(bought)}"
        yield Check.warning("ranking", "a trade", detail)
    for task in gains:
        detail = f"{against}, {words(task)}; bound {bound(task):.4f}"
        yield Check.of("ranking", task, task in losers and not bought, detail)


def influence(task: str, new: Aims, old: Aims, least: float) -> float:
    """A minor task's order swings from night to night as a side effect, so it gets more room."""
    return max(least, *(aims.influence.get(task, 0) for aims in (new, old)))


def _pays(gain: Measure, loss: float) -> bool:
    """A sparse task's gain is seldom clear. The smaller the loss, the less proof it needs."""
    if loss > LARGE_LOSS:
        return gain.low > 0
    return gain.value > LEAST_RETURN * loss or (loss <= SMALL_LOSS and gain.high > loss)
