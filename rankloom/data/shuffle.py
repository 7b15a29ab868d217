"""Regroups rows by key through files, so that no worker holds more than one partition."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from rankloom.data.sql import query


def write_partitioned(path: Path, table: pa.Table, key: str, partitions: int) -> None:
    """Writes one record batch per partition. Equal keys get the same partition in every file."""
    keys = pa.table({"key": table[key]})
    numbers = query(f"SELECT (hash(key) % {partitions})::INT FROM keys", keys=keys)[0].to_numpy()
    ordered = table.take(np.argsort(numbers, kind="stable"))
    whole = pa.record_batch([column.combine_chunks() for column in ordered], schema=table.schema)
    sizes = np.bincount(numbers, minlength=partitions)
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.ipc.new_file(str(path), table.schema) as writer:
        for end, size in zip(np.cumsum(sizes), sizes, strict=True):
            writer.write_batch(whole.slice(end - size, size))


def read_partition(paths: Iterable[Path], partition: int) -> pa.Table:
    batches = []
    for path in paths:
        with pa.OSFile(str(path)) as file:
            batches.append(pa.ipc.open_file(file).get_batch(partition))
    return pa.Table.from_batches(batches)
