"""Batch scoring: each row gets the tables and history of its own day, as in training."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rankloom.artifacts.manifest import Manifest
from rankloom.config.data import Read
from rankloom.console import say
from rankloom.data.files import find_files
from rankloom.data.parallel import InProcess
from rankloom.errors import InputError
from rankloom.rows.cache import ParsedFile, parse_files
from rankloom.rows.history import timeline_keys
from rankloom.rows.log_rows import grouped, pieces_of, read_pieces
from rankloom.rows.logs import absent_columns
from rankloom.rows.parse import ParseRequest
from rankloom.rows.schema import RowSchema, has_column, unknown_column
from rankloom.rows.scoring import Scorer
from rankloom.rows.sources import Source, columns_in, input_sources, time_source
from rankloom.serving.session import LoadedModel


class BatchScorer:
    def __init__(self, version: Path) -> None:
        self.manifest = Manifest.load(version)
        self.config, self.model = self.manifest.config, LoadedModel(version)
        self._scorer = Scorer.of_version(self.model, self.manifest, version)
        inputs = {spec.column for spec in self.model.description.inputs.values()}
        self._sources = {n: s for n, s in input_sources(self.config).items() if n in inputs}

    def score_files(
        self, globs: Sequence[str], read: Read | None = None, latest: bool = False
    ) -> Iterator[pa.Table]:
        """A column per task, and `score`, in input order. `latest` scores as the endpoint would."""
        config = self.config
        is_dated = timeline_keys(config) or any(table.time for table in config.data.tables.values())
        time = time_source(config) if is_dated and not latest else None
        columns = columns_in([*self._sources.values(), *filter(None, [time])])
        files = find_files(globs, ".", read or config.data.read, "logs")
        with tempfile.TemporaryDirectory(prefix="rankloom-") as scratch:
            requests = [ParseRequest(file, columns) for file in files]
            parsed = parse_files(requests, Path(scratch), InProcess())
            scorer = replace(self._scorer, schema=self._schema_for(parsed, time))
            for pieces in grouped(pieces_of(parsed)):
                rows = read_pieces(pieces, columns)
                rows = scorer.rows(rows, None if time else scorer.snapshot_time(len(rows)))
                yield pa.table(scorer.serve(rows, self._sources))

    def _schema_for(self, files: list[ParsedFile], time: Source | None) -> RowSchema:
        schema, tables = self._scorer.schema.widened(files), self.config.data.tables
        schema.tables = {column: t for column, t in schema.tables.items() if tables[t].bundle}
        filled = [file for file in files if file.parsed.rows]
        if not filled:
            raise InputError(f"logs: no rows in {files[0].file.url}.")
        for column in time.columns if time else ():
            if not has_column(filled, column.name):
                raise InputError(
                    f"The logs have no column {column.name!r}, which gives each row's period and "
                    "so its history. For rows newer than the model, pass --latest."
                )
        required = {
            column.name: source.setting
            for source in self._sources.values()
            for column in source.columns
            if column.name.casefold() not in schema.tables
        }
        for name, setting in required.items():
            if not has_column(filled, name):
                raise unknown_column(setting, name, filled)
        for note in absent_columns(files, set(required)):
            say(note, "yellow")
        return schema


def write_scores(tables: Iterator[pa.Table], output: Path) -> int:
    """The file appears only once it is whole. Returns the number of rows."""
    output.parent.mkdir(parents=True, exist_ok=True)
    first = next(tables)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as folder:
        staged = Path(folder, output.name)
        with pq.ParquetWriter(staged, first.schema) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
        staged.replace(output)
    return pq.read_metadata(output).num_rows
