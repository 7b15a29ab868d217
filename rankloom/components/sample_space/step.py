"""The sample_space step."""

import functools
from pathlib import Path

import numpy as np

from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.run import Run
from rankloom.artifacts.space_summary import SpaceSummary, Tally, count
from rankloom.config.root import Config
from rankloom.data.parts import list_parts, read_part, write_part
from rankloom.data.periods import Period, numbers_of
from rankloom.errors import InputError
from rankloom.lists.validation import check_lists
from rankloom.models.heads import head_of
from rankloom.rows.labels import label_rows, stacked
from rankloom.rows.log_rows import LogRows
from rankloom.rows.schema import RowSchema
from rankloom.rows.sources import row_sources

Chain = tuple[str, str]


def sample_space(run: Run, output: Path, ingest: Path) -> None:
    """Decides on which rows each task is trained and judged.

    Writes, beside each of ingest's parts, a label and a mask per task and the row's weight; and a
    `SpaceSummary`. Raises `InputError` for a label that its kind refuses, or a task with nothing
    to learn.
    """
    config = run.config
    if config.lists:
        check_lists(run, ingest)
    work = functools.partial(_label_part, config, IngestSummary.load(ingest), ingest, output)
    results = run.workers.map(work, list_parts(ingest))
    chains = set.intersection(*(found for _, found in results))
    summary = SpaceSummary(
        tasks=list(config.tasks),
        tallies=[tally for tallies, _ in results for tally in tallies],
        chains=sorted(chains),
    )
    for name, task in config.tasks.items():
        space = summary.of(name, "train")
        if not count(space):
            causes = "label, space and matures_after" if task.matures_after else "label and space"
            raise InputError(
                f"tasks.{name}: the sample space is empty in training. Check its {causes}."
            )
        low, high = min(tally.low for tally in space), max(tally.high for tally in space)
        if low == high:
            raise InputError(
                f"tasks.{name}: the label is {low:g} on all {count(space):,} training rows of its "
                "space, so there is nothing to learn."
            )
    summary.save(output)


def _label_part(
    config: Config, data: IngestSummary, ingest: Path, output: Path, part: str
) -> tuple[list[Tally], set[Chain]]:
    sql_columns = [name for name in row_sources(config) if name.startswith("sql:")]
    table = read_part(part, ingest, columns=[*sql_columns, "_file", "_line", "_day"])
    # A regression's labels from before a lasting change may be in other units.
    outdated = {
        task: numbers_of(days)
        for task, days in data.outdated.items()
        if not head_of(config.tasks[task].kind).has_positives
    }
    last_day, withheld = data.last_day.number if data.last_day else 0, data.withheld_days()
    labelled = label_rows(LogRows(table, config, RowSchema.load(ingest)), last_day, outdated)
    write_part(output / part, labelled)
    days = table["_day"].to_numpy() if config.data.time else np.zeros(len(table), np.int32)
    labels, masks = stacked(labelled, config.tasks)
    spaces = dict(zip(config.tasks, zip(labels.T, masks.T, strict=True), strict=True))
    tallies = []
    for name, (label, mask) in spaces.items():
        for day in np.unique(days[mask]).tolist():
            values = label[mask & (days == day)].astype(np.float64)
            tallies.append(
                Tally(
                    task=name,
                    split="test" if day in withheld.get(name, ()) else Path(part).parent.name,
                    day=Period.numbered(day) if config.data.time else None,
                    rows=len(values),
                    total=values.sum(),
                    squares=np.square(values).sum(),
                    low=values.min(),
                    high=values.max(),
                )
            )
    chains = {
        (child, parent)
        for child, (_, mask) in spaces.items()
        for parent, (label, _) in spaces.items()
        if head_of(config.tasks[parent].kind).has_positives and np.array_equal(mask, label == 1)
    }
    return tallies, chains
