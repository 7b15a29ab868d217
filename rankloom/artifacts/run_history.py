"""A record of every run, and the rule for which runs keep their files."""

import datetime
import shutil
from pathlib import Path

from rankloom.artifacts.records import StoredRecord
from rankloom.artifacts.verdict import Verdict
from rankloom.data.files import write_whole
from rankloom.data.periods import Period
from rankloom.errors import NewerFormatError


class RunRecord(StoredRecord):
    started: datetime.datetime
    status: str = "unfinished"
    """An outcome's status, "failed", or still "unfinished" if the run was killed."""
    message: str = ""
    last_day: Period | None = None
    version: int | None = None
    """The live version after the run."""
    verdict: Verdict | None = None
    files: list[str] = []
    """The step folders and parsed logs that it used, relative to the pipeline's own folder."""

    def path(self, home: Path) -> Path:
        return home / "runs" / f"{self.started:%Y%m%dT%H%M%S.%f}.json"

    def save(self, home: Path) -> None:
        write_whole(self.path(home), self.as_json())


def read_runs(home: Path, last: int | None = None) -> list[RunRecord]:
    """Oldest first. A damaged record is passed over."""
    records = []
    for path in sorted(home.glob("runs/*.json"))[-last if last else 0 :]:
        try:
            records.append(RunRecord.parse(path.read_bytes(), str(path)))
        except NewerFormatError:
            raise
        except ValueError:
            continue
    return records


def prune_work(home: Path, keep: int) -> None:
    """Removes the step folders and parsed files that the newest `keep` full runs did not use."""
    runs = [record for record in read_runs(home, last=1000) if record.files][-keep:]
    used = {home / folder for record in runs for folder in record.files}
    # TFX has one more level of folders than `train`.
    made = [*home.glob("steps/*/folder/*"), *home.glob("steps/*/[0-9a-f]" + "[0-9a-f]" * 15 + "*")]
    for folder in [*made, *home.glob("parsed/*"), *home.glob("checkpoints"), *home.glob("scratch")]:
        if folder not in used:
            # Renamed first, so that what is half removed is never taken for a cached result.
            shutil.rmtree(home / "trash", ignore_errors=True)
            shutil.rmtree(folder.rename(home / "trash"))
