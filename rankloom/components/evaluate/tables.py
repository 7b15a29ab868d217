"""Side tables: today's beside the live version's, and as they were before the test days."""

import itertools
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rankloom.config.root import Config
from rankloom.data.arrays import coarse_codes
from rankloom.data.joins import match_rows, rows_in_force
from rankloom.data.parts import write_part
from rankloom.data.periods import Calendar, Period
from rankloom.data.sql import query
from rankloom.data.values import joined_key
from rankloom.rows.held_out import JudgedRows

CHANGING_SHARE = 0.01
"""A column changes with time if this share of the keys have another value than they had."""
LEAST_KEYS, SAMPLE_KEYS = 20, 20_000
USUAL_DAYS = 14


def read_table(folder: Path, name: str, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(folder / f"{name}.parquet").read(columns)


def have_same_key(name: str, *configs: Config) -> bool:
    tables = [config.data.tables.get(name) for config in configs]
    identities = {table and (tuple(table.key), bool(table.time)) for table in tables}
    return len(identities) == 1 and None not in identities


@dataclass
class TableChange:
    """One table, earlier and today. Of a dated one, each key's newest row is compared."""

    earlier: pa.Table
    today: pa.Table

    @cached_property
    def pairs(self) -> dict[str, tuple[pa.ChunkedArray, pa.ChunkedArray]]:
        """By column: its earlier and today's values, for the keys that both have."""
        earlier, today = _newest_rows(self.earlier), _newest_rows(self.today)
        rows = match_rows(earlier, today["_key"])
        earlier, today = earlier.take(rows.drop_null()), today.filter(rows.is_valid())
        names = [n for n in today.column_names if n in earlier.column_names and ":" in n]
        return {name: (earlier[name], today[name]) for name in names}

    def changing(self) -> set[str]:
        return {name for name, pair in self.pairs.items() if _changed(*pair) > CHANGING_SHARE}

    def shifts(self, bound: float) -> dict[str, float]:
        """The columns whose values as a whole have moved, as after a change of units or of ids."""
        distances = {name: _distance(name, *self.pairs[name]) for name in self.changing()}
        return {name: distance for name, distance in distances.items() if distance > bound}

    def losses(self, bound: float) -> Iterator[str]:
        for key, (earlier, today) in self.pairs.items():
            if len(today) < LEAST_KEYS:
                continue
            was, now = (np.mean(_is_missing(values)) for values in (earlier, today))
            if now - was > bound:
                yield f"{column_name(key)} is missing for {now:.0%} of keys, and was for {was:.0%}"
            elif (
                not pa.types.is_list(today.type)
                and _variety(today) == 0 < _variety(earlier) - bound
            ):
                yield f"{column_name(key)} has one value for every key, and did vary"

    def rewound(self, table: pa.Table, columns: Collection[str]) -> pa.Table:
        """The table, with the earlier values in these columns. A key that is newer has none."""
        rows = match_rows(self.earlier, table["_key"])
        earlier = {name: self.earlier[name].take(rows) for name in columns}
        return pa.table({name: earlier.get(name, table[name]) for name in table.column_names})

    def completed(self) -> pa.Table:
        """The earlier table, and for newer keys the steady columns, as callers send them."""
        new = self.today.filter(match_rows(self.earlier, self.today["_key"]).is_null())
        steady = ["_key", *(self.pairs.keys() - self.changing())]
        return pa.concat_tables([self.earlier, new.select(steady)], promote_options="default")


def sudden_changes(
    table: pa.Table, last_day: Period, calendar: Calendar
) -> dict[str, tuple[float, float]]:
    """By column of a dated table: the share of keys whose value the export's snapshot changes,
    and the most that a day has changed before. No test row has met that snapshot."""
    keys = pa.chunked_array([pc.unique(table["_key"])])
    keys = keys.take(np.arange(0, len(keys), len(keys) // SAMPLE_KEYS + 1))
    table = table.filter(pc.is_in(table["_key"], keys.combine_chunks()))
    earlier = last_day.number - calendar.per_day * np.arange(USUAL_DAYS + 1)
    times = calendar.starts_of(np.append(last_day.number + 1, earlier))
    rows = [rows_in_force(table, keys, time).fill_null(-1).to_numpy() for time in times]
    changes = {}
    for name in table.column_names:
        if (codes := _codes(name, table[name])) is not None:
            steps = [
                np.mean(codes[new[both]] != codes[old[both]]) if both.sum() >= LEAST_KEYS else 0.0
                for new, old in itertools.pairwise(rows)
                for both in [(new >= 0) & (old >= 0)]
            ]
            changes[name] = float(steps[0]), float(max(steps[1:]))
    return changes


def write_tables(folder: Path, source: Path, changed: dict[str, pa.Table]) -> Path:
    """A copy of `source` in which some tables are others."""
    folder.mkdir()
    for path in source.glob("*.parquet"):
        if path.stem not in changed:
            shutil.copy(path, folder)
    for name, table in changed.items():
        write_part(folder / f"{name}.parquet", table)
    return folder


def column_name(key: str) -> str:
    return key.partition(":")[2]


def _newest_rows(table: pa.Table) -> pa.Table:
    if "_time" not in table.column_names:
        return table
    table = table.sort_by([("_time", "descending")])
    return table.take(match_rows(table, pa.chunked_array([pc.unique(table["_key"])])))


def _is_missing(values: pa.ChunkedArray) -> np.ndarray:
    return values.is_null(nan_is_null=True).to_numpy()


def _variety(values: pa.ChunkedArray) -> float:
    """The share of values that are not the commonest one."""
    return 1 - pc.max(pc.value_counts(values).field("counts")).as_py() / len(values)


def _changed(earlier: pa.ChunkedArray, today: pa.ChunkedArray) -> float:
    if pa.types.is_list(today.type):
        earlier, today = (
            pc.binary_join(x.cast(pa.list_(pa.string())), ",") for x in (earlier, today)
        )
    same = pc.equal(earlier, today).fill_null(False).to_numpy()
    return float(np.mean(~same & ~(_is_missing(earlier) & _is_missing(today)))) if len(today) else 0


def _codes(key: str, values: pa.ChunkedArray) -> np.ndarray | None:
    """An id's values or a number's fifths. None for other forms."""
    if key.startswith("sql:"):
        values = query("SELECT try_cast(x AS FLOAT) FROM cells", cells=pa.table({"x": values}))[0]
    return coarse_codes(values, buckets=5) if key.startswith(("id:", "number:", "sql:")) else None


def _distance(key: str, earlier: pa.ChunkedArray, today: pa.ChunkedArray) -> float:
    """Total variation."""
    codes = _codes(key, pa.chunked_array([*earlier.chunks, *today.chunks], today.type))
    if codes is None:
        return 0.0
    # A value that few keys have, such as the last item that a user saw, changes by nature.
    sizes = np.bincount(codes)
    codes = np.where(sizes[codes] >= LEAST_KEYS, codes + 1, 0)
    before, after = (np.bincount(x, minlength=len(sizes) + 1) for x in np.split(codes, 2))
    return float(np.abs(before - after).sum() / 2 / len(today))


def match_rate(config: Config, rows: JudgedRows, folder: Path, name: str) -> float:
    """The share of the judged rows whose key the table has."""
    key, known = config.data.tables[name].key, read_table(folder, name, ["_key"])["_key"]
    matches = [
        pc.is_in(joined_key([part[column] for column in key]), known.combine_chunks()).to_numpy()
        for part in rows.parts(columns=key)
    ]
    return float(np.concatenate(matches).mean())
