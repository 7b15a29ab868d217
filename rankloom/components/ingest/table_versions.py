"""Tells whether a change to a side table touches rows that were joined to it before."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rankloom.config.root import digest
from rankloom.data.hashing import quick_row_hash
from rankloom.data.periods import microseconds

_LOOKUPS = "lookups.npz"
_UNTIL = " until"
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def write_lookups(
    folder: Path, looked_up: Mapping[str, Sequence[pa.Array]], until: int = 2**63 - 1
) -> None:
    """Notes the keys that a job asked each table for, and its latest time."""
    keys = {name: pc.unique(pa.chunked_array(found)) for name, found in looked_up.items()}
    hashes = {name: np.sort(_hashes(pa.table({"_key": own}))) for name, own in keys.items()}
    np.savez(folder / _LOOKUPS, allow_pickle=False, **hashes | {_UNTIL: np.array(until)})


class TableVersions:
    def __init__(self, folder: Path) -> None:
        self._folder, self._table = folder, functools.cache(self._read)

    def as_seen_by(self, job: Path) -> str:
        """A digest of the tables' rows that the job's keys lead to."""
        with np.load(job / _LOOKUPS) as saved:
            lookups = dict(saved)
        until, totals = lookups.pop(_UNTIL), []
        for name, asked in sorted(lookups.items()):
            keys, times, rows = self._table(name)
            # Sums of the rows' hashes, which wrap around, up to each key.
            sums = np.cumsum(np.append(np.uint64(0), rows * (times <= until)))
            starts, stops = (np.searchsorted(keys, asked, side) for side in _SIDES)
            totals.append(int((sums[stops] - sums[starts]).sum()))
        return digest(totals)

    def _read(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        table = pq.ParquetFile(self._folder / f"{name}.parquet").read()
        keys, is_dated = _hashes(table.select(["_key"])), "_time" in table.column_names
        times = microseconds(table["_time"]) if is_dated else np.full(len(table), -(2**63))
        order = np.argsort(keys)
        return keys[order], times[order], _hashes(table)[order]


def _hashes(table: pa.Table) -> np.ndarray:
    return quick_row_hash(table).to_numpy()
