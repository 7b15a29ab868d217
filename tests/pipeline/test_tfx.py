"""`rankloom run` on TFX's local runner."""

import ml_metadata
from ml_metadata.proto.metadata_store_pb2 import Event, Execution
from tfx.orchestration.metadata import sqlite_metadata_connection_config

from rankloom.artifacts.store import Store
from rankloom.cli.commands.runs import _on_tfx
from rankloom.pipeline.launch import launch
from rankloom.pipeline.steps import STEPS
from tests import forks, logs


def test_runs_are_recorded_cached_and_see_every_change(tmp_path):
    folder = logs.save_logs(tmp_path)
    arguments = ["run", folder / "config.yaml", "--workdir", folder / "work"]
    first = forks.command(*arguments)
    assert (first.returncode, first.stderr) == (0, "")
    assert "Up to date" in forks.command(*arguments).stdout
    path = folder / "work/pipelines/toy/metadata.sqlite"
    metadata = ml_metadata.MetadataStore(sqlite_metadata_connection_config(str(path)))

    def executed_by_last_run():
        last = sorted(metadata.get_executions(), key=lambda execution: execution.id)[-len(STEPS) :]
        return {
            e.custom_properties["step"].string_value: e
            for e in last
            if e.last_known_state == Execution.COMPLETE
        }

    executions = executed_by_last_run()
    assert executions.keys() == {step.name for step in STEPS}
    events = metadata.get_events_by_execution_ids([executions["train"].id])
    read = metadata.get_artifacts_by_id([e.artifact_id for e in events if e.type == Event.INPUT])
    assert sorted(artifact.uri.split("/")[-3] for artifact in read) == [
        "features",
        "ingest",
        "sample_space",
        "validate",
    ]

    assert launch(logs.make_run(folder, "score=like"), _on_tfx).version == 2
    assert list(executed_by_last_run()) == ["export", "evaluate", "push"]

    # The same size, so only the content tells.
    log = folder / "log_05.csv"
    header, *lines = log.read_text().splitlines(keepends=True)
    log.write_text(
        header
        + "".join(line.replace(",1,0,", ",0,0,") for line in lines[:400])
        + "".join(lines[400:]).replace(",1,1,", ",0,0,")
    )
    held = forks.command(*arguments)
    assert (held.returncode, held.stderr) == (3, "")
    assert "Held back by the gate. Version 2 stays live." in held.stdout
    assert "2026-01-05 is in quarantine" in held.stdout
    assert Store(str(folder / "work/serving/toy")).versions() == [1, 2]


def test_damaged_folders_and_metadata_are_made_again(tmp_path):
    folder = logs.save_logs(tmp_path)
    run = logs.make_run(folder, "score=1 - click")
    assert launch(run, _on_tfx).status == "held back"
    next(run.home.glob("steps/export/folder/*/saved_model.pb")).write_bytes(b"")
    assert "falls with every task" in launch(run, _on_tfx).message
    (run.home / "metadata.sqlite").write_bytes(b"\0" * 5000)
    assert launch(logs.make_run(folder), _on_tfx).version == 1
