"""Event streams: each event goes to the latest impression with its key, within the window."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.config.base import minutes_in
from rankloom.config.root import Config
from rankloom.data.joins import match_rows
from rankloom.data.parts import write_part
from rankloom.data.periods import MINUTE, Calendar, longest_quiet, microseconds
from rankloom.data.sql import file_connection, query, quote, scan
from rankloom.data.values import KEY_SEPARATOR, NUMBER, SQL, Column
from rankloom.errors import FileError, InputError
from rankloom.rows.cache import ParsedFile
from rankloom.rows.log_rows import LogRows, grouped, pieces_of, place_of, read_pieces
from rankloom.rows.schema import RowSchema, event_column, find_schema, has_column, unknown_column
from rankloom.rows.sources import Source, columns_in, derived, key_sources, plain, row_sources

NONE_DROPPED = pa.schema({"job": pa.string(), "row": pa.int64()}).empty_table()
NEVER = np.iinfo(np.int64).max
PERIODS_COMPARED = 4
"""How many of a stream's last periods show whether the newest is whole."""
ROUND_TIME, LEAST_ROUND = 15 * MINUTE, 20
"""If this many times are all multiples of it, they were cut to the day or hour of some zone."""


class Attribution(NamedTuple):
    outcomes: pa.Table
    """For each event that found an impression: its `job`, its row's number as `_key`, the event's
    `_time`, and the impression's totals so far of the columns that labels read."""
    events: int
    orphans: int
    """The events that found no impression."""


def event_sources(config: Config, name: str) -> dict[str, Source]:
    """`key:…` for each part of the key, `time`, and the number columns that labels sum."""
    events, at = config.data.events[name], f"data.events.{name}"
    sources = {f"key:{n}": source for n, source in key_sources(f"{at}.key", events.key).items()}
    sums = {f"sum:{c}": plain(at, c, NUMBER) for c in _columns_read(config, name) if c != "count"}
    return sources | {"time": derived(f"{at}.time", events.time)} | sums


def _columns_read(config: Config, name: str) -> list[str]:
    read = (event_column(config.data, c.name) for c in columns_in(row_sources(config).values()))
    return sorted({column for owner, column in filter(None, read) if owner == name})


def impressions(rows: LogRows, name: str, job: str) -> pa.Table:
    """What events are matched with. A row that the filter drops still takes its own events."""
    config, count = rows.config, len(rows.parsed)
    sources = key_sources(f"data.events.{name}.key", config.data.events[name].key)
    key = pc.binary_join_element_wise(*rows.values(sources).values(), KEY_SEPARATOR)
    columns = {"key": key, "time": microseconds(rows.time), "row": np.arange(count)}
    columns |= {"file": rows.parsed["_file"], "line": rows.parsed["_line"]}
    keep = pc.and_(key.is_valid(), rows.time.is_valid()).to_numpy()
    if config.lists:
        keep &= np.isfinite(rows.value(row_sources(config)["_position"]).to_numpy())
    return pa.table(columns | {"job": pa.repeat(job, count)}).filter(keep)


def with_outcomes(
    config: Config, name: str, parsed: pa.Table, outcomes: pa.Table, at: pa.Table | None = None
) -> pa.Table:
    """Sets the columns that labels read. They are 0 for a row with no event.

    `at` gives each row the `_key` of its impression, and a `_time` after which no event counts.
    """
    if at is None:
        at = pa.table({"_key": np.arange(len(parsed)), "_time": np.full(len(parsed), NEVER)})
    totals = outcomes.take(match_rows(outcomes, at["_key"], at["_time"]))
    for column in _columns_read(config, name):
        key, values = Column(f"{name}.{column}", SQL).key, totals[f"sum:{column}"].fill_null(0)
        values = values.cast(pa.int64()) if column == "count" else values
        parsed = parsed.drop_columns([key] * (key in parsed.column_names))
        parsed = parsed.append_column(key, values.cast(pa.string()))
    return parsed


