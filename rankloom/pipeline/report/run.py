"""The report of one run, from its steps' own records."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rankloom.artifacts.findings import Findings
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.outcome import Outcome
from rankloom.artifacts.space_summary import SpaceSummary
from rankloom.artifacts.train_summary import Blend, Epoch, TrainSummary
from rankloom.artifacts.verdict import Verdict, metrics_table, ranking_table
from rankloom.config.root import Config
from rankloom.metrics.tasks import TaskMetrics
from rankloom.models.heads import head_of
from rankloom.pipeline.report.charts import Chart, Point, Series
from rankloom.pipeline.report.page import write_page


def write_run_report(
    config: Config, folders: Mapping[str, Path], outcome: Outcome, verdict: Verdict, path: Path
) -> None:
    if "evaluate" not in folders:
        write_page(
            "pipeline/report/held.jinja", path, config=config, outcome=outcome, verdict=verdict
        )
        return
    training = TrainSummary.load(folders["train"])
    write_page(
        "pipeline/report/run.jinja",
        path,
        config=config,
        outcome=outcome,
        verdict=verdict,
        training=training,
        data=IngestSummary.load(folders["ingest"]),
        spaces=SpaceSummary.load(folders["sample_space"]),
        findings=Findings.load(folders["validate"]),
        metrics=metrics_table(verdict.metrics),
        ranking=ranking_table(verdict.metrics),
        learning=_learning_charts(config, training.fit.epochs),
        blend=training.fit.blend and _blend_table(config, training.fit.blend),
        calibration=[
            Chart(task, "predicted", "observed", [Series(task, m.calibration_curve)], "diagonal")
            for task, m in verdict.metrics.items()
        ],
        slices={column: _slice_table(config, found) for column, found in verdict.slices.items()},
        metric_names=[_metric_of(config, task) for task in config.tasks],
        parents={name: task.parents for name, task in config.tasks.items()},
    )


def _learning_charts(config: Config, epochs: Sequence[Epoch]) -> Iterator[Chart]:
    losses = [
        Series("training", list(enumerate((epoch.train_loss for epoch in epochs), 1))),
        Series("validation", validation_curve(epochs)),
    ]
    yield Chart("All tasks", "epoch", "loss", losses, x_step=1)
    for name in config.tasks:
        metric = _metric_of(config, name)
        curve = Series("validation", validation_curve(epochs, name, metric))
        yield Chart(name, "epoch", f"validation {metric}", [curve], x_step=1)


def _blend_table(config: Config, blend: Blend) -> tuple[list[str], list[list[object]]]:
    rows: list[list[object]] = []
    for task, share in blend.shares.items():
        metric = _metric_of(config, task)
        models = blend.linear, blend.network, blend.blended
        if head_of(config.tasks[task].kind).has_linear_model:
            rows.append(
                [task, metric, *(m.tasks[task][metric.lower()] for m in models), f"{share:.0%}"]
            )
    return ["task", "metric", "linear", "network", "blend", "linear share"], rows


def _metric_of(config: Config, task: str) -> str:
    return head_of(config.tasks[task].kind).metrics.metric_name


def validation_curve(
    epochs: Sequence[Epoch], task: str | None = None, metric: str = "loss"
) -> list[Point]:
    judged = {n: epoch.validation for n, epoch in enumerate(epochs, 1) if epoch.validation}
    values = {n: v.tasks[task][metric.lower()] if task else v.loss for n, v in judged.items()}
    return [(number, value) for number, value in values.items() if value is not None]


def _slice_table(
    config: Config, by_value: Mapping[str, Mapping[str, TaskMetrics]]
) -> list[tuple[str, list[tuple[int, float | None, float | None]]]]:
    """Each value's rows, metric and predicted over observed, for each task."""
    return [
        (
            value,
            [
                (m.rows, getattr(m, _metric_of(config, task).lower()), m.predicted_over_observed)
                for task, m in tasks.items()
            ],
        )
        for value, tasks in by_value.items()
    ]
