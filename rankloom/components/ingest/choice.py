"""Chooses the log and event files that a run needs, so that the others cannot stop it."""

import contextlib
import json
import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rankloom.artifacts.ledger import Ledger
from rankloom.artifacts.run import Run
from rankloom.components.ingest.split import Window
from rankloom.config.root import digest
from rankloom.data.files import write_whole
from rankloom.data.periods import Period
from rankloom.errors import FileError, InputError
from rankloom.rows.cache import ParsedFile, all_parsed
from rankloom.rows.events import EventStream
from rankloom.rows.logs import Chooser, Tried
from rankloom.rows.parse import Parsed, ParseRequest, parse_file

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[-_./]|/\w+=)?(\d\d)(?:[-_./]|/\w+=)?(\d\d)")
_TIME = re.compile(r"(?:[-_./T ]|/\w+=)?([01]\d|2[0-3])(?:(?:[-_.:/]|/\w+=)?([0-5]\d))?(?!\d)")
_HEAD_BYTES = (1 << 16, 1 << 10)
MAIN_SHARE = 0.1
"""A file counts as being of a day that has this share of its rows. Late rows do not count."""


@dataclass
class FileChoice(Chooser):
    """A file that cannot be read stops a run that needs it, once. From then on its days are in
    quarantine, and it stops only a run whose newest day is among them."""

    run: Run
    ledger: Ledger
    is_live: bool
    """With nothing live someone is watching, and had better mend the file."""
    errors: dict[str, str] = field(default_factory=dict)
    """By file: the faults that only showed after it had been parsed."""
    urls: set[str] = field(default_factory=set)
    """Of every log and event file."""
    unreadable: dict[Period, str] = field(default_factory=dict)
    """The days that are left out for their files' sake."""
    notes: list[str] = field(default_factory=list)
    window: Window | None = None
    """As far as the log files tell it."""

    def logs(self, requests: Sequence[ParseRequest], tried: Tried) -> list[ParsedFile]:
        data, self.urls = self.run.config.data, {request.file.url for request in requests}
        errors = {found.url: str(found) for found in tried if isinstance(found, FileError)}
        errors |= self.errors
        parsed = {found.file.url: found for found in tried if isinstance(found, ParsedFile)}
        dated = {url: file.parsed.days for url, file in parsed.items() if file.parsed.days}
        if not dated:
            if errors:
                raise InputError(next(iter(errors.values())))
            return all_parsed(tried)
        rows: Counter[int] = sum(map(Counter, dated.values()), Counter())
        window = self.window = Window.of(rows, data, self.run.date)
        file_days = _FileDays(self.run, {url: _main_days(days) for url, days in dated.items()})
        # Rows that the filter drops may be the newest, and the window then starts earlier.
        wide = replace(window, first=-float("inf")) if data.where and window.is_open else window
        chosen, needed, self.notes, self.unreadable = [], {}, [], {}
        for request in requests:
            url = request.file.url
            is_empty = url in parsed and not parsed[url].parsed.rows
            days = [] if is_empty else dated.get(url) or file_days.guess(request)
            # A short period's file may well be caught while it is being written.
            is_ahead = url in errors and self.run.calendar.per_day > 1 and self.is_live
            is_ahead = is_ahead and min(days, default=0) > window.last
            is_needed = any(day in (window if url in errors else wide) for day in days)
            if days and (is_ahead or not is_needed):
                self.notes += [_passed_over(errors[url], is_ahead)] if url in errors else []
            elif url in errors:
                needed[url] = _main_days(dated[url]) if url in dated else list(days)
            else:
                chosen.append(parsed[url])
        self._quarantine(needed, errors, window)
        if not any(file.parsed.rows for file in chosen) or all(f.parsed.days for f in chosen):
            window.require_last(rows)
        return chosen

    def events(
        self, stream: EventStream, requests: Sequence[ParseRequest], errors: Mapping[str, str]
    ) -> EventStream:
        """The days of an event file are those whose impressions its events may belong to."""
        urls = {request.file.url for request in requests}
        errors = {**errors, **{url: self.errors[url] for url in self.errors.keys() & urls}}
        self.urls |= urls
        if not (window := self.window):
            return super().events(stream, requests, errors)
        file_days = _FileDays(self.run, _event_days(stream.files))
        stream = replace(stream, files=[f for f in stream.files if f.file.url not in errors])
        # A short period's newest file may well be caught while it is being written.
        may_wait = bool(errors) and self.run.calendar.per_day > 1 and self.is_live
        last = stream.known_to(window.last) if may_wait else window.last
        needed, later = {}, []
        for request in (request for request in requests if request.file.url in errors):
            url, days = request.file.url, file_days.guess(request)
            later += [day for day in days if day > last]
            shown = {n for d in days if d <= last for n in range(stream.reach_back(d), d + 1)}
            if days and not any(day in window for day in shown):
                self.notes.append(_passed_over(errors[url], max(days) > last))
            else:
                needed[url] = sorted(shown)
        self._quarantine(needed, errors, window)
        return replace(stream, unread_from=min(later, default=None))

    def _quarantine(
        self, needed: Mapping[str, list[int]], errors: Mapping[str, str], window: Window
    ) -> None:
        reported = self.ledger.unreadable
        found = {
            window.calendar.numbered(d): errors[url]
            for url, days in needed.items()
            for d in days
            if d in window
        }
        # A day keeps its mark until a run gets through with all of its files.
        self.ledger.unreadable = reported | found
        self.unreadable |= found
        for url, days in needed.items():
            dates = [window.calendar.numbered(day) for day in days if day in window]
            if not (self.is_live and dates):
                raise InputError(errors[url])
            if max(days) >= window.last or not reported.keys() >= set(dates):
                span = " to ".join(map(str, sorted({min(dates), max(dates)})))
                raise InputError(f"{errors[url]} Until it is mended, later runs leave out {span}.")


