"""Which users and items of the judged rows are new."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.data.parts import list_parts
from rankloom.data.sql import file_connection, scan
from rankloom.rows.held_out import HeldOut


def find_newcomers(rows: HeldOut, ingest: Path) -> dict[str, np.ndarray]:
    """Which rows have an item, or a user, that no training row has."""
    training, found = scan(ingest / part for part in list_parts(ingest, ["train"])), {}
    with file_connection() as connection:
        for name, key in {"new items": "_item", "new users": "_user"}.items():
            if key in rows.columns.column_names:
                connection.register("asked", pa.table({key: pc.unique(rows.columns[key])}))
                sql = f"SELECT {key} FROM asked ANTI JOIN {training} USING ({key})"
                new = connection.sql(sql).to_arrow_table()[0].combine_chunks().drop_null()
                found[name] = pc.is_in(rows.columns[key], new).to_numpy()
    return found
