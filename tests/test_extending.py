"""docs/extending.md's examples, put into a copy of the package and run as a user would."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from rankloom.artifacts.store import Store
from rankloom.components.features import fitting
from rankloom.config.loading import parse_config
from rankloom.errors import InputError
from rankloom.models import extensions
from rankloom.models.features.types import Fitted
from rankloom.models.features.types.number import Number
from rankloom.serving.local import ask
from rankloom.serving.questions import Rank
from rankloom.serving.session import LoadedModel
from tests import logs
from tests.test_docs import blocks

PAGE = logs.ROOT / "docs/extending.md"
SETTINGS = [
    "features.context.hour={type: hour, sql: hour(time)}",
    "tasks.minutes={kind: count, label: floor(watched)}",
    "model.type=custom",
    "model.custom=tab_gate:TabGate",
    "training.epochs=8",
]


def extend(folder):
    shutil.copytree(logs.ROOT / "rankloom", folder / "rankloom")
    for code in blocks(PAGE, "python"):
        (folder / code.splitlines()[0].removeprefix("# ")).write_text(code)
    for change in blocks(PAGE, "diff"):
        name, context, added = change.splitlines()
        path, line = folder / name.removeprefix("--- "), context[1:] + "\n"
        assert path.read_text().count(line) == 1
        path.write_text(path.read_text().replace(line, line + added[1:] + "\n"))


def test_an_architecture_a_task_kind_a_feature_type_and_a_check_work_together(tmp_path):
    folder = logs.save_logs(tmp_path)
    extend(folder)
    flags = [word for setting in SETTINGS for word in ("--set", setting)]
    wrong = logs.command(
        "check", "config.yaml", *flags, "--set", "tasks.minutes.label=watched", cwd=folder
    )
    assert "must be a whole number, 0 or more" in wrong.stderr

    done = logs.command("train", "config.yaml", *flags, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    verdict = Store(str(folder / "work/serving/toy")).live().verdict
    assert {c.subject for c in verdict.checks if c.name == "certainty"} == {"click", "like"}
    assert verdict.metrics["minutes"].lift.low > 0

    # This process has none of the four, and serves the export all the same.
    with LoadedModel(folder / "work/serving/toy/1") as model:

        def minutes(time):
            reply = ask(model, Rank({"user": 1}, {"tab": 1, "time": time}, range(40), None))
            return pd.Series({item.id: item.predictions["minutes"] for item in reply.items})

        noon, night = minutes("2026-01-06 12:00:00"), minutes("2026-01-06 00:00:00")
    assert noon.min() > 0
    assert not np.allclose(noon.sort_index(), night.sort_index())


@pytest.mark.parametrize(
    ("ids", "message"), [([[0, 0]], "asked for 1 and 0 columns"), ([[9]], "outside its 4 rows")]
)
def test_a_type_must_stay_within_its_slot(monkeypatch, ids, message):
    monkeypatch.setattr(extensions, "_SHIPPED", {extensions.TYPES: set()})
    monkeypatch.setattr(Number, "fit", lambda *_: Fitted(id_columns=1, rows=4))
    monkeypatch.setattr(Number, "encode", lambda *_: (tf.constant(ids), None))
    data = {"logs": "*", "user": "u", "item": "i"}
    features = {"item": {"price": "number"}}
    config = parse_config(
        {"name": "a", "data": data, "features": features, "tasks": {"y": {"label": "y"}}}
    )
    monkeypatch.setattr(fitting, "_vocabularies", lambda *_: ({}, {}))
    with pytest.raises(InputError, match=message):
        fitting.fit_encoding(config, [], pa.table({"price": [1.0]}), {"price": "item"})


def test_an_edit_to_an_added_kind_makes_another_model(monkeypatch, tmp_path):
    data = {"logs": "*", "user": "u", "item": "i"}
    features = {"item": {"i": "id"}}
    config = parse_config(
        {"name": "a", "data": data, "features": features, "tasks": {"y": {"label": "y"}}}
    )
    monkeypatch.setattr(extensions, "_path", lambda *_: tmp_path / "kind.py")
    (tmp_path / "kind.py").write_text("one")
    assert extensions.extensions_digest(config) == ""
    monkeypatch.setitem(extensions._SHIPPED, extensions.HEADS, set())
    before = extensions.extensions_digest(config)
    (tmp_path / "kind.py").write_text("two")
    assert extensions.extensions_digest(config) not in ("", before)
