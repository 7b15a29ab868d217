"""Parses one file into Parquet shards of the wanted columns."""

import functools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from rankloom.artifacts.records import Record
from rankloom.config.data import ColumnType
from rankloom.data.derive import evaluate_sql, sql_columns
from rankloom.data.files import File
from rankloom.data.hashing import quick_row_hash, stable_row_hash
from rankloom.data.parts import write_part
from rankloom.data.periods import Calendar
from rankloom.data.readers import plain_copy, read_csv, read_jsonl, read_parquet
from rankloom.data.sql import blaming
from rankloom.data.types import TypeExample, as_timestamp, find_types, widest
from rankloom.data.values import SQL, Column, convert, tidied
from rankloom.errors import InputError

SHARD_ROWS = 250_000
SHARD_BYTES = 64 << 20


class Shard(BaseModel, frozen=True):
    first_row: int
    rows: int
    size: int

    @property
    def file_name(self) -> str:
        return f"{self.first_row}.parquet"


class Parsed(Record):
    file_name = "parsed.json"

    columns: list[str] = []
    """Every column of the file, wanted or not."""
    type_examples: dict[str, list[TypeExample]] = {}
    """By the folded name of each column that SQL reads."""
    shards: list[Shard] = []
    blank_rows: int = 0
    days: dict[int, int] | None = None
    """The rows of each day, before any filter. None if the times could not be told."""

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def add_days(self, days: Mapping[int, int] | None) -> None:
        is_known = self.days is not None and days is not None
        self.days = dict(Counter(self.days) + Counter(days)) if is_known else None

    @functools.cached_property
    def folded_columns(self) -> set[str]:
        return {name.casefold() for name in self.columns}


@dataclass(frozen=True)
class ParseRequest:
    file: File
    columns: tuple[Column, ...]
    stable_hash: bool = False
    """Whether `_hash` decides the split, and so must never change."""
    limit: int | None = None
    """Stop after about this many rows."""
    time: str | None = None
    """The SQL by which to count the rows of each day."""
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    """Those that the config gives, by folded name."""
    calendar: Calendar = field(default_factory=Calendar)

    @property
    def wanted(self) -> set[str]:
        return {column.name.casefold() for column in self.columns}


def parse_file(request: ParseRequest, folder: Path) -> None:
    parsed = Parsed(days={} if request.time else None)
    pending: list[pa.Table] = []
    with blaming(request.file.url):
        for raw in read_file(request.file, request.wanted, request.limit):
            parsed.columns = list(dict.fromkeys(parsed.columns + raw.column_names))
            pending.append(converted(without_blank_rows(raw, request.file), request))
            parsed.blank_rows += len(raw) - len(pending[-1])
            rows = sum(map(len, pending))
            if request.limit and parsed.rows + rows >= request.limit:
                break
            if rows >= SHARD_ROWS or sum(table.nbytes for table in pending) >= SHARD_BYTES:
                _write_shard(pending, request, parsed, folder)
        _write_shard(pending, request, parsed, folder)
    parsed.save(folder)


def read_file(file: File, wanted: Collection[str], limit: int | None = None) -> Iterator[pa.Table]:
    """Every column of the file, with its Hive folders as columns too.

    A caller that stops after `limit` rows says so, and most of a large file is then never read.
    """
    # Wide of the limit, because the parser reads ahead and the cut may fall inside quotes.
    with plain_copy(file, limit and limit + 500_000) as path:
        if file.format != "parquet" and Path(path).stat().st_size == 0:
            return
        if file.format == "tfrecord":
            from rankloom.rows.tfrecord import read_tfrecord  # Loads TensorFlow.

            tables = read_tfrecord(path, file)
        elif file.format == "csv":
            tables = read_csv(path, file, wanted)
        else:
            tables = {"jsonl": read_jsonl, "parquet": read_parquet}[file.format](path, file)
        for table in tables:
            table = table.rename_columns([name.strip() for name in table.column_names])
            counts = Counter(name.casefold() for name in table.column_names)
            if repeated := [name for name in wanted if counts[name] > 1]:
                raise InputError(f"{file.url} has more than one column named {repeated[0]!r}.")
            for name, value in file.partitions.items():
                if name.casefold() not in counts:
                    cells = pa.repeat(pa.scalar(value, pa.string()), len(table))
                    table = table.append_column(name, cells)
            yield table


def without_blank_rows(raw: pa.Table, file: File) -> pa.Table:
    own = [
        cells
        for cells, name in zip(raw, raw.column_names, strict=True)
        if name not in file.partitions
    ]
    if all(cells.null_count for cells in own):
        # Spreadsheets save an empty row as a line of delimiters.
        raw = raw.filter(functools.reduce(pc.or_, map(pc.is_valid, own or raw.columns)))
    return raw


def converted(raw: pa.Table, request: ParseRequest) -> pa.Table:
    file = request.file
    cells = {
        name.casefold(): values for name, values in zip(raw.column_names, raw, strict=True) if name
    }
    wanted = {
        column.key: Column(column.name.casefold(), column.form)
        for column in request.columns
        if column.name.casefold() in cells
    }
    used = cells if request.stable_hash else {column.name for column in wanted.values()}
    cells |= {name: tidied(cells[name], file.read.missing, file.read.decimal) for name in used}
    table = pa.table(cells)
    row_hash = (
        stable_row_hash(table, file.read.decimal) if request.stable_hash else quick_row_hash(table)
    )
    values = convert(table, wanted, file.read.decimal) if wanted else table.select([])
    return pa.table({**dict(zip(wanted, values, strict=True)), "_hash": row_hash})


def _write_shard(
    pending: list[pa.Table], request: ParseRequest, parsed: Parsed, folder: Path
) -> None:
    if not any(map(len, pending)):
        return
    table = pa.concat_tables(pending, promote_options="default")
    pending.clear()
    for column in request.columns:
        if column.form == SQL and column.key in table.column_names:
            known = parsed.type_examples.setdefault(column.name.casefold(), [])
            types = {example.type for example in known}
            known += [seen for seen in find_types(table[column.key]) if seen.type not in types]
    parsed.shards.append(Shard(first_row=parsed.rows, rows=len(table), size=table.nbytes))
    write_part(folder / parsed.shards[-1].file_name, table)
    if request.time:
        parsed.add_days(_count_days(table, request.time, request, parsed))


def _count_days(
    table: pa.Table, time: str, request: ParseRequest, parsed: Parsed
) -> dict[int, int] | None:
    """By this file's own types, so that no other file can spoil the answer."""
    names = [column.name.casefold() for column in sql_columns(time)]
    if not parsed.type_examples.keys() >= set(names):
        return None
    types = {name: widest(seen.type for seen in parsed.type_examples[name]) for name in names}
    try:
        with blaming(time):
            times = as_timestamp(evaluate_sql(table, time, {**types, **request.types}))
    except InputError:
        return None  # Ingest reports it, if the rows turn out to be needed.
    numbers = request.calendar.numbers_at(request.calendar.instants(times.drop_null()))
    return dict(zip(*map(np.ndarray.tolist, np.unique_counts(numbers)), strict=True))
