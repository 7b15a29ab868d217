"""The history's features, beside a plain loop over the periods."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

from rankloom.config.inputs import ITEM_SEPARATOR, RECENT_ITEMS, history_features
from rankloom.rows import log_rows
from tests import hours, logs
from tests.hours import HOUR, MINUTE, START

SMOOTHING, LENGTH, DAY = 4, 3, 24 * HOUR
HISTORY = (
    f"history={{rates: [author, [user, tab]], smoothing: {SMOOTHING}, recent_items: {LENGTH}}}"
)
VISIT = (
    *hours.PLAYS,
    hours.UNCHECKED,
    f"history={{rates: [item, [user, item]], recent_items: {LENGTH}, current_visit: true}}",
    "history.recent_task=play",
    "data.delay=10m",
)


@dataclass
class Known:
    """Of one key, under one half-life."""

    first: pd.Timestamp
    last: pd.Timestamp
    sums: Counter = field(default_factory=Counter)


def plain_history(log, key, period, half_life, longest, wait, delay):
    """Walks through the periods, and notes what was known of each row's key when it was served.

    The task is `liked`, among the rows that were clicked.
    """
    rows, known, overall, found = list(log.itertuples()), {}, Counter(), {}
    shown, final, served = defaultdict(list), defaultdict(list), defaultdict(list)
    for row in rows:
        shown[row.time.floor(period)].append(row)
        final[(row.time + wait).floor(period)] += [row] * row.click
        served[(row.time - delay).floor(period)].append(row)
    for start in pd.date_range(min(served), max(served), freq=period):
        known = {name: own for name, own in known.items() if start - own.last < 5 * longest}
        for row in (row for row in served[start] if key(row) in known):
            own = known[key(row)]
            like = math.nan
            if own.sums["clicks"]:
                prior = overall["likes"] / overall["clicks"]
                like = (own.sums["likes"] + SMOOTHING * prior) / (own.sums["clicks"] + SMOOTHING)
            age = longest if own.first < log.time.min() + period else start - own.first
            idle = max(other.last for other in known.values()) - own.last
            ages = [min(span, longest) / HOUR for span in (age, idle)]
            found[row.Index] = [own.sums["rows"] / overall["days"], like, *ages]
        for sums in (overall, *(own.sums for own in known.values())):
            for name in sums:
                sums[name] *= 0.5 ** (period / half_life)
        overall["days"] += bool(shown[start]) * (period / DAY)
        for row in shown[start]:
            own = known.setdefault(key(row), Known(row.time, row.time))
            own.last = row.time
            own.sums["rows"] += 1
        for row in final[start]:
            for sums in (overall, known[key(row)].sums):
                sums.update(clicks=1, likes=row.liked)
    return np.array([found.get(row.Index, [math.nan] * 4) for row in rows])


def plain_items(log, period, longest, delay):
    rows, found = list(log.itertuples()), []
    for row in rows:
        start, items, last = (row.time - delay).floor(period), [], None
        for other in rows:
            if other.user == row.user and other.click and other.time < start:
                if items and other.time.floor(period) - last >= 5 * longest:
                    items = []
                items, last = [*items, other.item], other.time
        found.append(joined(items if items and start - last < 5 * longest else []))
    return found


def joined(items):
    return ITEM_SEPARATOR.join(map(str, items[-LENGTH:]))


def prepared(folder, days, *overrides, last="sample_space"):
    logs.save_logs(folder, days=0)
    for number, frame in days.items():
        logs.save_day(folder, number, frame)
    run = logs.make_run(folder, HISTORY, hours.UNCHECKED, *overrides)
    return hours.prepared(run, last)[1][[*history_features(run.config)]]


@pytest.mark.parametrize(
    ("period", "half_lives", "wait", "delay"),
    [
        ("1d", ["14d", "2d"], "0d", "0m"),
        ("1d", ["14d", "2d"], "2d", "3h"),
        # Keys fade and come back, and labels are final in one of two later periods.
        ("1h", ["6h", "1h"], "90m", "20m"),
    ],
)
def test_history_matches_a_plain_loop(tmp_path, monkeypatch, period, half_lives, wait, delay):
    monkeypatch.setattr(log_rows, "SHARD_ROWS", 300)
    days = {number: logs.day(number, 120) for number in (1, 2, 4, 5, 6, 7)}
    settings = f"data.period={period}", f"data.delay={delay}", f"tasks.like.matures_after={wait}"
    found = prepared(tmp_path, days, *settings, f"history.half_lives={half_lives}", last="features")
    log = pd.concat(days.values(), ignore_index=True)
    period, wait, delay, longest = map(pd.Timedelta, (period, wait, delay, half_lives[0]))
    keys = {"author": lambda row: row.item % 7, "user+tab": lambda row: (row.user, row.tab)}
    for name, key in keys.items():
        for life, suffix in zip(half_lives, ["", f"@{half_lives[1]}"], strict=True):
            columns = [f"_rows{suffix}", f"like{suffix}", "_since_first", "_since_last"]
            expected = plain_history(log, key, period, pd.Timedelta(life), longest, wait, delay)
            got = found[[f"history:{name}:{column}" for column in columns]]
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)
    assert found[RECENT_ITEMS].fillna("").tolist() == plain_items(log, period, longest, delay)


@pytest.mark.parametrize("seed", range(4))
def test_labels_of_a_day_or_later_change_none_of_its_features(tmp_path, seed):
    random, first_changed = np.random.default_rng(seed), seed + 1
    days = {number: logs.day(number, 150) for number in range(1, 6)}
    flipped = {
        number: frame.assign(click=random.integers(2, size=150), liked=random.integers(2, size=150))
        for number, frame in days.items()
        if number >= first_changed
    }
    before, after = prepared(tmp_path / "a", days), prepared(tmp_path / "b", days | flipped)
    through_that_day = 150 * first_changed
    pd.testing.assert_frame_equal(before[:through_that_day], after[:through_that_day])
    assert not before[through_that_day:].equals(after[through_that_day:])


def with_visits(folder, rows, plays, *overrides):
    hours.save(folder, rows)
    hours.save(folder, plays)
    run = hours.make_run(folder, *VISIT, *overrides)
    return hours.prepared(run)[1][[*history_features(run.config)]]


@pytest.mark.parametrize("needed", [1, 2])
def test_the_current_visit_has_each_item_from_the_play_that_made_it_count(tmp_path, needed):
    rows = hours.shown([30] * 8)
    plays, label = hours.plays_of(rows), f"tasks.play.label=plays.count >= {needed}"
    found = with_visits(tmp_path, rows, plays, label)[RECENT_ITEMS].fillna("")
    every = list(zip(rows.itertuples(), hours.attributed(rows, plays)[0], strict=True))
    for row, _ in every:
        played = [
            other.item
            for other, own in every
            if other.user == row.user and sum(p.played_at < row.time for p in own) >= needed
        ]
        assert found[row.Index] == joined(played), row


@pytest.mark.parametrize("label", ["plays.seconds > 40", "plays.count = 0"])
def test_no_later_click_or_play_changes_an_earlier_feature(tmp_path, label):
    rows, now = hours.shown([60] * 5), START + 150 * MINUTE
    plays, others = hours.plays_of(rows), hours.plays_of(rows, seed=1)
    flipped = rows.assign(click=rows.click ^ (rows.time >= now))
    replaced = pd.concat([plays[plays.played_at < now], others[others.played_at >= now]])
    before = with_visits(tmp_path, rows, plays, f"tasks.play.label={label}")
    after = with_visits(tmp_path, flipped, replaced, f"tasks.play.label={label}")
    pd.testing.assert_frame_equal(before[rows.time <= now], after[rows.time <= now])
    assert not before.equals(after)
