"""`judged`: a model of which nothing is known must not replace one that works."""

from collections.abc import Iterator

from rankloom.artifacts.check import Check
from rankloom.components.evaluate.evidence import Evidence


def check(evidence: Evidence) -> Iterator[Check]:
    if evidence.live_version:
        least = evidence.config.gate.min_rows
        judged = [name for name, task in evidence.tasks.items() if task.has(least)]
        nothing = (
            f"no task has {least} test rows (of each class, if binary). Raise "
            "data.split.test_days, or lower gate.min_rows"
        )
        yield Check.of("judged", "all tasks", not judged, ", ".join(judged) or nothing)
