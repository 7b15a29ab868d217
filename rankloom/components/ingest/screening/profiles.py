"""Every period's profile. Each is worked out once, and read only if a check asks for it."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rankloom.artifacts.cache import Cache, make
from rankloom.artifacts.run import Run
from rankloom.components.ingest.jobs import Built
from rankloom.components.ingest.passes import Done
from rankloom.components.ingest.screening.profile import DayTotals, Profile, read_profiles
from rankloom.data.periods import Period


class Profiles:
    def __init__(self, run: Run, built: Sequence[Done[Built]], cache: Cache) -> None:
        totals: dict[int, DayTotals] = defaultdict(DayTotals)
        holders, groups = defaultdict(list), defaultdict(list)
        for number, one in enumerate(built):
            for day, own in one.found.days.items():
                totals[day] = totals[day].merged(own)
                holders[day].append(number)
        self.totals = {run.calendar.numbered(day): totals[day] for day in sorted(totals)}
        # Periods that lie in the same jobs are read together.
        for day in sorted(holders):
            groups[tuple(holders[day])].append(day)
        self._readers: dict[int, Any] = {}
        for numbers, days in groups.items():
            entry = cache.entry("profiles", [built[number].version for number in numbers], days)
            folders = [built[number].folder for number in numbers]
            read = functools.partial(_read, folders, days, len(run.config.tasks))
            self._readers |= dict.fromkeys(
                days, functools.cache(functools.partial(make, entry, read))
            )

    def __getitem__(self, day: Period) -> Profile:
        return self._readers[day.number]()[day.number]


def _read(folders: Sequence[Path], days: Sequence[int], tasks: int, _: Path) -> dict[int, Profile]:
    return read_profiles(folders, days, tasks)
