"""How a run ended."""

from typing import Literal

from rankloom.artifacts.identity import Identity
from rankloom.artifacts.records import Record
from rankloom.artifacts.store import Store
from rankloom.artifacts.verdict import Verdict
from rankloom.console import say

RunStatus = Literal["pushed", "up to date", "backfill", "held back", "withdrawn"]


class Outcome(Record):
    file_name = "outcome.json"

    status: RunStatus
    message: str
    version: int | None
    """The live version, once the run is over."""
    verdict: Verdict | None = None
    is_about_weights: bool = False
    """Whether it was held back for the model alone, with nothing found against rows or tables."""

    @property
    def is_refusal(self) -> bool:
        return self.status in ("held back", "withdrawn")

    def show(self) -> None:
        say(self.message, "bold red" if self.is_refusal else "bold green")


def known_outcome(store: Store, identity: Identity) -> Outcome | None:
    """For a run whose result is a live or withdrawn version already."""
    live = store.live()
    is_same = live and live.is_result_of(identity)
    if live and is_same and live.version == store.live_version() and not store.damage(live.version):
        message = f"Up to date: {store.url}/{live.version} is this model."
        return Outcome(status="up to date", message=message, version=live.version)
    for manifest in store.withdrawn():
        if manifest.is_result_of(identity):
            message = (
                f"Not pushed: this model was rolled back as version {manifest.version}. New data "
                "or a changed config will give another."
            )
            return Outcome(status="withdrawn", message=message, version=store.live_version())
    return None


def pushed(store: Store, version: int) -> Outcome:
    return Outcome(status="pushed", message=f"Pushed {store.url}/{version}", version=version)
