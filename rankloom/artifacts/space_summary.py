"""The size and label rate of each task's space."""

from collections.abc import Iterable

from pydantic import BaseModel

from rankloom.artifacts.records import Record
from rankloom.console import show_table
from rankloom.data.parts import SPLITS
from rankloom.data.periods import Period
from rankloom.metrics.outliers import Sizes, capped_sums


class Tally(BaseModel, frozen=True):
    """Sums over one task's space, in one split and day."""

    task: str
    split: str
    day: Period | None
    rows: int
    total: float
    squares: float
    low: float
    high: float
    sizes: Sizes = {}
    """For a capped kind only."""


class SpaceSummary(Record):
    file_name = "spaces.json"

    tasks: list[str]
    tallies: list[Tally]
    chains: list[tuple[str, str]]
    """Pairs of tasks where the first one's space is exactly the second one's positives."""

    def of(self, task: str, split: str) -> list[Tally]:
        return [tally for tally in self.tallies if (tally.task, tally.split) == (task, split)]

    def table(self) -> tuple[list[str], list[list[object]]]:
        header = ["task", *(title for split in SPLITS for title in (split, "rate"))]
        rows: list[list[object]] = []
        for task in self.tasks:
            spaces = [self.of(task, split) for split in SPLITS]
            rows.append([task, *(x for space in spaces for x in (count(space), rate(space)))])
        return header, rows

    def show(self) -> None:
        show_table(*self.table())


def count(tallies: Iterable[Tally]) -> int:
    return sum(tally.rows for tally in tallies)


def rate(tallies: list[Tally]) -> float | None:
    return sum(tally.total for tally in tallies) / count(tallies) if tallies else None


def label_sums(tallies: list[Tally]) -> tuple[float, float, float]:
    """The labels' total, squares and greatest. Those of a capped kind count as its cap at most."""
    high = max(tally.high for tally in tallies)
    if any(tally.sizes for tally in tallies):
        total, squares, cap = capped_sums(tally.sizes for tally in tallies)
        return total, squares, min(high, cap)
    return sum(tally.total for tally in tallies), sum(tally.squares for tally in tallies), high
