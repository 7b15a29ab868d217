"""The feeds that a soak runs on: each day's clean rows, the side tables and the config."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rankloom.config.loading import read_settings
from rankloom.simulation.feed import write_feed

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Feed:
    settings: dict
    days: dict[datetime.date, pd.DataFrame]
    tables: dict[str, pd.DataFrame]
    first_days: int
    """How many days the first run has."""
    click: str
    request: str


def simulated(folder, nights, seed, users):
    first_days = 7
    paths = write_feed(folder, first_days + nights + 1, users, seed)
    days = {}
    for path in paths:
        rows = pd.read_csv(path)
        # A tenth of the users have the newest app.
        rows["app"] = np.where(rows.user_id.str[1:].astype(int) % 10 == 0, "v2", "v1")
        days[datetime.date.fromisoformat(path.stem[4:])] = rows
    settings = read_settings(EXAMPLES / "demo.yaml")
    settings["data"] |= {"window_days": 21}
    settings["features"]["context"] |= {"app": "id"}
    settings["features"]["item"]["minutes"] = {"type": "number", "sql": "length_s / 60"}
    tables = {name: pd.read_csv(folder / f"{name}.csv") for name in ("users", "items")}
    return Feed(settings, days, tables, first_days, "click", "request_id")


def kuairand(folder, seed):
    """Four fifths of the users, so that each seed has other days to check."""
    settings = read_settings(EXAMPLES / "kuairand.yaml")
    tables = {}
    for name, table in settings["data"]["tables"].items():
        tables[name] = pd.read_csv(next(folder.glob(table["path"])))
        table["path"] = f"{name}.csv"
    users = tables["users"].user_id.sample(frac=0.8, random_state=seed)
    days = {}
    for path in sorted(folder.glob(settings["data"]["logs"])):
        rows = pd.read_csv(path)
        day = datetime.datetime.strptime(str(rows.date[0]), "%Y%m%d").date()
        days[day] = rows[rows.user_id.isin(users)]
    settings["data"] |= {"logs": "log_*.csv", "split": {}}
    return Feed(settings, days, tables, 3, "is_click", "user_id")
