"""What one more day of simulated logs costs, after a short and after a long past.

Each command is a process of its own, and each repeat starts from the same work folder.
"""

import datetime
import resource
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import pandas as pd
from ruamel.yaml import YAML
from scipy.special import expit

from benchmarks.commands import RANKLOOM, set_flags, timed
from benchmarks.freshness.pipelines import hourly_settings
from benchmarks.synthetic_logs import IDS
from rankloom.artifacts.store import Store
from rankloom.cli.commands.options import set_option
from rankloom.console import say, show_table
from rankloom.simulation.feed import START
from rankloom.simulation.news import LIST_LENGTHS, REQUESTS_PER_HOUR, News

COMMANDS = ("train", "refresh")


class DailyLogs:
    """A file a day, with labels in it and many ids, which makes for a large history."""

    def __init__(self, rows):
        self.rows = rows
        self.settings = {
            "name": "cost",
            "data": {"logs": "log_*.csv", "time": "date", "user": "user_id", "item": "video_id"},
            "features": {
                "user": {"user_id": "id"},
                "item": {name: "id" for name in IDS if name != "user_id"},
            },
            "history": {"rates": ["user_id", "video_id", "author_id", ["user_id", "tab"]]},
            "tasks": {"click": {"label": "is_click"}},
        }

    def write_day(self, folder, day):
        """Returns the --date that ends on it."""
        random, date = np.random.default_rng(day), START + datetime.timedelta(day)
        ids = {name: (n * random.random(self.rows) ** 3).astype(int) for name, n in IDS.items()}
        chance = expit(sum(0.5 * np.sin(1.7 * values) for values in ids.values()))
        rows = pd.DataFrame(ids).assign(date=str(date), is_click=random.binomial(1, chance))
        rows.to_csv(folder / f"log_{date}.csv", index=False)
        return str(date)


class HourlyNews:
    """An hourly period, with 48 files a day and clicks to join."""

    def __init__(self, rows):
        self.news = News(users=round(rows / (24 * REQUESTS_PER_HOUR * np.mean(LIST_LENGTHS))))
        self.settings = hourly_settings()
        self.settings["history"]["rates"] += ["user_id", "source"]

    def write_day(self, folder, day):
        if day == 0:
            self.news.write_users(folder)
        for hour in range(24 * day, 24 * (day + 1)):
            self.news.write_hour(folder, hour)
        return f"{START + datetime.timedelta(day)}T23:00"


FEEDS = {"daily": DailyLogs, "news": HourlyNews}


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Case:
    """A model that was trained on `days` of logs, and one more day that it has not seen."""

    def __init__(self, feed, folder, days, overrides):
        self.work, self.saved = folder / "work", folder / "saved"
        self.store = Store(str(self.work / "serving" / feed.settings["name"]))
        logs, config = folder / "logs", folder / "config.yaml"
        logs.mkdir(parents=True)
        YAML().dump(feed.settings, config)
        self.arguments = [config, "--data", logs, "--workdir", self.work, *set_flags(overrides)]
        dates = [feed.write_day(logs, day) for day in range(days)]
        timed(*RANKLOOM, "train", *self.arguments, "--date", dates[-1])
        shutil.copytree(self.work, self.saved)
        self.date = feed.write_day(logs, days)

    def measure(self, command):
        """Returns its timing and its CPU seconds."""
        shutil.rmtree(self.work)
        shutil.copytree(self.saved, self.work)
        version, before = self.store.live_version(), children_cpu_seconds()
        timing = timed(*RANKLOOM, command, *self.arguments, "--date", self.date)
        cpu_seconds, live = children_cpu_seconds() - before, self.store.live()
        if live.version == version or (command == "train" and live.warm_started_from != version):
            raise SystemExit(
                f"{command} did not push a version from the live one:\n{timing.output}"
            )
        return timing, cpu_seconds


def report(cpu, wall, short, long):
    """`cpu` and `wall` hold the seconds of each repeat, by command and days."""

    def row(name, first, second):
        first, second = statistics.median(first), statistics.median(second)
        return [name, f"{first:.1f}", f"{second:.1f}", f"{second / first:.2f}"]

    show_table(
        ["CPU seconds for one more day", f"after {short} days", f"after {long}", "ratio"],
        [row(command, cpu[command, short], cpu[command, long]) for command in COMMANDS],
    )
    show_table(
        ["wall seconds", "warm-started train", "refresh", "ratio"],
        [row(f"after {n} days", wall["train", n], wall["refresh", n]) for n in (short, long)],
    )


@click.command(help=__doc__)
@click.option("--feed", type=click.Choice(list(FEEDS)), default="daily")
@click.option("--rows", default=100_000, help="A day.")
@click.option("--days", "lengths", type=(int, int), default=(7, 35), help="The two pasts.")
@click.option("--repeats", type=click.IntRange(1), default=3)
@set_option
def cost(feed, rows, lengths, repeats, overrides):
    cpu, wall = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        cases = {n: Case(FEEDS[feed](rows), Path(folder, str(n)), n, overrides) for n in lengths}
        # In turns, so that a busy spell of the machine weighs on all alike.
        for command in COMMANDS * repeats:
            for days, case in cases.items():
                timing, cpu_seconds = case.measure(command)
                say(f"{command:8} after {days:3} days {cpu_seconds:6.1f} s of CPU {timing}")
                cpu[command, days].append(cpu_seconds)
                wall[command, days].append(timing.seconds)
    report(cpu, wall, *lengths)
