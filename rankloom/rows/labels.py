"""Each task's label and mask for a table of rows."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.config.base import minutes_in
from rankloom.config.tasks import Task
from rankloom.data.periods import MINUTE, microseconds
from rankloom.data.values import NUMBER
from rankloom.errors import InputError
from rankloom.models.heads import head_of
from rankloom.rows.columns import label_column, mask_column
from rankloom.rows.events import NEVER, with_outcomes
from rankloom.rows.log_rows import LogRows, place_of
from rankloom.rows.maturity import maturities
from rankloom.rows.sources import derived


def stacked(table: pa.Table, tasks: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Labels (float32, 0 outside the space) and masks (bool), each [rows, tasks]."""
    labels, masks = (
        np.stack([table[column(task)].to_numpy() for task in tasks], axis=1)
        for column in (label_column, mask_column)
    )
    return labels, masks


def for_summing(table: pa.Table, tasks: Mapping[str, Task]) -> tuple[np.ndarray, np.ndarray]:
    """As `stacked`, with `ln(1 + label)` for a capped kind, so that no outlier rules a mean."""
    labels, masks = stacked(table, tasks)
    is_capped = [head_of(task.kind).is_capped for task in tasks.values()]
    labels[:, is_capped] = np.log1p(labels[:, is_capped])
    return labels, masks


def for_training(
    table: pa.Table, tasks: Collection[str], withheld: Mapping[str, list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """As `stacked`, without the labels that a delayed task is judged on."""
    labels, masks = stacked(table, tasks)
    for number, task in enumerate(tasks):
        if days := withheld.get(task):
            masks[:, number] &= ~np.isin(table["_day"], days)
    return labels * masks, masks


def label_rows(
    rows: LogRows,
    known_to: Mapping[str, int] | None = None,
    left_out: Mapping[str, list[int]] | None = None,
) -> pa.Table:
    """`_weight`, and each task's label and mask.

    Both mappings are by task. `known_to` has the last period whose outcomes are in; without it,
    every label counts as final. `left_out` has the periods that are outside the task's space.
    """
    config, table = rows.config, rows.parsed
    columns = {"_weight": _row_weights(rows, config.data.weight)}
    for (name, task), maturity in zip(
        config.tasks.items(), maturities(config).values(), strict=True
    ):
        eligible = np.ones(len(table), bool)
        if known_to and (maturity.minutes or maturity.events):
            eligible &= maturity.final_in(table) <= known_to[name]
        if days := (left_out or {}).get(name):
            eligible = eligible & ~np.isin(table["_day"], days)
        columns[label_column(name)], columns[mask_column(name)] = _label_and_mask(
            rows, name, task, eligible
        )
    return pa.table(columns)


def acted_at(rows: LogRows, name: str, outcomes: Mapping[str, pa.Table]) -> pa.Array:
    """When a caller could first have seen a task's label as positive, in microseconds, or null.

    It goes by the events up to each moment, since the final label would give later ones away.
    `_row` has each row's number among those that `outcomes` count.
    """
    task, own, shown = rows.config.tasks[name], rows.parsed["_row"], microseconds(rows.time)
    moments = [pa.table({"_key": own, "_time": shown})]
    moments += [events.select(["_key", "_time"]) for events in outcomes.values()]
    every = pa.concat_tables(moments)
    every = every.append_column("place", pc.index_in(every["_key"], own)).drop_null()
    places, times = every["place"].to_numpy(), every["_time"].to_numpy()
    parsed = rows.parsed.take(places)
    for stream, events in outcomes.items():
        parsed = with_outcomes(rows.config, stream, parsed, events, every)
    then = replace(rows, parsed=parsed)
    is_positive = _space_of(then, name, task)
    labels = then.filtered(is_positive).value(derived(f"tasks.{name}.label", task.label, NUMBER))
    is_positive[is_positive] = labels.fill_null(0).to_numpy() > 0
    first = np.full(len(own), NEVER)
    np.minimum.at(first, places[is_positive], times[is_positive])
    earliest = shown + minutes_in(task.matures_after) * MINUTE
    return pa.array(np.maximum(first, earliest), mask=first == NEVER)


def _space_of(rows: LogRows, name: str, task: Task) -> np.ndarray:
    if not task.space:
        return np.ones(len(rows.parsed), bool)
    space = rows.value(derived(f"tasks.{name}.space", f"({task.space}\n)::BOOLEAN"))
    return space.fill_null(False).to_numpy().copy()


def _label_and_mask(
    rows: LogRows, name: str, task: Task, eligible: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    mask = eligible & _space_of(rows, name, task)
    # A label need only make sense inside its space.
    inside = rows.filtered(mask)
    values = inside.value(derived(f"tasks.{name}.label", task.label, NUMBER))
    found = values.fill_null(0).to_numpy()
    if not np.isfinite(found).all():
        advice = "Narrow the task's space, as in `space: duration > 0`."
        raise _bad(f"tasks.{name}.label", inside, found, ~np.isfinite(found), "finite", advice)
    head = head_of(task.kind)
    if (is_bad := head.invalid_labels(found) & values.is_valid().to_numpy()).any():
        raise _bad(f"tasks.{name}.label", inside, found, is_bad, head.label_rule, head.label_advice)
    label = np.zeros(len(mask), np.float32)
    label[mask] = found
    mask[mask] = values.is_valid().to_numpy()
    return label, mask


def _row_weights(rows: LogRows, sql: str | None) -> np.ndarray:
    if sql is None:
        return np.ones(len(rows.parsed), np.float32)
    weights = rows.value(derived("data.weight", sql, NUMBER)).to_numpy()
    if (is_bad := ~np.isfinite(weights) | (weights < 0)).any():
        advice = "coalesce(column, 1) gives a default."
        raise _bad("data.weight", rows, weights, is_bad, "finite and at least 0", advice)
    return weights


def _bad(
    setting: str, rows: LogRows, values: np.ndarray, is_bad: np.ndarray, rule: str, advice: str
) -> InputError:
    place = place_of(rows.parsed, is_bad)
    return InputError(
        f"{setting} must be {rule}, but is {values[is_bad][0]:g} in {place}. {advice}"
    )
