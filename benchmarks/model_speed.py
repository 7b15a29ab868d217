"""Every model type through every interface, on a simulated feed with a second task."""

import tempfile
import typing
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.commands import RANKLOOM, set_flags, timed
from benchmarks.serving_speed import latencies, wire_calls
from rankloom.config.model import ModelType
from rankloom.console import say, show_table
from rankloom.serving import Client
from rankloom.serving.questions import Rank
from rankloom.simulation.feed import item_ids, user_ids, write_feed
from tests.serving.servers import rankloom_serve

DAYS, USERS, CANDIDATES, SECONDS = 7, 2000, 200, 0.7
CONFIG = "examples/feed.yaml"
COMMON = [
    "tasks={long: {label: dwell_s > 20, space: click = 1, parents: [click]}}",
    "training.epochs=2",
]
CASES = {name: [f"model.type={name}"] for name in typing.get_args(ModelType) if name != "custom"}
CASES["ple, history"] = ["model.type=ple", "history={rates: [user_id, item_id], recent_items: 50}"]


def ranking_ms(folder: Path) -> list[str]:
    """The median over gRPC, REST and the client."""
    items = item_ids(np.arange(CANDIDATES)).tolist()
    users = [{"user_id": user, "network": "wifi"} for user in user_ids(np.arange(20)).tolist()]
    with rankloom_serve(folder, 60) as server, Client(server.address, "feed") as client:
        description = client.describe()
        tensors = [Rank(user, None, items, None).encode(description).tensors for user in users]
        interfaces = [*wire_calls(server, "feed", "rank", tensors).values()]
        interfaces.append([partial(client.rank, user=user, items=items) for user in users])
        return [f"{np.median(latencies(calls, 1, SECONDS)) * 1e3:.2f}" for calls in interfaces]


def measure(data: Path, overrides: list[str]) -> list[object]:
    with tempfile.TemporaryDirectory() as work:
        model, flags = Path(work, "serving/feed"), set_flags(COMMON + overrides)
        train = timed(*RANKLOOM, "train", CONFIG, "--data", data, "--workdir", work, *flags)
        predict = timed(
            *RANKLOOM, "predict", model, data / "log_*", "--output", f"{work}/s.parquet"
        )
        seconds = [train.seconds, train.steps["evaluate"], predict.seconds]
        return [train.rows_per_second, *(f"{s:.1f}" for s in seconds), *ranking_ms(model)]


@click.command(help=__doc__)
@click.argument("only", nargs=-1, type=click.Choice(CASES))
def main(only: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        write_feed(data, DAYS, USERS, seed=0)
        say(f"Seconds of each command, and p50 ms of ranking {CANDIDATES} candidates.")
        show_table(
            ["model", "rows/s", "train", "evaluate", "predict", "gRPC", "REST", "client"],
            [[name, *measure(data, CASES[name])] for name in only or CASES],
        )
        flags = set_flags([*COMMON, "model.type=ple"])
        compare = timed(*RANKLOOM, "compare", CONFIG, "--data", data, "--workdir", folder, *flags)
        say(f"compare, 5 models × 3 seeds: {compare.seconds:.1f} s, {compare.peak_mb:,} MB")


if __name__ == "__main__":
    main()
