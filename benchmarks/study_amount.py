"""`kind: amount` against `regression`, on KuaiRand's raw watch time, which is 0 for many rows."""

import tempfile
from pathlib import Path

import click
import pandas as pd
from scipy.stats import spearmanr

from benchmarks.studies.common import data_option, seeds_option
from rankloom import api
from rankloom.cli.main import tune_tensorflow
from rankloom.console import console, show_table

CONFIG = Path(__file__).with_name("studies") / "sharing.yaml"
TEST_DAYS = 2


def measured(data, rows, kind, seed):
    watch = f"{{kind: {kind}, label: play_time_ms / 1000}}"
    overrides = [f"tasks={{click: {{label: is_click}}, watch: {watch}}}", f"training.seed={seed}"]
    with tempfile.TemporaryDirectory() as work, console.capture():
        result = api.train(CONFIG, data=data, workdir=work, overrides=overrides)
        predicted, seconds = result.load().score(rows).watch, rows.play_time_ms / 1000
    return {
        "Spearman": spearmanr(predicted, seconds).statistic,
        "predicted over observed": predicted.mean() / seconds.mean(),
        "share at 0": (predicted == 0).mean(),
        "click AUC": result.metrics.auc["click"],
    }


@click.command(help=__doc__)
@data_option
@seeds_option
def main(data: Path, seeds: int) -> None:
    tune_tensorflow()
    rows = pd.concat(map(pd.read_csv, data.glob("log_standard_*")), ignore_index=True)
    rows, table = rows[rows.date.isin(sorted(rows.date.unique())[-TEST_DAYS:])], []
    for kind in ("amount", "regression"):
        found = pd.DataFrame([measured(data, rows, kind, seed) for seed in range(seeds)])
        table.append([kind, *(f"{x.mean():.4f} ± {x.std():.4f}" for _, x in found.items())])
    show_table(["kind", *found], table)


if __name__ == "__main__":
    main()
