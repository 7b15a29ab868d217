"""`regression`: no task's own prediction is clearly worse than the live model's."""

from collections.abc import Iterator

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.evidence import TODAYS_TABLES, Evidence
from rankloom.components.evaluate.live_comparison import LiveComparison
from rankloom.metrics.tasks import TaskMetrics


def check(evidence: Evidence) -> Iterator[Check]:
    if not (comparison := evidence.comparison):
        return
    live, tasks = f"version {comparison.version}", comparison.comparable
    for task in evidence.config.tasks.keys() - tasks:
        yield Check.not_judged("regression", task, f"{live} has no such task")
    if comparison.obstacle:
        detail = f"{live} cannot be scored, as {comparison.obstacle}"
        yield Check.warning("regression", "recorded figures", detail)
    variants = {"": evidence.predictions}
    if evidence.with_todays_tables is not evidence.predictions:
        variants[TODAYS_TABLES] = evidence.with_todays_tables
    for suffix, own in variants.items():
        for task in tasks:
            yield from comparison.compare("regression", task + suffix, own, task, len(tasks))
    for task in evidence.uncompared:
        yield _against_record(comparison, task, evidence.metrics[task])


def _against_record(comparison: LiveComparison, task: str, own: TaskMetrics) -> Check:
    """It is from other rows, so the two intervals must lie wholly apart."""
    recorded = comparison.recorded(task)
    if not (own.lift and recorded and recorded.lift):
        reason = "no row is new to both models, and no recorded figure still holds"
        return Check.not_judged("regression", task, reason)
    bound = recorded.lift.low - comparison.tolerance(task)
    detail = (
        f"{comparison.rows.judged_as(task).lift_name} is {own.lift.low:.4f} to "
        f"{own.lift.high:.4f}, against version {comparison.version}'s recorded figure; "
        f"bound {bound:.4f}"
    )
    return Check.of("regression", task, own.lift.high < bound, detail)
