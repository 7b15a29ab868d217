"""Real processes that are killed, run out of room, or run at once."""

import json
import resource
import time

import numpy as np
import pytest

from rankloom.artifacts.manifest import STATE
from rankloom.artifacts.run_history import read_runs
from rankloom.artifacts.store import Store
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.serving.session import LoadedModel
from tests import forks, logs


def start(folder, *flags):
    arguments = ["train", folder / "config.yaml", "--workdir", folder / "work", *flags]
    return forks.Fork("rankloom", *arguments)


def whole_versions(folder):
    """Every folder that TF Serving would see must load and answer."""
    versions = sorted(folder.glob("work/serving/toy/[0-9]*"))
    for version in versions:
        with LoadedModel(version) as model:
            model.warm_up()
    return [int(version.name) for version in versions]


def kill_when(fork, happened):
    while not happened():
        assert fork.process.is_alive(), fork.wait()
        time.sleep(0.001)
    fork.process.kill()
    return fork.wait().stdout


def test_a_kill_in_each_step_loses_only_that_step(tmp_path):
    folder = logs.save_logs(tmp_path)
    home, flags = folder / "work/pipelines/toy", ["--set", "training={epochs: 12, patience: 12}"]
    signs = {
        "ingest": "steps/ingest/*.partial/tables",
        "sample_space": "steps/sample_space/*.partial",
        "validate": "steps/validate/*.partial",
        "features": "steps/features/*.partial",
        "train": "checkpoints/*/*.npz",
        "export": "steps/export/*.partial",
        "evaluate": "steps/evaluate/*.partial",
        "push": "../../serving/toy/*",
    }
    for done, (step, sign) in enumerate(signs.items()):
        output = kill_when(start(folder, *flags), lambda sign=sign: any(home.glob(sign)))
        assert output.count("(cached)") >= done - 1, step
        assert whole_versions(folder) in ([], [1] * (step == "push"))
        if step == "train":
            (checkpoint,) = home.glob(sign)
            with np.load(checkpoint) as saved:
                first_epoch = json.loads(saved["epochs"].item())[0]
    assert start(folder, *flags).wait().returncode == 0
    assert whole_versions(folder) == [1]
    # Even its duration is the killed run's, so that epoch was not trained again.
    learned = TrainSummary.load(folder / "work/serving/toy/1" / STATE)
    assert learned.fit.epochs[0].model_dump() == first_epoch
    assert [run.status for run in read_runs(home)][:7] == ["unfinished"] * 7


def test_no_room_fails_cleanly_and_two_runs_at_once_push_once(tmp_path):
    folder = logs.save_logs(tmp_path)
    logs.run_until("evaluate", logs.make_run(folder))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    full = logs.command(
        "train", folder / "config.yaml", "--workdir", folder / "work", preexec_fn=limit_file_size
    )
    assert full.returncode == 1
    assert "File too large" in full.stderr
    assert "Traceback" not in full.stderr
    assert list(folder.glob("work/serving/toy/*")) == []

    outputs = [fork.wait().stdout for fork in [start(folder), start(folder)]]
    assert sorted("Pushed" in output for output in outputs) == [False, True]
    assert sorted("Up to date" in output for output in outputs) == [False, True]
    assert Store(str(folder / "work/serving/toy")).versions() == whole_versions(folder) == [1]


@pytest.mark.parametrize("verb", ["train", "check"])
def test_bad_input_is_one_line_and_exit_2(tmp_path, verb):
    folder = logs.save_logs(tmp_path)
    done = forks.command(
        verb, folder / "config.yaml", "--workdir", folder / "work", "--set", "data.user=usr"
    )
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "Did you mean 'user'?" in done.stderr
