"""Runs the pipeline night after night with no one watching, and asks the server how it did.

python -m benchmarks.soak [--seed N] [--troubles known|unplanned|none]
python -m benchmarks.soak --kuairand DIR [--seed N]

Around each night, the server ranks the next day's clean rows: once before the run and once after.
"""

import contextlib
import datetime
import tempfile
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd

from benchmarks.soak import feeds, troubles
from rankloom import api
from rankloom.artifacts.run import home_of
from rankloom.artifacts.store import Store
from rankloom.cli.main import silence_libraries, tune_tensorflow
from rankloom.console import console, say
from rankloom.errors import InputError
from rankloom.metrics.estimates import Measure
from rankloom.metrics.ranking import Ranked
from rankloom.serving import Client
from tests.serving.servers import rankloom_serve, wait_until

CLEARLY_WORSE = 0.005
"""The whole 95% interval of the change in AUC within requests must be this far below 0."""
SETTLING_NIGHTS = 2
"""A lasting change may hold back this many nights, its first included."""


class Entry(NamedTuple):
    event: str
    """Empty for a clean night."""
    is_trouble: bool
    outcome: str
    change: Measure | None


def plan(nights, kinds, with_changes, random):
    """Each night's trouble or lasting change, or None. Every kind comes once, room allowing."""
    events = [None] * nights
    if with_changes:
        for number, change in enumerate(random.permutation(troubles.LASTING)):
            events[(2 * number + 1) * nights // 7 + random.integers(3)] = change
    starts = [night for night, event in enumerate(events) if event]
    free = [
        n for n in range(1, nights - 3) if not any(0 <= n - s <= SETTLING_NIGHTS for s in starts)
    ]
    for night, trouble in zip(random.permutation(free), random.permutation(kinds), strict=False):
        events[night] = trouble
    return events


class Soak:
    def __init__(self, feed, folder, seed):
        self.feed, self.logs, self.work = feed, folder / "logs", folder / "work"
        self.name, self.seed = feed.settings["name"], seed
        self.store = Store(str(self.work / "serving" / self.name))
        self.random, self.changes = np.random.default_rng(seed), []
        self.logs.mkdir()

    def clean(self, day):
        rows, tables = self.feed.days[day], dict(self.feed.tables)
        for change in self.changes:
            rows, tables = change(rows, tables)
        return rows, tables

    def deliver(self, day, trouble=None):
        home, serving = home_of(self.work, self.name), Path(self.store.url)
        night = troubles.Night(day, *self.clean(day), self.logs, home, serving, self.random)
        if trouble:
            trouble(night)
        text = night.rows.to_csv(index=False)
        if night.cut_bytes:
            text = text[: text.index("\n", len(text) // 2) + 20]
        night.log_of(0).write_text(text)
        for name, table in night.tables.items():
            table.to_csv(self.logs / f"{name}.csv", index=False)
        return night

    def run(self, night):
        if night.is_skipped:
            return "no run"
        overrides = [f"training.seed={self.seed}", *night.overrides]
        try:
            with console.capture():
                result = api.train(
                    self.feed.settings,
                    data=self.logs,
                    workdir=self.work,
                    date=night.day,
                    overrides=overrides,
                )
        except InputError as error:
            return f"bad input: {str(error).replace(str(self.logs), '')[:120]}"
        if night.rolls_back and result.outcome.status == "pushed":
            self.store.roll_back()
            return "pushed, and rolled back"
        failed = sorted({check.name for check in result.verdict.failed})
        return result.outcome.status + f" ({', '.join(failed)})" * bool(failed)

    def ranked(self, client, rows):
        scores = np.array([row.score for row in client.predict(rows).rows])
        requests, users = (pd.factorize(rows[n])[0] for n in (self.feed.request, "user_id"))
        return Ranked.of(True, rows[self.feed.click].to_numpy(), scores, requests, users)

    def nights(self, events):
        days = list(self.feed.days)
        *earlier, first = days[: self.feed.first_days]
        for day in earlier:
            self.deliver(day)
        say(f"{first}  first run: {self.run(self.deliver(first))}")
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(rankloom_serve(Path(self.store.url), poll_seconds=0.5))
            client = stack.enter_context(Client(server.address, self.name, timeout=120))
            for day, event in zip(days[self.feed.first_days :], events, strict=False):
                is_lasting = event in troubles.LASTING
                self.changes += [event] * is_lasting
                later = day + datetime.timedelta(1)
                rows = self.clean(later)[0] if later in self.feed.days else None
                before = None if rows is None else self.ranked(client, rows)
                outcome = self.run(self.deliver(day, None if is_lasting else event))
                # A run that is held back may still have pushed a refresh.
                wait_until(lambda: client.predict([]).version == self.store.live_version())
                change, figures = None, ""
                if before is not None:
                    after = self.ranked(client, rows)
                    change = (after.order - before.order).measure(after.users)
                    figures = f"served AUC {after.order.value:.4f}, change {change:+}"
                name = event.__name__.replace("_", " ") if event else ""
                say(f"{day}  {name:28} {figures}  {outcome}")
                yield Entry(name, bool(event) and not is_lasting, outcome, change)


def summarise(entries):
    pushes = [entry.outcome.startswith("pushed") for entry in entries]
    clean, waits, worse = [], [], []
    for night, entry in enumerate(entries):
        recent = entries[max(night - SETTLING_NIGHTS + 1, 0) : night + 1]
        if not entry.event and not any(e.event and not e.is_trouble for e in recent):
            clean.append(pushes[night])
        if entry.event:
            # A lasting change's first night is itself a healthy one.
            later = range(night + entry.is_trouble, len(entries))
            healthy = [pushes[n] for n in later if not entries[n].is_trouble]
            waits.append(healthy.index(True) + 1 if True in healthy else len(healthy) + 1)
        if entry.change and entry.change.high < -CLEARLY_WORSE:
            worse.append(night)
    changes = [entry.change.value for entry in entries if entry.change]
    say(f"Nights that served a clearly worse model: {len(worse)} of {len(changes)}")
    say(f"The greatest fall in served AUC: {min(changes):+.4f}")
    say(f"Clean nights held back: {clean.count(False)} of {len(clean)}")
    if waits:
        say(f"Healthy nights to the next push, over {len(waits)} events: at most {max(waits)}")


@click.command(help=__doc__)
@click.option("--seed", default=0)
@click.option("--nights", default=60)
@click.option("--users", default=600)
@click.option(
    "--troubles", "kind", type=click.Choice(["known", "unplanned", "none"]), default="known"
)
@click.option(
    "--kuairand", type=click.Path(exists=True, path_type=Path), help="Its nights, all clean."
)
def main(seed, nights, users, kind, kuairand):
    tune_tensorflow()
    silence_libraries()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if kuairand:
            feed, kind = feeds.kuairand(kuairand, seed), "none"
            nights = len(feed.days) - feed.first_days
        else:
            feed = feeds.simulated(folder / "clean", nights, seed, users)
        kinds = {"known": troubles.KNOWN, "unplanned": troubles.UNPLANNED, "none": []}[kind]
        events = plan(nights, kinds, kind == "known", np.random.default_rng([seed, 1]))
        summarise(list(Soak(feed, folder, seed).nights(events)))


if __name__ == "__main__":
    main()
