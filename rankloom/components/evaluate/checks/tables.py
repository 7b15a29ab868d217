"""`tables`: each side table has the keys and the columns that the live version's has."""

from collections.abc import Iterator

import pyarrow as pa

from rankloom.artifacts.check import Check
from rankloom.artifacts.manifest import EXTRAS
from rankloom.components.evaluate.evidence import Evidence
from rankloom.components.evaluate.tables import (
    TableChange,
    column_name,
    have_same_key,
    match_rate,
    read_table,
    sudden_changes,
)
from rankloom.config.root import Config
from rankloom.data.periods import Calendar, Period


def check(evidence: Evidence) -> Iterator[Check]:
    if not (live := evidence.live):
        return
    config, rows, folder = evidence.config, evidence.judged_rows, live.folder / EXTRAS / "tables"
    old, version = live.manifest.config, live.manifest.version
    for name, own in evidence.match_rates.items():
        if not have_same_key(name, config, old):
            continue
        recorded = before = live.manifest.verdict.match_rates.get(name)
        if old.data.tables[name].bundle and not live.damage:
            before = match_rate(config, rows, folder, name)
            change = TableChange(read_table(folder, name), read_table(rows.ingest / "tables", name))
            yield from _check_columns(name, change, config, version)
            if config.data.tables[name].time and rows.data.last_day:
                yield from _check_snapshot(name, change.today, config, rows.data.last_day)
        if before is None:
            continue
        found, bound = f"the table has the key of {own:.1%} of the test rows", config.gate.tables
        detail = f"{found}, and version {version}'s of {before:.1%}; bound {before - bound:.1%}"
        fails = own < before - bound
        yield Check.of("tables", f"{name}, keys", fails, detail + ". Mend the table" * fails)
        if not fails and recorded and own < recorded - bound:
            detail = f"{found}, and had {recorded:.1%} at the last release. Is it out of date?"
            yield Check.warning("tables", f"{name}, keys", detail)


def _check_columns(name: str, change: TableChange, config: Config, version: int) -> Iterator[Check]:
    gate, copy = config.gate, f"version {version}'s copy"
    if losses := "; ".join(change.losses(gate.tables)):
        yield Check.of("tables", name, True, f"against {copy}, {losses}. Mend the table")
        return
    yield Check.of("tables", name, False, f"no column has lost values that {copy} has")
    for key, distance in change.shifts(gate.drift).items():
        detail = (
            f"{column_name(key)} differs from {copy} in {distance:.0%} of its values; bound "
            f"{gate.drift:.0%}. Has it other units or other ids?"
        )
        yield Check.of("tables", f"{name}, new values", True, detail, can_last=True)


def _check_snapshot(
    name: str, table: pa.Table, config: Config, last_day: Period
) -> Iterator[Check]:
    for key, (share, usual) in sudden_changes(table, last_day, Calendar.of(config.data)).items():
        if share > usual + config.gate.drift:
            detail = (
                f"its newest rows change {column_name(key)} for {share:.0%} of the keys, and no "
                f"earlier day did for over {usual:.0%}. Mend the table, or wait a night: the next "
                "test day will show whether they are right"
            )
            yield Check.of("tables", f"{name}, newest rows", True, detail)
