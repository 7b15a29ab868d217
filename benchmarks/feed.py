"""HRL-Rec's studies on the simulator: policies, held-out settings, ablations, the closed loop.

Each job's figures are kept in FOLDER, so an interrupted run goes on where it stopped. Once all are
done, it prints the tables of docs/results.md and draws its plots.
"""

import json
import multiprocessing
import time
from collections import defaultdict
from pathlib import Path

import click

from benchmarks.feed_report import GREED_LOSES, HELD_OUT, report
from rankloom.cli.main import tune_tensorflow
from rankloom.console import say

SEEDS = (100, 101, 102)
ABLATIONS = {
    "Full model": {},
    "No attention": {"attention": False},
    "No GRU": {"gru": False},
    "γ = 0": {"gamma": 0},
    "No click loss": {"losses": {"click": 0}},
    "No similarity loss": {"losses": {"similarity": 0}},
    "No hierarchy": {"hierarchy": False},
    "History 0": {"history": 0},
    "History 5": {"history": 5},
}
STUDIES = [
    *(
        ("default", function, {})
        for function in ("hrl", "dqn", "ple", "item_agent_alone", "untrained")
    ),
    *((name, function, {"setting": name}) for name in HELD_OUT for function in ("hrl", "ple")),
    *((name, f, {"setting": name}) for name in GREED_LOSES for f in ("hrl", "ple", "untrained")),
    *(("ablations", "variant", {"name": name, **more}) for name, more in ABLATIONS.items()),
]


def _path(folder: Path, job: tuple) -> Path:
    study, function, options, seed = job
    return folder / f"{study}-{options.get('name', function)}-{seed}.json"


def _run(folder: Path, job: tuple, deadline: float) -> None:
    if time.time() > deadline:
        return
    import tensorflow as tf

    # The models are small: a process a core is quicker than threads.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    from benchmarks import feed_studies

    _, function, options, seed = job
    _path(folder, job).write_text(json.dumps(getattr(feed_studies, function)(seed, **options)))
    say(f"done: {_path(folder, job).stem}")


@click.command(help=__doc__)
@click.option("--folder", type=click.Path(path_type=Path), default="build/feed")
@click.option("--images", type=click.Path(path_type=Path), default="docs/images")
@click.option("--seconds", default=float("inf"), help="Start no job after this long.")
def main(folder: Path, images: Path, seconds: float) -> None:
    tune_tensorflow()
    folder.mkdir(parents=True, exist_ok=True)
    jobs, deadline = [(*study, seed) for study in STUDIES for seed in SEEDS], time.time() + seconds
    left = [(folder, job, deadline) for job in jobs if not _path(folder, job).exists()]
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.starmap(_run, left, chunksize=1)
    if unfinished := sum(not _path(folder, job).exists() for job in jobs):
        say(f"{unfinished} of {len(jobs)} jobs are left. Run again to go on.")
        return
    results: dict = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for job in jobs:
        for row, figures in json.loads(_path(folder, job).read_text()).items():
            for name, value in figures.items():
                results[job[0]][row][name].append(value)
    report(results, images)


if __name__ == "__main__":
    main()
