"""What every step is told, and how steps hand each other files."""

import datetime
import functools
import hashlib
from pathlib import Path

from pydantic import BaseModel

from rankloom.config.release import Release
from rankloom.config.root import Config
from rankloom.data.files import resolve
from rankloom.data.parallel import OnBeam, Workers
from rankloom.data.periods import Period


@functools.cache
def code_digest() -> str:
    """Changes with any upgrade of Rankloom, which must not reuse older intermediate files."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


class Run(BaseModel, frozen=True):
    config: Config
    data_root: str
    """What the config's paths are relative to."""
    workdir: Path
    date: Period | None = None
    """The last day to use. Default: the newest in the logs."""

    @classmethod
    def of(
        cls, config: Config, data_root: str | Path, workdir: Path, date: datetime.date | None = None
    ) -> "Run":
        """Makes the paths absolute, so that workers agree on them."""
        root = str(data_root) if "://" in str(data_root) else str(Path(data_root).resolve())
        return cls(
            config=config, data_root=root, workdir=workdir.resolve(), date=date and Period.of(date)
        )

    @property
    def home(self) -> Path:
        return home_of(self.workdir, self.config.name)

    @property
    def serving_folder(self) -> str:
        folder = resolve(self.config.release.folder or "serving", str(self.workdir))
        return resolve(self.config.name, folder)

    @property
    def workers(self) -> Workers:
        return OnBeam(self.config.beam, self.home / "scratch")

    def without(self, *sections: str) -> "Run":
        return self.model_copy(update={"config": self.config.without(*sections)})

    def for_data(self) -> "Run":
        """With only the settings that decide which rows there are."""
        config = self.config
        kept = {"gate": config.gate.for_days(), "release": Release(folder=config.release.folder)}
        narrowed = config.without("model", "training", "score").model_copy(update=kept)
        return self.model_copy(update={"config": narrowed})


def home_of(workdir: Path, name: str) -> Path:
    """One model's own part of the work folder."""
    return workdir / "pipelines" / name
