"""What ingest read, kept and left out. Every row is accounted for."""

import datetime
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from rankloom.components.ingest.parse import Parsed
from rankloom.components.run import SPLITS, Record
from rankloom.console import say


@dataclass
class Counts:
    """What became of some of the rows."""

    left_out: Counter[str] = field(default_factory=Counter)
    rows: Counter[str] = field(default_factory=Counter)
    days: Counter[tuple[str, datetime.date]] = field(default_factory=Counter)
    """Rows by split and day."""
    checksums: Counter[datetime.date] = field(default_factory=Counter)
    unmatched: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: own + getattr(other, name) for name, own in vars(self).items()})


class IngestSummary(Record):
    file_name = "ingest.json"

    files: int
    rows_read: int
    rows: dict[str, int]
    """By split."""
    days: dict[str, dict[datetime.date, int]]
    """Rows by split and day. Empty without data.time."""
    left_out: dict[str, int]
    """By cause."""
    unmatched: dict[str, int]
    """By side table: the rows whose key it does not have."""
    checksums: dict[datetime.date, int]
    """Of each day's rows, to tell a day that has changed from one that has not."""
    exact_duplicates: int = 0
    data_digest: str = ""
    """Of every file that was read."""
    rows_digest: str = ""
    """Of the rows that were kept, and the tables. A file for a later day does not change it."""
    parsed: list[str] = []
    """The entries of the parse cache that were used."""
    notes: list[str]

    @classmethod
    def of(cls, counts: Counts, files: Sequence[Parsed], notes: list[str]) -> "IngestSummary":
        rows_read = sum(file.rows for file in files)
        rows = {split: counts.rows[split] for split in SPLITS}
        days: dict[str, dict[datetime.date, int]] = {split: {} for split in SPLITS}
        for (split, day), count in sorted(counts.days.items()):
            days[split][day] = count
        left_out = dict(sorted(counts.left_out.items()))
        left_out["days not used"] = rows_read - sum(rows.values()) - sum(left_out.values())
        left_out["blank"] = sum(file.blank_rows for file in files)
        return cls(
            files=len(files),
            rows_read=rows_read + left_out["blank"],
            rows=rows,
            days=days,
            left_out={cause: count for cause, count in left_out.items() if count},
            unmatched=dict(sorted(counts.unmatched.items())),
            checksums={day: total % 2**64 for day, total in sorted(counts.checksums.items())},
            notes=notes,
        )

    @property
    def all_days(self) -> list[datetime.date]:
        return sorted({day for days in self.days.values() for day in days})

    @property
    def last_day(self) -> datetime.date | None:
        return max(self.all_days, default=None)

    def is_older_than(self, other: "IngestSummary") -> bool:
        return bool(self.last_day and other.last_day and self.last_day < other.last_day)

    def note_missing_days(self, excluded: Collection[datetime.date]) -> None:
        days = self.all_days
        known = {*days, *excluded}
        span = (days[-1] - days[0]).days if days else 0
        gaps = [d for n in range(span) if (d := days[0] + datetime.timedelta(n)) not in known]
        if gaps:
            latest = ", ".join(map(str, gaps[-5:]))
            self.notes.append(f"{len(gaps):,} day(s) have no rows, most recently {latest}.")

    def show(self) -> None:
        say(f"  {self.rows_read:,} rows in {self.files:,} file(s)")
        for split, rows in self.rows.items():
            days = self.days[split]
            say(f"  {split}: {rows:,} rows" + (f", {min(days)} to {max(days)}" if days else ""))
        for cause, count in self.left_out.items():
            say(f"  left out ({cause}): {count:,} rows")
        if self.exact_duplicates:
            say(f"  exact duplicates, kept: {self.exact_duplicates:,} rows")
        for table, count in self.unmatched.items():
            say(f"  not found in table {table}, kept with missing values: {count:,} rows")
        for note in self.notes:
            say(f"  {note}", "yellow")
