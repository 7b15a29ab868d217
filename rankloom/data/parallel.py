"""Runs a function over parts of the data on Beam, whichever the runner."""

import functools
import os
import pickle
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

from rankloom.errors import InputError

Part = TypeVar("Part")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 8)
# Beam's default runner would download Prism, and its default image would build an sdist.
_LOCAL = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


class Workers(Protocol):
    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        """A part names files; its worker reads them as Arrow tables. Results should be small."""


class OnBeam:
    """Beam options, and a folder that every worker can reach."""

    def __init__(self, options: Sequence[str], shared: Path) -> None:
        has_runner = any(option.startswith("--runner") for option in options)
        self._options = list(options) if has_runner else [*_LOCAL, *options]
        self._shared = shared
        # The local runner has one thread, so it gets bundles of jobs for threads of our own.
        self._bundle_size = 1 if has_runner else 8 * THREADS

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        if not parts:
            return []
        import apache_beam as beam  # Takes a second, which `check` and cached runs never pay.

        self._shared.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._shared) as folder:
            options = beam.options.pipeline_options.PipelineOptions(self._options)
            jobs = [(number, pickle.dumps((work, part))) for number, part in enumerate(parts)]
            size = self._bundle_size
            bundles = [jobs[start : start + size] for start in range(0, len(jobs), size)]
            with beam.Pipeline(options=options) as pipeline:
                _ = pipeline | beam.Create(bundles) | beam.Map(_run_jobs, folder)
            results = [pickle.loads(Path(folder, str(number)).read_bytes()) for number, _ in jobs]
        for result in results:
            if isinstance(result, InputError | OSError):
                raise result
        return results


class InProcess:
    """Threads alone, with no Beam to start. Arrow, DuckDB and TensorFlow all release the GIL."""

    def map(self, work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(work, parts))


def _run_jobs(jobs: list[tuple[int, bytes]], folder: str) -> None:
    InProcess().map(functools.partial(_run_job, folder), jobs)


def _run_job(folder: str, job: tuple[int, bytes]) -> None:
    number, pickled = job
    work, part = pickle.loads(pickled)
    try:
        result = work(part)
    except (InputError, OSError) as error:
        result = error  # Beam would retry it, and then wrap it beyond recognition.
    Path(folder, str(number)).write_bytes(pickle.dumps(result))
