"""Finds ingested rows again as their files have them, for a model with other SQL or read rules."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from rankloom.artifacts.records import Record
from rankloom.artifacts.run import Run
from rankloom.config.data import Read
from rankloom.data.arrays import distinct_texts
from rankloom.data.checksums import find_damage
from rankloom.data.files import File
from rankloom.data.values import Column
from rankloom.errors import InputError
from rankloom.rows.cache import ParsedFile, parse_files
from rankloom.rows.log_rows import pieces_of, read_pieces
from rankloom.rows.parse import Parsed, ParseRequest


class Original(BaseModel, frozen=True):
    file: File
    parsed: str
    """Its entry in the parse cache."""
    rows: int


class Originals(Record):
    file_name = "originals.json"

    files: dict[str, Original]
    columns: list[Column]
    """Those that ingest parsed."""

    @classmethod
    def of(cls, files: Sequence[ParsedFile], columns: Sequence[Column]) -> "Originals":
        found = [Original(file=f.file, parsed=f.folder.name, rows=f.parsed.rows) for f in files]
        return cls(files={one.file.url: one for one in found}, columns=list(columns))

    def parsed(
        self, run: Run, urls: Collection[str], columns: Sequence[Column], read: Read
    ) -> dict[str, ParsedFile]:
        """Ingest's own parse serves wherever it can, since a file may have grown since."""
        is_covered = {column.key for column in columns} <= {column.key for column in self.columns}
        found, requests = {}, []
        for url in urls:
            original = self.files[url]
            folder = run.home / "parsed" / original.parsed
            if is_covered and read == original.file.read and not find_damage(folder):
                found[url] = ParsedFile(original.file, folder, Parsed.load(folder))
            else:
                reread = original.file.model_copy(update={"read": read})
                requests.append(ParseRequest(reread, tuple(columns)))
        for file in parse_files(requests, run.home, run.workers):
            if file.parsed.rows != self.files[file.file.url].rows:
                raise InputError(f"{file.file.url} gives other rows when it is read again.")
            found[file.file.url] = file
        return found


def original_rows(
    files: dict[str, ParsedFile], columns: Sequence[Column], ingested: pa.Table
) -> pa.Table:
    """Row for row as in `ingested`, which has `_file` and `_line`."""
    urls, url_of = distinct_texts(ingested["_file"].cast(pa.string()))
    lines = ingested["_line"].to_numpy() - 1
    pieces, places, start = [], np.zeros(len(lines), np.int64), 0
    for number, url in enumerate(urls):
        own = np.flatnonzero(url_of == number)
        for piece in pieces_of([files[url]]):
            offsets = lines[own] - piece.shard.first_row
            if (inside := (offsets >= 0) & (offsets < piece.shard.rows)).any():
                places[own[inside]] = start + offsets[inside]
                pieces.append(piece)
                start += piece.shard.rows
    return read_pieces(pieces, columns).take(places)
