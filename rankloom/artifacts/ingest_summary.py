"""What ingest read, kept and left out. Every row is accounted for."""

import datetime
from collections.abc import Collection

from pydantic import BaseModel

from rankloom.artifacts.check import Check
from rankloom.artifacts.records import Record
from rankloom.console import say
from rankloom.data.periods import Period, newest_day

MOST_DAYS_SHOWN = 10


class EventCounts(BaseModel, frozen=True):
    """Of the periods whose events were attributed in this run."""

    since: Period
    events: int
    orphans: int
    """Those with no impression before them, within the window."""


class IngestSummary(Record):
    file_name = "ingest.json"

    files: int
    rows_read: int
    rows: dict[str, int]
    """By split."""
    unshown: dict[str, int] = {}
    """By split: those of its rows that are a list's candidates which were not shown."""
    days: dict[str, dict[Period, int]]
    """Rows by split and day. Empty without data.time."""
    left_out: dict[str, int]
    """By cause."""
    unmatched: dict[str, int]
    """By side table: the rows whose key it does not have."""
    checksums: dict[Period, int] = {}
    """Of each day's rows, to tell a day that has changed from one that has not."""
    exact_duplicates: int = 0
    data_digest: str = ""
    """Of every file that was read."""
    rows_digest: str = ""
    """Of the rows that were kept, and the tables. A file for a later day does not change it."""
    tables_digest: str = ""
    events: dict[str, EventCounts] = {}
    known_to: dict[str, int] = {}
    """By task, the number of the last period whose outcomes are in."""
    notes: list[str]
    quarantined: dict[Period, str] = {}
    """The days of the window that were left out, and why."""
    checks: list[Check] = []
    """What was found of the days that were new or had changed."""
    held_day: Period | None = None
    """The night's own day, if it is in quarantine."""
    judged_days: dict[str, list[Period]] = {}
    """By task. One whose labels mature late may be judged on days that other tasks train on."""
    normal_since: Period | None = None
    """The first day of the lasting change that the newest day is part of."""
    has_new_pattern: bool = False
    """Whether such a change has altered which rows get a label, and not just how many."""
    outdated: dict[str, list[Period]] = {}
    """By task, the days on which its labels were otherwise than they are now."""

    def shown(self, split: str) -> int:
        """How many rows the split's parts hold."""
        return self.rows[split] - self.unshown.get(split, 0)

    @property
    def all_days(self) -> list[Period]:
        return sorted({day for days in self.days.values() for day in days})

    @property
    def last_day(self) -> Period | None:
        return max((max(days) for days in self.days.values() if days), default=None)

    def rows_of(self, day: Period) -> int:
        return sum(days.get(day, 0) for days in self.days.values())

    def withheld_days(self) -> dict[str, list[int]]:
        """By task, the days outside the test split that it is judged on, and so must not learn."""
        found = {
            task: [day.number for day in days if day not in self.days["test"]]
            for task, days in self.judged_days.items()
        }
        return {task: days for task, days in found.items() if days}

    def has_changed_since(self, other: "IngestSummary") -> bool:
        """Whether a lasting change has begun since."""
        return bool(self.normal_since and other.last_day and other.last_day < self.normal_since)

    def is_older_than(self, other: "IngestSummary") -> bool:
        if not (self.last_day and other.last_day):
            return False
        # A stray row's day is no reason to stop at a version for good.
        newest = newest_day({day: other.rows_of(day) for day in other.all_days})
        if self.last_day.minutes > newest.minutes:  # After a change to longer periods.
            return self.last_day.plus(1).end_minute <= newest.end_minute
        return self.last_day.end_minute < newest.end_minute

    def note_missing_days(self, excluded: Collection[datetime.date], unit: str) -> None:
        days, left_out = self.all_days, set(map(Period.at, excluded))
        known, count = {*days, *self.quarantined}, days[-1].since(days[0]) if days else 0
        every = (days[0].plus(number) for number in range(count))
        if gaps := [day for day in every if day not in known and day.day not in left_out]:
            latest = ", ".join(map(str, gaps[-5:]))
            self.notes.append(f"{len(gaps):,} {unit}(s) have no rows, most recently {latest}.")

    def show(self) -> None:
        say(f"  {self.rows_read:,} rows in {self.files:,} file(s)")
        for split, rows in self.rows.items():
            days = self.days[split]
            say(f"  {split}: {rows:,} rows" + (f", {min(days)} to {max(days)}" if days else ""))
        if unshown := sum(self.unshown.values()):
            say(f"  of these, candidates that were not shown: {unshown:,} rows")
        for cause, count in self.left_out.items():
            say(f"  left out ({cause}): {count:,} rows")
        if self.exact_duplicates:
            say(f"  exact duplicates, kept: {self.exact_duplicates:,} rows")
        for table, count in self.unmatched.items():
            say(f"  not found in table {table}, kept with missing values: {count:,} rows")
        for name, found in self.events.items():
            counts = (
                f"{found.events:,} joined in this run, from {found.since} on; "
                f"{found.orphans:,} with no impression"
            )
            say(
                f"  events, {name}: {counts}",
                "yellow" if 2 * found.orphans > found.events else None,
            )
        for day, reason in list(self.quarantined.items())[-MOST_DAYS_SHOWN:]:
            say(f"  in quarantine, {day}: {reason}", "yellow")
        for note in self.notes:
            say(f"  {note}", "yellow")
