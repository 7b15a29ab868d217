"""Typed records, each kept as one JSON file."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel

from rankloom.artifacts.migrations import FORMAT_VERSION, migrated
from rankloom.data.files import write_whole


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


class StoredRecord(Record):
    """A record that a later release will read. Its format version is checked at every reading."""

    format_version: int = FORMAT_VERSION
    """The format that it was written in. In memory it always has the newest one's fields."""

    @classmethod
    def parse(cls, content: bytes, source: str) -> Self:
        """Raises `NewerFormatError` for a later release's record, ValueError for a damaged one."""
        return cls.model_validate(migrated(content, cls.__name__, source, cls._newest_format()))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / cls.file_name
        return cls.parse(path.read_bytes(), str(path))

    def as_json(self) -> str:
        stamped = self.model_copy(update={"format_version": self._newest_format()})
        return stamped.model_dump_json(indent=1)

    def save(self, folder: Path) -> None:
        write_whole(folder / self.file_name, self.as_json())

    @classmethod
    def _newest_format(cls) -> int:
        return cls.model_fields["format_version"].default
