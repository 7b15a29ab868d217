"""The period: the unit of splits, the ledger, history and warm starts."""

import datetime
import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import Self

import pyarrow as pa
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

STRAY_VOLUME = 0.02
"""A day with less than this share of a usual day's rows is only rows with a wrong time."""
FUTURE_GAP = 30
_EPOCH = datetime.date(1970, 1, 1).toordinal()


class Period(datetime.date):
    """One day of logs, in UTC. Only this class knows how long a period is and where it starts.

    Records name a period by its date. Columns of rows hold its `number`.
    """

    @classmethod
    def of(cls, date: datetime.date) -> Self:
        return cls.fromordinal(date.toordinal())

    @classmethod
    def numbered(cls, number: int) -> Self:
        return cls.fromordinal(_EPOCH + int(number))

    @classmethod
    def current(cls) -> Self:
        return cls.of(datetime.datetime.now(datetime.UTC))

    @property
    def number(self) -> int:
        return self.toordinal() - _EPOCH

    def plus(self, periods: int) -> Self:
        return self.numbered(self.number + periods)

    def since(self, earlier: "Period") -> int:
        return self.number - earlier.number

    def is_same_weekday(self, other: "Period") -> bool:
        return self.weekday() == other.weekday()

    def starts(self, count: int) -> pa.ChunkedArray:
        """Its first moment, as a column of `count` rows."""
        numbers = pa.repeat(pa.scalar(self.number, pa.int32()), count)
        return self.starts_of(pa.chunked_array([numbers]))

    @staticmethod
    def numbers_at(times: pa.ChunkedArray) -> pa.ChunkedArray:
        """The number of the period in which each time falls."""
        return times.cast(pa.date32()).cast(pa.int32())

    @staticmethod
    def starts_of(numbers: pa.ChunkedArray) -> pa.ChunkedArray:
        return numbers.cast(pa.date32()).cast(pa.timestamp("us"))

    @classmethod
    def __get_pydantic_core_schema__(cls, _: type, __: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls.of, core_schema.date_schema())


def numbers_of(periods: Iterable[Period]) -> list[int]:
    return [period.number for period in periods]


def future_days(days: Collection[int]) -> list[int]:
    """Those that have not come yet, and lie past a long gap. Simulated logs have no gap."""
    ordered, today = sorted(days), Period.current().number
    for number, (before, day) in enumerate(itertools.pairwise(ordered), 1):
        if day > today + 1 and day - before > FUTURE_GAP:
            return ordered[number:]
    return []


def newest_day(rows: Mapping[int, int]) -> int:
    """Passes over days that are only a few rows with a wrong time."""
    days = rows.keys() - future_days(rows)
    large = sorted(rows[day] for day in days)[-3:][0]
    return max(day for day in days if rows[day] >= STRAY_VOLUME * large)
