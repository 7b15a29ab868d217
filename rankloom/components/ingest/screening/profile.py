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
from rankloom.data.periods import Period
from rankloom.data.sql import columns_of, file_connection, scan
from rankloom.models.features.types import type_of
from rankloom.rows.columns import is_shown, only_shown
from rankloom.rows.labels import stacked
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
    checksum: int
    shown: int
    """The rows but for a list's unshown candidates."""
    repeated: tuple[float, float]
    """The share of rows that repeat another: in every column, and in those that are read."""
    labels: list[LabelStats]
    compressed: np.ndarray  # [tasks, 2]: the mean and variance of the compressed labels
    tokens: TokenSums


def write_profile(
    config: Config, watched: Sequence[Watched], rows: pa.Table, labelled: pa.Table, path: Path
) -> None:
    """Of one part of the log, whose shown rows are `labelled`. `read_profiles` joins the parts."""
    labels, masks = stacked(labelled, config.tasks)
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
    write_part(path.parent / "rows" / path.name, every)
    rows = only_shown(rows)
    table = pa.table({"day": rows["_day"], **sums})
    tokens = [_token_sums(table, number, rows[column.key]) for number, column in enumerate(watched)]
    write_part(path.parent / "tokens" / path.name, pa.concat_tables(tokens))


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


def read_profiles(folder: Path, tasks: int) -> dict[Period, Profile]:
    """`folder` holds what `write_profile` wrote."""
    of_labels = (
        "count(y{0}), avg(y{0}), var_pop(y{0}), min(y{0}), max(y{0}), avg(c{0}), var_pop(c{0})"
    )
    sums = ["rows", *(f"{x}{task}" for x in "ns" for task in range(tasks))]
    with file_connection() as connection:
        days = connection.sql(
            f"""SELECT day, count(*), sum(whole) % {2**64}, count_if(shown), count(DISTINCT whole),
                    count(DISTINCT read), {", ".join(map(of_labels.format, range(tasks)))}
                FROM {scan((folder / "rows").iterdir())} GROUP BY day ORDER BY day"""
        ).fetchall()
        tokens = connection.sql(
            f"""SELECT * FROM (
                    SELECT day, number, token, hash(number, token) AS code,
                        {", ".join(f"sum({name}) AS {name}" for name in sums)}
                    FROM {scan((folder / "tokens").iterdir())} GROUP BY day, number, token)
                QUALIFY row_number() OVER (PARTITION BY day, number ORDER BY rows DESC, code)
                    <= {MOST_TOKENS}
                ORDER BY day, code"""
        ).fetchnumpy()
    summed = np.stack([tokens[name] for name in sums], axis=1)
    profiles = {}
    for day, rows, checksum, shown, whole, read, *by_task in days:
        own = slice(*np.searchsorted(tokens["day"], [day, day + 1]))
        labels = np.nan_to_num(np.array(by_task, float)).reshape(tasks, -1)
        profiles[Period.numbered(day)] = Profile(
            rows=rows,
            checksum=checksum,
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
