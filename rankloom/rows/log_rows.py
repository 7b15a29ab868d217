"""Turns parsed shards into rows: joins the side tables and evaluates the config's SQL."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rankloom.config.root import Config
from rankloom.data.derive import as_form, evaluate_sql
from rankloom.data.joins import match_rows
from rankloom.data.periods import Period
from rankloom.data.sql import blaming
from rankloom.data.types import as_timestamp
from rankloom.data.values import ID, Column, joined_key
from rankloom.errors import InputError
from rankloom.rows.cache import ParsedFile
from rankloom.rows.parse import SHARD_BYTES, SHARD_ROWS, Shard
from rankloom.rows.schema import RowSchema
from rankloom.rows.sources import Source, filter_source, form_of, row_sources, time_source


class Piece(NamedTuple):
    url: str
    path: Path
    shard: Shard


def pieces_of(files: Iterable[ParsedFile]) -> list[Piece]:
    return [
        Piece(file.file.url, file.folder / shard.file_name, shard)
        for file in files
        for shard in file.parsed.shards
    ]


def grouped(pieces: Iterable[Piece]) -> list[list[Piece]]:
    """Runs of small shards become one unit of work, in order."""
    groups: list[list[Piece]] = []
    rows = size = 0
    for piece in pieces:
        rows, size = rows + piece.shard.rows, size + piece.shard.size
        if not groups or rows > SHARD_ROWS or size > SHARD_BYTES:
            groups.append([])
            rows, size = piece.shard.rows, piece.shard.size
        groups[-1].append(piece)
    return groups


def read_pieces(pieces: Sequence[Piece], columns: Iterable[Column]) -> pa.Table:
    """Adds `_file` and `_line`, the row's number in it. A column that a file lacks is null."""
    keys = {"_hash", *(column.key for column in columns)}
    tables = []
    for url, path, shard in pieces:
        file = pq.ParquetFile(path)
        table = file.read([name for name in file.schema_arrow.names if name in keys])
        lines = np.arange(shard.first_row + 1, shard.first_row + shard.rows + 1)
        urls = pa.DictionaryArray.from_arrays(np.zeros(shard.rows, np.int32), [url])
        tables.append(table.append_column("_file", urls).append_column("_line", [lines]))
    return pa.concat_tables(tables, promote_options="default")


def with_crosses(config: Config, rows: pa.Table) -> pa.Table:
    for name, parts in config.features.crosses.items():
        rows = rows.append_column(name, joined_key([rows[part] for part in parts]))
    return rows


def with_served_values(config: Config, rows: pa.Table) -> pa.Table:
    """Gives each training-only feature the value that the export gives it."""
    for name, feature in config.features.by_name.items():
        if feature.serve_as is not None:
            fixed = pa.repeat(feature.serve_as, len(rows)).cast(form_of(feature).arrow_type)
            rows = rows.drop_columns([name] * (name in rows.column_names)).append_column(
                name, fixed
            )
    return rows


def place_of(rows: pa.Table, is_bad: np.ndarray) -> str:
    first = int(np.argmax(is_bad))
    return f"{rows['_file'][first].as_py()}, row {rows['_line'][first].as_py():,}"


@dataclass
class LogRows:
    """Parsed rows that give the value of any source, joining a table when it is first needed."""

    parsed: pa.Table
    config: Config
    schema: RowSchema
    tables: Path | None = None
    """The folder of prepared side tables. Without it, every column is the rows' own."""
    snapshot_day: int | None = None
    """With one, a bundled table that is dated is joined as an export holds it: as at the start of
    the row's day, and no later than at the start of this one."""

    def __post_init__(self) -> None:
        self._joins: dict[str, pa.Table] = {}
        self._unmatched: dict[str, np.ndarray] = {}
        self._own = set(self.parsed.column_names)

    def value(self, source: Source) -> pa.ChunkedArray:
        if source.sql is None:
            return self._column(source.columns[0])
        cells = pa.table({column.key: self._column(column) for column in source.columns})
        reasons = (self.schema.text_reasons.get(c.name.casefold(), "") for c in source.columns)
        with blaming(source.setting, "".join(reasons)):
            values = evaluate_sql(
                cells if source.columns else self.parsed, source.sql, self.schema.types
            )
            return as_form(values, source.sql, source.form) if source.form else values

    def values(self, sources: Mapping[str, Source]) -> dict[str, pa.ChunkedArray]:
        return {name: self.value(source) for name, source in sources.items()}

    def ingested(self) -> dict[str, pa.ChunkedArray]:
        """Inputs are as serving will have them. What labels read is as it truly was."""
        is_dated = any(table.time and table.bundle for table in self.config.data.tables.values())
        served = replace(self, snapshot_day=Period.of(Period.max).number) if is_dated else self
        values = {
            name: (self if name.startswith("sql:") else served).value(source)
            for name, source in row_sources(self.config).items()
        }
        self._unmatched |= served.unmatched()
        return values | {name: self.parsed[name] for name in ("_file", "_line", "_hash")}

    def timestamps(self, source: Source) -> pa.ChunkedArray:
        values = self.value(source)
        urls = self.parsed["_file"]
        with blaming(f"{source.setting} in {urls[0] if len(urls) else 'the logs'}"):
            return as_timestamp(values)

    @cached_property
    def time(self) -> pa.ChunkedArray:
        source = time_source(self.config)
        assert source is not None
        return self.timestamps(source)

    def required_days(self) -> pa.ChunkedArray:
        if self.time.null_count:
            raise InputError(
                f"data.time is missing in {place_of(self.parsed, self.time.is_null().to_numpy())}. "
                "Mend the file, or leave such rows out with data.where."
            )
        return Period.numbers_at(self.time)

    def passes_filter(self) -> np.ndarray:
        where = filter_source(self.config)
        return (
            self.value(where).fill_null(False).to_numpy()
            if where
            else np.ones(len(self.parsed), bool)
        )

    def filtered(self, keep: np.ndarray) -> "LogRows":
        if keep.all():
            return self
        return replace(self, parsed=self.parsed.filter(keep))

    def unmatched(self) -> dict[str, np.ndarray]:
        """For each table that has been joined, which rows found no partner in it."""
        return self._unmatched

    def _column(self, column: Column) -> pa.ChunkedArray:
        if column.key in self._own:
            own = self.parsed[column.key]
        else:
            own = pa.chunked_array([pa.nulls(len(self.parsed), column.form.arrow_type)])
        table = self.schema.tables.get(column.name.casefold())
        if table is None or self.tables is None:
            return own
        joined = self._joined(table, self.tables)[column.key]
        # When scoring, the caller's own value wins over the table's.
        return joined if own.null_count == len(own) else pc.coalesce(own, joined)

    def _joined(self, name: str, folder: Path) -> pa.Table:
        if name not in self._joins:
            settings = self.config.data.tables[name]
            table = pq.read_table(folder / f"{name}.parquet", partitioning=None)
            keys = joined_key([self._column(Column(key, ID)) for key in settings.key])
            times = self.time if settings.time else None
            if times is not None and settings.bundle and self.snapshot_day is not None:
                latest = pa.scalar(self.snapshot_day, pa.int32())
                times = Period.starts_of(pc.min_element_wise(Period.numbers_at(times), latest))
            self._joins[name] = table.take(match_rows(table, keys, times))
            self._unmatched[name] = self._joins[name]["_key"].is_null().to_numpy()
        return self._joins[name]
