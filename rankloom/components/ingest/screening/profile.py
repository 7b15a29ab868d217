"""What the checks know of a day: its size, its labels, and the labels of its commonest tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.config.inputs import row_inputs
from rankloom.config.root import Config
from rankloom.data.hashing import quick_row_hash
from rankloom.data.parts import write_part
from rankloom.data.periods import microseconds
from rankloom.data.sql import columns_of, file_connection, query, scan
from rankloom.models.features.types import type_of
from rankloom.rows.columns import is_shown, only_shown
from rankloom.rows.labels import for_summing
from rankloom.rows.schema import RowSchema
from rankloom.rows.sources import input_sources

MOST_TOKENS = 5000
"""Of one column on one day."""
_PLACE = ("_file", "_line", "_hash")
_BUCKET_SHIFT = 20
"""A number's token is its sign, its exponent and three more bits: a range about 9% wide."""


class Watched(NamedTuple):
    """A column of the ingested rows that the checks look at."""

    key: str
    name: str
    is_id: bool
    is_logged: bool
    """A side table's column changes with the table, which is no fault of any day."""
    follows_time: bool
    """A weekday or an item's age is meant to differ from day to day."""


def watched_columns(config: Config, schema: RowSchema) -> list[Watched]:
    sources, time = input_sources(config), columns_of(config.data.time or "0")
    columns = [
        Watched(
            name,
            name,
            is_id=type_of(feature).reads == "id",
            is_logged=not any(c.name.casefold() in schema.tables for c in sources[name].columns),
            follows_time=any(c.name in time for c in sources[name].columns),
        )
        for name, feature in row_inputs(config).items()
        if type_of(feature).is_scalar
    ]
    named = {"_user": config.data.user, "_item": config.data.item}
    return columns + [
        Watched(key, name, True, name.casefold() not in schema.tables, False)
        for key, name in named.items()
        if name and name not in sources
    ]


class LabelStats(NamedTuple):
    """One task's, within its space."""

    rows: float
    mean: float
    variance: float
    low: float
    high: float


@dataclass(frozen=True)
class TokenSums:
    """One entry for each token of each watched column, in the order of `codes`."""

    codes: np.ndarray
    columns: np.ndarray
    texts: np.ndarray
    rows: np.ndarray
    labelled: np.ndarray  # [tokens, tasks]
    totals: np.ndarray  # [tokens, tasks], of compressed labels


@dataclass(frozen=True)
class Profile:
    rows: int
    shown: int
    """The rows but for a list's unshown candidates."""
    repeated: tuple[float, float]
    """The share of rows that repeat another: in every column, and in those that are read."""
    labels: list[LabelStats]
    compressed: np.ndarray  # [tasks, 2]: the mean and variance of the compressed labels
    tokens: TokenSums


class DayTotals(NamedTuple):
    """Enough of a period to tell whether it has changed, and whether it is over."""

    rows: int = 0
    shown: int = 0
    checksum: int = 0
    last_time: int = -(2**63)
    labels: int = 0
    """A checksum of its labels, which events can change while its rows stay the same."""

    def merged(self, other: "DayTotals") -> "DayTotals":
        rows, shown, checksum, _, labels = (a + b for a, b in zip(self, other, strict=True))
        last_time = max(self.last_time, other.last_time)
        return DayTotals(rows, shown, checksum % 2**64, last_time, labels % 2**64)


def day_totals(config: Config, rows: pa.Table, labelled: pa.Table) -> dict[int, DayTotals]:
    shown, labels = is_shown(rows), np.zeros(len(rows), np.uint64)
    if config.data.events and len(labelled):
        own = labelled.append_column("_hash", rows["_hash"].filter(shown))
        labels[shown] = quick_row_hash(own).to_numpy()
    columns = {"shown": shown, "time": microseconds(rows["_time"]), "labels": labels}
    found = query(
        f"""SELECT day, count(*), count_if(shown)::BIGINT, (sum(hash) % {2**64})::UBIGINT,
            max(time), (sum(labels) % {2**64})::UBIGINT FROM rows GROUP BY day""",
        rows=pa.table(columns | {"day": rows["_day"], "hash": rows["_hash"]}),
    )
    by_day = zip(*(column.to_pylist() for column in found), strict=True)
    return {day: DayTotals(*totals) for day, *totals in by_day}


