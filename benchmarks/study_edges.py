"""DBMTL against ESMM and PLE on KuaiRand, with its edges causal, reversed and absent."""

from pathlib import Path

import click

from benchmarks.studies.common import compared, data_option, seeds_option, study
from rankloom.cli.commands.options import workdir_option
from rankloom.console import show_table

UNLINKED = ["tasks.like.parents=[]", "tasks.watch.parents=[]"]
VARIANTS = {
    "reversed": [*UNLINKED, "tasks.click.parents=[like, watch]"],
    "no edges": UNLINKED,
    "over ple": ["model.bottom=ple"],
}


@click.command(help=__doc__)
@data_option
@workdir_option
@seeds_option
def main(data: Path, workdir: Path, seeds: int) -> None:
    variants = [(name, setting) for name, settings in VARIANTS.items() for setting in settings]
    comparison = compared(
        study("edges.yaml", data, workdir), ["esmm", "ple", "dbmtl"], seeds, variants
    )
    for task, result in comparison.models["dbmtl"].tasks.items():
        show_table(
            [f"{task}: dbmtl over", "gain", ""],
            [[name, comparison.gain_text(task, g), g.finding] for name, g in result.gains.items()],
        )


if __name__ == "__main__":
    main()
