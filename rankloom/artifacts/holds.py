"""What the ledger means for one run: whether it is held back, and which days are outdated."""

import datetime
from collections.abc import Sequence

from rankloom.artifacts.check import Check, DayHeldBack
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.ledger import NIGHTS_TO_NORMAL, Ledger
from rankloom.artifacts.ledger_opening import command
from rankloom.artifacts.run import Run
from rankloom.artifacts.store import Store
from rankloom.components.ingest.split import judged_days
from rankloom.config.root import Config


def held_day(run: Run, ledger: Ledger, data: IngestSummary) -> datetime.date | None:
    """The newest day, if it is in quarantine.

    With no --date, the logs may end in today's first rows or in a stray one. Such a day holds
    nothing back, as long as it is not the only news.
    """
    last, live = data.last_day, Store(run.serving_folder).live()
    if last is None:
        return None
    has_news = live is None or last not in live.data.checksums

    def is_unfinished(day: datetime.date) -> bool:
        failed = {check.name for check in ledger.days[day].failed} if day in ledger.days else set()
        if "future" in failed:  # Someone is watching a first run, and should know.
            return live is not None
        return "volume" in failed and (has_news or (day - last).days > 1)

    newer = [day for day in data.quarantined if day > last]
    return max((day for day in newer if run.date or not is_unfinished(day)), default=None)


def held_back(
    run: Run, ledger: Ledger, days: Sequence[datetime.date], cause: str = ""
) -> DayHeldBack:
    """Names the days, what is wrong with them, and what to do."""
    reasons, checks = ledger.quarantined(days), []
    for day, reason in reasons.items():
        entry = ledger.days.get(day)
        own = entry.failed if entry and day not in ledger.unreadable else []
        checks += own or [Check.of("quarantine", str(day), True, reason)]
    newest = ledger.days.get(days[-1])
    lasting = f" A change that lasts {NIGHTS_TO_NORMAL} days becomes the normal by itself."
    lines = [
        f"Held back by the gate. {stays_live(Store(run.serving_folder))} {cause}".strip(),
        *(f"  {check}" for check in checks),
        f"{days[-1]} is in quarantine, and later nights go on without it."
        + lasting * bool(newest and newest.can_last)
        + " Mend its files and run again or, if it is sound, take it in:",
        f"  {command(run, 'accept', days[-1])}",
    ]
    return DayHeldBack("\n".join(lines), checks, bool(newest and newest.by == "rollback"))


def stays_live(store: Store) -> str:
    version = store.live_version()
    return f"Version {version} stays live." if version else "Nothing is served yet."


def note_normal(config: Config, ledger: Ledger, data: IngestSummary) -> None:
    """Fills in `normal_since`, `has_new_pattern` and `outdated`."""
    if not data.last_day:
        return
    normals = {day: ledger.days[day].normal for day in data.all_days}
    data.normal_since = normals[data.last_day].since
    data.has_new_pattern = len({normal.pattern_since for normal in normals.values()}) > 1
    for task, judged in judged_days(config, data.days).items():
        since = {day: normal.labels_since.get(task) for day, normal in normals.items()}
        outdated = [day for day in since if judged and since[day] != since[judged[-1]]]
        # Until a day of the new pattern is a training day, the old ones are all there is.
        learnable = data.days["train"].keys() - {*outdated, *judged}
        if outdated and any(day < judged[0] for day in learnable):
            data.outdated[task] = [day for day in outdated if day < judged[0]]
