"""Each day's status, kept from run to run. Whatever reads rows reads accepted days only."""

import contextlib
import datetime
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from rankloom.artifacts.check import Check
from rankloom.artifacts.records import StoredRecord
from rankloom.console import say
from rankloom.data.periods import Period
from rankloom.errors import InputError, NewerFormatError

LATE_ROWS = 0.05
"""A day that has grown by less than this has had late rows, and has not been mended."""
DayStatus = Literal["accepted", "quarantined"]


def has_only_late_rows(before: int, now: int) -> bool:
    return before < now <= before * (1 + LATE_ROWS)


class Normal(BaseModel, frozen=True):
    """What a day is like. Days with an equal one are each other's baseline."""

    since: Period | None = None
    """The first day of the lasting change that led to it."""
    labels_since: dict[str, Period] = {}
    """The same for each task whose labels such a change has touched."""
    pattern_since: Period | None = None
    """The same for a change in which rows get a label."""


class Entry(BaseModel, frozen=True):
    status: DayStatus
    by: Literal["checks", "gate", "rollback", "user"]
    reason: str = ""
    rows: int
    checksum: int
    duplicates: int = 0
    scope: str = ""
    """A digest of the settings under which the checks decided."""
    normal: Normal = Normal()
    failed: list[Check] = []
    can_last: bool = False
    """Whether more days like it would make it the normal."""
    changed_tasks: list[str] = []

    def is_about(self, rows: int, checksum: int) -> bool:
        """Whether the decision still holds for a day that now has these rows."""
        is_same = (rows, checksum) == (self.rows, self.checksum)
        return is_same or (self.by != "checks" and has_only_late_rows(self.rows, rows))


class Hold(BaseModel, frozen=True):
    """A candidate that the gate held back."""

    last_day: Period | None
    failed: list[str]
    was_warm: bool


class Ledger(StoredRecord):
    file_name = "ledger.json"

    days: dict[Period, Entry] = {}
    dormant: dict[Period, Entry] = {}
    """Decisions about rows that a day no longer has. They hold again if those rows come back."""
    unreadable: dict[Period, str] = {}
    """Days with a file that cannot be read, and why. This outranks their entries."""
    rollbacks: list[datetime.datetime] = []
    """The withdrawn versions whose days have been quarantined, by the time of their release."""
    holds: list[Hold] = []
    """Since the last push."""
    screened: str = ""
    """A digest of the files and settings that the entries reflect. Empty after a later decision."""
    revision: int = 0

    @classmethod
    def read(cls, home: Path) -> Self | None:
        path = home / cls.file_name
        try:
            with contextlib.suppress(FileNotFoundError):
                return cls.load(home)
        except NewerFormatError:
            raise
        except ValueError:
            path.replace(path.with_suffix(".damaged"))
            say(f"{path} was damaged. The live version's copy takes its place.", "yellow")
        return None

    def revision_for(self, screened: str) -> int:
        """What the revision will be once these files have been screened."""
        return self.revision + (screened != self.screened)

    def quarantined(self, among: Iterable[Period]) -> dict[Period, str]:
        """With the reasons."""
        reasons = {day: e.reason for day, e in self.days.items() if e.status == "quarantined"}
        reasons |= self.unreadable
        return {day: reasons[day] for day in sorted(among) if day in reasons}

    def decide(self, day: Period, entry: Entry) -> None:
        """For a decision that no screening made, and which so outdates the last one."""
        self.days[day], self.screened = entry, ""

    def accept(self, named: Period) -> list[Period]:
        """Accepts the periods in quarantine that lie in `named`, which may be a whole day."""
        for day in filter(named.overlaps, self.unreadable):
            raise InputError(f"{day} has a file to mend or remove first. {self.unreadable[day]}")
        known = list(filter(named.overlaps, self.days))
        if not (days := list(self.quarantined(known))):
            others = ", ".join(map(str, list(self.quarantined(self.days))[-10:])) or "none"
            state = "accepted already" if known else "not in the ledger"
            raise InputError(f"{named} is {state}. In quarantine: {others}.")
        for day in days:
            reason = f"accepted by hand, in spite of: {self.days[day].reason}"
            changes = {"status": "accepted", "by": "user", "reason": reason}
            self.decide(day, self.days[day].model_copy(update=changes))
        return days

    def forget_before(self, first: Period) -> None:
        """Drops what the checks would find again, so that the ledger does not grow for ever."""
        for day, entry in list(self.days.items()):
            if day < first and entry.by == "checks":
                del self.days[day]

    def make_normal(self, days: Sequence[Period], tasks: Iterable[str]) -> None:
        """Accepts days that show one lasting change, which has touched these tasks' labels."""
        before = self.days[days[-1]].normal
        failed = {check.name for day in days for check in self.days[day].failed}
        normal = Normal(
            since=days[0],
            labels_since=before.labels_since | dict.fromkeys(tasks, days[0]),
            pattern_since=days[0] if "collapse" in failed else before.pattern_since,
        )
        for day in days:
            reason = f"the normal since {days[0]}. {self.days[day].reason}".strip()
            changes = {"status": "accepted", "reason": reason, "normal": normal, "can_last": False}
            self.days[day] = self.days[day].model_copy(update=changes)

    def earlier_holds(self, last_day: Period | None) -> list[Hold]:
        """Those of earlier nights. Running one night again does not add to them."""
        return [h for h in self.holds if h.last_day and last_day and h.last_day < last_day]
