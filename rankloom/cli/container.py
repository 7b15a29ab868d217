"""What a step's container runs. TFX's own entry point fails under Kubeflow's launcher."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import click

from rankloom.artifacts.check import DayHeldBack
from rankloom.artifacts.locks import one_run_at_a_time
from rankloom.artifacts.outcome import Outcome
from rankloom.artifacts.run import Run
from rankloom.cli.main import EXIT_HELD_BACK, exit_codes, silence_libraries, tune_tensorflow
from rankloom.pipeline.direct import Folders
from rankloom.pipeline.launch import keep_fresh, launch_refresh, recorded
from rankloom.pipeline.steps import STEP_BY_NAME, WHOLE_REFRESH

# The launcher copies artifacts between the object store and these folders.
_LOCAL_FOLDERS = {"gs": "gcs", "minio": "minio", "s3": "s3"}


def local_path(artifacts: dict[str, Any]) -> Path:
    uri = artifacts["artifacts"][0]["uri"]
    scheme, is_remote, rest = uri.partition("?")[0].partition("://")
    root = os.environ.get("RANKLOOM_LAUNCHER_ROOT", "/")
    return Path(root, _LOCAL_FOLDERS[scheme], rest) if is_remote else Path(uri)


@click.command(context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@click.option("--json_serialized_invocation_args", "invocation", type=json.loads, required=True)
def run_step(invocation: dict[str, Any]) -> None:
    tune_tensorflow()
    silence_libraries()
    parameters = invocation["inputs"]["parameterValues"]
    run = Run.model_validate_json(parameters["run"]).until(parameters.get("date"))
    if parameters["step"] == WHOLE_REFRESH.name:
        local_path(invocation["outputs"]["artifacts"]["folder"]).mkdir(parents=True, exist_ok=True)
        sys.exit(EXIT_HELD_BACK if launch_refresh(run).is_refusal else 0)
    step = STEP_BY_NAME[parameters["step"]]
    inputs = {name: local_path(invocation["inputs"]["artifacts"][name]) for name in step.inputs}
    output = local_path(invocation["outputs"]["artifacts"]["folder"])
    shutil.rmtree(output, ignore_errors=True)  # A retry must not find the last attempt's files.
    output.mkdir(parents=True)

    def finish(folders: Folders) -> Outcome:
        folders |= inputs
        if hold:
            raise hold
        step.execute(run, output, inputs)
        return Outcome.load(output)

    hold = None
    with one_run_at_a_time(run.home):
        if step.name != "push":
            try:
                step.execute(run, output, inputs)
                return
            except DayHeldBack as error:
                hold = error  # It ends the run, so this pod writes the record.
        outcome = recorded(run, finish)
        keep_fresh(run, outcome)
    if outcome.is_refusal:
        sys.exit(EXIT_HELD_BACK)


if __name__ == "__main__":
    with exit_codes():
        run_step()