@dataclass(frozen=True)
class EventStream:
    config: Config
    name: str
    files: Sequence[ParsedFile]
    unread_from: int | None = None
    """The first period of the files that were passed over, as not needed yet."""

    def reach(self, period: int) -> int:
        """The last period in which an impression of this one can still get an event."""
        return self._calendar.reach(period, self._within)

    def reach_back(self, period: int) -> int:
        """The first period whose impressions can get an event of this one."""
        start = self._calendar.starts_of(np.array([period]))
        return int(self._calendar.numbers_at(start, -self._within)[0])

    def known_to(self, last: int) -> int:
        """The newest period, up to `last`, whose events are in. Later ones may just be late."""
        last = last if self.unread_from is None else min(last, self.unread_from - 1)
        periods = sorted({day for file in self.files for day in file.parsed.days or ()})
        if not (newest := [day for day in periods if day <= last][-PERIODS_COMPARED:]):
            return min([last + 1, *periods]) - 1
        ends = query(
            "SELECT day, count(*), max(time) FROM events GROUP BY day ORDER BY day",
            events=pa.concat_tables(
                table.select(["day", "time"]) for table in self._read(newest[0], newest[-1])
            ),
        )
        days, counts, times = (column.to_numpy() for column in ends)
        quiet = self._calendar.start_minutes(days + 1) - times / MINUTE
        for n in range(len(days) - 1, 1, -1):
            # A file often holds a few events of the next period, which do not make that whole.
            usual = max(counts[n], counts[:n].min())
            if quiet[n] <= longest_quiet(quiet[:n], usual, self._calendar.minutes):
                return int(days[n])
        return int(days[:2].max())

    def between(self, first: int, last: int) -> list[ParsedFile]:
        """The files that have events of these periods."""
        return [f for f in self.files if any(first <= day <= last for day in f.parsed.days or ())]

    def fault_in(self, file: ParsedFile) -> str | None:
        """What keeps a file that could be parsed from being used."""
        sources = event_sources(self.config, self.name)
        for source in sources.values() if file.parsed.rows else ():
            for column in source.columns:
                if not has_column([file], column.name):
                    return str(unknown_column(source.setting, column.name, [file]))
        if sum((file.parsed.days or {}).values()) < file.parsed.rows:
            try:
                list(self._tables([file]))
            except InputError as error:
                url = file.file.url
                return str(error) if url in str(error) else f"{url}: {error}"
        return None

    def attribute(
        self, shown: Iterable[Path], dropped: pa.Table, first: int, last: int
    ) -> Attribution:
        """For the events of these periods. `shown` are files of `impressions`, and `dropped` has
        the `job` and `row` of those among them that are duplicates."""
        columns = _columns_read(self.config, self.name)
        sums = "".join(
            f", sum(x{number}) OVER so_far AS {quote(f'sum:{column}')}"
            for number, column in enumerate(columns)
        )
        within = self._within * MINUTE
        with tempfile.TemporaryDirectory(prefix="rankloom-") as folder, file_connection() as sql:
            empty = {"key": pa.string(), "time": pa.int64()}
            empty |= {f"x{number}": pa.float64() for number in range(len(columns))}
            write_part(Path(folder, "none"), pa.schema(empty).empty_table())
            for number, table in enumerate(self._read(first, last)):
                write_part(Path(folder, str(number)), table.drop_columns("day"))
            events, shown_rows = scan(Path(folder).iterdir()), scan(shown)
            [(is_coarser,)] = sql.sql(
                f"""SELECT count(*) >= {LEAST_ROUND} AND bool_and(time % {ROUND_TIME} = 0)
                    AND EXISTS (FROM {shown_rows} WHERE time % {ROUND_TIME} > 0) FROM {events}"""
            ).fetchall()
            if is_coarser:
                raise InputError(
                    f"data.events.{self.name}.time gives only dates or hours, so events would seem "
                    "to come before their impressions. Give the exact time, or else the last "
                    "moment, as in `day + INTERVAL '23:59:59'`."
                )
            sql.register("dropped", dropped)
            found = sql.sql(
                f"""WITH events AS (FROM {events}),
                    shown AS (
                        SELECT key, time, arg_min((job, row), (file, line)) AS place
                        FROM {shown_rows}
                        SEMI JOIN events USING (key) ANTI JOIN dropped USING (job, row)
                        GROUP BY key, time),
                    matched AS (
                        SELECT events.*,
                            if(events.time - shown.time <= {within}, place, NULL) AS own
                        FROM events ASOF LEFT JOIN shown
                        ON events.key = shown.key AND events.time >= shown.time)
                    SELECT own[1] AS job, own[2] AS _key, time AS _time {sums} FROM matched
                    WINDOW so_far AS (PARTITION BY own ORDER BY time)"""
            ).to_arrow_table()
        return Attribution(
            found.filter(found["job"].is_valid()), len(found), found["job"].null_count
        )

    @property
    def _calendar(self) -> Calendar:
        return Calendar.of(self.config.data)

    @property
    def _within(self) -> int:
        return minutes_in(self.config.data.events[self.name].within)

    def _read(self, first: int, last: int) -> Iterator[pa.Table]:
        for table in self._tables(self.between(first, last)):
            days = table["day"].to_numpy()
            yield table.filter((first <= days) & (days <= last))

    def _tables(self, files: Sequence[ParsedFile]) -> Iterator[pa.Table]:
        """Each file is read by its own types, so that no other file can spoil it."""
        sources = event_sources(self.config, self.name).values()

        def schema_of(file: ParsedFile) -> RowSchema:
            return find_schema(sources, [file], {}, self.config.data)

        for schema, alike in itertools.groupby(files, schema_of):
            for pieces in grouped(pieces_of(alike)):
                parsed = read_pieces(pieces, columns_in(sources))
                yield self._table(LogRows(parsed, self.config, schema))

    def _table(self, rows: LogRows) -> pa.Table:
        sources = event_sources(self.config, self.name)
        times = rows.timestamps(sources["time"])
        if times.null_count:
            place = place_of(rows.parsed, times.is_null().to_numpy())
            raise InputError(f"{sources['time'].setting} is missing in {place}.")
        parts = [rows.value(source) for n, source in sources.items() if n.startswith("key:")]
        table = {
            "key": pc.binary_join_element_wise(*parts, KEY_SEPARATOR),
            "time": microseconds(times),
            "day": self._calendar.numbers_at(times),
        }
        for number, column in enumerate(_columns_read(self.config, self.name)):
            values = np.ones(len(times))
            if column != "count":
                values = _amounts(rows, sources[f"sum:{column}"])
            table[f"x{number}"] = values
        return pa.table(table)


def _amounts(rows: LogRows, source: Source) -> np.ndarray:
    """A missing one adds nothing."""
    # By way of text, so that a 19.99 in single precision is not 19.9899998.
    values = rows.value(source).cast(pa.string()).cast(pa.float64()).to_numpy()
    if (is_bad := np.isinf(values)).any():
        place, url = place_of(rows.parsed, is_bad), rows.parsed["_file"][is_bad.argmax()].as_py()
        raise FileError(f"{source.setting}: {source.columns[0].name} is infinite in {place}.", url)
    return np.nan_to_num(values)
