"""The arguments that every command on a config shares."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

DEFAULT_WORKDIR = Path("work")
workdir_option = click.option(
    "--workdir",
    type=click.Path(path_type=Path, file_okay=False),
    default=DEFAULT_WORKDIR,
    show_default=True,
    help="Where runs keep their files and, by default, push.",
)
set_option = click.option(
    "--set", "overrides", multiple=True, metavar="KEY.PATH=VALUE", help="Overrides the config."
)


read_option = click.option(
    "--set", "overrides", multiple=True, metavar="data.read.KEY=VALUE", help="How to read LOGS."
)


def takes_run(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command one `Run` in place of CONFIG, --data, --workdir, --date and --set."""

    @click.argument("config", type=click.Path(path_type=Path))
    @click.option("--data", metavar="DIR", help="What the config's paths are relative to.")
    @workdir_option
    @click.option(
        "--date", metavar="WHEN", help="The last day or period: YYYY-MM-DD[THH:MM] or yesterday."
    )
    @set_option
    @functools.wraps(command)
    def with_run(
        config: Path,
        data: str | None,
        workdir: Path,
        date: str | None,
        overrides: tuple[str, ...],
        **others: Any,
    ) -> None:
        from rankloom.config.loading import load_config

        settings = load_config(config, overrides)

        from rankloom.artifacts.run import Run

        command(Run.of(settings, data or config.parent, workdir, date), **others)

    return with_run
