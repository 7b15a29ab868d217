"""Checks of the candidate against the live version, on rows that neither has trained on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankloom.artifacts.check import Check
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.components.evaluate.live import Live
from rankloom.components.evaluate.order import Aims, check_gains, influence
from rankloom.data.periods import Period
from rankloom.metrics.estimates import Measure, auc
from rankloom.metrics.tasks import Scored, TaskMetrics
from rankloom.rows.held_out import HeldOut
from rankloom.rows.scoring import Predictions

LEAST_INFLUENCE = 0.2
"""A task's own prediction is served too, even if the score does not read it."""
_SAME_TASK = {"label", "kind", "space"}


@dataclass
class Contest:
    rows: HeldOut
    data: IngestSummary
    live: Live
    aims: Aims
    live_aims: Aims

    def __post_init__(self) -> None:
        self._config, self._old = self.rows.config, self.live.manifest.config
        self._gate, self._version = self._config.gate, self.live.manifest.version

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

    def fresh(self, task: str) -> np.ndarray:
        """The rows whose label for this task the live model has not learned from."""
        assert self.live.learned is not None
        old = self.live.manifest.data
        last, delay = old.last_day or Period.of(Period.max), self._old.tasks[task].matures_after
        learned = {day.number for day in self.live.learned.days if last.since(day) >= delay}
        return ~np.isin(self.rows.days, list(learned - {*old.withheld_days().get(task, ())}))

    def live_scored(self) -> dict[str, Scored]:
        theirs = self.live.predictions
        if theirs is None or self.obstacle:
            return {}
        return {task: self.rows.scored(task, theirs) for task in self.shared}

    def checks(self, own: Predictions, metrics: Mapping[str, TaskMetrics]) -> Iterator[Check]:
        for name in self._config.tasks.keys() - self.comparable:
            yield Check.not_judged("regression", name, f"version {self._version} has no such task")
        yield from self._turned_labels() if not self.obstacle else ()
        compared = [] if self.obstacle else list(self.compare(own))
        yield from compared
        yield from self._slices(own) if not self.obstacle else ()
        if self.obstacle:
            detail = f"version {self._version} cannot be scored, as {self.obstacle}"
            yield Check.warning("regression", "recorded figures", detail)
        left = [task for task in self.shared if task not in {check.subject for check in compared}]
        yield from self._against_records({task: metrics[task] for task in left})

    def compare(self, own: Predictions, suffix: str = "") -> Iterator[Check]:
        for task in self.comparable:
            confidence = self._confidence(len(self.comparable))
            if check := self._compare("regression", task + suffix, own, task, True, confidence):
                yield check
        against, gains = f"against version {self._version}", self.gains(own)
        for check in check_gains(self._config, gains, self.aims, self.live_aims, against):
            yield check.model_copy(update={"subject": check.subject + suffix})

    def gains(self, own: Predictions) -> dict[str, Measure]:
        """In the score's order within requests, for each task that has enough of them."""
        gains, theirs = {}, self.live.predictions
        for task in self.comparable if theirs and not self.obstacle else ():
            assert theirs is not None
            new, old = (self.rows.ranked(task, p, self.fresh(task)) for p in (own, theirs))
            if len(new) >= self._gate.min_rows:
                confidence = self._confidence(len(self.comparable))
                gains[task] = (new.order - old.order).measure(new.users, confidence)
        return gains

    def _turned_labels(self) -> Iterator[Check]:
        """An edited label that runs against the old one turns the served order upside down."""
        theirs = self.live.predictions
        for task in (task for task in self.comparable if task not in self.shared):
            assert theirs is not None
            scored = self.rows.scored(task, theirs)
            if scored.has(self._gate.min_rows):
                is_high = scored.labels > np.mean(scored.labels)
                found = auc(is_high.astype(float), scored.predictions)
                agreement = found.measure(scored.users, self._gate.confidence)
                detail = (
                    f"its SQL has changed, and version {self._version}'s {task} has an AUC of "
                    f"{agreement} for the new label; bound 0.5"
                )
                yield Check.of("order", f"the label of {task}", agreement.high < 0.5, detail)

    def _confidence(self, checks: int) -> float:
        """Bonferroni: the chance of any false alarm among the checks is that of one."""
        return 1 - (1 - self._gate.confidence) / max(checks, 1)

    def _slices(self, own: Predictions) -> Iterator[Check]:
        slices = list(self.rows.slices())
        confidence = self._confidence(len(slices) * len(self.comparable))
        for column, value, among in slices:
            for task in self.comparable:
                subject = f"{task}, {column} = {value}"
                if check := self._compare("slices", subject, own, task, among, confidence):
                    yield check

    def _compare(
        self,
        name: str,
        subject: str,
        own: Predictions,
        task: str,
        among: np.ndarray | bool,
        confidence: float,
    ) -> Check | None:
        assert self.live.predictions is not None
        among = among & self.fresh(task)
        candidate, live = (self.rows.scored(task, p, among) for p in (own, self.live.predictions))
        if not candidate.has(self._gate.min_rows):
            return None
        gain = candidate.gain_over(live).measure(candidate.users, confidence)
        bound = -self._tolerance(task)
        return Check.of(
            name,
            subject,
            gain.high < bound,
            f"{candidate.metric_name} is {candidate.metric.value:.4f} against version "
            f"{self._version}'s {live.metric.value:.4f}, a gain of {gain:+}; bound "
            f"{bound:.4f}",
        )

    def _tolerance(self, task: str) -> float:
        is_binary = self._config.tasks[task].kind == "binary"
        tolerance = self._gate.tolerance if is_binary else self._gate.mse_tolerance
        return tolerance / influence(task, self.aims, self.live_aims, LEAST_INFLUENCE)

    def _against_records(self, metrics: Mapping[str, TaskMetrics]) -> Iterator[Check]:
        """On other rows, so the two intervals must lie wholly apart."""
        recorded, gains = self.live.manifest.verdict.metrics, {}
        against = f"against version {self._version}'s recorded figure"
        is_outdated = self.data.has_changed_since(self.live.manifest.data)
        for task, own in metrics.items():
            old = recorded[task]
            if is_outdated or not (own.lead and old.lead):
                reason = "no row is new to both models, and no recorded figure still holds"
                yield Check.not_judged("regression", task, reason)
                continue
            name, bound = "AUC above 0.5" if own.auc else "R²", old.lead.low - self._tolerance(task)
            detail = (
                f"{name} is {own.lead.low:.4f} to {own.lead.high:.4f}, {against}; bound {bound:.4f}"
            )
            yield Check.of("regression", task, own.lead.high < bound, detail)
            if (
                own.ranking
                and old.ranking
                and self._config.request_column == self._old.request_column
            ):
                gains[task] = own.ranking.order.apart_from(old.ranking.order)
        yield from check_gains(self._config, gains, self.aims, self.live_aims, against)
