"""Scores the judged rows with the candidate and the live model, each as it is served."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from rankloom.artifacts.manifest import EXTRAS, Manifest
from rankloom.artifacts.run import Run
from rankloom.artifacts.store import Store
from rankloom.components.evaluate import tables
from rankloom.components.evaluate.live import UNUSABLE, LiveVersion, first_line
from rankloom.components.evaluate.tables import TableChange, have_same_key, read_table
from rankloom.data.periods import Calendar
from rankloom.data.tensors import concatenated
from rankloom.errors import InputError, lack_of_room
from rankloom.rows.held_out import JudgedRows
from rankloom.rows.originals import Originals, original_rows
from rankloom.rows.schema import has_column
from rankloom.rows.scoring import Outputs, Scorer
from rankloom.rows.sources import columns_in, input_sources


@dataclass
class ServedScoring:
    run: Run
    rows: JudgedRows
    history: Path
    live: LiveVersion | None
    stack: contextlib.ExitStack
    """Holds the folders and models that are opened on the way."""

    def __post_init__(self) -> None:
        self._scratch = Path(
            self.stack.enter_context(tempfile.TemporaryDirectory(prefix="rankloom-"))
        )
        self._today = self.rows.ingest / "tables"
        self._rewinds = dict(self._find_rewinds())

    def with_todays_tables(self, scorer: Scorer) -> Outputs:
        return concatenated([scorer.judge(part) for part in self.rows.parts()])

    def with_earlier_tables(self, scorer: Scorer) -> Outputs | None:
        """Today's totals know the test days' labels. None if no earlier copy differs."""
        changed = {
            name: rewind(read_table(self._today, name)) for name, rewind in self._rewinds.items()
        }
        if not changed:
            return None
        folder = tables.write_tables(self._scratch / "candidate", self._today, changed)
        return self._from_files(replace(scorer, tables=folder))

    def score_live(self) -> None:
        """Fills in its predictions, or the reason that there are none."""
        if not ((live := self.live) and live.model):
            return
        try:
            scorer = Scorer.of_version(live.model, live.manifest, live.folder)
            changed = {name: self._live_table(live, name) for name in scorer.config.data.tables}
            folder = tables.write_tables(self._scratch / "live", scorer.tables, changed)
            live.predictions = self._from_files(
                replace(scorer, tables=folder, visits=self._visits_for(scorer))
            )
        except UNUSABLE as error:
            if lack_of_room(error):
                raise
            live.unscored = first_line(error)

    def _visits_for(self, scorer: Scorer) -> Path | None:
        configs = scorer.config, self.run.config
        meanings = {
            (c.history.current_visit, c.data.user, c.data.item, Calendar.of(c.data))
            for c in configs
        }
        return self.history if len(meanings) == 1 else None

    def _find_rewinds(self) -> Iterator[tuple[str, Callable[[pa.Table], pa.Table]]]:
        """For each undated table that has changed, what puts it back to before the test days."""
        config, store = self.run.config, Store(self.run.serving_folder)
        undated = [name for name, table in config.data.tables.items() if not table.time]
        if not (undated and (copy := self._earlier_version(store))):
            return
        if self.live and self.live.manifest.version == copy.version:
            folder = self.live.folder
        else:
            folder = self.stack.enter_context(store.opened(copy.version))
        for name in undated:
            if have_same_key(name, config, copy.config) and copy.config.data.tables[name].bundle:
                change = TableChange(
                    read_table(folder / EXTRAS / "tables", name), read_table(self._today, name)
                )
                if columns := change.changing() - change.shifts(config.gate.drift).keys():
                    yield name, functools.partial(change.rewound, columns=columns)

    def _earlier_version(self, store: Store) -> Manifest | None:
        """The newest from before the test days, or else the oldest from before the last of them."""
        data, found = self.rows.data, None
        for version in store.newest_first() if data.last_day else ():
            day = version.data.last_day
            # One from before a lasting change has other ids or meanings.
            if day is None or data.has_changed_since(version.data):
                break
            if day < max(data.days["test"]) and not store.damage(version.version):
                found = version
                if day < min(data.days["test"]):
                    break
        return found

    def _live_table(self, live: LiveVersion, name: str) -> pa.Table:
        old = live.manifest.config
        is_shared = have_same_key(name, self.run.config, old)
        if not old.data.tables[name].bundle:  # Its callers send today's values.
            if not is_shared:
                raise InputError(f"the config no longer has its table {name!r}")
            table = read_table(self._today, name)
        else:
            table = read_table(live.folder / EXTRAS / "tables", name)
            if is_shared and not old.data.tables[name].time:
                table = TableChange(table, read_table(self._today, name)).completed()
        return self._rewinds[name](table) if is_shared and name in self._rewinds else table

    def _from_files(self, scorer: Scorer) -> Outputs:
        config, originals = scorer.config, Originals.load(self.rows.ingest)
        sources = input_sources(config)
        columns = columns_in(sources.values())
        logged = [c for c in columns if c.name.casefold() not in scorer.schema.tables]
        shared = {column.name.casefold() for column in originals.columns}
        places = list(self.rows.parts(columns=["_file", "_time", "_request", "_list"]))
        urls = {
            url for part in places for url in pc.unique(part["_file"].cast(pa.string())).to_pylist()
        }
        files = originals.parsed(self.run, sorted(urls), logged, config.data.read)
        for column in logged:
            if column.name.casefold() not in shared and not all(
                has_column([file], column.name) for file in files.values()
            ):
                raise InputError(f"the logs no longer have its column {column.name!r}")
        scorer = replace(scorer, schema=scorer.schema.widened(files.values()))
        parts = []
        for part in places:
            has_time = "_time" in part.column_names
            time = part["_time"] if has_time else scorer.snapshot_time(len(part))
            values = scorer.rows(original_rows(files, logged, part), time).values(sources)
            named = {"_time", "_user", "_request", "_list"}
            named |= {"_day"} if Calendar.of(config.data) == self.run.calendar else set()
            own = {name: part[name] for name in part.column_names if name in named}
            parts.append(scorer.judge(pa.table(values | own)))
        return concatenated(parts)
