"""Runs the TFX pipeline on this machine, with lineage and caching in ML Metadata."""

import contextlib
import shutil
import sqlite3
import uuid
from pathlib import Path

# Before TensorFlow, which may load an older libstdc++.
import ml_metadata
from ml_metadata.proto import metadata_store_pb2
from tfx.orchestration import metadata, pipeline
from tfx.orchestration.local.local_dag_runner import LocalDagRunner

from rankloom.artifacts.run import Run
from rankloom.console import say
from rankloom.data.checksums import find_damage
from rankloom.pipeline.direct import Folders
from rankloom.pipeline.steps import STEP_BY_NAME, Step
from rankloom.pipeline.tfx_components import build_components


def run_on_tfx(run: Run, folders: Folders) -> None:
    """Adds each finished step's folder to `folders`."""

    def parameters_of(step: Step) -> dict[str, str]:
        # TFX reuses a result when these and the inputs are the same.
        stamp = step.stamp(run) if step.is_cached else uuid.uuid4().hex
        return {"run": step.narrow(run).model_dump_json(), "stamp": stamp}

    path = run.home / "metadata.sqlite"
    _remove_damaged_folders(run.home)
    _set_aside_if_damaged(path)
    connection = metadata.sqlite_metadata_connection_config(str(path))
    try:
        LocalDagRunner().run(
            pipeline.Pipeline(
                pipeline_name=run.config.name,
                pipeline_root=str(run.home / "steps"),
                components=build_components(parameters_of),
                metadata_connection_config=connection,
                enable_cache=True,
            )
        )
    finally:
        _read_last_run(ml_metadata.MetadataStore(connection), folders)


def _remove_damaged_folders(home: Path) -> None:
    """TFX reuses any folder that still exists."""
    for folder in list(filter(find_damage, home.glob("steps/*/folder/*"))):
        shutil.rmtree(folder)


def _set_aside_if_damaged(path: Path) -> None:
    try:
        with contextlib.closing(sqlite3.connect(path)) as database:
            is_whole = database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    except sqlite3.DatabaseError:
        is_whole = False
    if not is_whole:
        aside = path.replace(path.with_suffix(".damaged"))
        say(f"{path} was damaged, and is now {aside.name}. Lineage starts afresh.", "yellow")


def _read_last_run(store: ml_metadata.MetadataStore, folders: Folders) -> None:
    runs = store.get_contexts_by_type("pipeline_run")
    last = sorted(runs, key=lambda context: context.id)[-1:]
    for execution in (e for run in last for e in store.get_executions_by_context(run.id)):
        events = store.get_events_by_execution_ids([execution.id])
        outputs = [e.artifact_id for e in events if e.type == metadata_store_pb2.Event.OUTPUT]
        step = STEP_BY_NAME[execution.custom_properties["step"].string_value]
        for artifact in store.get_artifacts_by_id(outputs):
            folders[step.name] = Path(artifact.uri)
            if execution.last_known_state == metadata_store_pb2.Execution.CACHED:
                step.show_cached(folders[step.name])
