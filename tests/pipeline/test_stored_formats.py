"""A work folder as each format version left it. Every later release must go on from them."""

import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankloom import api
from rankloom.artifacts.migrations import FORMAT_VERSION, migrated
from rankloom.artifacts.run_history import read_runs
from rankloom.artifacts.store import Store
from rankloom.config.root import Config
from tests import logs

HISTORY = "history={rates: [item], recent_items: 2}"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def archive(request):
    """Made by `rankloom train` on five days of tests/logs.py, with HISTORY. Never make it again."""
    return Path(__file__).with_name(f"format_{request.param}.tar.xz")


@pytest.mark.usefixtures("without_beam")
def test_it_is_scored_gated_against_and_warm_started_from(tmp_path, archive):
    folder = logs.save_logs(tmp_path, days=6)
    shutil.unpack_archive(archive, folder, filter="data")
    assert [run.status for run in read_runs(folder / "work/pipelines/toy")] == ["pushed"]
    scores = api.Model(folder / "work/serving/toy").score(logs.day(5)[:20])
    np.testing.assert_allclose(scores, pd.read_csv(folder / "scores.csv"), atol=1e-5)

    assert logs.train(folder, HISTORY).version == 2
    assert not list(folder.glob("work/pipelines/toy/*.damaged"))
    live = Store(str(folder / "work/serving/toy")).live()
    assert live.warm_started_from == 1
    assert ("regression", "passed") in {(check.name, check.status) for check in live.verdict.checks}


@pytest.mark.usefixtures("without_beam")
def test_an_upgrade_alone_pushes_nothing(tmp_path, archive):
    folder = logs.save_logs(tmp_path, days=5)
    shutil.unpack_archive(archive, folder, filter="data")
    assert logs.train(folder, HISTORY).status == "up to date"


def test_a_stored_config_opens_under_stricter_rules_and_without_a_dropped_key(tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    path = tmp_path / "work/serving/toy/1/assets.extra/manifest.json"
    stored = json.loads(path.read_text())
    # Today's rules refuse each of these, as a later release may refuse what was once valid.
    stored["config"]["gate"] |= {"volume": 7, "retired": True}
    stored["config"]["features"]["item"]["length"]["buckets"] = 5000
    stored["config"]["data"] |= {"exclude_days": ["2025-01-01"], "window_days": -1}
    path.write_text(json.dumps(stored))
    model = api.Model(tmp_path / "work/serving/toy")
    assert model.manifest.config.data.exclude_days == [datetime.date(2025, 1, 1)]
    expected = pd.read_csv(tmp_path / "scores.csv")
    np.testing.assert_allclose(model.score(logs.day(5)[:20]), expected, atol=1e-5)


def test_no_key_of_a_stored_config_is_lost(tmp_path, archive):
    """A key that is renamed needs a migration."""
    shutil.unpack_archive(archive, tmp_path, filter="data")
    content = (tmp_path / "work/serving/toy/1/assets.extra/manifest.json").read_bytes()
    assert Config.model_validate(migrated(content, "manifest", "")["config"]).name == "toy"
