"""Rows on disk: a folder per split, and in it Parquet parts that workers handle one at a time."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

SPLITS = ("train", "validation", "test")
UNSHOWN = "unshown"
"""Beside the splits: the test lists' candidates that were not shown. Only their replay reads it."""


def list_parts(folder: Path, splits: Iterable[str] = SPLITS) -> list[str]:
    """Names such as train/00000.parquet. Later steps add columns in files of the same name."""
    return [
        f"{split}/{path.name}" for split in splits for path in sorted(folder.glob(f"{split}/*"))
    ]


def read_part(part: str, *folders: Path, columns: Iterable[str] | None = None) -> pa.Table:
    """The same rows' columns from several steps, side by side."""
    wanted = None if columns is None else set(columns)
    found: dict[str, pa.ChunkedArray] = {}
    for folder in folders:
        file = pq.ParquetFile(folder / part)
        names = [name for name in file.schema_arrow.names if wanted is None or name in wanted]
        found |= dict(zip(names, file.read(names).columns, strict=True))
    return pa.table(found)


def write_part(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
    pq.write_table(table, path, compression="lz4", use_dictionary=texts, write_statistics=False)
