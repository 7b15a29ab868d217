"""What the ledger means for one run: whether it is held back, and which days are outdated."""

from collections.abc import Sequence

from rankloom.artifacts.check import Check, DayHeldBack
from rankloom.artifacts.ledger import Ledger
from rankloom.artifacts.ledger_opening import command
from rankloom.artifacts.run import Run
from rankloom.artifacts.store import Store
from rankloom.data.periods import Period


def held_back(run: Run, ledger: Ledger, days: Sequence[Period], cause: str = "") -> DayHeldBack:
    """Names the days, what is wrong with them, and what to do."""
    reasons, checks = ledger.quarantined(days), []
    for day, reason in reasons.items():
        entry = ledger.days.get(day)
        own = entry.failed if entry and day not in ledger.unreadable else []
        checks += own or [Check.of("quarantine", str(day), True, reason)]
    newest = ledger.days.get(days[-1])
    span = f"{run.calendar.periods_to_normal} {run.calendar.unit}s"
    lasting = f" A change that lasts {span} becomes the normal by itself."
    advice = (
        f"{days[-1]} is in quarantine, and later runs go on without it."
        + lasting * bool(newest and newest.can_last)
        + " Mend its files and run again or, if it is sound, take it in:"
    )
    if any(check.name == "unfinished" for check in (newest.failed if newest else ())):
        advice = f"Run again when all of {days[-1]} is there or, if it is whole, take it in:"
    lines = [
        f"Held back by the gate. {stays_live(Store(run.serving_folder))} {cause}".strip(),
        *(f"  {check}" for check in checks),
        advice,
        f"  {command(run, 'accept', days[-1])}",
    ]
    return DayHeldBack("\n".join(lines), checks, bool(newest and newest.by == "rollback"))


def stays_live(store: Store) -> str:
    version = store.live_version()
    return f"Version {version} stays live." if version else "Nothing is served yet."
