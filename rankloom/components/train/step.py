"""Train: from scratch or from the live model, and then perhaps over the held-out rows too."""

import contextlib
import functools
import shutil
import tempfile
from pathlib import Path

from rankloom.artifacts.encoding import load_encoding, save_encoding
from rankloom.artifacts.identity import Keys
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.ledger_opening import ledger_of
from rankloom.artifacts.manifest import STATE
from rankloom.artifacts.migrations import FORMAT_VERSION
from rankloom.artifacts.run import Run
from rankloom.artifacts.space_summary import SpaceSummary
from rankloom.artifacts.store import Store
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.data.tensors import list_chunks, read_chunk
from rankloom.lists.damping import LIST_WARM_EPOCHS, damped
from rankloom.lists.regrouping import prepare_lists
from rankloom.models.hrl.model import HrlRec
from rankloom.models.optimiser import Optimiser
from rankloom.training.batches import count_rows, default_batch_size
from rankloom.training.fit import fit
from rankloom.training.recalibration import recalibrate
from rankloom.training.selection import select_rows
from rankloom.training.warm_start import ROUTINE_RESTART, Base, begin
from rankloom.training.weight_copy import copy_state
from rankloom.training.weights import (
    FINAL_WEIGHTS,
    OPTIMISER,
    WEIGHTS,
    build_model,
    releasing,
    save_variables,
    task_specs,
)
from rankloom.training.workers import cluster

RELEARN_EPOCHS = 20
"""At most. They are over a few days only, and stop early as any training does."""


def train(
    run: Run, output: Path, ingest: Path, sample_space: Path, features: Path, **_: Path
) -> None:
    """It takes validate's folder only so as to wait for that step."""
    data, store = IngestSummary.load(ingest), Store(run.serving_folder)
    live = store.live()
    with contextlib.ExitStack() as stack:
        base = None
        if live:
            base = Base.open(live, stack.enter_context(store.opened(live.version)) / STATE)
        if base and base.learned and _would_train_the_same(run, data, base):
            # Only the score or the gate has changed.
            shutil.copytree(base.state, output, dirs_exist_ok=True)
            version = base.manifest.version
            reused = {"start": f"not trained again: the weights of version {version}"}
            base.learned.model_copy(update=reused | {"copied_from": version}).save(output)
        else:
            _train_best(run, output, data, SpaceSummary.load(sample_space), features, base)


def _train_best(
    run: Run,
    output: Path,
    data: IngestSummary,
    spaces: SpaceSummary,
    features: Path,
    base: Base | None,
) -> None:
    """At a routine restart nothing is wrong with the live weights, so new ones must beat them."""
    with contextlib.ExitStack() as cleanup:
        first = _train(run, output, data, spaces, features, base, cleanup)
    if base and ROUTINE_RESTART in first.start:
        with tempfile.TemporaryDirectory(dir=output) as other:
            with contextlib.ExitStack() as cleanup:
                warm = _train(run, Path(other), data, spaces, features, base.uncounted(), cleanup)
            if warm.validation_loss < first.validation_loss:
                shutil.copytree(other, output, dirs_exist_ok=True)
                warm.start += ", which did better than a restart"
                warm.save(output)


def _would_train_the_same(run: Run, data: IngestSummary, base: Base) -> bool:
    """An older format's weights were trained on features that have since been redefined."""
    is_current = base.learned is not None and base.learned.format_version == FORMAT_VERSION
    return is_current and base.manifest.keys.training == Keys.of(run, data).training


def _train(
    run: Run,
    output: Path,
    data: IngestSummary,
    spaces: SpaceSummary,
    features: Path,
    base: Base | None,
    cleanup: contextlib.ExitStack,
) -> TrainSummary:
    config, encoding = run.config, load_encoding(features)
    training, tasks = config.training, task_specs(config, spaces, data.rows["train"])
    with cluster().scope():
        model = build_model(config, encoding.rules.layout, tasks)
    optimiser = Optimiser(model, training)
    cleanup.enter_context(releasing(model.table, optimiser.table_state))
    scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=output)))
    copy = functools.partial(copy_state, model, optimiser, encoding)
    start = begin(config, data, spaces, base, ledger_of(run), copy)
    chunks = {split: list_chunks(features / split) for split in data.rows}
    sample, list_size = read_chunk(chunks["test"][0]), 1.0
    if isinstance(model, HrlRec):
        chunks, training, list_size = prepare_lists(run, model, chunks, training, scratch / "lists")
    # An update has fewer rows, but keeps the batches that the whole log would have.
    batch_size = training.batch_size or default_batch_size(count_rows(chunks["train"]))
    update = training.model_copy(update={"epochs": 1, "batch_size": batch_size})
    checkpoints = run.home / "checkpoints" / Keys.of(run, data).training
    passes = LIST_WARM_EPOCHS if isinstance(model, HrlRec) else 1
    warm = update.model_copy(update={"epochs": min(passes, training.epochs)})
    relearns = start.adapts and data.has_new_pattern
    if not start.new_days:
        rows = select_rows(chunks["train"], config, scratch / "all")
        result = fit(model, rows, chunks["validation"], training, checkpoints, optimiser)
    if start.adapts:
        recalibrate(model, list_chunks(features / "train"), start.outdated)
    if relearns:  # A used optimiser takes too small steps to unlearn anything.
        optimiser = Optimiser(model, training)
        cleanup.enter_context(releasing(optimiser.table_state))
    if start.new_days or relearns:
        chosen = start.new_days, start.old_share, start.outdated
        rows = select_rows(chunks["train"], config, scratch / "selected", *chosen)
        with damped(model, optimiser, is_update=not relearns):
            settings = training.model_copy(update={"epochs": RELEARN_EPOCHS}) if relearns else warm
            result = fit(model, rows, chunks["validation"], settings, checkpoints, optimiser)
    if start.adapts:
        start.lineage["start"] += ", then adapted to a lasting change"

    save_encoding(encoding, output)
    save_variables(model.weights, output / WEIGHTS)
    save_variables([optimiser.table_state, *optimiser.dense_state], output / OPTIMISER)
    summary = TrainSummary(
        tasks=tasks,
        fit=result.model_dump() | {"rows_per_second": result.rows_per_second * list_size},
        expert_utilisation=model.expert_utilisation(sample),
        rows=round(count_rows(rows) * list_size),
        has_final_pass=config.release.final_pass,
        **start.lineage,
    )
    summary.save(output)
    if config.release.final_pass:
        with damped(model, optimiser):
            fit(model, [*chunks["validation"], *chunks["test"]], [], update, optimiser=optimiser)
        save_variables(model.weights, output / FINAL_WEIGHTS)
    return summary
