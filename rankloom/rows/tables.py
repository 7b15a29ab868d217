"""Prepares a side table for joining: the columns that are used, under one checked key."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.config.root import Config
from rankloom.data.parts import write_part
from rankloom.data.periods import Calendar
from rankloom.data.sql import query
from rankloom.data.values import KEY_SEPARATOR, Column, joined_key
from rankloom.errors import InputError
from rankloom.rows.cache import ParsedFile
from rankloom.rows.log_rows import LogRows, pieces_of, place_of, read_pieces
from rankloom.rows.schema import RowSchema, find_schema
from rankloom.rows.sources import Source, columns_in, derived, key_sources


def own_sources(config: Config, name: str) -> dict[str, Source]:
    """A table's key columns and, if it is dated, `_time`."""
    table = config.data.tables[name]
    sources = key_sources(f"data.tables.{name}.key", table.key)
    if table.time:
        sources["_time"] = derived(f"data.tables.{name}.time", table.time)
    return sources


def prepare_table(
    config: Config,
    name: str,
    files: Sequence[ParsedFile],
    schema: RowSchema,
    wanted: Sequence[Column],
    folder: Path,
) -> None:
    own = own_sources(config, name)
    columns = [column for column in wanted if schema.tables.get(column.name.casefold()) == name]
    parsed = read_pieces(pieces_of(files), [*columns, *columns_in(own.values())])
    rows = LogRows(parsed, config, find_schema(own.values(), files, {}, config.data))
    time = own.pop("_time", None)
    keys = list(rows.values(own).values())
    identity = {"_key": joined_key(keys)}
    if time:  # A table may give dates, however short the period.
        identity["_time"] = Calendar(zone=config.data.timezone).instants(rows.utc_times(time))
    if time and identity["_time"].null_count:
        place = place_of(parsed, identity["_time"].is_null().to_numpy())
        raise InputError(f"{time.setting} is missing in {place}.")
    values = {column.key: rows.value(Source(name, (column,))) for column in columns}
    has_key = functools.reduce(pc.and_, map(pc.is_valid, keys))
    _check_distinct(name, pa.table(identity).filter(has_key), parsed.filter(has_key))
    write_part(folder / f"{name}.parquet", pa.table(identity | values).filter(has_key))


def _check_distinct(name: str, identity: pa.Table, parsed: pa.Table) -> None:
    repeated = query(
        f"""SELECT max(number) FROM identity GROUP BY {", ".join(identity.column_names)}
            HAVING count(*) > 1 ORDER BY 1""",
        identity=identity.append_column("number", [np.arange(len(identity))]),
    )[0].to_numpy()
    if len(repeated):
        key = identity["_key"][repeated[0]].as_py().replace(KEY_SEPARATOR, ", ")
        raise InputError(
            f"data.tables.{name}: the key {key!r} is a duplicate in "
            f"{place_of(parsed, np.arange(len(parsed)) == repeated[0])} ({len(repeated):,} such "
            "keys in all). Keep one row per key, or give the table a `time` that tells them apart."
        )
