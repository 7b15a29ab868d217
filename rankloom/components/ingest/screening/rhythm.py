"""Checks that know the clock: 04:00 is quieter than 20:00, and a period may not be over yet."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from rankloom.components.ingest.screening.checks import ERRORS, DayChecks, Days, Fault, spread
from rankloom.components.ingest.screening.profile import DayTotals
from rankloom.config.data import DAY
from rankloom.config.root import Config
from rankloom.data.periods import MINUTE, STRAY_VOLUME, Calendar, Period, longest_quiet

DAYS_COMPARED = 14
NEIGHBOURS = 3
BARELY_BEGUN = 0.25
"""Of the rows of the period before it."""
_FOLLOW_THE_CLOCK = ("label_rate", "drift", "schema")


class Rhythm:
    """`is_usable` tells the periods that another may be compared with."""

    def __init__(
        self,
        config: Config,
        checks: DayChecks,
        totals: Mapping[Period, DayTotals],
        is_usable: Callable[[Period], bool],
    ) -> None:
        self._config, self._calendar = config, Calendar.of(config.data)
        self._checks, self._totals, self._is_usable = checks, totals, is_usable

    def faults(self, day: Period, baseline: Days, is_suspect: bool = False) -> list[Fault]:
        """A short period may be unlike its neighbours, if it is like its hour on other days."""
        if self._calendar.per_day == 1:
            return self._checks.faults(day, baseline, is_suspect)
        found = self._checks.faults_of_content(day, baseline, is_suspect)
        if any(fault.name in _FOLLOW_THE_CLOCK for fault in found):
            if len(others := self._same_time(day)) > 1:
                again = {_subject(fault) for fault in self._checks.faults_of_content(day, others)}
            else:  # A column that tells the time cannot be told from one that has drifted.
                again = {_subject(fault) for fault in found if fault.name != "drift"}
            found = [f for f in found if f.name not in _FOLLOW_THE_CLOCK or _subject(f) in again]
        return [*self._volume(day, baseline), *found]

    def unfinished(self, day: Period, earlier: Days) -> Iterator[Fault]:
        """The clock is still in it, or it is the newest and its rows stop well before its end."""
        if day == self._calendar.current():
            yield Fault("unfinished", "it is not over yet", can_last=False)
        elif len(earlier) > 1:
            usual = map(self._quiet_end, earlier)
            bound = longest_quiet(usual, self._totals[day].rows, day.minutes)
            if (quiet := self._quiet_end(day)) > bound:
                detail = f"its rows stop {quiet:,.0f} minutes before its end; bound {bound:,.0f}"
                yield Fault("unfinished", detail, can_last=False)

    def _quiet_end(self, day: Period) -> float:
        end = self._calendar.start_minutes(np.array([day.number + 1]))[0]
        return max(float(end - self._totals[day].last_time / MINUTE), 0)

    def _same_time(self, day: Period) -> list[Period]:
        """On other days, the nearest first."""
        steps = (sign * days for days in range(1, DAYS_COMPARED + 1) for sign in (-1, 1))
        others = (day.plus(days * self._calendar.per_day) for days in steps)
        return list(filter(self._is_usable, others))[:DAYS_COMPARED]

    def _volume(self, day: Period, baseline: Days) -> Iterator[Fault]:
        split, share = self._config.data.split, self._config.gate.volume
        if split.test or split.validation:  # Periods in files of their own have any size.
            return
        others, neighbours = self._same_time(day), baseline[:NEIGHBOURS]
        if len(others) > 1:
            # The hours before show how busy today is, as on a first Sunday or a holiday.
            pairs = [(n, usual) for n in neighbours if (usual := self._same_time(n))]
            levels = [self._size(n) / self._usual(usual) for n, usual in pairs]
            expected = self._usual(others) * min(statistics.median(levels or [1]), 1)
            expected = min([expected, *(self._size(o) for o in others if o.is_same_weekday(day))])
            share = min(share, math.exp(-ERRORS * spread(np.log(list(map(self._size, others))))))
        else:
            expected = min(map(self._size, [*neighbours[:2], *others]))
        bound = share * expected - ERRORS * math.sqrt(share * expected)
        if (rows := self._totals[day].shown) < bound:
            detail = f"{rows:,} rows; bound {bound:,.0f}; {expected:,.0f} are usual at this time"
            yield Fault("volume", detail, can_last=rows >= STRAY_VOLUME * expected)

    def _size(self, day: Period) -> int:
        return max(self._totals[day].shown, 1)

    def _usual(self, days: Days) -> int:
        return statistics.median_low(map(self._size, days))


def newest_to_finish(totals: Mapping[Period, DayTotals], last: Period) -> Period:
    """A short period's first few rows do not show that the one before it is all there."""
    before = last.plus(-1)
    if last.minutes == DAY or not totals.keys() >= {before, last}:
        return last
    return before if totals[last].rows < BARELY_BEGUN * totals[before].rows else last


def _subject(fault: Fault) -> tuple[str, str | None, str | None]:
    return fault.name, fault.task, fault.column