def _passed_over(error: str, is_ahead: bool) -> str:
    why = (
        "Left for a later run, as it may be unfinished"
        if is_ahead
        else "Not needed, and passed over"
    )
    return f"{why}: {error}"


class _FileDays:
    """Tells the days of a file whose rows cannot tell them."""

    def __init__(self, run: Run, dated: Mapping[str, list[int]]) -> None:
        self._root, self._dated, self._calendar = run.data_root, dated, run.calendar
        path, self._remembered = run.home / f"file_days_{digest(run.calendar)}.json", {}
        with contextlib.suppress(OSError, ValueError):
            self._remembered = dict(json.loads(path.read_bytes()))
        known = self._remembered | dict(dated)
        if known != self._remembered:
            write_whole(path, json.dumps(known))

    def guess(self, request: ParseRequest) -> list[int]:
        """From the date in its name, else its first rows, else what it held before. The other
        files show how far a file's rows reach from there. Empty if nothing tells."""
        if (url := request.file.url) in self._dated:
            return self._dated[url]
        start = named = self._named_day(url)
        anchors = {other: self._named_day(other) for other in self._dated}
        if not (named and any(anchors.values())):
            start = _first_day(request) or named
            anchors = {other: min(days) for other, days in self._dated.items()}
        if start is None:
            return self._remembered.get(url, [])
        offsets = {
            day - anchor
            for other, anchor in anchors.items()
            if anchor is not None
            for day in self._dated[other]
        }
        return sorted({start + offset for offset in offsets} | {*self._remembered.get(url, [])})

    def _named_day(self, url: str) -> int | None:
        name = url.removeprefix(self._root)
        for date in reversed(list(_DATE.finditer(name))):
            time = _TIME.match(name, date.end())
            parts = "-".join(date.groups()), *(time.groups("00") if time else ("00", "00"))
            with contextlib.suppress(InputError):
                return self._calendar.last_in("{}T{}:{}".format(*parts)).number
        return None


def _first_day(request: ParseRequest) -> int | None:
    for size in _HEAD_BYTES:
        head = replace(request, file=request.file.model_copy(update={"span": (0, size)}))
        with (
            tempfile.TemporaryDirectory(prefix="rankloom-") as folder,
            contextlib.suppress(InputError),
        ):
            parse_file(head, Path(folder))
            if days := Parsed.load(Path(folder)).days:
                return min(_main_days(days))
    return None


def _event_days(files: Sequence[ParsedFile]) -> dict[str, list[int]]:
    """By file, the days of whose events it has a good share, however quiet they are."""
    dated = {file.file.url: file.parsed.days for file in files if file.parsed.days}
    totals: Counter[int] = Counter()
    for days in dated.values():
        totals.update(days)
    return {
        url: sorted(day for day, n in days.items() if n >= MAIN_SHARE * totals[day])
        or _main_days(days)
        for url, days in dated.items()
    }


def _main_days(rows: Mapping[int, int]) -> list[int]:
    least = MAIN_SHARE * max(rows.values())
    return sorted(day for day, count in rows.items() if count >= least)
