"""Typed records, each kept as one JSON file."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel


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
