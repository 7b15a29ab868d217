"""The period: the unit of splits, the ledger, history and warm starts."""

import datetime
import itertools
from collections.abc import Collection, Mapping

_EPOCH = datetime.date(1970, 1, 1)


def day_number(day: datetime.date) -> int:
    return (day - _EPOCH).days


def day_of(number: int) -> datetime.date:
    return _EPOCH + datetime.timedelta(days=number)


STRAY_VOLUME = 0.02
"""A day with less than this share of a usual day's rows is only rows with a wrong time."""
FUTURE_GAP = 30


def future_days(days: Collection[int]) -> list[int]:
    """Those that have not come yet, and lie past a long gap. Simulated logs have no gap."""
    ordered, today = sorted(days), day_number(datetime.datetime.now(datetime.UTC).date())
    for number, (before, day) in enumerate(itertools.pairwise(ordered), 1):
        if day > today + 1 and day - before > FUTURE_GAP:
            return ordered[number:]
    return []


def newest_day(rows: Mapping[int, int]) -> int:
    """Passes over days that are only a few rows with a wrong time."""
    days = rows.keys() - future_days(rows)
    large = sorted(rows[day] for day in days)[-3:][0]
    return max(day for day in days if rows[day] >= STRAY_VOLUME * large)
