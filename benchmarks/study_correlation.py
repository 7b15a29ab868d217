"""The PLE paper's task-correlation study, on simulated rows: fewer, and with fewer features."""

from pathlib import Path

import click

from benchmarks.studies.common import (
    compared,
    plot_option,
    save_plot,
    save_rows,
    seeds_option,
    study,
)
from rankloom.cli.commands.options import workdir_option
from rankloom.console import show_table
from rankloom.experiments.contenders import BASELINE
from rankloom.pipeline.report.charts import Chart, Series
from rankloom.simulation.tasks import correlated_tasks

CORRELATIONS = (0.2, 0.4, 0.5, 0.75, 1.0)
MODELS = ("shared_bottom", "mmoe", "ple")


@click.command(help=__doc__)
@workdir_option
@seeds_option
@plot_option
@click.option("--rows", default=35_000, show_default=True, help="The paper has 1,400,000.")
@click.option("--dim", default=64, show_default=True, help="The paper has 512.")
def main(workdir: Path, seeds: int, plot: Path | None, rows: int, dim: int) -> None:
    found = {}
    for p in CORRELATIONS:
        features, labels = correlated_tasks(p, rows, dim)
        folder = workdir / "simulated" / f"correlation-{p}-{rows}-{dim}"
        save_rows(folder, features, {"y1": labels[:, 0], "y2": labels[:, 1]})
        run = study("correlation.yaml", folder, workdir, [f"features.context.x.length={dim}"])
        found[p] = compared(run, MODELS, seeds)

    table = []
    for p, comparison in found.items():
        for task in comparison.metrics:
            single, *others = map(comparison.of(task).get, [BASELINE, *MODELS])
            gains = [comparison.gain_text(task, result.gain) for result in others]
            table.append([f"{p} {task}", comparison.number(task, single.mean), *gains])
    show_table(["MTL gain", "single MSE", *MODELS], table)
    if plot:
        series = [
            Series(
                name,
                [
                    (p, sum(task.gain.value for task in c.models[name].tasks.values()) / 2)
                    for p, c in found.items()
                ],
            )
            for name in MODELS
        ]
        label = "MTL gain in MSE, mean of both tasks"
        save_plot(
            Chart("Task correlation", "correlation", label, series, width=530, height=300), plot
        )


if __name__ == "__main__":
    main()
