"""examples/feed.yaml through the pipeline and a real server: `recommend` beside `rank`.

Gives the time of a call with 600 candidates, and the simulated clicks on the next day's lists.
"""

import contextlib
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.serving_speed import latencies, wire_calls
from rankloom.console import say, show_table
from rankloom.serving import Client
from rankloom.serving.questions import Rank, Recommend
from rankloom.simulation.feed import item_ids, networks, user_ids, write_feed
from rankloom.simulation.world import World
from tests.serving.servers import RANKLOOM, Server, rankloom_serve

DAYS, USERS, SEED, ROUNDS, JUDGED_REQUESTS = 7, 1000, 100, 10, 1000


def train(folder: Path, model: str) -> Path:
    options = [
        "--data",
        folder / "data",
        "--workdir",
        folder / model,
        "--set",
        f"model.type={model}",
    ]
    if not (folder / model / "serving").exists():
        subprocess.run([*RANKLOOM, "train", "examples/feed.yaml", *options], check=True)
    return folder / model / "serving" / "feed"


def show_speed(servers: dict[str, Server], world: World, seconds: float) -> None:
    items = item_ids(np.arange(len(world.channel))).tolist()
    users = [{"user_id": user, "network": "wifi"} for user in user_ids(np.arange(20)).tolist()]
    contenders = {}
    for model, call in (("hrl_rec", "rank"), ("hrl_rec", "recommend"), ("ple", "rank")):
        client = Client(servers[model].address, "feed")
        questions = [
            Rank(user, None, items, None)
            if call == "rank"
            else Recommend(user, None, items, 0.1, None)
            for user in users
        ]
        tensors = [question.encode(client.describe()).tensors for question in questions]
        options = {"top": 10} if call == "rank" else {"epsilon": 0.1}
        contenders["gRPC", model, call] = wire_calls(servers[model], "feed", call, tensors)["gRPC"]
        contenders["client", model, call] = [
            partial(getattr(client, call), user=user, items=items, **options) for user in users
        ]
    taken: dict[tuple, list[float]] = {key: [] for key in sorted(contenders)}
    for _ in range(ROUNDS):
        for key, calls in contenders.items():
            taken[key] += latencies(calls, 1, seconds / ROUNDS)
    rows = []
    for key, times in taken.items():
        p50, p99 = np.percentile(times, [50, 99]) * 1e3
        ratio = np.median(times) / np.median(taken[key[0], "hrl_rec", "rank"])
        rows.append([" ".join(key), f"{p50:.2f}", f"{p99:.2f}", f"{ratio:.2f}"])
    show_table([f"{len(items)} candidates", "p50 ms", "p99 ms", "p50 over HRL-Rec's rank"], rows)


def show_clicks(servers: dict[str, Server], world: World) -> None:
    requests = world.requests(DAYS)
    requests = requests._make([DAYS, *(values[:JUDGED_REQUESTS] for values in requests[1:])])
    asked = zip(
        user_ids(requests.user), networks(requests), item_ids(requests.candidates), strict=True
    )
    asked = [
        {"user": {"user_id": u, "network": n}, "items": items.tolist()} for u, n, items in asked
    ]
    calls = {
        "hrl_rec": Client(servers["hrl_rec"].address, "feed").recommend,
        "ple": partial(Client(servers["ple"].address, "feed").rank, top=10),
    }
    for model, call in calls.items():
        slots = np.array([[item.index for item in call(**request).items] for request in asked])
        clicks = world.expected_clicks(requests, requests.items(slots)).mean()
        say(f"{model}: {clicks:.3f} simulated clicks per list, over {len(slots):,} served lists")


@click.command(help=__doc__)
@click.option("--seconds", default=2.0, help="For each contender.")
@click.option("--keep", type=click.Path(path_type=Path), help="Keep and reuse the models here.")
def main(seconds: float, keep: Path | None) -> None:
    with contextlib.ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_feed(folder / "data", DAYS, USERS, SEED)
        exports = {model: train(folder, model) for model in ("hrl_rec", "ple")}
        servers = {m: stack.enter_context(rankloom_serve(path, 60)) for m, path in exports.items()}
        show_speed(servers, World(USERS, SEED), seconds)
        show_clicks(servers, World(USERS, SEED))


if __name__ == "__main__":
    main()
