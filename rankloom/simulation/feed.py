"""Writes a simulated feed as the files that a real one would leave: daily logs and two tables."""

import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from rankloom.simulation.policies import Served, logging_policy
from rankloom.simulation.world import (
    AGE_BANDS,
    CHANNELS,
    REGIONS,
    SETTINGS,
    TOPICS,
    Feedback,
    Requests,
    Settings,
    World,
)

START = datetime.date(2026, 1, 1)


def write_feed(
    folder: Path,
    days: int = 7,
    users: int = 1000,
    seed: int = 0,
    candidates: bool = False,
    settings: Settings = SETTINGS["default"],
    first_day: int = 0,
) -> list[Path]:
    """Writes users.csv, items.csv and a log_DATE.csv a day, and returns the logs' paths.

    With `candidates`, the logs also hold those that were not shown. A day's log depends only on
    its number, so a later call can add days from `first_day` on.
    """
    world = World(users, seed, settings)
    write_tables(folder, world)
    paths = []
    for day in range(first_day, first_day + days):
        requests, random = world.requests(day), np.random.default_rng([seed, 3, day])
        served = logging_policy(world, requests, random)
        feedback = world.respond(requests, requests.items(served.slots), random)
        paths.append(write_log(folder, requests, served, feedback, candidates))
    return paths


def write_tables(folder: Path, world: World) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    users = {
        "user_id": user_ids(np.arange(world.users)),
        "age_band": np.take(AGE_BANDS, world.age_band),
        "region": np.take(REGIONS, world.region),
        "tenure_days": world.tenure_days,
    }
    items = {
        "item_id": item_ids(np.arange(len(world.channel))),
        "channel": np.take(CHANNELS, world.channel),
        "tags": [
            TOPICS[topic] + (f",{TOPICS[second]}" if second >= 0 else "")
            for topic, second in zip(world.topic, world.second_topic, strict=True)
        ],
        "length_s": world.length_s,
    }
    pyarrow.csv.write_csv(pa.table(users), folder / "users.csv")
    pyarrow.csv.write_csv(pa.table(items), folder / "items.csv")


def write_log(
    folder: Path, requests: Requests, served: Served, feedback: Feedback, candidates: bool = False
) -> Path:
    path = folder / f"log_{START + datetime.timedelta(requests.day)}.csv"
    pyarrow.csv.write_csv(log_table(requests, served, feedback, candidates), path)
    return path


def log_table(requests: Requests, served: Served, feedback: Feedback, candidates: bool) -> pa.Table:
    """One row per item that the user saw, and with `candidates` one for each of the others."""
    length = served.slots.shape[1]
    slot_of = np.full(requests.candidates.shape, length)
    np.put_along_axis(slot_of, served.slots, np.where(feedback.seen, range(length), length), axis=1)
    order = np.argsort(slot_of, axis=1, kind="stable")
    slot_of = np.take_along_axis(slot_of, order, axis=1)
    request, column = np.nonzero((slot_of < length) | candidates)
    slot = slot_of[request, column]

    def if_shown(values: np.ndarray) -> pa.Array:
        return pa.array(values[request, slot % length], mask=slot == length)

    midnight = np.datetime64(START + datetime.timedelta(requests.day), "s")
    request_ids = np.char.add(f"r{requests.day}-", np.arange(len(requests.user)).astype(str))
    return pa.table(
        {
            "request_id": pa.array(request_ids).take(request),
            "time": midnight + requests.second[request],
            "user_id": pa.array(user_ids(requests.user)).take(request),
            "network": pa.array(networks(requests)).take(request),
            "item_id": item_ids(requests.items(order)[request, column]),
            "position": pa.array(slot, mask=slot == length),
            "propensity": if_shown(served.propensity.astype(np.float32)),
            "click": if_shown(feedback.click.astype(np.int8)),
            "dwell_s": if_shown(feedback.dwell_s),
            "liked": if_shown(feedback.like.astype(np.int8)),
            "shared": if_shown(feedback.share.astype(np.int8)),
        }
    )


def user_ids(users: np.ndarray) -> np.ndarray:
    return np.char.add("u", users.astype(str))


def item_ids(items: np.ndarray) -> np.ndarray:
    return np.char.add("i", items.astype(str))


def networks(requests: Requests) -> np.ndarray:
    return np.where(requests.on_wifi, "wifi", "mobile")
