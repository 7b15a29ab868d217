"""Which intermediate files stay in the work folder."""

import contextlib
import json
import shutil
from collections.abc import Collection
from pathlib import Path

from rankloom.artifacts.cache import USED
from rankloom.artifacts.run import Run
from rankloom.artifacts.run_history import RunRecord
from rankloom.data.files import write_whole


def prune_work(run: Run, record: RunRecord, folders: Collection[Path]) -> None:
    """Removes what neither the newest `keep_runs` runs nor the newest refresh has used."""
    home, kind = run.home, run.steps_folder.name
    used = list(record.files)
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):
            used += json.loads((folder / USED).read_bytes())
    # A refresh that found nothing new never came to the history, which the next one will need.
    is_partial = run.is_refresh and "refresh" not in {folder.parent.name for folder in folders}
    kind += "-partial" * is_partial
    write_whole(home / "used" / kind / record.path(home).name, json.dumps(used))
    keep = 1 if run.is_refresh else run.config.release.keep_runs
    for old in sorted((home / "used" / kind).iterdir())[:-keep]:
        old.unlink()

    kept: set[Path] = set()
    for listing in home.glob("used/*/*.json"):
        with contextlib.suppress(ValueError):  # What a damaged one lists is only made again.
            kept |= {home / name for name in json.loads(listing.read_bytes())}
    # TFX has one more level of folders than `train`.
    made = [
        *run.steps_folder.glob("*/folder/*"),
        *run.steps_folder.glob("*/" + "[0-9a-f]" * 16 + "*"),
    ]
    made += [*home.glob("parsed/*"), *home.glob("cache/*/*")]
    if not run.is_refresh:
        made += [*home.glob("checkpoints"), *home.glob("scratch")]
    for folder in made:
        if folder not in kept:
            # Renamed first, so that what is half removed is never taken for a cached result.
            shutil.rmtree(home / "trash", ignore_errors=True)
            shutil.rmtree(folder.rename(home / "trash"))
