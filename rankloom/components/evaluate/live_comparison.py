"""The candidate beside the live version, on rows that neither has trained on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from rankloom.artifacts.check import Check
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.components.evaluate.aims import ScoreAims, influence
from rankloom.components.evaluate.live import LiveVersion
from rankloom.data.periods import Calendar
from rankloom.metrics.estimates import Measure
from rankloom.metrics.tasks import TaskMetrics, TaskPredictions
from rankloom.rows.held_out import HeldOut
from rankloom.rows.maturity import maturities
from rankloom.rows.scoring import Outputs

LEAST_INFLUENCE = 0.2
"""A task's own prediction is served too, even if the score does not read it."""
_SAME_TASK = {"label", "kind", "space"}


@dataclass
class LiveComparison:
    rows: HeldOut
    data: IngestSummary
    live: LiveVersion
    aims: ScoreAims
    live_aims: ScoreAims

    def __post_init__(self) -> None:
        self._config, self._old = self.rows.config, self.live.manifest.config
        self._gate, self.version = self._config.gate, self.live.manifest.version
        self.fresh = cache(self._fresh_rows)

    @cached_property
    def shared(self) -> list[str]:
        """The tasks that mean the same in both."""
        before = {
            name: task.model_dump(include=_SAME_TASK) for name, task in self._old.tasks.items()
        }
        tasks = self._config.tasks.items()
        return [n for n, task in tasks if before.get(n) == task.model_dump(include=_SAME_TASK)]

    @cached_property
    def comparable(self) -> list[str]:
        """Those too whose SQL was edited. The candidate must do as well on its own labels."""
        kinds = {name: task.kind for name, task in self._old.tasks.items()}
        return [name for name, task in self._config.tasks.items() if kinds.get(name) == task.kind]

    @property
    def obstacle(self) -> str:
        """Why the two cannot be compared row by row, if they cannot."""
        new, old = self._config.data, self._old.data
        if not new.time and (old.time or old.split != new.split):
            return "the split has changed, so it may have trained on these rows"
        return self.live.unscored

    def _fresh_rows(self, task: str) -> np.ndarray:
        """The rows whose label for this task the live model has not learned from."""
        assert self.live.learned is not None
        old, calendar = self.live.manifest.training_data, Calendar.of(self._old.data)
        last, wait = old.last_day, maturities(self._old)[task].first
        learned = {day.number for day in self.live.learned.days if last and last.since(day) >= wait}
        learned -= {*old.withheld_days().get(task, ())}
        starts = Calendar.of(self._config.data).starts_of(self.rows.days)
        return ~np.isin(calendar.numbers_at(starts), list(learned))

    def live_scored(self) -> dict[str, TaskPredictions]:
        theirs = self.live.predictions
        if theirs is None or self.obstacle:
            return {}
        return {task: self.rows.scored(task, theirs) for task in self.shared}

    def gains(self, own: Outputs) -> dict[str, Measure]:
        """In the score's order within requests, for each task that has enough of them."""
        gains, theirs = {}, self.live.predictions
        for task in self.comparable if theirs and not self.obstacle else ():
            assert theirs is not None
            new, old = (self.rows.ranked(task, p, self.fresh(task)) for p in (own, theirs))
            if len(new) >= self._gate.min_rows:
                confidence = self._confidence(len(self.comparable))
                gains[task] = (new.order - old.order).measure(new.users, confidence)
        return gains

    def can_compare(self, task: str, own: Outputs, among: np.ndarray | bool = True) -> bool:
        if self.obstacle:
            return False
        return self.rows.scored(task, own, among & self.fresh(task)).has(self._gate.min_rows)

    def compare(
        self,
        name: str,
        subject: str,
        own: Outputs,
        task: str,
        checks: int,
        among: np.ndarray | bool = True,
    ) -> Iterator[Check]:
        """One task's own predictions, if there are rows enough. It is one of `checks` such."""
        if not self.can_compare(task, own, among):
            return
        assert self.live.predictions is not None
        among = among & self.fresh(task)
        candidate, live = (self.rows.scored(task, p, among) for p in (own, self.live.predictions))
        gain = candidate.gain_over(live).measure(candidate.users, self._confidence(checks))
        bound = -self.tolerance(task)
        detail = (
            f"{candidate.metric_name} is {candidate.metric.value:.4f} against version "
            f"{self.version}'s {live.metric.value:.4f}, a gain of {gain:+}; bound {bound:.4f}"
        )
        yield Check.of(name, subject, gain.high < bound, detail)

    def tolerance(self, task: str) -> float:
        tolerance = getattr(self._gate, self.rows.judged_as(task).tolerance_key)
        return tolerance / influence(task, self.aims, self.live_aims, LEAST_INFLUENCE)

    def recorded(self, task: str) -> TaskMetrics | None:
        """The live version's figures at its release, unless a lasting change has outdated them."""
        manifest = self.live.manifest
        return (
            None
            if self.data.has_changed_since(manifest.training_data)
            else manifest.verdict.metrics[task]
        )

    def _confidence(self, checks: int) -> float:
        """Bonferroni: the chance of any false alarm among the checks is that of one."""
        return 1 - (1 - self._gate.confidence) / max(checks, 1)
