"""Samples of the user's files, as text, sorted into the log and its side tables."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.config.data import ColumnType, Read
from rankloom.data.derive import as_form
from rankloom.data.files import File, find_files
from rankloom.data.sql import blaming
from rankloom.data.types import find_types, widest
from rankloom.data.values import NUMBER, SQL, Column, Form, convert, tidied
from rankloom.errors import InputError
from rankloom.rows.parse import read_file

_NOTES = ("", ".md", ".txt", ".yaml", ".yml")
"""A file of these kinds that is no table is a licence or a note beside the logs."""
MAX_FILES = 12
ROWS_READ = 1_000_000
ROWS_KEPT = 60_000


@dataclass
class Sample:
    """Of files that have much the same columns."""

    files: list[File]
    tables: list[pa.Table]
    rows: int

    @cached_property
    def table(self) -> pa.Table:
        spelling = {name.casefold(): name for t in self.tables for name in t.column_names}
        renamed = [
            t.rename_columns([spelling[n.casefold()] for n in t.column_names]) for t in self.tables
        ]
        return pa.concat_tables(renamed, promote_options="default")

    @cached_property
    def types(self) -> dict[str, ColumnType]:
        table = self.table
        return {n: widest(seen.type for seen in find_types(table[n])) for n in table.column_names}

    def numbers(self, name: str) -> pa.ChunkedArray:
        return as_form(self.table[name], name, NUMBER)

    def distinct(self, name: str) -> int:
        return int(pc.count_distinct(self.table[name]).as_py())

    def glob(self, others: Sequence["Sample"]) -> str | list[str]:
        """One pattern that will match later days too, if it leaves out the other files."""
        urls = [file.url for file in self.files]
        if len(urls) == 1:
            return urls[0]
        start = _shared_start(urls).rstrip("0123456789-")
        end = _shared_start([url[::-1] for url in urls])[::-1].lstrip("0123456789-")
        depth = {url[len(start) : len(url) - len(end)].count("/") for url in urls}
        foreign = [file.url for sample in others if sample is not self for file in sample.files]
        if len(depth) > 1 or any(url.startswith(start) and url.endswith(end) for url in foreign):
            return urls
        return start + "/".join("*" * (depth.pop() + 1)) + end


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071  Letter by letter is what is meant.


def sample_files(globs: Sequence[str], read: Read) -> list[Sample]:
    """The log first: the set with the most files, or else the most rows."""
    families = defaultdict(list)
    for file in find_files(globs, ".", read, "logs"):
        families[re.sub(r"[0-9a-f]{4,}|\d+", "", file.url)].append(file)
    samples: list[Sample] = []
    failures = []
    for files in families.values():
        try:
            _add_family(samples, files)
        except InputError as error:
            if PurePosixPath(files[0].url).suffix.lower() not in _NOTES:
                raise
            failures.append(error)
    if not samples:
        raise failures[0] if failures else InputError(f"logs: no rows in {', '.join(globs)}.")
    samples.sort(key=lambda sample: (-len(sample.files), -sample.rows))
    log, random = samples[0], np.random.default_rng(0)
    log.tables = [t.filter(random.random(len(t)) < ROWS_KEPT / log.rows) for t in log.tables]
    return samples


def _add_family(samples: list[Sample], files: list[File]) -> None:
    """Files whose names differ only in numbers. They join a sample with much the same columns."""
    chosen = np.unique(np.linspace(0, len(files) - 1, MAX_FILES).round().astype(int))
    tables = [_sample(files[index], ROWS_READ // len(chosen)) for index in chosen]
    if not (tables := list(filter(len, tables))):
        return
    names = {name.casefold() for name in tables[0].column_names}
    for sample in samples:
        known = {name.casefold() for name in sample.tables[0].column_names}
        if len(names & known) > 0.6 * len(names | known):
            break
    else:
        samples.append(sample := Sample([], [], 0))
    sample.files += files
    sample.tables += tables
    sample.rows += sum(map(len, tables))


def _sample(file: File, limit: int) -> pa.Table:
    tables, rows = [], 0
    with blaming(file.url):
        for raw in read_file(file, (), limit):
            cells = {
                n: tidied(x, file.read.missing, file.read.decimal)
                for n, x in zip(raw.column_names, raw, strict=True)
                if n
            }
            wanted = {
                name: Column(name, Form("list", ",") if pa.types.is_list(values.type) else SQL)
                for name, values in cells.items()
            }
            tables.append(convert(pa.table(cells), wanted, file.read.decimal))
            rows += len(raw)
            if rows >= limit:
                break
    return pa.concat_tables(tables, promote_options="default") if tables else pa.table({})
