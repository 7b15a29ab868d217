"""Finds each row's partner in a table. No row is dropped, multiplied or moved."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.data.sql import query


def match_rows(
    table: pa.Table, keys: pa.ChunkedArray, times: pa.ChunkedArray | None = None
) -> pa.ChunkedArray:
    """For each key, the number of the table's row with that `_key`, or null.

    With times, the row whose `_time` is the latest that is not after the key's.
    """
    if times is None:
        return pc.index_in(keys, table["_key"].combine_chunks())
    asked = pa.table({"key": keys, "time": times, "number": np.arange(len(keys))})
    known = pa.table({"key": table["_key"], "time": table["_time"], "row": np.arange(len(table))})
    matched = query(
        """SELECT asked.number, known.row FROM asked ASOF LEFT JOIN known
           ON asked.key = known.key AND asked.time >= known.time""",
        asked=asked,
        known=known,
    )
    order = np.empty(len(keys), np.int64)
    order[matched["number"].to_numpy()] = np.arange(len(keys))
    return matched["row"].take(order)


def rows_in_force(table: pa.Table, keys: pa.ChunkedArray, time: pa.Scalar) -> pa.ChunkedArray:
    """For each key, the number of a dated table's row at that time, or null."""
    return match_rows(table, keys, pa.repeat(time, len(keys)))
