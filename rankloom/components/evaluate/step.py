"""Evaluate: scores the export on the test rows as TF Serving would load it, and gives a verdict."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rankloom.components.evaluate import model_checks
from rankloom.components.evaluate.data_checks import NewDays
from rankloom.components.evaluate.held_out import (
    Contestant,
    HeldOut,
    Predictions,
    predict_test_rows,
)
from rankloom.components.evaluate.lists import check_channel_shares, evaluate_lists
from rankloom.components.evaluate.live_checks import Contest, check_signatures
from rankloom.components.evaluate.sampling import judged_share
from rankloom.components.evaluate.verdict import Check, Verdict
from rankloom.components.ingest.summary import IngestSummary
from rankloom.components.push.manifest import JUDGED, STATE
from rankloom.components.push.store import Store
from rankloom.components.run import Run
from rankloom.components.sample_space.summary import SpaceSummary
from rankloom.components.train.summary import TrainSummary
from rankloom.components.validate.findings import Findings
from rankloom.metrics.tasks import TaskMetrics
from rankloom.serving.session import LoadedModel


def evaluate(
    run: Run,
    output: Path,
    ingest: Path,
    sample_space: Path,
    validate: Path,
    features: Path,
    export: Path,
) -> None:
    config, gate, data = run.config, run.config.gate, IngestSummary.load(ingest)
    store, share = Store(run.serving_folder), judged_share(data.rows["test"])
    live = store.live()
    # A backfill is never pushed, and the live model has trained on its test rows.
    rival = None if live is None or data.is_older_than(live.data) else live
    with contextlib.ExitStack() as stack:
        served, judged = _load(export, stack)
        models = {"judged": Contestant(judged, config)}
        if served is not judged:
            models["final"] = Contestant(served, config)
        checks = [model_checks.check_loads(served)]
        if rival:
            version = stack.enter_context(store.opened(rival.version))
            learned = TrainSummary.load(version / STATE)
            folder = version / JUDGED if learned.has_final_pass else version
            models["live"] = Contestant(stack.enter_context(LoadedModel(folder)), rival.config)
            checks.append(check_signatures(served, models["live"].model, rival.version))
        predictions = predict_test_rows(config, models, ingest, features, share)
        lists = None
        if config.lists:
            live_model = models["live"].model if rival else None
            lists = evaluate_lists(run, ingest, sample_space, features, judged, live_model)
            if rival and config.lists.channel:
                checks.append(check_channel_shares(lists, gate.channel_shares))

    checks += [model_checks.check_finite(n, p) for n, p in predictions.items() if n != "live"]
    rows, own = HeldOut.load(config, ingest, sample_space, share=share), predictions["judged"]
    metrics, slices = {name: TaskMetrics(rows=0) for name in config.tasks}, {}
    if all(np.isfinite(values).all() for values in own.values()):
        metrics, slices = rows.metrics(own), rows.sliced_metrics(own)
        checks += _check_alone(rows, predictions, TrainSummary.load(export / STATE))
        if rival:
            theirs = predictions["live"]
            checks += Contest(
                rows, own, theirs, rival, learned, models["live"].lacks(config)
            ).checks()
            if lists and "click" in theirs:
                lists = lists.against_live(rows.scored("click", own), rows.scored("click", theirs))

    known_days = rival.data.all_days if rival else []
    spaces, findings = SpaceSummary.load(sample_space), Findings.load(validate)
    for check in NewDays(config, data, spaces, findings, known_days).checks():
        # With nothing live there is nothing to protect, and no telling what is usual.
        checks.append(check if rival else check.excused("warning"))
    checks = [c.excused("overridden") if c.name in gate.override else c for c in checks]
    Verdict(
        passed=all(check.status != "failed" for check in checks),
        live_version=live.version if live else None,
        judged_share=share,
        metrics=metrics,
        slices=slices,
        lists=lists.model_dump() if lists else {},
        checks=checks,
    ).save(output)


def _check_alone(
    rows: HeldOut, predictions: dict[str, Predictions], trained: TrainSummary
) -> Iterator[Check]:
    gate, own = rows.config.gate, predictions["judged"]
    tasks = rows.by_task(own)
    yield from model_checks.check_constant(
        tasks, {t["name"]: t["mean"] for t in trained.tasks}, gate
    )
    yield from model_checks.check_calibration(tasks, gate)
    if final := predictions.get("final"):
        yield from model_checks.check_calibration(rows.by_task(final), gate, ", final pass")
        yield model_checks.check_agreement(final, own, gate)


def _load(export: Path, stack: contextlib.ExitStack) -> tuple[LoadedModel, LoadedModel]:
    """The model to be served, and the one from before any final pass."""
    served = stack.enter_context(LoadedModel(export))
    has_judged = (export / JUDGED).exists()
    return served, stack.enter_context(LoadedModel(export / JUDGED)) if has_judged else served
