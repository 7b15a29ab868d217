"""`finite`: every prediction is a number, as are most scores. This cannot be overridden."""

from collections.abc import Iterator

import numpy as np

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.evidence import Evidence
from rankloom.rows.scoring import Outputs
from rankloom.serving.graph.score import LARGEST_SCORE

MAX_UNDEFINED_SCORES = 0.5


def check(evidence: Evidence) -> Iterator[Check]:
    yield _check_finite("judged", evidence.with_todays_tables)
    if evidence.predictions is not evidence.with_todays_tables:
        yield _check_finite("judged, with earlier tables", evidence.predictions)
    if evidence.after_final_pass:
        yield _check_finite("final", evidence.after_final_pass)


def _check_finite(subject: str, predictions: Outputs) -> Check:
    broken = sum(int((~np.isfinite(values)).sum()) for values in predictions.values())
    undefined = float(np.mean(np.abs(predictions["score"]) >= np.float32(LARGEST_SCORE)))
    return Check.of(
        "finite",
        subject,
        broken > 0 or undefined > MAX_UNDEFINED_SCORES,
        f"{broken:,} predictions are not finite (bound 0); the score formula is undefined on "
        f"{undefined:.0%} of the test rows (bound {MAX_UNDEFINED_SCORES:.0%})",
    )
