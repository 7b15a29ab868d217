"""Finds a judged day on which both models fail, though the live one did well at its release.

The checks of days see one column at a time. This catches what only a model can see. Where just the
live model fails, the day is sound and the candidate is the remedy.
"""

from collections.abc import Iterator

from rankloom.artifacts.check import Check
from rankloom.artifacts.ledger import Ledger
from rankloom.artifacts.verdict import OddDay
from rankloom.components.evaluate.live_comparison import LiveComparison
from rankloom.data.periods import Period
from rankloom.metrics.tasks import TaskMetrics, TaskPredictions
from rankloom.rows.scoring import Outputs


def find_odd_days(comparison: LiveComparison, own: Outputs, ledger: Ledger) -> Iterator[OddDay]:
    data, manifest, theirs = comparison.data, comparison.live.manifest, comparison.live.predictions
    if theirs is None or comparison.obstacle or data.has_changed_since(manifest.training_data):
        return
    for task in comparison.shared:
        for day in data.judged_days[task]:
            is_known = day in manifest.data.judged_days.get(task, ())
            if is_known and manifest.data.checksums.get(day) == data.checksums[day]:
                continue
            among = comparison.rows.days == day.number
            both = [
                comparison.rows.scored(task, predictions, among) for predictions in (theirs, own)
            ]
            is_vouched = day in ledger.days and ledger.days[day].by == "user"
            if both[0].has(comparison.rows.config.gate.min_rows) and not is_vouched:
                for check in _faults(comparison, task, day, both, manifest.verdict.metrics[task]):
                    yield OddDay(day=day, task=task, check=check)


def _faults(
    comparison: LiveComparison,
    task: str,
    day: Period,
    both: list[TaskPredictions],
    recorded: TaskMetrics,
) -> Iterator[Check]:
    gate, name = comparison.rows.config.gate, f"version {comparison.live.manifest.version}"
    lifts = [scored.lift.measure(scored.users, gate.confidence) for scored in both]
    bound = gate.collapse * recorded.lift.low if recorded.lift else 0
    # One outlier takes all of a regression's lift.
    if both[0].is_binary and bound > 0 and all(lift.high < bound for lift in lifts):
        yield Check.of(
            "collapse",
            str(day),
            True,
            f"neither model can tell {task}: {name}'s {both[0].lift_name} is {lifts[0]}; bound "
            f"{bound:.4f}",
            can_last=True,
        )
    if both[0].labels.min() < 0:  # A ratio then means nothing.
        return
    ratios = (scored.calibration.measure(scored.users, gate.confidence) for scored in both)
    if not all(ratio.is_outside(1 / gate.calibration, gate.calibration) for ratio in ratios):
        return
    # Both may be off through their own fault. The day is to blame only if its mean has moved.
    low, high = both[0].observed.interval(both[0].users, gate.confidence)
    before, ratio = recorded.observed or 0, recorded.predicted_over_observed or 0
    has_moved = not low / gate.calibration**0.5 < before < high * gate.calibration**0.5
    if has_moved and 1 / gate.calibration < ratio < gate.calibration:
        yield Check.of(
            "label_rate",
            str(day),
            True,
            f"both models misjudge the mean of {task}: {name} predicts "
            f"{both[0].calibration.value:.2f} times what was observed; bounds "
            f"{1 / gate.calibration:.2f} to {gate.calibration:.2f}",
            can_last=True,
        )
