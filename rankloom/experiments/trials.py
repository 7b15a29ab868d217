"""Trains one config with one seed, once: the result is saved, and found again by its settings."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from rankloom.artifacts.records import Record
from rankloom.artifacts.train_summary import FitResult
from rankloom.config.root import Config, digest
from rankloom.config.score import formula_names, parse_formula
from rankloom.console import say
from rankloom.data.tensors import Chunk, read_chunk
from rankloom.errors import InputError
from rankloom.experiments.prepared import Prepared, served
from rankloom.lists.regrouping import prepare_lists
from rankloom.models.features.layout import SIDES
from rankloom.models.hrl.model import HrlRec
from rankloom.models.optimiser import Optimiser
from rankloom.rows.log_rows import with_served_values
from rankloom.rows.scoring import Predictions
from rankloom.serving.graph.score import compute_score
from rankloom.training.fit import fit
from rankloom.training.selection import select_rows
from rankloom.training.weights import build_model, releasing, task_specs

FORMAT_VERSION = 1


class Trial(Record):
    file_name = "trial.json"

    fit: FitResult
    expert_utilisation: dict[str, Any]


def run_trial(prepared: Prepared, name: str, config: Config, repeat: int) -> Path:
    """Returns the trial's folder. Repeat 0 has the config's own seed, repeat 1 the next."""
    seed = config.training.seed + repeat
    config = config.model_copy(
        update={"training": config.training.model_copy(update={"seed": seed})}
    )
    settings = config.model_dump(include={"model", "training", "tasks"})
    folder = (
        prepared.folder / "trials" / digest(FORMAT_VERSION, settings, config.model.custom_digest())
    )
    if folder.exists():
        return folder
    # The epochs' checkpoints are kept here, and it is renamed once the trial is whole.
    staged = folder.with_suffix(".partial")
    staged.mkdir(parents=True, exist_ok=True)
    try:
        trial = _train(prepared, config, staged)
    except InputError as error:
        raise InputError(f"{name}, seed {seed}: {error}") from None
    trial.save(staged)
    shutil.rmtree(staged / "checkpoints")
    staged.rename(folder)
    kept, epochs = trial.fit.best_epoch + 1, len(trial.fit.epochs)
    say(f"  {name}, seed {seed}: kept epoch {kept} of {epochs}, {trial.fit.seconds:.1f} s")
    return folder


def load_predictions(folder: Path, split: str) -> Predictions:
    with np.load(folder / f"{split}.npz") as saved:
        return dict(zip(saved["tasks"].tolist(), saved["predictions"].T, strict=True))


def load_scores(prepared: Prepared, folder: Path, split: str) -> Predictions:
    """`score`, as the export would give it."""
    name = served(split) if served(split) in prepared.in_order else split
    values, rows = load_predictions(folder, name), prepared.held_out[split].columns
    formula = prepared.run.config.score_formula
    for number in formula_names(parse_formula(formula)) - values.keys():
        given = with_served_values(prepared.run.config, rows)[number].to_numpy()
        values[number] = np.where(np.isnan(given), np.float32(prepared.centres[number]), given)
    return {"score": compute_score(formula, {n: tf.constant(x) for n, x in values.items()}).numpy()}


def _train(prepared: Prepared, config: Config, output: Path) -> Trial:
    tasks = task_specs(config, prepared.spaces, prepared.data.rows["train"])
    model = build_model(config, prepared.layout, tasks)
    optimiser = Optimiser(model, config.training)
    chunks, training, list_size = prepared.chunks, config.training, 1.0
    with (
        releasing(model.table, optimiser.table_state),
        tempfile.TemporaryDirectory(dir=prepared.scratch) as scratch,
    ):
        if isinstance(model, HrlRec):
            run = prepared.run.model_copy(update={"config": config})
            lists = Path(scratch, "lists")
            chunks, training, list_size = prepare_lists(run, model, chunks, training, lists)
        rows = select_rows(chunks["train"], config, Path(scratch, "selected"))
        result = fit(model, rows, chunks["validation"], training, output / "checkpoints", optimiser)
        for split, predictions in _predict(model, prepared.in_order).items():
            np.savez(output / split, tasks=list(config.tasks), predictions=predictions)
        utilisation = model.expert_utilisation(read_chunk(prepared.chunks["validation"][0]))
    return Trial(
        fit=result.model_copy(update={"rows_per_second": result.rows_per_second * list_size}),
        expert_utilisation=utilisation,
    )


def _predict(model: keras.Model, splits: Mapping[str, Sequence[Chunk]]) -> dict[str, np.ndarray]:
    example = read_chunk(splits["test"][0])
    names = [f"{side}_{kind}" for side in SIDES for kind in ("ids", "dense")]
    spec = {n: tf.TensorSpec([None, example[n].shape[1]], example[n].dtype) for n in names}
    network = tf.function(lambda rows: model(rows), input_signature=[spec], autograph=False)
    return {
        split: np.concatenate(
            [network({name: rows[name] for name in names}) for rows in map(read_chunk, chunks)]
        )
        for split, chunks in splits.items()
    }
