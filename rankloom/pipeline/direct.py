"""Runs the steps with no orchestrator. A step's folder is named by all that went into it."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from rankloom.artifacts.run import Run
from rankloom.config.root import digest
from rankloom.data.checksums import CHECKSUMS, find_damage
from rankloom.pipeline.steps import STEPS, Step

Folders = dict[str, Path]


def folder_of(step: Step, run: Run, folders: Folders) -> Path:
    # A folder that was damaged and made again may hold other files under the same name.
    inputs = [(folders[name].name, (folders[name] / CHECKSUMS).read_text()) for name in step.inputs]
    return run.steps_folder / step.name / digest(step.narrow(run), step.stamp(run), inputs)


def run_directly(run: Run, folders: Folders, steps: Iterable[Step] = STEPS) -> None:
    """Adds each step's folder to `folders` as it is finished."""
    for step in steps:
        folder = folder_of(step, run, folders)
        if step.is_cached and not find_damage(folder):
            step.show_cached(folder)
        else:
            # Renamed once whole, so that a killed step leaves nothing that looks finished.
            staged = folder.with_suffix(".partial")
            for leftover in (staged, folder):
                shutil.rmtree(leftover, ignore_errors=True)
            staged.mkdir(parents=True)
            step.execute(step.narrow(run), staged, {name: folders[name] for name in step.inputs})
            staged.rename(folder)
        folders[step.name] = folder
