"""Rankloom on the simulated news feed: runs in this process, and a real server in another."""

import contextlib
from pathlib import Path

import click
import numpy as np

from benchmarks.soak.feeds import EXAMPLES
from rankloom import api
from rankloom.artifacts.store import Store
from rankloom.config.loading import read_settings
from rankloom.console import console
from rankloom.errors import InputError
from rankloom.serving import Client
from rankloom.simulation.news import start_of
from tests.serving.servers import rankloom_serve, wait_until

TRAIN_EVERY_HOURS = 12
undated_option = click.option(
    "--undated", is_flag=True, help="Give no --date: each run finds the newest whole period."
)


def hourly_settings():
    return read_settings(EXAMPLES / "news.yaml")


def daily_settings():
    """The same features and keys, with the half-lives that suit a day."""
    settings = hourly_settings()
    settings["data"]["period"] = "1d"
    del settings["history"]["half_lives"]
    return settings


class Pipeline:
    """Runs return their status, followed by the checks that failed."""

    def __init__(self, settings, logs, work, overrides, is_dated):
        self.settings, self.logs, self.work = settings, logs, work
        self.overrides, self.is_dated = overrides, is_dated
        self.store = Store(str(work / "serving" / settings["name"]))
        self.client = None

    @contextlib.contextmanager
    def started(self, date):
        """Trains the first version, and serves."""
        outcome = self.train(date)
        if not outcome.startswith("pushed"):
            raise SystemExit(f"The first run ended with: {outcome}")
        with (
            rankloom_serve(Path(self.store.url), poll_seconds=0.2) as server,
            Client(server.address, self.settings["name"], timeout=120) as self.client,
        ):
            yield self

    def train(self, date):
        return self._run(api.train, date)

    def after_hour(self, hour):
        """What the schedule runs once the hour's files are there: the outcomes, by command."""
        outcomes = {"refresh": self._run(api.refresh, start_of(hour))}
        if (hour + 1) % TRAIN_EVERY_HOURS == 0:
            outcomes["train"] = self.train(start_of(hour))
        return outcomes

    def scores(self, rows):
        """The live version's, from one `rank` call for each request."""
        live = self.store.live_version()
        wait_until(lambda: self.client.predict([]).version == live)
        scores = np.full(len(rows), np.nan)
        users = rows.user_id.to_numpy()
        items = rows[["item_id", "topic", "source"]].to_dict("records")
        for places in rows.groupby("request_id").indices.values():
            user = {"user_id": users[places[0]]}
            for item in self.client.rank(user=user, items=[items[n] for n in places]).items:
                scores[places[item.index]] = item.score
        return scores

    def _run(self, command, date):
        try:
            with console.capture():
                result = command(
                    self.settings,
                    data=self.logs,
                    workdir=self.work,
                    date=date if self.is_dated else None,
                    overrides=self.overrides,
                )
        except InputError as error:
            return f"bad input: {str(error).replace(str(self.logs), '')[:200]}"
        failed = sorted({check.name for check in result.verdict.failed}) if result.verdict else []
        return result.outcome.status + f" ({', '.join(failed)})" * bool(failed)


def in_words(outcomes):
    return "; ".join(f"{command}: {outcome}" for command, outcome in outcomes.items())
