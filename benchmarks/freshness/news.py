"""The hourly and the daily pipeline on simulated news, judged on what their servers answer."""

import tempfile
from pathlib import Path

import click
import pandas as pd

from benchmarks.freshness.pipelines import (
    Pipeline,
    daily_settings,
    hourly_settings,
    in_words,
    undated_option,
)
from rankloom.cli.commands.options import set_option
from rankloom.console import say, show_table
from rankloom.metrics.estimates import auc
from rankloom.simulation.news import News, start_of, write_news

YOUNG_HOURS = 2
SCORES = {"hourly": "hourly refresh", "daily": "daily pipeline", "chance": "true chances"}


def auc_of(rows, score):
    return auc(rows.click.to_numpy(float), rows[score].to_numpy())


def replay(feed, logs, hourly, daily, hours):
    """Returns the rows that were ranked, with their scores, and the outcomes of all runs."""
    judged, runs = [], []
    for hour in hours:
        feed.write_hour(logs, hour)
        outcomes = hourly.after_hour(hour)
        if start_of(hour).hour == 23:
            outcomes["daily train"] = daily.train(start_of(hour).date())
        rows = feed.rows(hour + 1)
        rows = rows.assign(hourly=hourly.scores(rows), daily=daily.scores(rows))
        aucs = ", ".join(f"{score} {auc_of(rows, score).value:.3f}" for score in SCORES)
        say(f"{start_of(hour):%a %H:%M}  next hour's AUC: {aucs}  {in_words(outcomes)}")
        judged.append(rows)
        runs += outcomes.items()
    return pd.concat(judged), pd.DataFrame(runs, columns=["command", "outcome"])


def report(rows, runs):
    young, users = rows[rows.age_hours < YOUNG_HOURS], pd.factorize(rows.user_id)[0]
    truth, table = auc_of(rows, "chance"), []
    for score, name in SCORES.items():
        pooled = auc_of(rows, score)
        short = None if score == "chance" else (truth - pooled).measure(users)
        table.append([name, pooled.value, short, auc_of(young, score).value])
    show_table(
        [
            f"{len(rows):,} simulated rows",
            "AUC",
            "short of the truth",
            f"under {YOUNG_HOURS} h old",
        ],
        table,
    )
    statuses = ("pushed", "up to date", "held back", "bad input")
    show_table(
        ["command", "runs", *statuses],
        [
            [command, len(outcomes), *(int(outcomes.str.startswith(s).sum()) for s in statuses)]
            for command, outcomes in runs.groupby("command", sort=False).outcome
        ],
    )


@click.command(help=__doc__)
@click.option("--days", type=click.IntRange(3), default=5, help="Of logs, before the first run.")
@click.option("--hours", type=click.IntRange(1), default=48)
@click.option("--users", default=1000)
@click.option("--seed", default=0)
@undated_option
@set_option
def news(days, hours, users, seed, undated, overrides):
    overrides, first = [f"training.seed={seed}", *overrides], 24 * days
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        logs, last = folder / "logs", start_of(first - 1)
        write_news(logs, days, users, seed)
        hourly = Pipeline(hourly_settings(), logs, folder / "hourly", overrides, not undated)
        daily = Pipeline(daily_settings(), logs, folder / "daily", overrides, not undated)
        with hourly.started(last), daily.started(last.date()):
            report(*replay(News(users, seed), logs, hourly, daily, range(first, first + hours)))
