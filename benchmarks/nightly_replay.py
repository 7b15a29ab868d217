"""Replays KuaiRand a day at a time: warm starts beside training from scratch, and bad days.

python -m benchmarks.nightly_replay --data DIR
"""

import datetime
import shutil
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd

from rankloom import api
from rankloom.artifacts.run import home_of
from rankloom.artifacts.run_history import read_runs
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.cli.main import silence_libraries, tune_tensorflow
from rankloom.console import console, say, show_table

CONFIG = Path(__file__).parents[1] / "examples/kuairand.yaml"
DAYS = [datetime.date(2022, 5, day) for day in range(1, 6)]
OUTCOMES = ["is_click", "is_like", "long_view", "play_time_ms"]


def night(data, work, day, seed, arm, *overrides):
    settings = ["data.split.test_days=1", f"training.seed={seed}", f"release.folder={arm}-{seed}"]
    with console.capture():
        return api.train(
            CONFIG, data=data, workdir=work, date=day, overrides=[*settings, *overrides]
        )


def figures(result, work):
    """Test AUC, validation AUC, and seconds in `fit` and in its training steps alone."""
    if result.outcome.status != "pushed":
        say(f"An ordinary day did not pass, in {result.serving_folder}: {result.outcome.message}")
    home = home_of(Path(work), "kuairand")
    (folder,) = (
        name for name in read_runs(home, last=1)[0].files if name.startswith("steps/train")
    )
    fit = TrainSummary.load(home / folder).fit
    validation = fit.epochs[fit.best_epoch].validation.tasks["click"]["auc"]
    steps = sum(epoch.seconds for epoch in fit.epochs)
    return result.verdict.metrics["click"].auc, validation, fit.seconds, steps


def spoilt_days(data, work):
    def shuffled(rows):
        return rows.assign(
            **{name: rows[name].sample(frac=1, random_state=0).to_numpy() for name in OUTCOMES}
        )

    for name, spoil in {
        "shuffled labels": shuffled,
        "constant tab": lambda rows: rows.assign(tab=1),
    }.items():
        copy = shutil.copytree(data, work / name, copy_function=shutil.copyfile)
        (path,) = copy.glob(f"log_standard_{DAYS[-1]:%Y%m%d}*")
        spoil(pd.read_csv(path)).to_csv(path, index=False)
        result = night(copy, work, DAYS[-1], 0, "warm")
        failed = sorted({check.name for check in result.verdict.checks if check.status == "failed"})
        say(f"A day with {name}: {result.outcome.status} ({', '.join(failed)})")


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=3)
@click.option("--bad-days/--no-bad-days", default=True)
def main(data, seeds, bad_days):
    tune_tensorflow()
    silence_libraries()
    found = np.zeros([len(DAYS) - 1, seeds, 2, 4])
    with tempfile.TemporaryDirectory() as work:
        for seed in range(seeds):
            night(data, work, DAYS[0], seed, "warm")
        for index, day in enumerate(DAYS[1:]):
            if bad_days and day == DAYS[-1]:
                spoilt_days(data, Path(work))
            for seed in range(seeds):
                warm = night(data, work, day, seed, "warm")
                found[index, seed, 0] = figures(warm, work)
                scratch = night(data, work, day, seed, "scratch", "release.warm_starts=0")
                found[index, seed, 1] = figures(scratch, work)
    header = [
        "test day",
        "warm AUC",
        "scratch AUC",
        "validation gap",
        "warm s",
        "scratch s",
        "share",
        "share of steps",
    ]
    rows = []
    for label, (warm, scratch) in [
        *zip(DAYS[1:], found.mean(1), strict=True),
        ("mean", found.mean((0, 1))),
    ]:
        times = [f"{x:.2f}" for x in (warm[2], scratch[2], *(warm[2:] / scratch[2:]))]
        rows.append([label, warm[0], scratch[0], warm[1] - scratch[1], *times])
    show_table(header, rows)
    by_seed = (found[:, :, 0, 0] - found[:, :, 1, 0]).mean(0)
    say(f"Warm minus scratch, by seed: {', '.join(f'{gap:+.4f}' for gap in by_seed)}")


if __name__ == "__main__":
    main()
