"""`constant`: the model beats predicting each task's mean."""

from collections.abc import Iterator

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.evidence import Evidence


def check(evidence: Evidence) -> Iterator[Check]:
    """No task may clearly lose to its training mean, and at least one must clearly beat it.

    A loss that the live model shares is no reason to keep the live model.
    """
    gate, live = evidence.config.gate, evidence.live_tasks
    winners, details = [], []
    for name, scored in evidence.tasks.items():
        if not scored.has(gate.min_rows):
            reason = (
                f"too few test rows to judge: {len(scored):,}, and gate.min_rows is {gate.min_rows}"
            )
            yield Check.not_judged("constant", name, reason + (" of each class" * scored.is_binary))
            continue
        baseline = scored.constant(evidence.training_means[name]).loss
        excess, lift = (
            estimate.measure(scored.users, gate.confidence)
            for estimate in (scored.loss - baseline, scored.lift)
        )
        is_no_worse = name in live and (
            (scored.loss - live[name].loss).interval(scored.users, gate.confidence).low <= 0
        )
        loss = scored.loss_name
        detail = f"{loss} minus a constant's ({baseline.value:.4f}) is {excess}; bound 0"
        check = Check.of("constant", name, excess.low > 0, detail)
        yield check.excused("warning", "the live model is no better") if is_no_worse else check
        winners += [name] if (excess.value < 0 or is_no_worse) and lift.low > 0 else []
        details.append(f"{name}: {loss} {excess.value:+.4f}, {scored.lift_name} {lift}")
    if details:
        found = f"clearly better than a constant: {', '.join(winners)}"
        missing = f"no task is clearly better than a constant prediction. {'; '.join(details)}"
        yield Check.of("constant", "all tasks", not winners, found if winners else missing)
