"""`calibration`: each task's mean prediction is near its mean label."""

from collections.abc import Iterator, Mapping

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.evidence import Evidence
from rankloom.config.release import Gate
from rankloom.metrics.tasks import TaskPredictions

CALIBRATION_SLACK = 1.1


def check(evidence: Evidence) -> Iterator[Check]:
    gate, rows = evidence.config.gate, evidence.rows
    # Just after a lasting change, the right order matters more than the right mean.
    is_remedy = evidence.follows_change and _ranks_better(evidence)
    for found in _check_calibration(evidence.tasks, evidence.live_tasks, gate):
        yield found.excused("warning", "the live model ranks worse") if is_remedy else found
    if final := evidence.after_final_pass:
        judged = rows.by_task(evidence.with_todays_tables)
        yield from _check_calibration(rows.by_task(final), judged, gate, ", final pass")


def _ranks_better(evidence: Evidence) -> bool:
    """For the task that the score follows most closely."""
    if not (gains := evidence.gains):
        return False
    task = max(gains, key=lambda name: evidence.aims.influence.get(name, 0))
    return gains[task].signed(evidence.aims.rises[task] or 1).value > 0


def _check_calibration(
    tasks: Mapping[str, TaskPredictions],
    rivals: Mapping[str, TaskPredictions],
    gate: Gate,
    suffix: str = "",
) -> Iterator[Check]:
    """`rivals` are the same tasks under the model that would serve otherwise."""
    for name, scored in tasks.items():
        if not scored.has(gate.min_rows) or scored.labels.min() < 0:
            continue
        ratio = scored.calibration.measure(scored.users, gate.confidence)
        check = Check.of(
            "calibration",
            name + suffix,
            ratio.low > gate.calibration or _is_clearly_low(scored, gate),
            f"predicted over observed is {ratio}; "
            f"bounds {1 / gate.calibration:.2f} to {gate.calibration:.2f}; observed mean "
            f"{scored.observed.value:.4f}",
        )
        is_excused = name in rivals and _is_no_better(rivals[name], scored, gate)
        yield check.excused("warning", "the model before it is no better") if is_excused else check


def _is_clearly_low(scored: TaskPredictions, gate: Gate) -> bool:
    """By the inverse: a few large labels sway a low ratio far more than its own interval shows."""
    if scored.predicted.value <= 0:
        return True
    inverse = scored.observed / scored.predicted
    return inverse.interval(scored.users, gate.confidence).low > gate.calibration


def _is_no_better(rival: TaskPredictions, scored: TaskPredictions, gate: Gate) -> bool:
    """It is about as far off, or its loss is clearly higher all the same."""
    is_as_far_off = _factor(scored) <= CALIBRATION_SLACK * _factor(rival)
    return (
        is_as_far_off or (rival.loss - scored.loss).interval(scored.users, gate.confidence).low > 0
    )


def _factor(scored: TaskPredictions) -> float:
    ratio = max(scored.calibration.value, 1e-12)
    return max(ratio, 1 / ratio)
