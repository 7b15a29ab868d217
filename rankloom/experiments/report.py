"""The report of a comparison."""

from collections.abc import Iterator
from pathlib import Path

from rankloom.artifacts.space_summary import SpaceSummary
from rankloom.config.root import Config
from rankloom.experiments.comparison import Comparison
from rankloom.pipeline.report.charts import Chart, Series
from rankloom.pipeline.report.page import write_page
from rankloom.pipeline.report.run import validation_curve

WIDTH, HEIGHT = 530, 330


def write_comparison_report(
    config: Config, spaces: SpaceSummary, comparison: Comparison, path: Path
) -> None:
    graphs: dict[str, list[str]] = {}
    for name, model in comparison.models.items():
        graphs.setdefault(repr(model.parents), []).append(name)
    write_page(
        "experiments/comparison.jinja",
        path,
        config=config,
        spaces=spaces,
        comparison=comparison,
        seesaws=list(seesaw_charts(comparison)),
        learning=_learning_charts(comparison),
        calibration=_calibration_charts(comparison),
        sharing_a_graph=graphs.values(),
    )


def seesaw_charts(comparison: Comparison) -> Iterator[Chart]:
    """The first task's gain against each other task's."""
    tasks = list(comparison.metrics)
    for other in tasks[1:]:
        series = []
        for name, model in comparison.models.items():
            x, y = model.tasks[tasks[0]].gain, model.tasks[other].gain
            if x and y:
                across = (x.low, y.value), (x.high, y.value)
                upward = (x.value, y.low), (x.value, y.high)
                series.append(Series(name, [(x.value, y.value)], [across, upward]))
            else:
                series.append(Series(name, [(0, 0)]))
        x_label, y_label = (f"{t}: gain in {comparison.metrics[t]}" for t in (tasks[0], other))
        title = f"{tasks[0]} and {other}"
        yield Chart(title, x_label, y_label, series, "zero", width=WIDTH, height=HEIGHT)


def _learning_charts(comparison: Comparison) -> Iterator[Chart]:
    for task, metric in comparison.metrics.items():
        curves = [
            Series(name, validation_curve(model.epochs, task, metric))
            for name, model in comparison.models.items()
        ]
        label = f"validation {metric}"
        yield Chart(task, "epoch", label, curves, x_step=1, width=WIDTH, height=HEIGHT)


def _calibration_charts(comparison: Comparison) -> Iterator[Chart]:
    for task in comparison.metrics:
        curves = [Series(n, result.calibration_curve) for n, result in comparison.of(task).items()]
        yield Chart(task, "predicted", "observed", curves, "diagonal", width=WIDTH, height=HEIGHT)
