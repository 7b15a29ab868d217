"""Ingest: files in, one folder of Parquet parts a split out."""

import functools
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.components.ingest import keys
from rankloom.components.ingest.logs import data_digest, open_logs, split_sources
from rankloom.components.ingest.rows import Piece, Rows, grouped, pieces_of, read_pieces
from rankloom.components.ingest.schema import RowSchema
from rankloom.components.ingest.sources import key_sources, row_sources, survey_columns
from rankloom.components.ingest.split import UNUSED, Splitter, days_in_window
from rankloom.components.ingest.summary import Counts, IngestSummary
from rankloom.components.run import SPLITS, Run, day_of, list_parts, write_part
from rankloom.config.root import Config, digest
from rankloom.data.hashing import stable_row_hash
from rankloom.data.joins import match_rows
from rankloom.data.values import KEY_SEPARATOR, Column
from rankloom.errors import InputError


@dataclass(frozen=True)
class _Job:
    number: int
    pieces: list[Piece]
    named_split: str | None
    config: Config
    schema: RowSchema
    columns: tuple[Column, ...]
    output: Path

    def load(self) -> tuple[Rows, np.ndarray]:
        """The rows, and which of them pass the filter."""
        parsed = read_pieces(self.pieces, self.columns)
        rows = Rows(parsed, self.config, self.schema, self.output / "tables")
        return rows, rows.passes_filter()


def ingest(run: Run, output: Path) -> None:
    config, data = run.config, run.config.data
    if run.date and not data.time:
        raise InputError("--date needs data.time in the config.")
    files_digest = data_digest(run)
    logs = open_logs(run, output / "tables")
    groups = [(s, group) for s, files in logs.files.items() for group in grouped(pieces_of(files))]
    jobs = [
        _Job(number, pieces, split, config, logs.schema, logs.columns, output)
        for number, (split, pieces) in enumerate(groups)
    ]
    scratch, splitter, window, straddling = output / "scratch", Splitter(data.split, None), [], None
    surveys = run.workers.map(_survey, jobs) if data.time or data.drop_duplicates_by else []
    if data.drop_duplicates_by:
        keys.find_repeats(scratch / "keys", scratch / "repeats.parquet")
    if data.time:
        if not any(surveys):
            raise InputError("data.where: no row passes the filter.")
        window = days_in_window(set().union(*surveys), data, run.date)
        free = [days for job, days in zip(jobs, surveys, strict=True) if not job.named_split]
        splitter = Splitter.by_days(data.split, sorted(set().union(*free) & set(window)))
        jobs = [job for job, days in zip(jobs, surveys, strict=True) if days & set(window)]
        straddling = keys.straddling_lists(scratch / "lists") if config.lists else None
    written = run.workers.map(functools.partial(_write, splitter, window, straddling), jobs)
    shutil.rmtree(scratch, ignore_errors=True)

    files = [file.parsed for found in logs.files.values() for file in found]
    summary = IngestSummary.of(sum(written, Counts()), files, logs.notes)
    for split in SPLITS:
        if not summary.rows[split]:
            raise InputError(
                f"data.split: the {split} split is empty, of {summary.rows_read:,} rows read. "
                "Check data.split and data.where."
            )
    summary.exact_duplicates = keys.count_exact_duplicates([output / p for p in list_parts(output)])
    summary.note_missing_days(data.exclude_days)
    summary.data_digest = summary.rows_digest = files_digest
    if data.time:
        summary.rows_digest = digest(
            summary.model_dump_json(include={"days", "checksums"}), logs.tables_digest
        )
    summary.parsed = logs.parsed
    summary.save(output)
    logs.schema.save(output)


def _survey(job: _Job) -> set[int]:
    """Returns the job's days, and writes the keys that have to be compared across jobs."""
    data, scratch = job.config.data, job.output / "scratch"
    rows, keep = replace(job, columns=survey_columns(job.config)).load()
    name = f"{job.number}.parquet"
    if data.drop_duplicates_by:
        parts = rows.values(key_sources("data.drop_duplicates_by", data.drop_duplicates_by))
        key = pc.binary_join_element_wise(*parts.values(), KEY_SEPARATOR)
        numbers = {"group": np.full(len(keep), job.number), "row": np.arange(len(keep))}
        write_part(scratch / "keys" / name, pa.table({**numbers, "key": key}).filter(keep))
    if not data.time:
        return set()
    rows = rows.filtered(keep)
    days = rows.required_days()
    if job.config.lists:
        lists = pa.table({"list": rows.value(row_sources(job.config)["_list"]), "day": days})
        write_part(scratch / "lists" / name, lists)
    return set(pc.unique(days).to_pylist())


def _write(splitter: Splitter, window: list[int], straddling: pa.Table | None, job: _Job) -> Counts:
    config = job.config
    rows, keep = job.load()
    counts = Counts()
    counts.left_out["data.where"] = int((~keep).sum())
    if config.data.drop_duplicates_by:
        repeats = keys.is_repeat(job.output / "scratch/repeats.parquet", job.number, len(keep))
        counts.left_out["data.drop_duplicates_by"] = int(repeats.sum())
        keep = keep & ~repeats
    rows = rows.filtered(keep)
    if job.named_split:
        splitter = replace(splitter, split_of_day=dict.fromkeys(window, 0))
    columns = rows.values(row_sources(config))
    columns |= {name: rows.parsed[name] for name in ("_file", "_line", "_hash")}
    if config.data.time:
        days = rows.required_days()
        if straddling is not None:
            days = pc.coalesce(
                straddling["day"].take(match_rows(straddling, columns["_list"])), days
            )
        columns |= {"_time": rows.time, "_day": days}
        splits = splitter.of_days(days.to_numpy())
    else:
        by = rows.values(split_sources(config))
        hashes = stable_row_hash(pa.table(by)) if by else columns["_hash"]
        splits = splitter.of_hashes(hashes.to_numpy())
    if job.named_split:
        splits[splits != UNUSED] = SPLITS.index(job.named_split)
    table = pa.table(columns)
    for index, split in enumerate(SPLITS):
        if part := table.filter(splits == index):
            write_part(job.output / split / f"{job.number:05}.parquet", part)
            counts.rows[split] = len(part)
            if config.data.time:
                daily = part.group_by("_day").aggregate([([], "count_all"), ("_hash", "sum")])
                for found in daily.to_pylist():
                    counts.days[split, day_of(found["_day"])] = found["count_all"]
                    counts.checksums[day_of(found["_day"])] += found["_hash_sum"]
    counts.unmatched.update(rows.unmatched())
    return counts
