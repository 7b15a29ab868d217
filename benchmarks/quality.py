"""Test AUC of the shipped example configs, from the exported models, over several seeds."""

import tempfile
from pathlib import Path

import click
import numpy as np

from rankloom.artifacts.run import Run
from rankloom.artifacts.verdict import Verdict
from rankloom.config.loading import load_config
from rankloom.console import console, show_table
from rankloom.pipeline.direct import Folders, run_directly
from rankloom.pipeline.steps import STEPS

EXAMPLES = Path(__file__).parents[1] / "examples"
DATA_SETS = ("kuairand", "census")


def aucs_by_task(name: str, data: Path, overrides: list[str], seeds: int) -> dict[str, list[float]]:
    aucs: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as workdir, console.capture():
        for seed in range(seeds):
            config = load_config(EXAMPLES / f"{name}.yaml", [*overrides, f"training.seed={seed}"])
            folders: Folders = {}
            # Nothing is pushed, so no seed starts warm from another.
            steps = [step for step in STEPS if step.name != "push"]
            run_directly(Run.of(config, data / name, Path(workdir)), folders, steps)
            for task, metrics in Verdict.load(folders["evaluate"]).metrics.items():
                if metrics.auc is not None:
                    aucs.setdefault(task, []).append(metrics.auc)
    return aucs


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
        show_table(
            [name, "mean AUC", "std", "least", "most"],
            [
                [task, np.mean(aucs), np.std(aucs, ddof=1), min(aucs), max(aucs)]
                for task, aucs in aucs_by_task(name, data, overrides, seeds).items()
            ],
        )


if __name__ == "__main__":
    main()
