"""Whether any task loses by sharing: default PLE and DBMTL on KuaiRand, with no history."""

from pathlib import Path

import click

from benchmarks.studies.common import compared, data_option, seeds_option, study
from rankloom.cli.commands.options import workdir_option
from rankloom.console import show_table


@click.command(help=__doc__)
@data_option
@workdir_option
@seeds_option
def main(data: Path, workdir: Path, seeds: int) -> None:
    run = study("sharing.yaml", data, workdir, pinned=())
    tasks, variants = run.config.tasks, [("ple's network", "model.linear=false")]
    for task in tasks:
        # With no weight on the others, training stops at this task's own best epoch.
        settings = [f"tasks.{other}.weight=0" for other in tasks if other != task]
        settings += ["model.type=single_task", "model.linear=false"]
        variants += [(f"{task} alone", setting) for setting in settings]
    comparison = compared(run, ["ple", "dbmtl"], seeds, variants)
    for task in tasks:
        results, rivals = comparison.of(task), (f"{task} alone", "linear", "single_task")
        show_table(
            [f"{task}: gain over", *rivals],
            [
                [name, *(comparison.gain_text(task, results[name].gains[x]) for x in rivals)]
                for name in ("ple", "dbmtl")
            ],
        )


if __name__ == "__main__":
    main()
