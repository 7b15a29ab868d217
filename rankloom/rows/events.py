"""Event streams: each event goes to the latest impression with its key, within the window."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.config.base import minutes_in
from rankloom.config.root import Config
from rankloom.data.parts import write_part
from rankloom.data.periods import MINUTE, Calendar, microseconds
from rankloom.data.sql import file_connection, quote, scan
from rankloom.data.values import KEY_SEPARATOR, NUMBER, SQL, Column
from rankloom.errors import InputError
from rankloom.rows.cache import ParsedFile
from rankloom.rows.log_rows import LogRows, grouped, pieces_of, place_of, read_pieces
from rankloom.rows.schema import event_column, find_schema
from rankloom.rows.sources import Source, columns_in, derived, key_sources, plain, row_sources

NONE_DROPPED = pa.schema({"job": pa.string(), "row": pa.int64()}).empty_table()


class Attribution(NamedTuple):
    outcomes: pa.Table
    """`job` and `row` of each impression that has events, and the columns that labels read."""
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
    keep = pc.and_(key.is_valid(), rows.time.is_valid()).to_numpy()
    if config.lists:
        keep &= np.isfinite(rows.value(row_sources(config)["_position"]).to_numpy())
    return pa.table(columns | {"job": pa.repeat(job, count)}).filter(keep)


def with_outcomes(config: Config, name: str, parsed: pa.Table, outcomes: pa.Table) -> pa.Table:
    """Adds the columns that labels read. They are 0 for a row with no event."""
    for column in _columns_read(config, name):
        values = np.zeros(len(parsed), np.int64 if column == "count" else np.float64)
        values[outcomes["row"].to_numpy()] = outcomes[f"sum:{column}"].to_numpy()
        key = Column(f"{name}.{column}", SQL).key
        parsed = parsed.append_column(key, pa.array(values).cast(pa.string()))
    return parsed


@dataclass(frozen=True)
class EventStream:
    config: Config
    name: str
    files: Sequence[ParsedFile]

    @property
    def reach(self) -> int:
        """How many periods after its own an impression can still get an event in."""
        within = minutes_in(self.config.data.events[self.name].within)
        return -(-within // Calendar.of(self.config.data).minutes)

    @property
    def newest(self) -> int | None:
        """The last period that has events. Those of later ones may just be late."""
        return max((max(file.parsed.days) for file in self.files if file.parsed.days), default=None)

    def between(self, first: int, last: int) -> list[ParsedFile]:
        """The files that may have events of these periods."""
        return [
            file
            for file in self.files
            if file.parsed.rows
            and (not (days := file.parsed.days) or (min(days) <= last and max(days) >= first))
        ]

    def attribute(
        self, shown: Iterable[Path], dropped: pa.Table, first: int, last: int
    ) -> Attribution:
        """For the events of these periods. `shown` are files of `impressions`, and `dropped` has
        the `job` and `row` of those among them that are duplicates."""
        columns = _columns_read(self.config, self.name)
        sums = "".join(
            f", sum(x{number}) AS {quote(f'sum:{column}')}" for number, column in enumerate(columns)
        )
        within = minutes_in(self.config.data.events[self.name].within) * MINUTE
        with tempfile.TemporaryDirectory(prefix="rankloom-") as folder, file_connection() as sql:
            empty = {"key": pa.string(), "time": pa.int64()}
            empty |= {f"x{number}": pa.float64() for number in range(len(columns))}
            write_part(Path(folder, "none"), pa.schema(empty).empty_table())
            for number, table in enumerate(self._read(first, last, columns)):
                write_part(Path(folder, str(number)), table)
            sql.register("dropped", dropped)
            found = sql.sql(
                f"""WITH events AS (FROM {scan(Path(folder).iterdir())}),
                    shown AS (
                        SELECT key, time, min((job, row)) AS place FROM {scan(shown)}
                        SEMI JOIN events USING (key) ANTI JOIN dropped USING (job, row)
                        GROUP BY key, time),
                    matched AS (
                        SELECT events.*,
                            if(events.time - shown.time <= {within}, place, NULL) AS own
                        FROM events ASOF LEFT JOIN shown
                        ON events.key = shown.key AND events.time >= shown.time)
                    SELECT own[1] AS job, own[2] AS row, count(*) AS events {sums}
                    FROM matched GROUP BY own"""
            ).to_arrow_table()
        counts, has_row = found["events"].to_numpy(), found["row"].is_valid().to_numpy()
        return Attribution(found.filter(has_row), int(counts.sum()), int(counts[~has_row].sum()))

    def _read(self, first: int, last: int, columns: Sequence[str]) -> Iterable[pa.Table]:
        sources, files = event_sources(self.config, self.name), self.between(first, last)
        schema = find_schema(sources.values(), self.files, {}, self.config.data)
        for pieces in grouped(pieces_of(files)):
            rows = LogRows(read_pieces(pieces, columns_in(sources.values())), self.config, schema)
            times = rows.timestamps(sources["time"])
            if times.null_count:
                place = place_of(rows.parsed, times.is_null().to_numpy())
                raise InputError(f"{sources['time'].setting} is missing in {place}.")
            parts = [rows.value(source) for n, source in sources.items() if n.startswith("key:")]
            table = {
                "key": pc.binary_join_element_wise(*parts, KEY_SEPARATOR),
                "time": microseconds(times),
            }
            for number, column in enumerate(columns):
                own = rows.value(sources[f"sum:{column}"]) if column != "count" else None
                values = np.ones(len(times)) if own is None else np.nan_to_num(own.to_numpy())
                table[f"x{number}"] = values.astype(np.float64)
            days = Calendar.of(self.config.data).numbers_at(times)
            yield pa.table(table).filter((first <= days) & (days <= last))
