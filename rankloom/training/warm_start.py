"""Decides whether to continue from the live model's judged weights, and on which rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rankloom.artifacts.identity import Identity
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.ledger import Ledger, has_only_late_rows
from rankloom.artifacts.manifest import Manifest
from rankloom.artifacts.space_summary import SpaceSummary
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.config.inputs import rate_names
from rankloom.config.root import Config, digest
from rankloom.data.checksums import find_damage, is_whole_archive
from rankloom.data.periods import Calendar, Period
from rankloom.errors import NewerFormatError
from rankloom.models.extensions import extensions_digest
from rankloom.training.weights import StoredState

REPLAY = 0.5
"""Rows of earlier days that are mixed in, for each new row."""
ADAPT_BELOW = 0.8
"""Training from scratch ends on the days since a lasting change, if they are under this share."""
KEPT_DAYS = 60
_ROUTINE_RESTART = "release.warm_starts is used up"
_OF_WEIGHTS = {"constant", "calibration", "regression", "ranking", "slices", "channel_shares"}


class LiveState(NamedTuple):
    """The live version."""

    manifest: Manifest
    state: Path
    learned: TrainSummary | None
    """None if the state is damaged."""

    @classmethod
    def open(cls, manifest: Manifest, state: Path) -> "LiveState":
        if manifest.has_checksums:
            is_whole = not find_damage(state, thorough=True)
        else:
            is_whole = all(map(is_whole_archive, state.glob("*.npz")))
        try:
            return cls(manifest, state, TrainSummary.load(state) if is_whole else None)
        except NewerFormatError:
            raise
        except (OSError, ValueError):
            return cls(manifest, state, None)


@dataclass(frozen=True)
class Start:
    """Which weights a training begins with, and which days it learns."""

    words: str = "from scratch"
    days: Mapping[Period, str] = field(default_factory=dict)
    """Every day that the weights will have learned from, with a digest of its labels."""
    outdated: Collection[Period] = ()
    """The training days from before a lasting change in the labels."""
    changed_tasks: Collection[str] = ()
    adapts: bool = False
    """Whether the weights have yet to learn that change."""
    has_new_pattern: bool = False
    """Whether the change is in which rows get a label, and not just in how many."""
    rival: "Start | None" = None
    """At a routine restart nothing is wrong with the live weights, so new ones must beat these."""

    # The rest is for warm starts.
    state: StoredState | None = None
    version: int | None = None
    warm_starts: int = 0
    new_days: Sequence[Period] = ()
    old_share: float = 1.0
    """The share of the other days' rows to replay."""
    window_rows: int = 0
    fallback: "Start | None" = None

    @property
    def relearns(self) -> bool:
        return self.adapts and self.has_new_pattern

    def afresh(self, reason: str) -> "Start":
        return replace(self.fallback or self, words=f"from scratch, as {reason}")


FROM_SCRATCH = Start()


def choose_start(
    config: Config,
    data: IngestSummary,
    spaces: SpaceSummary,
    base: LiveState | None,
    ledger: Ledger,
) -> Start:
    days, rows = _label_digests(spaces), data.days["train"]
    outdated = {day for found in data.outdated.values() for day in found} & rows.keys()
    outdated = outdated if outdated < days.keys() else set()
    current = data.rows["train"] - sum(rows[day] for day in outdated)
    scratch = Start(
        days=days,
        outdated=outdated,
        changed_tasks=[task for task, found in data.outdated.items() if found],
        adapts=current < ADAPT_BELOW * data.rows["train"],
        has_new_pattern=data.has_new_pattern,
    )
    if base is None:
        return scratch
    learned, version = base.learned, base.manifest.version
    if learned is None:
        return scratch.afresh(f"version {version} is damaged")
    reason = _obstacle(config, data, days, base.manifest, learned, ledger)
    if reason and reason is not _ROUTINE_RESTART:
        return scratch.afresh(reason)
    # Format 1 counted a key's rows in all, and later formats count them per day.
    totals = [rate_names(config, key)[0] for key in config.history.rates]
    rescaled = totals if learned.format_version == 1 else []
    new_days = [day for day in days if days[day] != learned.days.get(day) and day not in outdated]
    new_rows, is_short = sum(rows[day] for day in new_days), Calendar.of(config.data).per_day > 1
    warm = replace(
        scratch,
        words=f"warm start from version {version}",
        days=_recent(learned.days, min(days)) | days,
        adapts=bool(outdated) and max(learned.days) not in rows.keys() - outdated,
        state=StoredState(base.state, learned.format_version, rescaled),
        version=version,
        warm_starts=1 if reason else learned.warm_starts + 1,
        new_days=new_days or sorted(days.keys() - outdated)[-1 if is_short else 0 :],
        old_share=REPLAY * new_rows / max(current - new_rows, 1),
        window_rows=data.shown("train"),
        fallback=scratch,
    )
    return replace(scratch.afresh(reason), rival=warm) if reason else warm


