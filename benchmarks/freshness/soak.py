"""Unattended hours of simulated news, with troubles and one lasting change.

Around each hour's runs, the server ranks the next hour's clean rows: once before and once after.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd

from benchmarks.freshness.pipelines import Pipeline, hourly_settings, in_words, undated_option
from benchmarks.freshness.troubles import MENDED, TROUBLES, Delivery, HalvedClicks
from benchmarks.soak.__main__ import CLEARLY_WORSE
from rankloom.cli.commands.options import set_option
from rankloom.console import say, show_table
from rankloom.metrics.estimates import Measure
from rankloom.metrics.ranking import Ranked
from rankloom.simulation.news import start_of, write_news

SETTLING_HOURS = 3
"""From the start of the lasting change. They get no trouble, and do not count as clean."""
LASTING_CHANGE = "click rate halves"


class Entry(NamedTuple):
    hour: int
    event: str
    """Empty for a clean hour."""
    is_trouble: bool
    is_pushed: bool
    change: Measure
    """In the next hour's AUC within requests."""


def plan(hours, change, rounds, random):
    """The troubles by hour. Every kind comes `rounds` times, room allowing."""
    free = [hour for hour in hours[1:-3] if not 0 <= hour - change < SETTLING_HOURS]
    kinds = [kind for _ in range(rounds) for kind in random.permutation(TROUBLES)]
    return dict(zip(random.permutation(free).tolist(), kinds, strict=False))


def ranked(pipeline, rows):
    requests, users = (pd.factorize(rows[name])[0] for name in ("request_id", "user_id"))
    return Ranked.of(True, rows.click.to_numpy(), pipeline.scores(rows), requests, users)


def replay(feed, pipeline, hours, troubles, random):
    for hour in hours:
        if troubles.get(hour - 1) in MENDED:
            feed.write_hour(pipeline.logs, hour - 1)
        delivery, event = Delivery(feed, hour, random), LASTING_CHANGE * (hour == feed.since)
        if trouble := troubles.get(hour):
            trouble(delivery)
            event = trouble.__name__.replace("_", " ")
        delivery.write(pipeline.logs)
        rows, version = feed.rows(hour + 1), pipeline.store.live_version()
        before = ranked(pipeline, rows)
        outcomes = pipeline.after_hour(hour)
        is_pushed = pipeline.store.live_version() != version
        after = ranked(pipeline, rows) if is_pushed else before
        change = (after.order - before.order).measure(after.users)
        figures = f"served AUC {after.order.value:.4f}, change {change:+}"
        say(f"{start_of(hour):%a %H:%M}  {event:18} {figures}  {in_words(outcomes)}")
        yield Entry(hour, event, bool(trouble), is_pushed, change)


def healthy_hours_to_a_push(entries, start):
    """1 if the first pushes, and None if none does. A lasting change's first hour is healthy."""
    pushes = [entry.is_pushed for entry in entries if entry.hour >= start and not entry.is_trouble]
    return pushes.index(True) + 1 if True in pushes else None


def report(entries, change):
    show_table(
        ["event", "hour", "pushed", "change in AUC", "healthy hours to a push"],
        [
            [
                entry.event,
                f"{start_of(entry.hour):%a %H:%M}",
                "yes" if entry.is_pushed else "no",
                entry.change.value,
                healthy_hours_to_a_push(entries, entry.hour) or "never",
            ]
            for entry in entries
            if entry.event
        ],
    )
    settling = [entry for entry in entries if 0 <= entry.hour - change < SETTLING_HOURS]
    clean = [entry for entry in entries if not entry.is_trouble and entry not in settling]
    counts = {
        "served a clearly worse model": [entry.change.high < -CLEARLY_WORSE for entry in entries],
        "clean, and held back": [not entry.is_pushed for entry in clean],
        "first of the lasting change, and held back": [not entry.is_pushed for entry in settling],
        "bad, and pushed": [entry.is_pushed for entry in entries if entry.is_trouble],
    }
    show_table(["hours", "count", "of"], [[name, sum(x), len(x)] for name, x in counts.items()])


@click.command(help=__doc__)
@click.option("--days", type=click.IntRange(1), default=4, help="Of logs, before the first run.")
@click.option("--hours", type=click.IntRange(6), default=60)
@click.option("--users", default=500)
@click.option("--rounds", default=2, help="How often each trouble comes.")
@click.option("--seed", default=0)
@undated_option
@set_option
def soak(days, hours, users, rounds, seed, undated, overrides):
    overrides, first = [f"training.seed={seed}", *overrides], 24 * days
    random, run_hours = np.random.default_rng([seed, 1]), range(first, first + hours)
    change = first + int(random.integers(hours // 3, 2 * hours // 3))
    feed, troubles = HalvedClicks(users, seed, change), plan(run_hours, change, rounds, random)
    with tempfile.TemporaryDirectory() as temporary:
        logs, work = Path(temporary, "logs"), Path(temporary, "work")
        write_news(logs, days, users, seed)
        pipeline = Pipeline(hourly_settings(), logs, work, overrides, not undated)
        with pipeline.started(start_of(first - 1)):
            report(list(replay(feed, pipeline, run_hours, troubles, random)), change)
