"""The PLE paper's seesaw experiment, on KuaiRand: view-through against completion."""

from pathlib import Path

import click

from benchmarks.studies.common import (
    compared,
    data_option,
    plot_option,
    save_plot,
    seeds_option,
    study,
)
from rankloom.cli.commands.options import workdir_option
from rankloom.experiments.report import seesaw_charts


@click.command(help=__doc__)
@data_option
@workdir_option
@seeds_option
@plot_option
def main(data: Path, workdir: Path, seeds: int, plot: Path | None) -> None:
    comparison = compared(study("seesaw.yaml", data, workdir), ["all"], seeds)
    if plot:
        save_plot(next(seesaw_charts(comparison)), plot)


if __name__ == "__main__":
    main()
