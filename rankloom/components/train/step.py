"""Train: from scratch or from the live model, and then perhaps over the held-out rows too."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from rankloom.components.features.encode import load_encoding, save_encoding
from rankloom.components.ingest.summary import IngestSummary
from rankloom.components.keys import Keys
from rankloom.components.push.manifest import STATE
from rankloom.components.push.store import Store
from rankloom.components.run import Run
from rankloom.components.sample_space.summary import SpaceSummary
from rankloom.components.train.batches import count_rows, default_batch_size
from rankloom.components.train.fit import fit
from rankloom.components.train.lists import prepare_lists
from rankloom.components.train.lists_update import LIST_WARM_EPOCHS, damped
from rankloom.components.train.selection import select_rows
from rankloom.components.train.stored import (
    FINAL_WEIGHTS,
    OPTIMISER,
    WEIGHTS,
    build_model,
    releasing,
    save_variables,
    task_specs,
)
from rankloom.components.train.summary import TrainSummary
from rankloom.components.train.warm_start import Base, begin
from rankloom.components.train.weight_copy import copy_state
from rankloom.components.train.workers import cluster
from rankloom.data.tensors import list_chunks, read_chunk
from rankloom.models.hrl.model import HrlRec
from rankloom.models.optimiser import Optimiser


def train(run: Run, output: Path, ingest: Path, sample_space: Path, features: Path) -> None:
    data, store = IngestSummary.load(ingest), Store(run.serving_folder)
    live = store.live()
    with contextlib.ExitStack() as stack:
        base = None
        if live:
            base = Base(live, stack.enter_context(store.opened(live.version)) / STATE)
        if base and base.manifest.keys.training == Keys.of(run, data).training:
            # Only the score or the gate has changed.
            shutil.copytree(base.state, output, dirs_exist_ok=True)
            reused = {"start": f"not trained again: the weights of version {base.manifest.version}"}
            TrainSummary.load(base.state).model_copy(update=reused).save(output)
        else:
            _train(run, output, data, SpaceSummary.load(sample_space), features, base, stack)


def _train(
    run: Run,
    output: Path,
    data: IngestSummary,
    spaces: SpaceSummary,
    features: Path,
    base: Base | None,
    cleanup: contextlib.ExitStack,
) -> None:
    config, encoding = run.config, load_encoding(features)
    training, tasks = config.training, task_specs(config, spaces, data.rows["train"])
    with cluster().scope():
        model = build_model(config, encoding.rules.layout, tasks)
    optimiser = Optimiser(model, training)
    cleanup.enter_context(releasing(model.table, optimiser.table_state))
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=output)))
    start = begin(
        config, data, spaces, base, lambda state: copy_state(model, optimiser, encoding, state)
    )
    chunks = {split: list_chunks(features / split) for split in data.rows}
    sample, list_size = read_chunk(chunks["test"][0]), 1.0
    if isinstance(model, HrlRec):
        chunks, training, list_size = prepare_lists(run, model, chunks, training, scratch / "lists")
    # An update has fewer rows, but keeps the batches that the whole log would have.
    batch_size = training.batch_size or default_batch_size(count_rows(chunks["train"]))
    update = training.model_copy(update={"epochs": 1, "batch_size": batch_size})
    if start.new_days:
        epochs = LIST_WARM_EPOCHS if isinstance(model, HrlRec) else 1
        training = update.model_copy(update={"epochs": min(epochs, training.epochs)})
    rows = select_rows(
        chunks["train"], config, scratch / "selected", start.new_days, start.old_share
    )
    checkpoints = run.home / "checkpoints" / Keys.of(run, data).training
    with damped(model, optimiser, is_update=bool(start.new_days)):
        result = fit(model, rows, chunks["validation"], training, checkpoints, optimiser)

    save_encoding(encoding, output)
    save_variables(model.weights, output / WEIGHTS)
    save_variables([optimiser.table_state, *optimiser.dense_state], output / OPTIMISER)
    TrainSummary(
        tasks=tasks,
        fit=result.model_dump() | {"rows_per_second": result.rows_per_second * list_size},
        expert_utilisation=model.expert_utilisation(sample),
        rows=round(count_rows(rows) * list_size),
        has_final_pass=config.release.final_pass,
        **start.lineage,
    ).save(output)
    if config.release.final_pass:
        with damped(model, optimiser):
            fit(model, [*chunks["validation"], *chunks["test"]], [], update, optimiser=optimiser)
        save_variables(model.weights, output / FINAL_WEIGHTS)
