"""The three passes that a worker makes over its part of the parsed logs."""

import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rankloom.components.ingest import keys
from rankloom.components.ingest.counts import Counts
from rankloom.components.ingest.screening.profile import watched_columns, write_profile
from rankloom.components.ingest.split import UNUSED, Splitter
from rankloom.config.root import Config
from rankloom.data.hashing import stable_row_hash
from rankloom.data.joins import match_rows
from rankloom.data.parts import SPLITS, UNSHOWN, write_part
from rankloom.data.periods import Period
from rankloom.data.values import KEY_SEPARATOR, Column
from rankloom.errors import FileError, InputError
from rankloom.rows.columns import is_shown, only_shown
from rankloom.rows.labels import label_rows
from rankloom.rows.log_rows import LogRows, Piece, read_pieces
from rankloom.rows.logs import split_sources
from rankloom.rows.schema import RowSchema
from rankloom.rows.sources import key_sources, row_sources, survey_columns

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    number: int
    pieces: list[Piece]
    named_split: str | None
    config: Config
    schema: RowSchema
    columns: tuple[Column, ...]
    output: Path

    def load(self) -> tuple[LogRows, np.ndarray]:
        """The rows, and which of them pass the filter."""
        parsed = read_pieces(self.pieces, self.columns)
        rows = LogRows(parsed, self.config, self.schema, self.output / "tables")
        return rows, rows.passes_filter()

    def scratch(self, folder: str) -> Path:
        return self.output / "scratch" / folder / f"{self.number:05}.parquet"


def naming_the_file(work: Callable[[Job], Result], job: Job) -> Result:
    """If the work fails on some of the job's files and not on all, the error names the first."""
    try:
        return work(job)
    except InputError:
        urls, errors = list(dict.fromkeys(piece.url for piece in job.pieces)), {}
        for url in urls:
            try:
                work(replace(job, pieces=[piece for piece in job.pieces if piece.url == url]))
            except InputError as error:
                errors[url] = str(error) if url in str(error) else f"{url}: {error}"
        if not errors or 1 < len(errors) == len(urls):
            raise
        url, message = next(iter(errors.items()))
        raise FileError(message, url) from None


def survey(job: Job) -> Counter[int]:
    """Returns the rows of each day, and writes the keys that have to be compared across jobs."""
    data = job.config.data
    rows, keep = replace(job, columns=survey_columns(job.config)).load()
    if data.drop_duplicates_by:
        parts = rows.values(key_sources("data.drop_duplicates_by", data.drop_duplicates_by))
        key = pc.binary_join_element_wise(*parts.values(), KEY_SEPARATOR)
        numbers = {"group": np.full(len(keep), job.number), "row": np.arange(len(keep))}
        write_part(job.scratch("keys"), pa.table({**numbers, "key": key}).filter(keep))
    if not data.time:
        return Counter()
    rows = rows.filtered(keep)
    days = rows.required_days()
    if job.config.lists:
        lists = pa.table({"list": rows.value(row_sources(job.config)["_list"]), "day": days})
        write_part(job.scratch("lists"), lists)
    return Counter(dict(zip(*map(np.ndarray.tolist, np.unique_counts(days)), strict=True)))


def build(
    window: list[int], last_day: int, straddling: pa.Table | None, job: Job
) -> tuple[Counts, Counter[tuple[str, Period]]]:
    """Makes the rows of the window's days, and their profile. With no time, splits them too.

    Also returns, by table and day, the rows that found no partner.
    """
    config, counts = job.config, Counts()
    rows, keep = job.load()
    counts.left_out["data.where"] = int((~keep).sum())
    if config.data.drop_duplicates_by:
        repeats = keys.is_repeat(job.output / "scratch/repeats.parquet", job.number, len(keep))
        counts.left_out["data.drop_duplicates_by"] = int(repeats.sum())
        keep = keep & ~repeats
    rows = rows.filtered(keep)
    if not config.data.time:
        return counts + _split_by_hash(job, rows), Counter()
    days = rows.required_days()
    if straddling is not None:
        lists = rows.value(row_sources(config)["_list"])
        days = pc.coalesce(straddling["day"].take(match_rows(straddling, lists)), days)
    inside = np.isin(days.to_numpy(), window)
    rows, days = rows.filtered(inside), days.filter(inside)
    table = pa.table(rows.ingested() | {"_time": rows.time, "_day": days})
    write_part(job.scratch("rows"), table)
    labelled = label_rows(LogRows(only_shown(table), config, job.schema), last_day)
    write_profile(config, watched_columns(config, job.schema), table, labelled, job.scratch("days"))
    unmatched = {
        (name, Period.numbered(day)): int(count)
        for name, is_absent in rows.unmatched().items()
        for day, count in zip(*np.unique_counts(days.to_numpy()[is_absent]), strict=True)
    }
    return counts, Counter(unmatched)


def _split_by_hash(job: Job, rows: LogRows) -> Counts:
    table, by = pa.table(rows.ingested()), rows.values(split_sources(job.config))
    hashes = stable_row_hash(pa.table(by)) if by else table["_hash"]
    splits = Splitter(job.config.data.split, None).of_hashes(hashes.to_numpy())
    counts = Counts(unmatched=Counter({t: int(x.sum()) for t, x in rows.unmatched().items()}))
    for split, keep in _by_split(job, splits).items():
        counts.unshown[split] = _write_split(job, split, table.filter(keep))
        counts.rows[split] = int(keep.sum())
    return counts


def split_by_day(splitter: Splitter, accepted: list[int], job: Job) -> Counts:
    """Moves the built rows of the accepted days into their splits."""
    if job.named_split:
        splitter = replace(splitter, split_of_day=dict.fromkeys(accepted, 0))
    built, counts = job.scratch("rows"), Counts()
    days = pq.ParquetFile(built).read(["_day"])["_day"].to_numpy()
    parts = _by_split(job, splitter.of_days(days))
    only = next((split for split, keep in parts.items() if keep.all()), None)
    if only and not job.config.lists:
        _part_path(job, only).parent.mkdir(exist_ok=True)
        shutil.copyfile(built, _part_path(job, only))
    else:
        table = pq.ParquetFile(built).read()
        for split, keep in parts.items():
            counts.unshown[split] = _write_split(job, split, table.filter(keep))
    for split, keep in parts.items():
        counts.rows[split] = int(keep.sum())
        for day, rows in zip(*np.unique_counts(days[keep]), strict=True):
            counts.days[split, Period.numbered(day)] = int(rows)
    return counts


def _by_split(job: Job, splits: np.ndarray) -> dict[str, np.ndarray]:
    if job.named_split:
        splits[splits != UNUSED] = SPLITS.index(job.named_split)
    return {split: splits == index for index, split in enumerate(SPLITS) if index in splits}


def _write_split(job: Job, split: str, rows: pa.Table) -> int:
    """Returns how many of the rows are candidates that were not shown."""
    shown = only_shown(rows)
    if len(shown):
        write_part(_part_path(job, split), shown)
    if split == "test" and len(shown) < len(rows):
        write_part(_part_path(job, UNSHOWN), rows.filter(~is_shown(rows)))
    return len(rows) - len(shown)


def _part_path(job: Job, split: str) -> Path:
    return job.output / split / f"{job.number:05}.parquet"
