"""Finds a judged day on which both models fail, though the live one did well at its release.

The checks of days see one column at a time. This catches what only a model can see. Where just the
live model fails, the day is sound and the candidate is the remedy.
"""

from collections.abc import Iterator

from rankloom.artifacts.check import Check
from rankloom.artifacts.ledger import Ledger
from rankloom.artifacts.verdict import OddDay
from rankloom.components.evaluate.live_checks import Contest
from rankloom.components.evaluate.model_checks import is_miscalibrated
from rankloom.data.periods import Period
from rankloom.metrics.tasks import Scored, TaskMetrics
from rankloom.rows.scoring import Predictions


def find_odd_days(contest: Contest, own: Predictions, ledger: Ledger) -> Iterator[OddDay]:
    data, manifest, theirs = contest.data, contest.live.manifest, contest.live.predictions
    if theirs is None or contest.obstacle or data.has_changed_since(manifest.data):
        return
    for task in contest.shared:
        for day in data.judged_days[task]:
            is_known = day in manifest.data.judged_days.get(task, ())
            if is_known and manifest.data.checksums.get(day) == data.checksums[day]:
                continue
            among = contest.rows.days == day.number
            both = [contest.rows.scored(task, predictions, among) for predictions in (theirs, own)]
            is_vouched = day in ledger.days and ledger.days[day].by == "user"
            if both[0].has(contest.rows.config.gate.min_rows) and not is_vouched:
                for check in _faults(contest, task, day, both, manifest.verdict.metrics[task]):
                    yield OddDay(day=day, task=task, check=check)


def _faults(
    contest: Contest, task: str, day: Period, both: list[Scored], recorded: TaskMetrics
) -> Iterator[Check]:
    gate, name = contest.rows.config.gate, f"version {contest.live.manifest.version}"
    leads = [scored.lead.measure(scored.users, gate.confidence) for scored in both]
    bound = gate.collapse * recorded.lead.low if recorded.lead else 0
    # One outlier takes all of a regression's lead.
    if both[0].is_binary and bound > 0 and all(lead.high < bound for lead in leads):
        yield Check.of(
            "collapse",
            str(day),
            True,
            f"neither model can tell {task}: {name}'s {both[0].lead_name} is {leads[0]}; bound "
            f"{bound:.4f}",
        )
    if not all(is_miscalibrated(scored, gate) for scored in both):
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
        )
