"""A work folder as format version 1 left it. Every later release must go on from it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankloom import api
from rankloom.components.push.store import Store
from rankloom.pipeline.run_history import read_runs
from tests import logs

# Made by `rankloom train` on five days of tests/logs.py, with HISTORY. Never make it again.
ARCHIVE = Path(__file__).with_name("format_1.tar.xz")
HISTORY = "history={rates: [item], recent_items: 2}"


@pytest.mark.usefixtures("without_beam")
def test_format_1_is_scored_gated_against_and_warm_started_from(tmp_path):
    folder = logs.save_logs(tmp_path, days=6)
    shutil.unpack_archive(ARCHIVE, folder, filter="data")
    assert [run.status for run in read_runs(folder / "work/pipelines/toy")] == ["pushed"]
    scores = api.Model(folder / "work/serving/toy").score(logs.day(5)[:20])
    np.testing.assert_allclose(scores, pd.read_csv(folder / "scores.csv"), atol=1e-5)

    assert logs.train(folder, HISTORY).version == 2
    live = Store(str(folder / "work/serving/toy")).live()
    assert live.warm_started_from == 1
    assert ("regression", "passed") in {(check.name, check.status) for check in live.verdict.checks}


@pytest.mark.usefixtures("without_beam")
def test_an_upgrade_alone_pushes_nothing(tmp_path):
    folder = logs.save_logs(tmp_path, days=5)
    shutil.unpack_archive(ARCHIVE, folder, filter="data")
    assert logs.train(folder, HISTORY).status == "up to date"
