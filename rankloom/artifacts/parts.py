"""What each of ingest's parts holds, so that later steps read only those that they need."""

import zlib
from collections.abc import Collection, Iterable

from pydantic import BaseModel

from rankloom.artifacts.records import Record


class Part(BaseModel, frozen=True):
    name: str
    """Such as train/00000.parquet."""
    key: str
    """A digest of its content, for the cache."""
    rows: int
    days: dict[int, int] = {}
    """Rows by the number of their period. Empty without data.time."""

    @property
    def split(self) -> str:
        return self.name.partition("/")[0]

    @property
    def seed(self) -> int:
        """The same in every run that has the part, though its name may change."""
        return zlib.crc32(repr((self.rows, self.days) if self.days else self.name).encode())


class Parts(Record):
    file_name = "parts.json"

    parts: list[Part]

    def of(self, *splits: str, days: Collection[int] | None = None) -> list[Part]:
        """In order of time within each split. With `days`, only those that have one of them."""
        found = [part for split in splits for part in self.parts if part.split == split]
        return found if days is None else [part for part in found if part.days.keys() & days]

    def newest(self, split: str, rows: int) -> list[Part]:
        """Enough of them to hold this many rows. All of them, if they have no time."""
        chosen: list[Part] = []
        for part in reversed(self.of(split)):
            if part.days and rows_in(chosen) >= rows:
                break
            chosen.insert(0, part)
        return chosen


def rows_in(parts: Iterable[Part]) -> int:
    return sum(part.rows for part in parts)
