"""Test AUC of the shipped example configs, from the exported models, over several seeds."""

import contextlib
import io
import statistics
import tempfile
from pathlib import Path

import click

from rankloom import api

EXAMPLES = Path(__file__).parents[1] / "examples"
DATA_SETS = ("kuairand", "census")


def rankloom_aucs(config: Path, data: Path, overrides: list[str], seed: int) -> dict:
    """By binary task. The work folder is new, so no seed starts warm from another."""
    overrides = [*overrides, f"training.seed={seed}"]
    with tempfile.TemporaryDirectory() as workdir, contextlib.redirect_stdout(io.StringIO()):
        result = api.train(config, data=data, workdir=workdir, overrides=overrides)
    return result.metrics.auc.dropna().to_dict()


def show(label: str, aucs_by_seed: list[dict]) -> None:
    by_task = {task: [aucs[task] for aucs in aucs_by_seed] for task in aucs_by_seed[0]}
    cells = [
        f"{task} {statistics.mean(aucs):.4f} ± {statistics.stdev(aucs):.4f}"
        for task, aucs in by_task.items()
    ]
    print(f"{label:<16}{', '.join(cells)}", flush=True)


@click.command(help=__doc__)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="The folder that holds kuairand/ and census/.",
)
@click.option("--only", "names", type=click.Choice(DATA_SETS), multiple=True, default=DATA_SETS)
@click.option("--set", "overrides", multiple=True, help="key.path=value, as for `rankloom train`.")
@click.option("--seeds", type=click.IntRange(2), default=3)
def main(data: Path, names: list[str], overrides: list[str], seeds: int) -> None:
    for name in names:
        config = EXAMPLES / f"{name}.yaml"
        show(name, [rankloom_aucs(config, data / name, overrides, seed) for seed in range(seeds)])


if __name__ == "__main__":
    main()
