"""Which days or rows train the model, and which are held out."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from rankloom.config.data import Data, Split
from rankloom.config.root import Config
from rankloom.data.parts import SPLITS
from rankloom.data.periods import Period, newest_day
from rankloom.errors import InputError

UNUSED = -1


@dataclass(frozen=True)
class Window:
    """The days that a run may use, by their numbers."""

    first: float
    last: int
    """--date, or else the newest day that is more than a few stray rows."""
    is_open: bool
    """Whether days after the last are looked at too."""
    excluded: frozenset[int]

    @classmethod
    def of(cls, rows: Mapping[int, int], data: Data, date: Period | None) -> "Window":
        last = date.number if date else newest_day(rows)
        first = last - data.window_days + 1 if data.window_days else -math.inf
        return cls(
            first, last, date is None, frozenset(Period.of(day).number for day in data.exclude_days)
        )

    def __contains__(self, day: int) -> bool:
        return self.first <= day and (self.is_open or day <= self.last) and day not in self.excluded

    def require_last(self, found: Collection[int]) -> None:
        if self.last not in found and self.last not in self.excluded:
            days = sorted(map(Period.numbered, found))
            span = f"They run from {days[0]} to {days[-1]}. " if days else ""
            raise InputError(
                f"--date {Period.numbered(self.last)}: the logs have no rows for that day. "
                f"{span}Run again once its files have arrived."
            )


def judged_days(config: Config, days: Mapping[str, Collection[Period]]) -> dict[str, list[Period]]:
    """For each task, the test days whose labels are mature, or else the newest days that are."""
    every = sorted({day for found in days.values() for day in found})
    judged = {}
    for name, task in config.tasks.items():
        mature = [day for day in every if every[-1].since(day) >= task.matures_after]
        in_test = [day for day in mature if day in days["test"]]
        judged[name] = in_test or mature[1:][-config.data.split.test_days :]
    return judged


@dataclass(frozen=True)
class Splitter:
    """Gives each row an index into SPLITS. Named files are dealt with before this."""

    settings: Split
    split_of_day: dict[int, int] | None

    @classmethod
    def by_days(cls, config: Config, days: list[int]) -> "Splitter":
        settings = config.data.split
        validation = 0 if settings.validation else settings.validation_days
        test = 0 if settings.test else settings.test_days
        # Days that are too young for every task can neither validate nor test.
        delay = min(task.matures_after for task in config.tasks.values())
        young = sum(day + delay > days[-1] for day in days)
        test += young if 0 < test <= young else 0
        train = len(days) - validation - test
        if train < 1:
            raise InputError(
                f"data.split: the train split is empty. The logs have {len(days)} day(s) to use, "
                f"and {validation + test} are held out. Add days, hold out fewer, or remove "
                "data.time to split by hash."
            )
        splits = [0] * train + [1] * validation + [2] * test
        return cls(settings, dict(zip(days, splits, strict=True)))

    def of_days(self, days: np.ndarray) -> np.ndarray:
        assert self.split_of_day is not None
        distinct, position = np.unique(days, return_inverse=True)
        return np.array([self.split_of_day.get(day, UNUSED) for day in distinct], int)[position]

    def of_hashes(self, hashes: np.ndarray) -> np.ndarray:
        settings = self.settings
        draw = hashes / 2.0**64
        test = 0 if settings.test else settings.test_fraction
        validation = 0 if settings.validation else settings.validation_fraction
        held_out = [SPLITS.index("test"), SPLITS.index("validation")]
        return np.select([draw < test, draw < test + validation], held_out, SPLITS.index("train"))
