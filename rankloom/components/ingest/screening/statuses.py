"""Gives each new or changed day its status, and lets a change that lasts become the normal."""

import bisect
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from rankloom.artifacts.check import Check
from rankloom.artifacts.ledger import DayStatus, Entry, Ledger, Normal
from rankloom.components.ingest.screening.checks import DayChecks, Days, Fault
from rankloom.components.ingest.screening.profile import Watched
from rankloom.components.ingest.screening.profiles import Profiles
from rankloom.components.ingest.screening.rhythm import Rhythm
from rankloom.config.root import Config, digest
from rankloom.data.periods import STRAY_VOLUME, Calendar, Period
from rankloom.rows.maturity import maturities

BASELINE_DAYS, LEAST_BASELINE_DAYS, FIRST_BASELINE_DAYS = 14, 2, 6
NEARBY = 100
"""A baseline is sought among this many periods on each side, before it is among all."""


@dataclass
class Screening:
    config: Config
    watched: Sequence[Watched]
    profiles: Profiles
    ledger: Ledger
    last_day: Period
    """The day up to which labels have had time to mature."""
    future: Collection[Period]
    is_live: bool
    findings: list[Check] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._checks = DayChecks(self.config, self.watched, self.profiles, self.last_day)
        self._entries, self._totals = self.ledger.days, self.profiles.totals
        self._days = [day for day in self._totals if day not in self.ledger.unreadable]
        self._rhythm = Rhythm(self.config, self._checks, self._totals, self._is_usable)
        self._waits = [maturity.last for maturity in maturities(self.config).values()]

    def run(self) -> list[Check]:
        """Changes the ledger. Returns what was found of the days that had to be checked."""
        for day in self._days:
            profile, entry = self._totals[day], self._entries.get(day)
            if entry and not entry.is_about(profile.rows, profile.checksum):
                del self._entries[day]
                self.ledger.dormant |= {day: entry} if entry.by != "checks" else {}
            dormant = self.ledger.dormant.get(day)
            if (
                day not in self._entries
                and dormant
                and dormant.is_about(profile.rows, profile.checksum)
            ):
                self._entries[day] = self.ledger.dormant.pop(day)
        self._inherit_quarantines()
        for day in self._days:
            if not self._is_settled(day):
                self._screen(day)
        self.ledger.days = dict(sorted(self._entries.items()))
        return self.findings

    def _inherit_quarantines(self) -> None:
        """What was rolled back stays out after a change of `data.period`."""
        for other, entry in list(self._entries.items()):
            is_decided = entry.status == "quarantined" and entry.by != "checks"
            if is_decided and other.minutes != self.last_day.minutes:
                for day in filter(other.overlaps, self._days):
                    own = {"rows": self._totals[day].rows, "checksum": self._totals[day].checksum}
                    self._entries.setdefault(day, entry.model_copy(update=own))

    def _is_usable(self, day: Period) -> bool:
        entry = self._entries.get(day)
        is_known = day in self._totals and day not in self.ledger.unreadable
        return is_known and (entry is None or entry.status == "accepted")

    def _scope(self, day: Period, status: str) -> str:
        """A day is checked again when a label matures, or if what it failed may have changed."""
        config = self.config
        labels: list[object] = [
            (task.label, task.space, self.last_day.since(day) >= wait)
            for task, wait in zip(config.tasks.values(), self._waits, strict=True)
        ]
        labels += [self._totals[day].labels] if config.data.events else []
        if status == "accepted":
            return digest(labels)
        override = config.gate.override if day >= self.last_day else []
        bounds = config.gate.model_dump(exclude={"override"})
        features = {name: feature.sql for name, feature in config.features.by_name.items()}
        return digest(labels, bounds, features, config.data.read, override)

    def _is_settled(self, day: Period) -> bool:
        entry = self._entries.get(day)
        return entry is not None and (
            entry.by != "checks" or entry.scope == self._scope(day, entry.status)
        )

    def _screen(self, day: Period) -> None:
        # A day may be like any normal that is near it, so the end of a holiday is no fault.
        tried = [(self._rhythm.faults(day, days), n, days) for n, days in self._baselines(day)]
        faults, normal, baseline = min(tried, key=lambda x: bool(x[0]), default=([], Normal(), []))
        place = bisect.bisect_left(self._days, day)
        earlier = self._days[max(place - 7, 0) : place] if day >= self.last_day else []
        faults = [*self._rhythm.unfinished(day, list(filter(self._is_usable, earlier))), *faults]
        if day in self.future:
            faults = [
                Fault("future", "it has not come yet. --date names the last day to use", False)
            ]
        # A lasting change that is only just past its bound must not slip through on a good day.
        if baseline and not faults and (doubts := self._rhythm.faults(day, baseline, True)):
            self._enter(day, normal, doubts)
            if lasting := self._lasting(day):
                self._make_normal(lasting)
                return
        entry = self._enter(day, normal, faults)
        if entry.status == "accepted":
            self.findings += [check.excused("overridden") for check in entry.failed]
        elif lasting := self._lasting(day):
            self._make_normal(lasting)
        else:
            self.findings += entry.failed

    def _enter(self, day: Period, normal: Normal, faults: Sequence[Fault]) -> Entry:
        is_allowed = all(fault.name in self.config.gate.override for fault in faults)
        status: DayStatus = "accepted" if is_allowed else "quarantined"
        is_overridden = is_allowed and faults
        reason = "; ".join(f"{fault.name}: {fault.detail}" for fault in faults)
        self._entries[day] = Entry(
            status=status,
            by="user" if is_overridden else "checks",
            reason=f"overridden: {reason}" if is_overridden else reason,
            rows=self._totals[day].rows,
            checksum=self._totals[day].checksum,
            duplicates=round(self.profiles[day].repeated[0] * self._totals[day].rows),
            # With no scope it is checked at every run: a mended table, or time, may release it.
            scope=""
            if any(f.may_be_table or f.name == "unfinished" for f in faults)
            else self._scope(day, status),
            normal=normal,
            failed=[Check.of(fault.name, str(day), True, fault.detail) for fault in faults],
            can_last=all(fault.can_last for fault in faults),
            changed_tasks=sorted({fault.task for fault in faults if fault.task}),
        )
        return self._entries[day]

    def _baselines(self, day: Period) -> list[tuple[Normal, Days]]:
        place = bisect.bisect_left(self._days, day)
        nearby = self._days[max(place - NEARBY, 0) : place + NEARBY]
        nearby = nearby if sum(map(self._is_usable, nearby)) > BASELINE_DAYS else self._days
        others = sorted(set(nearby) - {day, *self.future}, key=lambda d: (abs(d.since(day)), d))
        status = {other: entry.status for other in others if (entry := self._entries.get(other))}
        accepted = [other for other in others if status.get(other) == "accepted"]
        if len(accepted) < LEAST_BASELINE_DAYS:
            # In a first run the neighbours vouch for each other, and medians outvote a bad one.
            sizes = sorted(self._totals[other].rows for other in others)
            least = STRAY_VOLUME * sizes[-2:][0] if sizes else 0
            days = [
                other
                for other in others
                if status.get(other) != "quarantined" and self._totals[other].rows >= least
            ]
            return [(Normal(), days[:FIRST_BASELINE_DAYS])] * (len(days) >= LEAST_BASELINE_DAYS)
        normals: list[Normal] = []
        for other in accepted[: 2 * BASELINE_DAYS]:
            if self._entries[other].normal not in normals:
                normals.append(self._entries[other].normal)
        groups = [
            (normal, [d for d in accepted if self._entries[d].normal == normal][:BASELINE_DAYS])
            for normal in normals[:3]
        ]
        return [group for group in groups if len(group[1]) >= LEAST_BASELINE_DAYS] or [
            (normals[0], accepted[:BASELINE_DAYS])
        ]

    def _lasting(self, day: Period) -> Days:
        """The days, up to this one, that show one lasting change. Empty if there is none."""
        odd = []
        for other in reversed(self._days[: bisect.bisect_right(self._days, day)]):
            entry = self._entries[other]
            if entry.status == "accepted":
                is_vouched = entry.by == "user" and _names(entry) >= _names(self._entries[day])
                if is_vouched and not self._checks.faults(day, [other]):
                    return [other, day]
                break
            odd += [other] if entry.by == "checks" and entry.can_last else []
        # A first run has no model to protect, and short days in themselves teach nothing wrong.
        is_harmless = not self.is_live and _names(self._entries[day]) == {"volume"}
        needed = Calendar.of(self.config.data).periods_to_normal - is_harmless
        days = sorted(odd[:needed])
        if len(days) < needed or day not in days:
            return []
        if any(self._checks.faults(one, [d for d in days if d != one]) for one in days):
            return []
        collapsed = "collapse" in _names(self._entries[day])
        tasks = self._entries[day].changed_tasks if collapsed else []
        is_learnable = any(self._checks.is_learnable(days, task) for task in tasks)
        return days if is_learnable or not tasks else []

    def _make_normal(self, days: Days) -> None:
        latest = self._entries[days[-1]]
        tasks = {task for day in days for task in self._entries[day].changed_tasks}
        self.ledger.make_normal(days, sorted(tasks))
        for day in days:
            scope = self._scope(day, "accepted")
            self._entries[day] = self._entries[day].model_copy(update={"scope": scope})
        self.findings = [c for c in self.findings if c.subject not in map(str, days)]
        self.findings += [
            check.excused("warning", f"the normal since {days[0]}") for check in latest.failed
        ]


def _names(entry: Entry) -> set[str]:
    return {check.name for check in entry.failed}
