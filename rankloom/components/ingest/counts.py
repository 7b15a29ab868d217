"""Accounts for every row that ingest reads."""

from collections import Counter
from dataclasses import dataclass, field

from rankloom.data.periods import Period


@dataclass
class Counts:
    """What became of some of the rows."""

    left_out: Counter[str] = field(default_factory=Counter)
    rows: Counter[str] = field(default_factory=Counter)
    days: Counter[tuple[str, Period]] = field(default_factory=Counter)
    """Rows by split and day."""
    unmatched: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: own + getattr(other, name) for name, own in vars(self).items()})
