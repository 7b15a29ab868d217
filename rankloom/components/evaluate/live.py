"""The live version, as the gate uses it."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import tensorflow as tf

from rankloom.artifacts.manifest import JUDGED, STATE, Manifest
from rankloom.artifacts.store import Store
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.data.checksums import find_damage
from rankloom.rows.scoring import Outputs
from rankloom.serving.session import LoadedModel

UNUSABLE = (OSError, ValueError, KeyError, pa.ArrowException, tf.errors.OpError)
"""What a version raises whose files are damaged, or which cannot read today's rows."""


@dataclass
class LiveVersion:
    """The live version, as far as it can be used."""

    manifest: Manifest
    folder: Path
    model: LoadedModel | None = None
    learned: TrainSummary | None = None
    damage: str | None = None
    predictions: Outputs | None = None
    unscored: str = ""
    """Why there are no predictions."""

    @classmethod
    def open(cls, store: Store, manifest: Manifest, stack: contextlib.ExitStack) -> "LiveVersion":
        live = cls(manifest, stack.enter_context(store.opened(manifest.version)))
        live.damage = find_damage(live.folder) if manifest.has_checksums else None
        try:
            if not live.damage:
                live.learned = TrainSummary.load(live.folder / STATE)
                judged = live.folder / JUDGED if live.learned.has_final_pass else live.folder
                live.model = stack.enter_context(LoadedModel(judged))
        except UNUSABLE as error:
            live.damage = first_line(error)
        live.unscored = f"it is damaged: {live.damage}" if live.damage else ""
        return live


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
