"""Test AUC of examples/kuairand_hourly.yaml, over several seeds."""

import tempfile
from pathlib import Path

import click
import pandas as pd

from benchmarks.soak.feeds import EXAMPLES
from rankloom import api
from rankloom.cli.commands.options import set_option
from rankloom.console import console, say, show_table


def aucs_by_task(data, overrides):
    # In a new work folder, no seed starts warm from another.
    with tempfile.TemporaryDirectory() as work, console.capture():
        config = EXAMPLES / "kuairand_hourly.yaml"
        result = api.train(config, data=data, workdir=work, overrides=overrides)
    if result.outcome.status != "pushed":
        raise SystemExit(result.outcome.message)
    return result.metrics.auc.dropna()


@click.command(help=__doc__)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="The folder that holds KuaiRand-Pure's files.",
)
@click.option("--seeds", type=click.IntRange(1), default=3)
@set_option
def kuairand(data, seeds, overrides):
    found = []
    for seed in range(seeds):
        found.append(aucs_by_task(data, [*overrides, f"training.seed={seed}"]))
        say(f"seed {seed}: " + ", ".join(f"{task} {auc:.4f}" for task, auc in found[-1].items()))
    show_table(
        ["KuaiRand, hourly", "mean AUC", "std", "least", "most"],
        [[task, x.mean(), x.std(), x.min(), x.max()] for task, x in pd.DataFrame(found).items()],
    )
