"""The PLE paper's Census table: single-task, MMoE and PLE on income and marital status."""

from pathlib import Path

import click

from benchmarks.studies.common import compared, data_option, seeds_option, study
from rankloom.cli.commands.options import workdir_option

EXAMPLE = Path(__file__).parents[1] / "examples" / "census.yaml"
SETTINGS = [
    # The example's tuning is left out.
    "features.user.capital_gains=number",
    "features.user.capital_losses=number",
    "model={embedding_dim: 8, expert_units: [64], tower_units: [32], levels: 2, dropout: 0.1}",
    "training={epochs: 6, patience: 2, batch_size: 1024, learning_rate: 0.002}",
]


@click.command(help=__doc__)
@data_option
@workdir_option
@seeds_option
def main(data: Path, workdir: Path, seeds: int) -> None:
    compared(study(EXAMPLE, data, workdir, SETTINGS), ["mmoe", "ple"], seeds)


if __name__ == "__main__":
    main()