def _recent(days: Mapping[Period, str], first: Period) -> dict[Period, str]:
    """What was learned long before the window is forgotten, so that the record stays bounded."""
    return {day: labels for day, labels in days.items() if first.day.since(day.day) < KEPT_DAYS}


def _label_digests(spaces: SpaceSummary) -> dict[Period, str]:
    """For each training day. It changes when labels are corrected or mature."""
    sums: dict[Period, dict[str, np.ndarray]] = {}
    for tally in spaces.tallies:
        if tally.day and tally.split == "train":
            tasks = sums.setdefault(tally.day, {task: np.zeros(2) for task in spaces.tasks})
            tasks[tally.task] += (tally.rows, tally.total)
    return {
        day: digest([x.round(2).tolist() for x in tasks.values()]) for day, tasks in sums.items()
    }


def _obstacle(
    config: Config,
    data: IngestSummary,
    days: Mapping[Period, str],
    live: Manifest,
    learned: TrainSummary,
    ledger: Ledger,
) -> str | None:
    """Why training has to start from scratch, if it has to."""
    identity, before = Identity(config, extensions_digest(config)), live.training_data
    old, calendar = before.checksums, Calendar.of(config.data)
    changed = [
        day
        for day in learned.days.keys() & old.keys() & data.checksums.keys()
        if old[day] != data.checksums[day]
        and not has_only_late_rows(before.rows_of(day), data.rows_of(day))
    ]
    held_out = {*data.days["validation"], *data.days["test"]}
    # A day that was spoilt after it was learned has taught nothing wrong.
    tainted = [
        d for d, e in ledger.days.items() if e.status != "accepted" and e.checksum == old.get(d)
    ]
    excluded = set(map(Period.at, config.data.exclude_days))
    left_out = learned.days.keys() & tainted or {day.day for day in learned.days} & excluded
    holds = ledger.earlier_holds(data.last_day)
    # Where one way to start keeps giving weights that the gate refuses, the other gets a turn.
    refused = [hold.was_warm if {*hold.failed} <= _OF_WEIGHTS else None for hold in holds]
    may_restart = refused[-1:] != [False]
    new_days = days.keys() - learned.days.keys()
    reasons = {
        "warm starts are off": not config.release.warm_starts,
        "the logs have no days": not days,
        "HRL-Rec now looks ahead, with other weights than the live version's": (
            learned.format_version == 1 and live.config.model.type == "hrl_rec"
        ),
        "the config has changed": identity.recipe != live.identity.recipe,
        "the code of the model has changed": identity.architecture != live.architecture,
        "the live model has trained on the held-out days": held_out & learned.days.keys(),
        "the live model has trained on a quarantined or excluded day": left_out,
        f"the rows of {min(changed, default='')} have changed": changed,
        # Short periods that are held out may take a few runs to add up to a new training one.
        "there is no new training day": not new_days
        and (calendar.per_day == 1 or data.last_day == before.last_day),
        "two warm starts were held back": refused[-2:] == [True, True],
        "most training days are new": may_restart and len(new_days) > 3 * len(learned.days),
        _ROUTINE_RESTART: may_restart and learned.warm_starts >= config.release.warm_starts,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
