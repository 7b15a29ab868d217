"""The refresh step."""

import shutil
from pathlib import Path

from rankloom.artifacts.cache import Cache
from rankloom.artifacts.encoding import load_encoding, save_encoding
from rankloom.artifacts.manifest import STATE
from rankloom.artifacts.run import Run
from rankloom.artifacts.store import Store
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.data.checksums import find_damage, seal
from rankloom.errors import RunError
from rankloom.rows.timelines import build_timelines


def refresh(run: Run, output: Path, ingest: Path, sample_space: Path) -> None:
    """Gathers what the export needs, with no training.

    Writes the `history`, rolled forward, and the live version's encoding, as the features step
    would. In `state` it writes that version's weights, as the train step would.
    """
    store, cache = Store(run.serving_folder), Cache(run)
    version = store.live_version()
    assert version is not None
    with store.opened(version) as live:
        if damage := find_damage(live / STATE, thorough=True):
            raise RunError(f"Version {version} is damaged: {damage}. Train, or roll back.")
        state = Path(shutil.copytree(live / STATE, output / "state"))
    TrainSummary.load(state).model_copy(update={"copied_from": version}).save(state)
    seal(state)
    save_encoding(load_encoding(state), output)
    build_timelines(run, cache, ingest, sample_space, output / "history")
    cache.save(output)
