"""What the ledger means for one run: whether its day is held, and which days are outdated."""

from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.ledger import Ledger
from rankloom.artifacts.run import Run
from rankloom.artifacts.store import Store
from rankloom.components.ingest.split import judged_days
from rankloom.config.root import Config
from rankloom.data.periods import Period


def held_day(run: Run, ledger: Ledger, data: IngestSummary) -> Period | None:
    """The newest day, if it is in quarantine.

    With no --date, the logs may end in today's first rows or in a stray one. Such a day holds
    nothing back, as long as it is not the only news.
    """
    last, live = data.last_day, Store(run.serving_folder).live()
    if last is None:
        return None
    has_news = live is None or last not in live.data.checksums

    def is_unfinished(day: Period) -> bool:
        failed = {check.name for check in ledger.days[day].failed} if day in ledger.days else set()
        if "future" in failed:  # Someone is watching a first run, and should know.
            return live is not None
        if "unfinished" in failed and run.calendar.per_day > 1:  # Its end is only minutes away.
            return True
        return bool(failed & {"volume", "unfinished"}) and (has_news or day.since(last) > 1)

    newer = [day for day in data.quarantined if day > last]
    return max((day for day in newer if run.date or not is_unfinished(day)), default=None)


def note_normal(config: Config, ledger: Ledger, data: IngestSummary) -> None:
    """Fills in `normal_since`, `has_new_pattern` and `outdated`."""
    if not data.last_day:
        return
    normals = {day: ledger.days[day].normal for day in data.all_days}
    data.normal_since = normals[data.last_day].since
    data.has_new_pattern = len({normal.pattern_since for normal in normals.values()}) > 1
    for task, judged in judged_days(config, data).items():
        since = {day: normal.labels_since.get(task) for day, normal in normals.items()}
        outdated = [day for day in since if judged and since[day] != since[judged[-1]]]
        # Until a day of the new pattern is a training day, the old ones are all there is.
        learnable = data.days["train"].keys() - {*outdated, *judged}
        if outdated and any(day < judged[0] for day in learnable):
            data.outdated[task] = [day for day in outdated if day < judged[0]]
