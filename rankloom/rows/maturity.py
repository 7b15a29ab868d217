"""When each task's label is final."""

import datetime
import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rankloom.config.base import minutes_in
from rankloom.config.root import Config
from rankloom.data.periods import Calendar
from rankloom.data.sql import columns_of


@dataclass(frozen=True)
class Maturity:
    minutes: int
    """After the impression: `matures_after`, or the longest window of the events that it reads."""
    events: frozenset[str]
    calendar: Calendar

    @property
    def first(self) -> int:
        """How many periods must follow a period until some of its labels are final."""
        return self.minutes // self.calendar.minutes

    @property
    def most(self) -> int:
        """The same until half of them are, or more."""
        return math.ceil(self.minutes / self.calendar.minutes - 0.5)

    @property
    def last(self) -> int:
        """And until all of them are."""
        return -(-self.minutes // self.calendar.minutes)

    def final_in(self, rows: pa.Table) -> np.ndarray:
        """For each row, the number of the period in which its label becomes final."""
        by_count = rows["_day"].to_numpy() + self.first
        if not self.minutes:
            return by_count
        # Counting periods falls short when the clock goes forward.
        return np.maximum(by_count, self.calendar.numbers_at(rows["_time"], self.minutes))

    def final_before(self, period: int) -> datetime.datetime:
        """Rows from before this time have their final labels at the end of the period."""
        end = int(self.calendar.start_minutes(np.array([period + 1]))[0])
        return datetime.datetime.fromtimestamp(60 * (end - self.minutes), datetime.UTC)

    def all_final_in(self, period: int) -> int:
        """The period in which the last label of this one becomes final."""
        return self.calendar.reach(period, self.minutes)


def maturities(config: Config) -> dict[str, Maturity]:
    found, streams = {}, {name.casefold(): name for name in config.data.events}
    for name, task in config.tasks.items():
        sql = filter(None, [task.label, task.space, config.data.weight]) if streams else ()
        read = {column.partition(".")[0].casefold() for one in sql for column in columns_of(one)}
        events = frozenset(streams[stream] for stream in read & streams.keys())
        waits = [task.matures_after, *(config.data.events[stream].within for stream in events)]
        found[name] = Maturity(max(map(minutes_in, waits)), events, Calendar.of(config.data))
    return found
