"""`rankloom check`: the config's columns, SQL and labels on a sample, without TensorFlow."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from rankloom.artifacts.run import Run
from rankloom.console import say, show_table
from rankloom.data.parts import write_part
from rankloom.errors import InputError
from rankloom.rows.columns import only_shown
from rankloom.rows.events import NONE_DROPPED, EventStream, impressions, with_outcomes
from rankloom.rows.groups import find_groups
from rankloom.rows.labels import label_rows, stacked
from rankloom.rows.leaks import check_leaks, check_table_leaks, table_features
from rankloom.rows.log_rows import LogRows, pieces_of, read_pieces, with_crosses
from rankloom.rows.logs import open_logs

ROWS_PER_FILE = 30_000


def check_sample(run: Run) -> None:
    config = run.config
    with tempfile.TemporaryDirectory(prefix="rankloom-") as scratch:
        tables = Path(scratch, "tables")
        logs = open_logs(run.model_copy(update={"workdir": Path(scratch)}), tables, ROWS_PER_FILE)
        files = [file for found in logs.files.values() for file in found]
        rows = LogRows(read_pieces(pieces_of(files), logs.columns), config, logs.schema, tables)
        for stream in logs.events:
            rows = _with_events(rows, stream, Path(scratch))
        rows = rows.filtered(rows.passes_filter())
        if not len(rows.parsed):
            raise InputError("data.where: no row of the sample passes the filter.")
        find_groups(config, logs.schema)
        columns = rows.ingested()
        span = ""
        if config.data.time:
            days = rows.required_days().to_numpy()
            first, last = map(run.calendar.numbered, (days.min(), days.max()))
            span = f", {first} to {last}"
        unmatched = rows.unmatched()
    table = only_shown(pa.table(columns))
    labelled = label_rows(LogRows(table, config, logs.schema))
    say(f"Sampled {len(table):,} rows of {len(files)} file(s){span}.")
    for name, is_absent in unmatched.items():
        say(f"Table {name} has the key of {1 - is_absent.mean():.1%} of them.")
    for note in logs.notes:
        say(note, "yellow")
    labels, masks = stacked(labelled, config.tasks)
    spaces = {name: labels[masks[:, n], n] for n, name in enumerate(config.tasks)}
    show_table(
        ["task", "rows", "rate"],
        [
            [name, len(space), float(space.mean()) if len(space) else None]
            for name, space in spaces.items()
        ],
    )
    if empty := [name for name, space in spaces.items() if not len(space)]:
        raise InputError(f"tasks.{empty[0]}: the sample space is empty in the sample.")
    sample = pa.table([*table, *labelled], table.column_names + labelled.column_names)
    check_table_leaks(config, table_features(config, logs.schema), [sample])
    check_leaks(
        config,
        with_crosses(
            config, sample.take(np.random.default_rng(0).permutation(len(sample))[:60_000])
        ),
    )
    say("The config fits the sample.", "bold green")


def _with_events(rows: LogRows, stream: EventStream, scratch: Path) -> LogRows:
    write_part(scratch / "shown.parquet", impressions(rows, stream.name, "sample"))
    found = stream.attribute([scratch / "shown.parquet"], NONE_DROPPED, -(2**31), 2**31)
    say(f"Events {stream.name}: {found.events - found.orphans:,} go to the sample's impressions.")
    return replace(
        rows, parsed=with_outcomes(rows.config, stream.name, rows.parsed, found.outcomes)
    )
