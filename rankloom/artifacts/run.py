"""What every step is told, and how steps hand each other files."""

import datetime
import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Self

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from rankloom.config.release import Release
from rankloom.config.root import Config
from rankloom.data.files import resolve
from rankloom.data.parallel import OnBeam, Workers

SPLITS = ("train", "validation", "test")
_EPOCH = datetime.date(1970, 1, 1)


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
    date: datetime.date | None = None
    """The last day to use. Default: the newest in the logs."""

    @classmethod
    def of(
        cls, config: Config, data_root: str | Path, workdir: Path, date: datetime.date | None = None
    ) -> "Run":
        """Makes the paths absolute, so that workers agree on them."""
        root = str(data_root) if "://" in str(data_root) else str(Path(data_root).resolve())
        return cls(config=config, data_root=root, workdir=workdir.resolve(), date=date)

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


class Record(BaseModel, ser_json_inf_nan="constants"):
    """A step's findings, kept as one JSON file in its folder."""

    file_name: ClassVar[str]

    def show(self) -> None:
        """Prints what a user should see of it."""

    def save(self, folder: Path) -> None:
        (folder / self.file_name).write_text(self.model_dump_json(indent=1), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / cls.file_name).read_bytes())


def list_parts(folder: Path, splits: Iterable[str] = SPLITS) -> list[str]:
    """Names such as train/00000.parquet. Later steps add columns in files of the same name."""
    return [
        f"{split}/{path.name}" for split in splits for path in sorted(folder.glob(f"{split}/*"))
    ]


def read_part(part: str, *folders: Path, columns: Iterable[str] | None = None) -> pa.Table:
    """The same rows' columns from several steps, side by side."""
    wanted = None if columns is None else set(columns)
    found: dict[str, pa.ChunkedArray] = {}
    for folder in folders:
        file = pq.ParquetFile(folder / part)
        names = [name for name in file.schema_arrow.names if wanted is None or name in wanted]
        found |= dict(zip(names, file.read(names).columns, strict=True))
    return pa.table(found)


def write_part(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    texts = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
    pq.write_table(table, path, compression="lz4", use_dictionary=texts, write_statistics=False)


def day_number(day: datetime.date) -> int:
    return (day - _EPOCH).days


def day_of(number: int) -> datetime.date:
    return _EPOCH + datetime.timedelta(days=number)
