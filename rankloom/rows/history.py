"""Builds the history timelines on Beam, partitioned by key, and reads features from them."""

import functools
import math
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.run import Run
from rankloom.config.inputs import ITEM_SEPARATOR, RECENT_ITEMS, lookup_keys, rate_names
from rankloom.config.root import Config
from rankloom.data import history
from rankloom.data.parts import list_parts, read_part, write_part
from rankloom.data.shuffle import read_partition, write_partitioned
from rankloom.data.values import joined_key
from rankloom.rows.columns import task_columns
from rankloom.rows.labels import stacked

PARTITION_ROWS = 1_000_000
_OVERALL, _RECENT = "overall", "recent"


def timeline_keys(config: Config) -> dict[str, list[str]]:
    """The key columns of each timeline, by the name of its folder."""
    keys = {f"rates-{index}": key for index, key in enumerate(config.history.rates)}
    if config.history.recent_items and config.data.user:
        keys[_RECENT] = [config.data.user]
    return keys


def build_timelines(run: Run, ingest: Path, sample_space: Path, folder: Path) -> None:
    config = run.config
    if not timeline_keys(config):
        return
    partitions = math.ceil(sum(IngestSummary.load(ingest).rows.values()) / PARTITION_ROWS)
    events = folder / "events"
    scatter = functools.partial(_scatter, config, ingest, sample_space, events, partitions)
    run.workers.map(scatter, list_parts(ingest))
    jobs = [(name, n) for name in timeline_keys(config) for n in range(partitions)]
    jobs += [(_OVERALL, 0)] if config.history.rates else []
    run.workers.map(functools.partial(_accumulate, config, events, folder), jobs)
    shutil.rmtree(events)


def _recent_task(config: Config) -> str:
    return config.history.recent_task or next(iter(config.tasks))


def _scatter(
    config: Config, ingest: Path, sample_space: Path, events: Path, partitions: int, part: str
) -> None:
    columns = [*lookup_keys(config), *task_columns(config.tasks)]
    columns += ["_day", "_time", "_line", "_user", "_item"]
    rows = read_part(part, ingest, sample_space, columns=columns)
    labels, masks = stacked(rows, config.tasks)
    for name, key in timeline_keys(config).items():
        if name == _RECENT:
            named = {
                "_user": "_key",
                "_day": "day",
                "_time": "time",
                "_line": "line",
                "_item": "item",
            }
            positive = labels[:, list(config.tasks).index(_recent_task(config))] > 0
            table = rows.select(list(named)).rename_columns(named).filter(positive).drop_null()
        else:
            table = history.daily_sums(_key_of(rows, key), rows["_day"], labels, masks)
        write_partitioned(events / name / part, table, "_key", partitions)
    if config.history.rates:
        table = history.daily_sums(_no_key(len(rows)), rows["_day"], labels, masks)
        write_partitioned(events / _OVERALL / part, table, "_key", 1)


def _accumulate(config: Config, events: Path, folder: Path, job: tuple[str, int]) -> None:
    name, partition = job
    table = read_partition(sorted((events / name).glob("*/*")), partition)
    if name == _RECENT:
        delay = config.tasks[_recent_task(config)].matures_after
        timeline = history.items_timeline(table, config.history.recent_items, delay, ITEM_SEPARATOR)
    else:
        timeline = history.sums_timeline(table, [t.matures_after for t in config.tasks.values()])
        timeline = history.with_days(timeline) if name == _OVERALL else timeline
    write_part(folder / name / f"{partition}.parquet", timeline)


def _key_of(rows: pa.Table, key: list[str]) -> pa.ChunkedArray:
    return joined_key([rows[column] for column in key])


def _no_key(rows: int) -> pa.ChunkedArray:
    return pa.chunked_array([pa.repeat("", rows)])


def with_history(config: Config, folder: Path, rows: pa.Table) -> pa.Table:
    """Adds every history feature, as it stood at the start of each row's `_day`."""
    for name, key in timeline_keys(config).items():
        features = _features(config, folder, name, _key_of(rows, key), rows["_day"].to_numpy())
        for feature, values in features.items():
            rows = rows.append_column(feature, values)
    return rows


def snapshots(config: Config, folder: Path, day: int) -> list[tuple[list[str], pa.Table]]:
    """For each timeline, its key columns and a table of `_key` and the features as of `day`."""
    tables = []
    for name, key in timeline_keys(config).items():
        keys = history.keys_known_on((folder / name).iterdir(), day)
        features = _features(config, folder, name, keys, np.full(len(keys), day, np.int32))
        tables.append((key, pa.table({"_key": keys, **features})))
    return tables


def _features(
    config: Config, folder: Path, name: str, keys: pa.ChunkedArray, days: np.ndarray
) -> Mapping[str, pa.Array]:
    own = history.known_on((folder / name).iterdir(), keys, days)
    if name == _RECENT:
        return {RECENT_ITEMS: own["items"]}
    distinct, position = np.unique(days, return_inverse=True)
    overall = history.known_on((folder / _OVERALL).iterdir(), _no_key(len(distinct)), distinct)
    smoothing, tasks = config.history.smoothing, len(config.tasks)
    rates = history.smoothed_rates(own, overall.take(position), tasks, smoothing)
    names = rate_names(config, timeline_keys(config)[name])
    return dict(zip(names, map(pa.array, rates), strict=True))
