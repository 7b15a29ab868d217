"""One run of the pipeline, whoever orchestrates it: the lock, the record, the report, pruning."""

import contextlib
import datetime
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from rankloom.artifacts.check import DayHeldBack
from rankloom.artifacts.identity import Identity
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.ledger_opening import ledger_of
from rankloom.artifacts.outcome import Outcome, known_outcome, pushed
from rankloom.artifacts.run import Run
from rankloom.artifacts.run_history import RunRecord, prune_work
from rankloom.artifacts.store import Store
from rankloom.artifacts.verdict import Verdict
from rankloom.console import say
from rankloom.pipeline.direct import Folders
from rankloom.pipeline.report.run import write_run_report
from rankloom.rows.logs import data_digest

Orchestrator = Callable[[Run, Folders], None]


def launch(run: Run, orchestrate: Orchestrator) -> Outcome:
    with exclusively(run.home):
        return recorded(run, lambda folders: _up_to_date(run) or _finish(run, orchestrate, folders))


def _up_to_date(run: Run) -> Outcome | None:
    identity = Identity.of(run, data_digest(run))
    is_screened = ledger_of(run).screened == identity.screening
    return known_outcome(Store(run.serving_folder), identity) if is_screened else None


def _finish(run: Run, orchestrate: Orchestrator, folders: Folders) -> Outcome:
    orchestrate(run, folders)
    return Outcome.load(folders["push"])


@contextlib.contextmanager
def exclusively(home: Path) -> Iterator[None]:
    """Two runs of one model take turns. The system frees the lock of a run that is killed."""
    home.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(home / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        say(f"Waiting for another run of {home.name} to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def recorded(run: Run, work: Callable[[Folders], Outcome]) -> Outcome:
    """`work` adds each finished step's folder. Once a version is out, no failure is an error."""
    record = RunRecord(started=datetime.datetime.now(datetime.UTC))
    store = Store(run.serving_folder)
    record.save(run.home)
    folders: Folders = {}
    before = store.live_version()
    try:
        outcome = work(folders)
    except DayHeldBack as hold:
        outcome = Outcome(
            status="withdrawn" if hold.is_withdrawn else "held back",
            message=str(hold),
            version=before,
        )
        record.verdict = Verdict(passed=False, live_version=before, metrics={}, checks=hold.checks)
    except Exception as error:
        live = store.live() if store.live_version() != before else None
        is_ours = live and live.is_result_of(Identity.of(run, live.data.data_digest))
        if not (live and is_ours and live.created > record.started):
            record.status, record.message = "failed", str(error)
            with contextlib.suppress(OSError):  # The disk may be full.
                record.save(run.home)
            raise
        outcome, record.verdict = pushed(store, live.version), live.verdict
        say(f"The run could not tidy up: {error}", "yellow")
    outcome.show()
    try:
        _conclude(run, record, outcome, folders)
    except Exception as error:
        say(f"The run could not write its record and report: {error}", "yellow")
    return outcome


def _conclude(run: Run, record: RunRecord, outcome: Outcome, folders: Folders) -> None:
    """`folders` has only the steps that were reached."""
    record.status, record.message, record.version = outcome.status, outcome.message, outcome.version
    if "ingest" in folders:
        data = IngestSummary.load(folders["ingest"])
        record.last_day = data.held_day or data.last_day
        own = [path for path in folders.values() if path.is_relative_to(run.home)]
        record.files = [str(path.relative_to(run.home)) for path in own]
        record.files += [f"parsed/{name}" for name in data.parsed]
    if "evaluate" in folders:
        record.verdict = Verdict.load(folders["evaluate"])
    record.save(run.home)
    if record.verdict:
        report = record.path(run.home).with_suffix(".html")
        write_run_report(run.config, folders, outcome, record.verdict, report)
        say(f"Report: {report}")
    if record.files:
        prune_work(run.home, run.config.release.keep_runs)
