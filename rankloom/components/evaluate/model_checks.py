"""Checks of the candidate by itself: it loads, is finite, beats a constant and is calibrated."""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf
from scipy import stats

from rankloom.artifacts.check import Check
from rankloom.config.release import Gate
from rankloom.metrics.tasks import Scored
from rankloom.rows.scoring import Predictions
from rankloom.serving.graph.score import LARGEST_SCORE
from rankloom.serving.session import LoadedModel

MAX_UNDEFINED_SCORES = 0.5
CALIBRATION_SLACK = 1.1


def check_loads(model: LoadedModel) -> Check:
    try:
        model.warm_up()
    except tf.errors.OpError as error:
        return Check.of("load", "export", True, f"a warm-up request failed: {error.message[:300]}")
    return Check.of(
        "load", "export", False, "it loads in a v1 Session and answers its warm-up requests"
    )


def check_finite(subject: str, predictions: Predictions) -> Check:
    broken = sum(int((~np.isfinite(values)).sum()) for values in predictions.values())
    undefined = float(np.mean(np.abs(predictions["score"]) >= np.float32(LARGEST_SCORE)))
    return Check.of(
        "finite",
        subject,
        broken > 0 or undefined > MAX_UNDEFINED_SCORES,
        f"{broken:,} predictions are not finite (bound 0); the score formula is undefined on "
        f"{undefined:.0%} of the test rows (bound {MAX_UNDEFINED_SCORES:.0%})",
    )


def check_judged(tasks: Mapping[str, Scored], gate: Gate) -> Check:
    """A model of which nothing is known must not replace one that works."""
    judged = [name for name, scored in tasks.items() if scored.has(gate.min_rows)]
    nothing = (
        f"no task has {gate.min_rows} test rows (of each class, if binary). Raise "
        "data.split.test_days, or lower gate.min_rows"
    )
    return Check.of("judged", "all tasks", not judged, ", ".join(judged) or nothing)


def check_constant(
    tasks: Mapping[str, Scored],
    live: Mapping[str, Scored],
    training_means: Mapping[str, float],
    gate: Gate,
) -> Iterator[Check]:
    """No task may clearly lose to its training mean, and at least one must clearly beat it.

    A loss that the live model shares is no reason to keep the live model.
    """
    winners, details = [], []
    for name, scored in tasks.items():
        if not scored.has(gate.min_rows):
            reason = (
                f"too few test rows to judge: {len(scored):,}, and gate.min_rows is {gate.min_rows}"
            )
            yield Check.not_judged("constant", name, reason + (" of each class" * scored.is_binary))
            continue
        baseline = scored.constant(training_means[name]).loss
        excess, lead = (
            estimate.measure(scored.users, gate.confidence)
            for estimate in (scored.loss - baseline, scored.lead)
        )
        is_no_worse = name in live and (
            (scored.loss - live[name].loss).interval(scored.users, gate.confidence).low <= 0
        )
        loss = "log loss" if scored.is_binary else "MSE"
        detail = f"{loss} minus a constant's ({baseline.value:.4f}) is {excess}; bound 0"
        check = Check.of("constant", name, excess.low > 0, detail)
        yield check.excused("warning", "the live model is no better") if is_no_worse else check
        winners += [name] if (excess.value < 0 or is_no_worse) and lead.low > 0 else []
        details.append(f"{name}: {loss} {excess.value:+.4f}, {scored.lead_name} {lead}")
    if details:
        found = f"clearly better than a constant: {', '.join(winners)}"
        missing = f"no task is clearly better than a constant prediction. {'; '.join(details)}"
        yield Check.of("constant", "all tasks", not winners, found if winners else missing)


def is_miscalibrated(scored: Scored, gate: Gate) -> bool:
    if scored.labels.min() < 0:  # A ratio then means nothing.
        return False
    low, high = scored.calibration.interval(scored.users, gate.confidence)
    return low > gate.calibration or high < 1 / gate.calibration


def check_calibration(
    tasks: Mapping[str, Scored], rivals: Mapping[str, Scored], gate: Gate, suffix: str = ""
) -> Iterator[Check]:
    """`rivals` are the same tasks under the model that would serve otherwise."""
    for name, scored in tasks.items():
        if not scored.has(gate.min_rows) or scored.labels.min() < 0:
            continue
        ratio = scored.calibration.measure(scored.users, gate.confidence)
        check = Check.of(
            "calibration",
            name + suffix,
            is_miscalibrated(scored, gate),
            f"predicted over observed is {ratio}; "
            f"bounds {1 / gate.calibration:.2f} to {gate.calibration:.2f}; observed mean "
            f"{scored.observed.value:.4f}",
        )
        is_excused = name in rivals and _is_no_better(rivals[name], scored, gate)
        yield check.excused("warning", "the model before it is no better") if is_excused else check


def _is_no_better(rival: Scored, scored: Scored, gate: Gate) -> bool:
    """It is about as far off, or its loss is clearly higher all the same."""
    is_as_far_off = _factor(scored) <= CALIBRATION_SLACK * _factor(rival)
    return (
        is_as_far_off or (rival.loss - scored.loss).interval(scored.users, gate.confidence).low > 0
    )


def _factor(scored: Scored) -> float:
    ratio = max(scored.calibration.value, 1e-12)
    return max(ratio, 1 / ratio)


def check_agreement(final: Predictions, judged: Predictions, gate: Gate) -> Check:
    correlation = np.nan_to_num(stats.spearmanr(final["score"], judged["score"]).statistic)
    return Check.of(
        "agreement",
        "final pass",
        correlation < gate.agreement,
        f"the rank correlation with the judged model's scores is {correlation:.3f}; "
        f"bound {gate.agreement}",
    )
