"""Small simulated logs with a known signal, and ways to run steps over them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from ruamel.yaml import YAML

from rankloom.artifacts.run import Run
from rankloom.config.loading import parse_config
from rankloom.data.parts import SPLITS, list_parts, read_part
from rankloom.pipeline.direct import run_directly
from rankloom.pipeline.launch import launch
from rankloom.pipeline.steps import STEPS

ROOT = Path(__file__).parents[1]
RANKLOOM = [sys.executable, "-m", "rankloom"]
ITEMS, USERS = 40, 60
SETTINGS = {
    "name": "toy",
    "data": {
        "logs": "log_*",
        "time": "time",
        "user": "user",
        "item": "item",
        "tables": {"items": {"path": "items.csv", "key": "item"}},
    },
    "features": {
        "user": {"user": "id"},
        "context": {"tab": "id"},
        "item": {"item": "id", "author": "id", "length": "number", "tags": "tags"},
    },
    "tasks": {
        "click": {"label": "click"},
        "like": {"label": "liked", "space": "click = 1", "parents": ["click"]},
    },
    "model": {"type": "cgc", "embedding_dim": 4, "expert_units": [16], "tower_units": [8]},
    "training": {"epochs": 3},
}


def public_data(name):
    folder = ROOT.parent / "shared" / "data" / name
    if not folder.exists():
        pytest.skip(f"the public data set is not in {folder}")
    return folder


def items():
    number = np.arange(ITEMS)
    tags = [f"t{n % 3},u{n % 5}" for n in number]
    return pd.DataFrame(
        {"item": number, "author": number % 7, "length": 10.5 + number, "tags": tags}
    )


def day(number, rows=800):
    """Rows of 2026-01-`number`."""
    random = np.random.default_rng(number)
    user, item, tab = (random.integers(size, size=rows) for size in (USERS, ITEMS, 3))
    appeal = 1.5 * np.sin(item) + 0.7 * (tab - 1) + 0.5 * np.cos(user)
    click = random.random(rows) < 1 / (1 + np.exp(-appeal))
    seconds = np.sort(random.integers(86_400, size=rows))
    return pd.DataFrame(
        {
            "time": pd.Timestamp(2026, 1, number) + pd.to_timedelta(seconds, "s"),
            "user": user,
            "item": item,
            "tab": tab,
            "click": click.astype(int),
            "liked": (click & (random.random(rows) < 0.2 + 0.5 * (item % 2))).astype(int),
            "watched": click * random.gamma(2, 1 + item / 10).round(2),
        }
    )


def shuffled(rows):
    order = np.random.default_rng(0).permutation(len(rows))
    return rows.assign(**{n: rows[n].to_numpy()[order] for n in ("click", "liked", "watched")})


def save_day(folder, number, rows=None):
    (day(number) if rows is None else rows).to_csv(folder / f"log_{number:02}.csv", index=False)


def save_logs(folder, days=5):
    """The logs, the item table and config.yaml."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1, days + 1):
        save_day(folder, number)
    items().to_csv(folder / "items.csv", index=False)
    YAML().dump(SETTINGS, folder / "config.yaml")
    return folder


def make_run(folder, *overrides, settings=SETTINGS, date=None):
    return Run.of(parse_config(settings, overrides), folder, folder / "work", date)


def run_until(last, run):
    folders = {}
    run_directly(run, folders, STEPS[: [step.name for step in STEPS].index(last) + 1])
    return folders


def train(folder, *overrides, **options):
    return launch(make_run(folder, *overrides, **options), run_directly)


def rows_of(*folders, splits=SPLITS):
    parts = [read_part(part, *folders) for part in list_parts(folders[0], splits)]
    return pa.concat_tables(parts).to_pandas()


def command(*arguments, env=None, **options):
    return subprocess.run(
        [*RANKLOOM, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=400,
        env=os.environ | (env or {}),
        check=False,
        **options,
    )
