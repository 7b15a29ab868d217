"""A work folder as each format version left it. Every later release must go on from them."""

import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rankloom import api
from rankloom.artifacts.manifest import Manifest
from rankloom.artifacts.migrations import FORMAT_VERSION, migrated
from rankloom.artifacts.run_history import RunRecord, read_runs
from rankloom.artifacts.store import Store
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.config.root import Config
from rankloom.errors import NewerFormatError
from rankloom.models.multitask import ARCHITECTURES
from rankloom.training.weights import WEIGHTS, StoredState
from tests import logs
from tests.models.ramps import behaviour, every_part, ramps

HISTORY = "history={rates: [item], recent_items: 2}"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def archive(request):
    """Made by `rankloom train` on five days of tests/logs.py, with HISTORY. Never make it again."""
    return Path(__file__).with_name(f"format_{request.param}.tar.xz")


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
    config = migrated(content, "Manifest", "")["config"]
    # Format 1 has an empty list of these, which only a stored config may.
    config["history"]["half_lives"] = config["history"]["half_lives"] or None
    assert Config.model_validate(config).name == "toy"


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_weights_that_were_stored_by_position_get_their_names(tmp_path, model_type):
    """format_1_weights.npz has each type's weights, as that format's code listed them, and what
    that code made of them. Every weight is a ramp of its own, so no two can trade places."""
    with np.load(Path(__file__).with_name("format_1_weights.npz")) as saved:
        shapes, expected = json.loads(saved[f"{model_type}:shapes"].item()), saved[model_type]
    np.savez(tmp_path / WEIGHTS, *ramps(shapes))
    model = every_part(model_type)
    stored = StoredState(tmp_path, 1)
    variables = stored.among(model.named_weights())
    arrays = stored.read(WEIGHTS, variables)
    for name, variable in variables.items():
        variable.assign(arrays[name].astype(variable.dtype.as_numpy_dtype))
    np.testing.assert_allclose(behaviour(model), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("record", "file"),
    [
        (Manifest, "work/serving/toy/1/assets.extra/manifest.json"),
        (TrainSummary, "work/serving/toy/1/assets.extra/state/training.json"),
        (RunRecord, "work/pipelines/toy/runs/*.json"),
    ],
)
def test_a_later_releases_record_is_refused_as_such(tmp_path, archive, record, file):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    stored = json.loads(next(tmp_path.glob(file)).read_text())
    assert record.parse(json.dumps(stored).encode(), file).format_version <= FORMAT_VERSION
    with pytest.raises(NewerFormatError, match="Upgrade"):
        record.parse(json.dumps(stored | {"format_version": FORMAT_VERSION + 1}).encode(), file)


def test_an_old_verdict_keeps_its_figures(tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    (run,) = read_runs(tmp_path / "work/pipelines/toy")
    for verdict in (run.verdict, Manifest.load(tmp_path / "work/serving/toy/1").verdict):
        click = verdict.metrics["click"]
        assert sum(click.lift) / 2 == pytest.approx(click.auc - 0.5)
