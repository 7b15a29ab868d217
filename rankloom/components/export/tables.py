"""Decides which inputs the export looks up for itself, and encodes the tables for them."""

import dataclasses
import datetime
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rankloom.artifacts.run import day_number
from rankloom.config.inputs import lookup_keys, row_inputs
from rankloom.config.root import Config
from rankloom.config.score import formula_names, parse_formula
from rankloom.data.arrays import as_array
from rankloom.data.joins import rows_in_force
from rankloom.data.values import SQL, Column
from rankloom.models.features.encoder import Encoder
from rankloom.models.features.layout import SIDES, Side
from rankloom.rows.encode import encode_columns
from rankloom.rows.history import snapshots
from rankloom.rows.log_rows import Rows
from rankloom.rows.schema import RowSchema
from rankloom.rows.sources import Source, input_sources
from rankloom.serving.description import BundledColumn, Description, Input, ReadRules
from rankloom.serving.graph.bundle import Contents
from rankloom.serving.names import public_names


def bundled_inputs(config: Config, schema: RowSchema) -> dict[str, str]:
    """The table of each input that the export looks up."""
    features = row_inputs(config)
    origins = {name: schema.table_of(source) for name, source in input_sources(config).items()}
    return {
        name: table
        for name, table in origins.items()
        if table and config.data.tables[table].bundle and features[name].serve_as is None
    }


def bundled_sql_columns(config: Config, schema: RowSchema) -> dict[str, str]:
    """The table of each bundled column that a served feature's SQL combines with another."""
    features = row_inputs(config)
    columns = {
        column.name.casefold()
        for name, source in input_sources(config).items()
        if len(source.columns) > 1 and features[name].serve_as is None
        for column in source.columns
    }
    tables = {name: schema.tables[name] for name in sorted(columns & schema.tables.keys())}
    return {name: table for name, table in tables.items() if config.data.tables[table].bundle}


def describe(
    config: Config, schema: RowSchema, sides: Mapping[str, Side], known: Mapping[str, str] = {}
) -> Description:
    """`known` gives the live version's name for each of its inputs' columns. Those are kept."""
    bundled = bundled_inputs(config, schema)
    unused = {key for table in config.data.tables.values() if not table.bundle for key in table.key}
    unused -= {*config.features.by_name, *_read_by_graph(config)}
    features = {
        n: f for n, f in row_inputs(config).items() if f.serve_as is None and n not in unused
    }
    names = public_names(features, known)
    inputs = {
        name: Input(
            **features[column].model_dump(include={"type", "separator", "length", "sql"}),
            column=column,
            side=sides[column],
            required=column not in bundled,
            takes_null=column in bundled and features[column].sql is not None,
            read=ReadRules() if features[column].sql else _read_rules(config, schema, column),
        )
        for column, name in names.items()
    }
    held, sources = bundled_sql_columns(config, schema), input_sources(config)
    in_sql = {c.name.casefold() for n, f in features.items() if f.sql for c in sources[n].columns}
    return Description(
        inputs=inputs,
        tasks=list(config.tasks),
        item=names.get(config.data.item or ""),
        column_types=schema.types,
        column_rules={column: _read_rules(config, schema, column) for column in sorted(in_sql)},
        bundled={
            column: BundledColumn(
                output=output,
                keys=[names[key] for key in _keys(config, bundled, held[column]) if key in names],
            )
            for column, output in public_names(held).items()
        },
    )


def _read_rules(config: Config, schema: RowSchema, column: str) -> ReadRules:
    table = schema.tables.get(column.casefold())
    read = config.data.tables[table].read if table else config.data.read
    return ReadRules(missing=tuple(read.missing), decimal=read.decimal)


def _keys(config: Config, bundled: Mapping[str, str], table: str) -> Iterator[str]:
    """A table's key columns, and those of the earlier tables from which they come."""
    for key in config.data.tables[table].key:
        if key in bundled:
            yield from _keys(config, bundled, bundled[key])
        yield key


def _read_by_graph(config: Config) -> set[str]:
    """Values that are needed raw: keys, the parts of crosses, and what the score and lists read."""
    crosses = [f for f in config.features.by_name.values() if f.type == "cross"]
    return {
        *lookup_keys(config, only_bundled=True),
        *(part for cross in crosses for part in cross.of),
        *formula_names(parse_formula(config.score_formula)),
        *(
            filter(None, [config.data.item, config.lists.channel, config.lists.tags])
            if config.lists
            else ()
        ),
    }


def bundle_contents(
    config: Config,
    schema: RowSchema,
    encoder: Encoder,
    tables: Path,
    history: Path,
    last_day: datetime.date | None,
) -> Iterator[Contents]:
    """Tables and history as they stand on the day after the last, in the order of lookup."""
    bundled, sources = bundled_inputs(config, schema), input_sources(config)
    held = bundled_sql_columns(config, schema)
    for name, settings in config.data.tables.items():
        provided = {n: sources[n] for n, table in bundled.items() if table == name}
        in_sql = {n: Source(n, (Column(n, SQL),)) for n, table in held.items() if table == name}
        if provided or in_sql:
            table = pq.ParquetFile(tables / f"{name}.parquet").read()
            if settings.time and last_day:
                table = _in_force(table, last_day + datetime.timedelta(1))
            rows = Rows(_with_blank_row(table), config, schema)
            values = pa.table(rows.values(provided))
            contents = _contents(config, encoder, settings.key, table["_key"], values)
            texts = {n: as_array(x) for n, x in rows.values(in_sql).items()}
            yield dataclasses.replace(contents, sql_columns=texts)
    for key, table in snapshots(config, history, day_number(last_day) + 1) if last_day else ():
        values = _with_blank_row(table.drop_columns("_key"))
        yield _contents(config, encoder, key, table["_key"], values)


def _in_force(table: pa.Table, day: datetime.date) -> pa.Table:
    return table.take(rows_in_force(table, pc.unique(table["_key"]), day).drop_null())


def _with_blank_row(table: pa.Table) -> pa.Table:
    return table.take(
        pa.array(np.arange(len(table) + 1), mask=np.arange(len(table) + 1) == len(table))
    )


def _contents(
    config: Config, encoder: Encoder, key: list[str], keys: pa.ChunkedArray, values: pa.Table
) -> Contents:
    names = set(values.column_names)
    raw = {name: as_array(values[name]) for name in sorted(names & _read_by_graph(config))}
    by_side = [{slot.name for slot in encoder.layout.on(side)} & names for side in SIDES]
    blocks = [encode_columns(encoder, values, own) for own in by_side if own]
    return Contents(key, as_array(keys), blocks, raw)
