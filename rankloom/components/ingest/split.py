"""Which periods or rows train the model, and which are held out."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.config.data import Data, Split
from rankloom.config.root import Config
from rankloom.data.parts import SPLITS
from rankloom.data.periods import Calendar, Period, newest_day, numbers_of
from rankloom.errors import InputError
from rankloom.rows.maturity import maturities

ENOUGH_ROWS, LARGEST_SHARE = 10_000, 0.1
"""With short periods, each held-out split takes this many rows, or this share of all."""


@dataclass(frozen=True)
class Window:
    """The periods that a run may use, by their numbers."""

    first: float
    last: int
    """--date, or else the newest period that is more than a few stray rows."""
    is_open: bool
    """Whether periods after the last are looked at too."""
    excluded: frozenset[int]
    calendar: Calendar

    @classmethod
    def of(cls, rows: Mapping[int, int], data: Data, date: Period | None) -> "Window":
        calendar, first = Calendar.of(data), -math.inf
        last = date or newest_day({calendar.numbered(day): n for day, n in rows.items()})
        if data.window_days:
            first = calendar.numbers_in(last.day.plus(1 - data.window_days))[0]
        excluded = (n for day in data.exclude_days for n in calendar.numbers_in(Period.at(day)))
        return cls(first, last.number, date is None, frozenset(excluded), calendar)

    def __contains__(self, day: int) -> bool:
        return self.first <= day and (self.is_open or day <= self.last) and day not in self.excluded

    def require_last(self, found: Collection[int]) -> None:
        if self.last not in found and self.last not in self.excluded:
            days = sorted(map(self.calendar.numbered, found))
            span = f"They run from {days[0]} to {days[-1]}. " if days else ""
            raise InputError(
                f"--date {self.calendar.numbered(self.last)}: the logs have no rows for that "
                f"{self.calendar.unit}. {span}Run again once its files have arrived."
            )


def judged_days(config: Config, data: IngestSummary) -> dict[str, list[Period]]:
    """For each task, the test periods whose labels are final, or else the newest that are."""
    settings, judged = config.data.split, {}
    rows = {day: data.rows_of(day) for day in data.all_days}
    sizes = {day.number: count for day, count in rows.items()}
    for name, maturity in maturities(config).items():
        mature = [day for day in rows if day.number + maturity.most <= data.known_to[name]]
        in_test = [day for day in mature if day in data.days["test"]]
        count = _held_out(config.data, sizes, numbers_of(mature), settings.test_days)
        # A few short periods may be too little to judge by.
        is_few = maturity.calendar.per_day > 1 and not settings.test and 2 * len(in_test) < count
        judged[name] = in_test if in_test and not is_few else mature[1:][-count:]
    return judged


def _held_out(data: Data, rows: Mapping[int, int], among: Sequence[int], days: int | None) -> int:
    """How many of the last of these periods make up so many days, or else enough rows."""
    if (per_day := Calendar.of(data).per_day) == 1:
        return days or 1
    if days:
        return sum(day > among[-1] - days * per_day for day in among)
    enough = min(ENOUGH_ROWS, LARGEST_SHARE * sum(rows.values()))
    return int(np.searchsorted(np.cumsum([rows[day] for day in reversed(among)]), enough)) + 1


def split_periods(
    config: Config, rows: Mapping[int, int], known_to: Mapping[str, int]
) -> dict[int, str]:
    """The split of each period, given its rows. Named files are dealt with before this."""
    settings, calendar, days = config.data.split, Calendar.of(config.data), sorted(rows)
    held_out = functools.partial(_held_out, config.data, rows)
    # Periods that are too young for every task can neither validate nor test.
    mature = max(known_to[name] - maturity.most for name, maturity in maturities(config).items())
    young = sum(day > mature for day in days)
    test = 0 if settings.test else held_out(days[: len(days) - young], settings.test_days)
    test += young if test and (test <= young or calendar.per_day > 1) else 0
    earlier = days[: max(len(days) - test, 0)]
    validation = 0 if settings.validation else held_out(earlier, settings.validation_days)
    if (train := len(days) - validation - test) < 1:
        waiting = f" The labels of {young} are not final yet." * bool(young)
        raise InputError(
            f"data.split: the train split is empty. The logs have {len(days)} {calendar.unit}(s) "
            f"to use, and {validation + test} are held out.{waiting} Add days, hold out fewer, or "
            "remove data.time to split by hash."
        )
    splits = ["train"] * train + ["validation"] * validation + ["test"] * test
    return dict(zip(days, splits, strict=True))


def split_hashes(settings: Split, hashes: np.ndarray) -> np.ndarray:
    """Each row's index into SPLITS."""
    draw = hashes / 2.0**64
    test = 0 if settings.test else settings.test_fraction
    validation = 0 if settings.validation else settings.validation_fraction
    held_out = [SPLITS.index("test"), SPLITS.index("validation")]
    return np.select([draw < test, draw < test + validation], held_out, SPLITS.index("train"))
