"""`rankloom simulate`."""

from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--days", type=click.IntRange(1, 3650), default=7, show_default=True)
@click.option("--users", type=click.IntRange(1, 200_000), default=1000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--candidates", is_flag=True, help="Also log the candidates that were not shown.")
@click.option(
    "--setting",
    default="default",
    help="How the users behave: default, tolerant, restless or six_channels.",
)
def simulate(
    folder: Path, days: int, users: int, seed: int, candidates: bool, setting: str
) -> None:
    """Write a simulated feed's logs and tables to FOLDER, for examples/feed.yaml."""
    from rankloom.console import say
    from rankloom.errors import InputError, suggestion
    from rankloom.simulation.feed import write_feed
    from rankloom.simulation.world import SETTINGS

    if setting not in SETTINGS:
        raise InputError(f"--setting {setting!r} is not known.{suggestion(setting, SETTINGS)}")
    # The files have everyday names, and days left from another seed would not fit the new tables.
    for pattern in ("users.csv", "items.csv", "log_*.csv"):
        if existing := next(folder.glob(pattern), None):
            raise InputError(f"{existing} already exists. Remove it or name another folder.")
    write_feed(folder, days, users, seed, candidates, SETTINGS[setting])
    say(f"Wrote {days} days of simulated logs for {users:,} users to {folder}")
