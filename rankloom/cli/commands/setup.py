"""`rankloom init`, `check` and `schema`: from files to a config that works."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rankloom.cli.commands.options import read_option, takes_run
from rankloom.errors import InputError

if TYPE_CHECKING:
    from rankloom.artifacts.run import Run


@click.command()
@click.argument("logs", nargs=-1, required=True)
@click.option(
    "--output", "-o", type=click.Path(path_type=Path, dir_okay=False), help="Default: print it."
)
@click.option("--name", default="ranker", show_default=True, help="The model's name.")
@read_option
def init(logs: tuple[str, ...], output: Path | None, name: str, overrides: tuple[str, ...]) -> None:
    """Draft a config from LOGS: files, folders or globs. Side tables may be among them."""
    from rankloom.config.data import Read
    from rankloom.config.loading import override_read
    from rankloom.drafting.guesses import guess
    from rankloom.drafting.samples import sample_files
    from rankloom.drafting.writer import draft_yaml

    if output and output.exists():
        raise InputError(f"{output} exists already. Remove it, or choose another --output.")
    read = override_read(Read(), overrides)
    samples = sample_files(logs, read)
    text = draft_yaml(name, guess(samples[0], samples[1:]), samples, read)
    if output:
        output.write_text(text, encoding="utf-8")
        click.echo(f"Wrote {output}. Read it through, then: rankloom run {output}")
    else:
        click.echo(text, nl=False)


@click.command()
@takes_run
def check(run: "Run") -> None:
    """Check the config, and try its columns, SQL and labels on a sample of the logs."""
    from rankloom.cli.check import check_sample

    check_sample(run)


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from rankloom.config.root import Config

    click.echo(json.dumps(Config.model_json_schema(), indent=1))
