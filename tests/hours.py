"""Small logs by the hour, with plays logged apart, and ways to read what the data steps made."""

import numpy as np
import pandas as pd
import pyarrow as pa

from rankloom.artifacts.cache import Cache
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.data.parts import list_parts, read_part
from rankloom.data.periods import Period
from rankloom.rows.history import with_history
from rankloom.rows.timelines import build_timelines
from tests import logs

START = pd.Timestamp("2026-01-05")
"""A Monday."""
HOUR, MINUTE = pd.Timedelta("1h"), pd.Timedelta("1min")
SETTINGS = {
    "name": "toy",
    "data": {"logs": "log_*", "time": "time", "period": "1h", "user": "user", "item": "item"},
    "features": {"user": {"user": "id"}, "item": {"item": "id"}},
    "tasks": {"click": {"label": "click"}},
}
PLAYS = (
    "data.events.plays={path: plays_*, key: [user, item], time: played_at, within: 30m}",
    "tasks.play={label: plays.count > 0}",
)
UNCHECKED = "gate.override=[collapse, label_rate, leak, drift, volume, surge, duplicates, schema]"


def hour(number):
    return Period.at(START + number * HOUR, 60)


def shown(sizes, seed=0, users=8, items=6):
    """`sizes` has each hour's rows, from START on. No two rows share a time."""
    random = np.random.default_rng(seed)
    seconds = [3600 * n + random.choice(3600, size, False) for n, size in enumerate(sizes)]
    times = START + pd.to_timedelta(np.sort(np.concatenate(seconds)), "s")
    user, item, click = (random.integers(size, size=len(times)) for size in (users, items, 2))
    return pd.DataFrame({"time": times, "user": user, "item": item, "click": click})


def plays_of(rows, seed=0):
    """Some rows get none and some several, up to 40 minutes later."""
    random = np.random.default_rng(seed)
    plays = rows.sample(frac=0.7, replace=True, random_state=seed)[["user", "item", "time"]]
    later = pd.to_timedelta(random.integers(2400, size=len(plays)), "s")
    plays = plays.assign(played_at=plays.time + later, seconds=random.integers(1, 60, len(plays)))
    return plays.drop(columns="time").sort_values("played_at", ignore_index=True)


def save(folder, rows, every="1D"):
    """Impressions or plays, in a file for each day or hour."""
    folder.mkdir(parents=True, exist_ok=True)
    name, times = ("plays", rows.played_at) if "played_at" in rows else ("log", rows.time)
    for start, own in rows.groupby(times.dt.floor(every)):
        own.to_csv(folder / f"{name}_{start:%Y-%m-%dT%H}.csv", index=False)


def make_run(folder, *overrides, date=None):
    return logs.make_run(folder, *overrides, settings=SETTINGS, date=date)


def ingest(folder, *overrides, date=None):
    run = make_run(folder, *overrides, date=date)
    return IngestSummary.load(logs.run_until("ingest", run)["ingest"])


def prepared(run, last="sample_space"):
    """Ingest's summary, and every row in order of time, with its labels and history."""
    folders = logs.run_until(last, run)
    ingested, spaces = folders["ingest"], folders["sample_space"]
    history = folders.get("features", spaces.with_suffix(".features")) / "history"
    if not history.exists():  # The rest of the features step would take twice as long.
        build_timelines(run, Cache(run), ingested, spaces, history)
    rows = pa.concat_tables(read_part(part, ingested, spaces) for part in list_parts(ingested))
    rows = with_history(run.config, history, rows)
    rows = rows.to_pandas().sort_values("_time", kind="stable", ignore_index=True)
    return IngestSummary.load(ingested), rows


def attributed(rows, plays, within=30 * MINUTE):
    """By a plain loop: each row's plays, and those that belong to no row."""
    own, orphans, every = [[] for _ in range(len(rows))], [], list(rows.itertuples(index=False))
    for play in plays.itertuples():
        before = [
            (row.time, number)
            for number, row in enumerate(every)
            if (row.user, row.item) == (play.user, play.item)
            if row.time <= play.played_at <= row.time + within
        ]
        (own[max(before)[1]] if before else orphans).append(play)
    return own, orphans
