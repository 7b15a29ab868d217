"""Timelines: for each key, what was known of it at the start of each day.

A timeline row holds `_key`, `_time` (the first day that may see it), `_until` (the day on which
the key's next row takes over) and its values. A row of day D is first seen on day D + 1, or later
if its label takes days to mature.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.data.joins import match_rows
from rankloom.data.sql import file_connection, literal, query, scan

FOREVER = 2**31 - 1
_UNTIL = f"lead(_time, 1, {FOREVER}) OVER (PARTITION BY _key ORDER BY _time) AS _until"


def daily_sums(
    keys: pa.ChunkedArray, days: pa.ChunkedArray, labels: np.ndarray, masks: np.ndarray
) -> pa.Table:
    """By key and day: `rows`, and for task k the rows in its space `nk` and their labels `sk`."""
    columns = {"rows": np.ones(len(labels))}
    for task in range(labels.shape[1]):
        columns |= {
            f"n{task}": masks[:, task].astype(float),
            f"s{task}": labels[:, task].astype(float),
        }
    sums = ", ".join(f"sum({name}) AS {name}" for name in columns)
    table = pa.table({"_key": keys, "day": days, **columns})
    return query(f"SELECT _key, day, {sums} FROM events GROUP BY ALL", events=table)


def sums_timeline(daily: pa.Table, delays: Sequence[int]) -> pa.Table:
    """Running totals of `daily_sums`. `delays` has each task's days to mature."""
    delay_of = {"rows": 0} | {f"{x}{k}": delay for k, delay in enumerate(delays) for x in "ns"}
    arrivals = " UNION ALL ".join(
        f"SELECT _key, day + {delay + 1} AS _time, "
        + ", ".join(f"{name if own == delay else 0} AS {name}" for name, own in delay_of.items())
        + " FROM daily"
        for delay in set(delay_of.values())
    )
    totals = ", ".join(f"sum(sum({name})) OVER earlier AS {name}" for name in delay_of)
    return query(
        f"""SELECT _key, _time, {_UNTIL}, {totals} FROM ({arrivals}) GROUP BY _key, _time
            WINDOW earlier AS (PARTITION BY _key ORDER BY _time ROWS UNBOUNDED PRECEDING)""",
        daily=daily,
    )


def with_days(overall: pa.Table) -> pa.Table:
    """Adds to the timeline of all rows how many days they are from."""
    rows = overall["rows"].to_numpy()
    return overall.append_column("days", [np.searchsorted(np.unique(rows), rows) + 1.0])


def items_timeline(events: pa.Table, length: int, delay: int, separator: str) -> pa.Table:
    """From (_key, day, time, line, item): each key's last `items`, joined, the newest last."""
    return query(
        f"""WITH daily AS (
                SELECT _key, day + {delay + 1} AS _time,
                    list(item ORDER BY time, line, item)[-{length}:] AS items
                FROM events GROUP BY ALL)
            SELECT _key, _time, {_UNTIL}, array_to_string(
                flatten(list(items) OVER earlier)[-{length}:], {literal(separator)}) AS items
            FROM daily
            WINDOW earlier AS (PARTITION BY _key ORDER BY _time ROWS {length} PRECEDING)""",
        events=events,
    )


def known_on(timeline: Iterable[Path], keys: pa.ChunkedArray, days: np.ndarray) -> pa.Table:
    """For each key, the timeline's row that its day may see, or nulls."""
    with file_connection() as connection:
        connection.register("asked", pa.table({"_key": pc.unique(keys)}))
        relevant = connection.sql(
            f"""SELECT * FROM {scan(timeline)} SEMI JOIN asked USING (_key)
                WHERE _time <= {days.max(initial=0)} AND _until > {days.min(initial=FOREVER)}"""
        ).to_arrow_table()
    return relevant.take(match_rows(relevant, keys, pa.chunked_array([days], pa.int32())))


def keys_known_on(timeline: Iterable[Path], day: int) -> pa.ChunkedArray:
    with file_connection() as connection:
        sql = f"SELECT _key FROM {scan(timeline)} WHERE _time <= {day} AND _until > {day}"
        return connection.sql(f"{sql} ORDER BY _key").to_arrow_table()[0]


def smoothed_rates(
    own: pa.Table, overall: pa.Table, tasks: int, smoothing: float
) -> list[np.ndarray]:
    """The rows per day, then (s + smoothing · overall rate) / (n + smoothing). NaN where n is 0.

    A total of rows would grow every day, past all that the model was trained on.
    """
    # A version of format 1 has no `days`, and was trained on totals.
    days = overall["days"].to_numpy() if "days" in overall.column_names else 1
    values = [own["rows"].to_numpy() / days]
    for task in range(tasks):
        n, s, all_n, all_s = (t[f"{x}{task}"].to_numpy() for t in (own, overall) for x in "ns")
        prior = all_s / np.maximum(all_n, 1)
        values.append(np.where(n > 0, (s + smoothing * prior) / (n + smoothing), np.nan))
    return [column.astype(np.float32) for column in values]
