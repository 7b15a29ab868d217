"""`rankloom compare` and `rankloom search-graph`. Neither pushes a model."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rankloom.cli.commands.options import takes_run
from rankloom.errors import InputError

if TYPE_CHECKING:
    from rankloom.artifacts.run import Run

MAX_SEEDS = 100
SEARCHES = ("greedy", "local")


@click.command("compare")
@takes_run
@click.option(
    "--models",
    default="",
    metavar="TYPE,...",
    help="Model types, or `all`. Default: the config's, shared_bottom, mmoe, ple and dbmtl.",
)
@click.option(
    "--variant",
    "variants",
    type=(str, str),
    multiple=True,
    metavar="NAME KEY.PATH=VALUE",
    help="Adds the config with one change. Repeat a name for more changes.",
)
@click.option("--seeds", type=click.IntRange(1, MAX_SEEDS), default=3, show_default=True)
@click.option(
    "--on",
    "split",
    type=click.Choice(["test", "validation"]),
    default="test",
    show_default=True,
    help="The rows to judge on. Use validation while you tune.",
)
@click.option(
    "--output",
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder for the JSON and the report. Default: in the work folder.",
)
def compare(
    run: "Run",
    models: str,
    variants: tuple[tuple[str, str], ...],
    seeds: int,
    split: str,
    output: Path | None,
) -> None:
    """Compare models with single_task, over several seeds. Run it again to resume."""
    from rankloom.experiments.contenders import contenders

    configs = contenders(run.config, models.replace(",", " ").split(), variants)

    from rankloom.console import say
    from rankloom.experiments import compare as experiment

    comparison, folder = experiment.compare(run, configs, seeds, split, output)
    comparison.show()
    say(f"Wrote {folder / experiment.REPORT}, and {comparison.file_name} beside it.")


@click.command("search-graph")
@takes_run
@click.option("--method", type=click.Choice([*SEARCHES, "both"]), default="both", show_default=True)
@click.option("--budget", default=60, show_default=True, help="The most models to train.")
@click.option(
    "--seeds",
    type=click.IntRange(2, MAX_SEEDS),
    default=3,
    show_default=True,
    help="How many trainings test each change.",
)
def search_graph(run: "Run", method: str, budget: int, seeds: int) -> None:
    """Search for DBMTL's graph of tasks on the validation rows. Run it again to resume."""
    methods = SEARCHES if method == "both" else (method,)
    if len(run.config.tasks) < 2:
        raise InputError("tasks: a graph needs at least two tasks.")
    # The config's own graph, and for each search its start and one change, picked and tested.
    if budget < (least := seeds + len(methods) * (2 * seeds + 1)):
        raise InputError(f"--budget must be at least {least} with {seeds} seeds, got {budget}.")

    from rankloom.console import say
    from rankloom.experiments import search

    result, folder = search.search_graph(run, methods, budget, seeds)
    result.show()
    say(f"Wrote {folder / result.file_name}\n")
    say(f"# Paste over these two sections of the config.\n{result.as_yaml(run.config)}")
