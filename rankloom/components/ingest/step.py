"""The ingest step."""

import functools
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from rankloom.artifacts.holds import held_back
from rankloom.artifacts.identity import Identity
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.ledger import Ledger
from rankloom.artifacts.ledger_opening import open_ledger
from rankloom.artifacts.run import Run
from rankloom.artifacts.store import Store
from rankloom.components.ingest import jobs, keys
from rankloom.components.ingest.choice import FileChoice
from rankloom.components.ingest.counts import Counts
from rankloom.components.ingest.jobs import Job, Result
from rankloom.components.ingest.night import held_day, note_normal
from rankloom.components.ingest.screening.profile import read_profiles, watched_columns
from rankloom.components.ingest.screening.statuses import Screening
from rankloom.components.ingest.split import Splitter, Window, judged_days
from rankloom.config.root import digest
from rankloom.data.parts import SPLITS, list_parts
from rankloom.data.periods import Period, future_days, numbers_of
from rankloom.errors import FileError, InputError
from rankloom.rows.log_rows import grouped, pieces_of
from rankloom.rows.logs import Logs, data_digest, open_logs
from rankloom.rows.originals import Originals


def ingest(run: Run, output: Path) -> None:
    """Turns the logs into rows, and gives each new day its status in the ledger.

    Parses each file that is new, joins the side tables, evaluates the features' SQL and splits the
    rows. Days in quarantine stay out.

    Writes a folder of Parquet parts per split, the prepared `tables`, an `IngestSummary`, a
    `RowSchema` and `Originals`. Raises `DayHeldBack` if quarantine leaves too few days.
    """
    if run.date and not run.config.data.time:
        raise InputError("--date needs data.time in the config.")
    store, files_digest = Store(run.serving_folder), data_digest(run)
    ledger, screened = open_ledger(store, run.home), Identity.of(run, files_digest).screening
    ledger.revision, ledger.screened = ledger.revision_for(screened), ""
    choice = FileChoice(run, ledger, is_live=bool(store.versions()))
    try:
        while not _try_ingest(run, output, choice, files_digest):
            shutil.rmtree(output / "scratch", ignore_errors=True)
        ledger.screened = screened
    finally:
        ledger.save(run.home)


def _try_ingest(run: Run, output: Path, choice: FileChoice, files_digest: str) -> bool:
    """False if a file turned out to be at fault. The next try decides what that means."""
    try:
        logs = open_logs(run, output / "tables", choose=choice)
        groups = [(s, g) for s, files in logs.files.items() for g in grouped(pieces_of(files))]
        work = [
            Job(number, pieces, split, run.config, logs.schema, logs.columns, output)
            for number, (split, pieces) in enumerate(groups)
        ]
        summary = (
            _by_day(run, logs, work, choice) if run.config.data.time else _by_hash(run, logs, work)
        )
    except FileError as error:
        if error.url in choice.errors or error.url not in choice.urls:
            raise
        choice.errors[error.url] = str(error)
        return False
    shutil.rmtree(output / "scratch", ignore_errors=True)
    for split in SPLITS:
        if not summary.shown(split):
            raise InputError(
                f"data.split: the {split} split is empty, of {summary.rows_read:,} rows read. "
                "Check data.split and data.where."
            )
    summary.exact_duplicates = keys.count_exact_duplicates([output / p for p in list_parts(output)])
    summary.notes += choice.notes
    summary.note_missing_days(run.config.data.exclude_days)
    summary.data_digest, summary.parsed = files_digest, logs.parsed
    summary.rows_digest = summary.rows_digest or files_digest
    summary.judged_days = judged_days(run.config, summary.days)
    summary.save(output)
    logs.schema.save(output)
    Originals.of([f for files in logs.files.values() for f in files], logs.columns).save(output)
    return True


def _map(run: Run, work: Callable[[Job], Result], every: Sequence[Job]) -> list[Result]:
    return run.workers.map(functools.partial(jobs.naming_the_file, work), every)


def _survey(run: Run, work: Sequence[Job]) -> list[Counter[int]]:
    surveys = _map(run, jobs.survey, work)
    if run.config.data.drop_duplicates_by:
        scratch = work[0].output / "scratch"
        keys.find_repeats(scratch / "keys", scratch / "repeats.parquet")
    return surveys


def _summary(logs: Logs, counts: Counts) -> IngestSummary:
    files = [*(file for found in logs.files.values() for file in found), *logs.unused]
    return counts.summary([file.parsed for file in files], list(logs.notes))


def _by_hash(run: Run, logs: Logs, work: Sequence[Job]) -> IngestSummary:
    if run.config.data.drop_duplicates_by:
        _survey(run, work)
    built = _map(run, functools.partial(jobs.build, [], 0, None), work)
    return _summary(logs, sum((counts for counts, _ in built), Counts()))


def _by_day(run: Run, logs: Logs, work: Sequence[Job], choice: FileChoice) -> IngestSummary:
    config, ledger = run.config, choice.ledger
    surveys = _survey(run, work)
    if not (found := sum(surveys, Counter())):
        raise InputError("data.where: no row passes the filter.")
    window, scratch = Window.of(found, config.data, run.date), work[0].output / "scratch"
    window.require_last(found)
    days = sorted(day for day in found if day in window)
    free = {
        day for job, own in zip(work, surveys, strict=True) if not job.named_split for day in own
    }
    work = [job for job, own in zip(work, surveys, strict=True) if own.keys() & days]
    if not work:
        raise InputError("data.exclude_days: no day of the window is left.")
    straddling = keys.straddling_lists(scratch / "lists") if config.lists else None
    built = _map(run, functools.partial(jobs.build, days, window.last, straddling), work)

    profiles = read_profiles(scratch / "days", len(config.tasks))
    elsewhere = {d: why for d, why in ledger.unreadable.items() if d.number not in window}
    ledger.unreadable = elsewhere | choice.unreadable
    future = [Period.numbered(day) for day in future_days(days) if day > window.last]
    watched = watched_columns(config, logs.schema)
    last = Period.numbered(window.last)
    checks = Screening(config, watched, profiles, ledger, last, future, choice.is_live).run()
    quarantined = ledger.quarantined({*profiles, *choice.unreadable})
    accepted = [day for day in profiles if day not in quarantined]
    numbers = numbers_of(accepted)
    splitter = _splitter(run, ledger, [day for day in numbers if day in free], quarantined)
    written = run.workers.map(functools.partial(jobs.split_by_day, splitter, numbers), work)

    counts = sum([*(counts for counts, _ in built), *written], Counts())
    counts.left_out["quarantine"] = sum(profiles[d].rows for d in quarantined if d in profiles)
    for (table, day), rows in sum((unmatched for _, unmatched in built), Counter()).items():
        counts.unmatched[table] += rows * (day not in quarantined)
    summary = _summary(logs, counts + Counts())
    summary.checksums = {day: profiles[day].checksum for day in accepted}
    summary.rows_digest = digest(
        summary.model_dump_json(include={"days", "checksums"}), logs.tables_digest
    )
    summary.quarantined, summary.checks = quarantined, checks
    summary.held_day = held_day(run, ledger, summary)
    note_normal(config, ledger, summary)
    return summary


def _splitter(
    run: Run, ledger: Ledger, days: list[int], quarantined: dict[Period, str]
) -> Splitter:
    try:
        return Splitter.by_days(run.config, days)
    except InputError:
        # With the days in quarantine there would have been enough, unless this raises too.
        Splitter.by_days(run.config, sorted([*days, *numbers_of(quarantined)]))
        raise held_back(run, ledger, list(quarantined), "Too few days are left to train.") from None
