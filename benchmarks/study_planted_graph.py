"""Graph search on simulated tasks whose true graph is known."""

from pathlib import Path

import click

from benchmarks.studies.common import compared, save_rows, study
from rankloom.cli.commands.options import workdir_option
from rankloom.console import show_table
from rankloom.experiments.graphs import graph_of
from rankloom.experiments.search import search_graph
from rankloom.simulation.tasks import planted_tasks

PLANTED = {"a": [], "b": ["a"], "c": [], "d": ["c"]}
REVERSED = {"a": ["b"], "b": [], "c": ["d"], "d": []}
ROWS = 100_000


@click.command(help=__doc__)
@workdir_option
@click.option("--seeds", default=5, show_default=True)
@click.option("--budget", default=120, show_default=True)
def main(workdir: Path, seeds: int, budget: int) -> None:
    features, labels = planted_tasks(PLANTED, ROWS)
    columns = {f"y{task}": values for task, values in labels.items()}
    run = study(
        "planted.yaml", save_rows(workdir / "simulated" / "planted", features, columns), workdir
    )
    result, _ = search_graph(run, ["greedy", "local"], budget, seeds)
    result.show()

    found = {name: result.finalists[name].parents for name in ("greedy", "local")}
    truth, rows = graph_of(PLANTED), []
    for name, parents in found.items():
        graph = graph_of(parents)
        right, backward = len(graph & truth), len(graph & graph_of(REVERSED))
        rows.append([name, f"{right} of {len(truth)}", backward, len(graph) - right - backward])
    show_table(["search", "planted edges", "reversed", "others"], rows)

    # The search never saw the test rows.
    graphs = {"planted": PLANTED, "reversed": REVERSED} | found
    variants = [(n, f"tasks.{t}.parents={p}") for n, g in graphs.items() for t, p in g.items()]
    comparison = compared(run, ["dbmtl"], seeds, variants)
    show_table(
        ["AUC over no edges", *PLANTED],
        [
            [
                name,
                *(comparison.gain_text(t, comparison.of(t)[name].gains["dbmtl"]) for t in PLANTED),
            ]
            for name in graphs
        ],
    )


if __name__ == "__main__":
    main()