def write_profile(
    config: Config, watched: Sequence[Watched], rows: pa.Table, labelled: pa.Table, folder: Path
) -> None:
    """Of one part of the log, whose shown rows are `labelled`. `read_profiles` joins the parts."""
    labels, masks = for_summing(labelled, config.tasks)
    # So that a few huge values of a regression's label do not hide the pattern in the rest.
    compressed = np.sign(labels) * np.log2(1 + np.abs(labels), dtype=np.float64)
    read, shown = [n for n in rows.column_names if n not in _PLACE], is_shown(rows)
    hashes = {"whole": rows["_hash"], "read": quick_row_hash(rows.select(read))}
    every = pa.table({"day": rows["_day"], "shown": shown, **hashes})
    by_row, sums = every.filter(shown), {"rows": np.ones(len(labels))}
    for task in range(len(config.tasks)):
        outside = ~masks[:, task]
        for name, values in {"y": labels, "c": compressed}.items():
            column = pa.array(values[:, task], pa.float64(), mask=outside)
            by_row = by_row.append_column(f"{name}{task}", column)
        sums |= {f"n{task}": masks[:, task].astype(float), f"s{task}": compressed[:, task]}
    every = pa.concat_tables([by_row, every.filter(~shown)], promote_options="default")
    write_part(folder / "profile_rows.parquet", every)
    rows = only_shown(rows)
    table = pa.table({"day": rows["_day"], **sums})
    tokens = [_token_sums(table, number, rows[column.key]) for number, column in enumerate(watched)]
    write_part(folder / "profile_tokens.parquet", pa.concat_tables(tokens))


def _token_sums(sums: pa.Table, number: int, values: pa.ChunkedArray) -> pa.Table:
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy()
        values = pa.array(numbers.view(np.uint32) >> _BUCKET_SHIFT, mask=np.isnan(numbers))
    summed = sums.column_names[1:]
    groups = sums.append_column("token", values).group_by(["day", "token"], use_threads=False)
    found = groups.aggregate([(name, "sum") for name in summed])
    return pa.table(
        {
            "day": found["day"],
            "number": np.full(len(found), number, np.int32),
            "token": pc.cast(found["token"], pa.string()).fill_null(""),
            **{name: found[f"{name}_sum"] for name in summed},
        }
    )


def read_profiles(folders: Sequence[Path], days: Sequence[int], tasks: int) -> dict[int, Profile]:
    """Of these periods. `folders` hold what `write_profile` wrote."""
    wanted = f"WHERE day IN {list(days)}"
    by_row, by_token = (
        scan(f / f"profile_{n}.parquet" for f in folders) for n in ("rows", "tokens")
    )
    of_labels = (
        "count(y{0}), avg(y{0}), var_pop(y{0}), min(y{0}), max(y{0}), avg(c{0}), var_pop(c{0})"
    )
    sums = ["rows", *(f"{x}{task}" for x in "ns" for task in range(tasks))]
    with file_connection() as connection:
        totals = connection.sql(
            f"""SELECT day, count(*), count_if(shown), count(DISTINCT whole),
                    count(DISTINCT read), {", ".join(map(of_labels.format, range(tasks)))}
                FROM {by_row} {wanted} GROUP BY day ORDER BY day"""
        ).fetchall()
        tokens = connection.sql(
            f"""SELECT * FROM (
                    SELECT day, number, token, hash(number, token) AS code,
                        {", ".join(f"sum({name}) AS {name}" for name in sums)}
                    FROM {by_token} {wanted} GROUP BY day, number, token)
                QUALIFY row_number() OVER (PARTITION BY day, number ORDER BY rows DESC, code)
                    <= {MOST_TOKENS}
                ORDER BY day, code"""
        ).fetchnumpy()
    summed = np.stack([tokens[name] for name in sums], axis=1)
    profiles = {}
    for day, rows, shown, whole, read, *by_task in totals:
        own = slice(*np.searchsorted(tokens["day"], [day, day + 1]))
        labels = np.nan_to_num(np.array(by_task, float)).reshape(tasks, -1)
        profiles[day] = Profile(
            rows=rows,
            shown=shown,
            repeated=(1 - whole / rows, 1 - read / rows),
            labels=[LabelStats(*found) for found in labels[:, :5].tolist()],
            compressed=labels[:, 5:],
            tokens=TokenSums(
                codes=tokens["code"][own],
                columns=tokens["number"][own],
                texts=tokens["token"][own],
                rows=summed[own, 0],
                labelled=summed[own, 1 : 1 + tasks],
                totals=summed[own, 1 + tasks :],
            ),
        )
    return profiles
