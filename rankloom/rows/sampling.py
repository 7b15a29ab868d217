"""Which test rows are judged, when there are more than memory should hold."""

import zlib

import numpy as np
import pyarrow as pa

from rankloom.data.arrays import distinct_texts
from rankloom.data.hashing import quick_row_hash

MOST_TEST_ROWS = 5_000_000
MOST_ROWS_OF_USER = 1000


def judged_share(test_rows: int) -> float:
    return min(1.0, MOST_TEST_ROWS / test_rows)


def sampled(rows: pa.Table, part: str, share: float) -> pa.Table:
    """Keeps each row with chance `share`, and a user's rows together, as GAUC needs them.

    Rows with no user, or of one who fills much of the part, are drawn one by one. Otherwise a
    single draw could decide the sample's size.
    """
    if share == 1 or not len(rows):
        return rows
    draws = np.random.default_rng(zlib.crc32(part.encode())).random(len(rows))
    if "_user" in rows.column_names:
        users, user_of = distinct_texts(rows["_user"])
        is_ordinary = (np.bincount(user_of) <= MOST_ROWS_OF_USER) & (users != "")
        by_user = quick_row_hash(rows.select(["_user"])).to_numpy() / 2.0**64
        draws = np.where(is_ordinary[user_of], by_user, draws)
    return rows.filter(draws < share)
