"""The test rows: several models' predictions for them, and the few columns that metrics need."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.components.evaluate.sampling import sampled
from rankloom.components.evaluate.scoring import score_rows
from rankloom.components.evaluate.verdict import SlicedMetrics
from rankloom.components.features.history import with_history
from rankloom.components.run import list_parts, read_part
from rankloom.components.sample_space.labels import label_column, mask_column, task_columns
from rankloom.config.inputs import internal_inputs
from rankloom.config.root import Config
from rankloom.data.values import form_of
from rankloom.metrics.tasks import Scored, TaskMetrics
from rankloom.serving.session import LoadedModel

MAX_SLICE_VALUES = 20
Predictions = dict[str, np.ndarray]


class Contestant(NamedTuple):
    model: LoadedModel
    config: Config

    def lacks(self, config: Config) -> list[str]:
        """The features that it reads and that rows made for `config` do not hold."""
        held = {name: (form_of(f), f.sql) for name, f in internal_inputs(config).items()}
        own = internal_inputs(self.config)
        return [name for name, f in own.items() if held.get(name) != (form_of(f), f.sql)]


def predict_test_rows(
    config: Config, models: Mapping[str, Contestant], ingest: Path, features: Path, share: float
) -> dict[str, Predictions]:
    parts: dict[str, list[Predictions]] = {name: [] for name in models}
    for part in list_parts(ingest, ["test"]):
        if rows := sampled(read_part(part, ingest), part, share):
            rows = with_history(config, features / "history", rows)
            for name, contestant in models.items():
                parts[name].append(score_rows(*contestant, rows, contestant.lacks(config)))
    return {
        name: {output: np.concatenate([part[output] for part in found]) for output in found[0]}
        for name, found in parts.items()
    }


@dataclass
class HeldOut:
    config: Config
    columns: pa.Table

    @classmethod
    def load(
        cls,
        config: Config,
        ingest: Path,
        sample_space: Path,
        split: str = "test",
        share: float = 1.0,
    ) -> "HeldOut":
        names = [*task_columns(config.tasks), "_weight", "_user", "_day"]
        names += [f"_slice:{name}" for name in config.evaluation.slices]
        parts = [
            sampled(read_part(part, ingest, sample_space, columns=names), part, share)
            for part in list_parts(ingest, [split])
        ]
        return cls(config, pa.concat_tables(parts))

    @functools.cached_property
    def users(self) -> np.ndarray | None:
        if not self.config.data.user:
            return None
        return (
            pc.dictionary_encode(self.columns["_user"].fill_null(""))
            .combine_chunks()
            .indices.to_numpy()
        )

    @functools.cached_property
    def days(self) -> np.ndarray:
        has_days = self.config.data.time
        return self.columns["_day"].to_numpy() if has_days else np.zeros(len(self.columns), int)

    def scored(
        self, task: str, predictions: Predictions, among: np.ndarray | bool = True
    ) -> Scored:
        labels, mask, weights = (
            self.columns[name].to_numpy()
            for name in (label_column(task), mask_column(task), "_weight")
        )
        is_binary = self.config.tasks[task].kind == "binary"
        every_row = Scored(is_binary, labels, predictions[task], weights, self.users)
        return every_row.where(mask & (weights > 0) & among)

    def by_task(
        self, predictions: Predictions, among: np.ndarray | bool = True
    ) -> dict[str, Scored]:
        return {task: self.scored(task, predictions, among) for task in self.config.tasks}

    def metrics(self, predictions: Predictions) -> dict[str, TaskMetrics]:
        return {task: scored.summary() for task, scored in self.by_task(predictions).items()}

    def sliced_metrics(self, predictions: Predictions) -> SlicedMetrics:
        found: SlicedMetrics = {}
        for column, value, among in self.slices():
            tasks = self.by_task(predictions, among).items()
            found.setdefault(column, {})[value] = {t: s.summary(with_curve=False) for t, s in tasks}
        return found

    def slices(self) -> Iterator[tuple[str, str, np.ndarray]]:
        """The column, one of its commonest values, and which rows have it."""
        for name in self.config.evaluation.slices:
            values = self.columns[f"_slice:{name}"].fill_null("")
            counts = pa.Table.from_struct_array(pc.value_counts(values))
            ranked = counts.sort_by([("counts", "descending"), ("values", "ascending")])
            for value in ranked["values"][:MAX_SLICE_VALUES].to_pylist():
                yield name, value, pc.equal(values, value).to_numpy()
