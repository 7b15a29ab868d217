"""Every study is a config, trained and judged by `compare` or `search-graph`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rankloom.artifacts.run import Run
from rankloom.cli.main import tune_tensorflow
from rankloom.config.loading import load_config
from rankloom.experiments.compare import compare
from rankloom.experiments.comparison import Comparison
from rankloom.experiments.contenders import contenders
from rankloom.pipeline.report.charts import Chart
from rankloom.pipeline.report.page import templates

# With each study's own sizes, these keep its results apart from the defaults.
PINNED = [
    "model.task_experts=1",
    "model.shared_experts=2",
    "model.cross_layers=0",
    "model.members=1",
    "model.id_dropout=0.02",
    "training.embedding_learning_rate=0.05",
    "training.loss_weights=fixed",
]

data_option = click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
plot_option = click.option("--plot", type=click.Path(path_type=Path), help="An SVG file to write.")
seeds_option = click.option("--seeds", default=3, show_default=True)


def study(
    name: str | Path,
    data: Path,
    workdir: Path,
    overrides: Iterable[str] = (),
    pinned: Iterable[str] = PINNED,
) -> Run:
    """`name` is a config in this folder, or the whole path of one elsewhere."""
    tune_tensorflow()
    return Run.of(load_config(Path(__file__).parent / name, [*overrides, *pinned]), data, workdir)


def save_rows(folder: Path, features: np.ndarray, labels: Mapping[str, np.ndarray]) -> Path:
    """Rows that are already there are left alone, so that an interrupted study resumes."""
    path = folder / "rows.parquet"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        table = pa.table({"row": np.arange(len(features)), "x": list(features), **labels})
        pq.write_table(table, folder / "partial")
        (folder / "partial").rename(path)
    return folder


def save_plot(chart: Chart, path: Path) -> None:
    path.write_text(
        templates.get_template("pipeline/report/figures.jinja").module.svg(chart), encoding="utf-8"
    )


def compared(
    run: Run, models: Sequence[str], seeds: int, variants: Iterable[tuple[str, str]] = ()
) -> Comparison:
    comparison, _ = compare(run, contenders(run.config, models, variants), seeds)
    comparison.show()
    return comparison
