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
    help="How the users behave: default, tolerant, restless, six_channels, clickbait or primer. Or "
    "news: short-lived stories, with hourly logs and clicks logged apart.",
)
def simulate(
    folder: Path, days: int, users: int, seed: int, candidates: bool, setting: str
) -> None:
    """Write a simulated feed's logs and tables to FOLDER, for examples/feed.yaml.

    With --setting news, they are for examples/news.yaml.
    """
    from rankloom.console import say
    from rankloom.errors import InputError, suggestion
    from rankloom.simulation.feed import write_feed
    from rankloom.simulation.news import write_news
    from rankloom.simulation.world import SETTINGS

    known = [*SETTINGS, "news"]
    if setting not in known:
        raise InputError(f"--setting {setting!r} is not known.{suggestion(setting, known)}")
    if setting == "news" and candidates:
        raise InputError("--candidates does not apply to --setting news.")
    # The files have everyday names, and days left from another seed would not fit the new tables.
    own = ("impressions", "clicks") if setting == "news" else ("items.csv", "log_*.csv")
    for pattern in ("users.csv", *own):
        if existing := next(folder.glob(pattern), None):
            raise InputError(f"{existing} already exists. Remove it or name another folder.")
    if setting == "news":
        write_news(folder, days, users, seed)
    else:
        write_feed(folder, days, users, seed, candidates, SETTINGS[setting])
    say(f"Wrote {days} days of simulated logs for {users:,} users to {folder}")
