"""The features step."""

import functools
import math
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rankloom.artifacts.encoding import load_encoding, save_encoding
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.run import Run
from rankloom.components.features.fitting import count_tokens, fit_encoding
from rankloom.config.inputs import row_inputs
from rankloom.config.root import Config
from rankloom.data.parts import list_parts, read_part, write_part
from rankloom.data.tensors import write_tensors
from rankloom.lists.columns import list_tensors
from rankloom.models.features.encoder import Encoder
from rankloom.rows.columns import task_columns
from rankloom.rows.encode import encode_rows
from rankloom.rows.groups import find_groups
from rankloom.rows.history import build_timelines, with_history
from rankloom.rows.labels import for_training
from rankloom.rows.leaks import check_leaks
from rankloom.rows.log_rows import with_crosses
from rankloom.rows.schema import RowSchema

SAMPLE_ROWS = 60_000


@dataclass(frozen=True)
class _Job:
    config: Config
    ingest: Path
    sample_space: Path
    output: Path
    withheld: dict[str, list[int]]

    def read(self, part: str) -> pa.Table:
        config = self.config
        columns = [*row_inputs(config), *task_columns(config.tasks), "_weight", "_day", "_user"]
        rows = read_part(part, self.ingest, self.sample_space, columns=columns)
        return with_crosses(config, rows)

    def add_history(self, rows: pa.Table) -> pa.Table:
        return with_history(self.config, self.output / "history", rows)


def features(run: Run, output: Path, ingest: Path, sample_space: Path) -> None:
    """Turns rows into the tensors that a model trains on.

    Builds the history, fits each feature on the training rows, and encodes every split. Raises
    `InputError` for an input that nearly decides a label by itself.

    Writes the `history` timelines, the encoding, and a folder of Arrow files per split.
    """
    config, scratch = run.config, output / "scratch"
    groups = find_groups(config, RowSchema.load(ingest))
    build_timelines(run, ingest, sample_space, output / "history")
    data = IngestSummary.load(ingest)
    job = _Job(config, ingest, sample_space, output, data.withheld_days())
    share = SAMPLE_ROWS / data.shown("train")
    parts = list_parts(ingest, ["train"])
    run.workers.map(functools.partial(_survey, job, share), parts)
    samples = [pq.ParquetFile(scratch / "sample" / part).read() for part in parts]
    sample = job.add_history(pa.concat_tables(samples))
    encoding = fit_encoding(config, [scratch / "counts" / part for part in parts], sample, groups)
    shutil.rmtree(scratch)
    check_leaks(config, sample)
    save_encoding(encoding, output)
    run.workers.map(functools.partial(_encode, job), list_parts(ingest))
    _encoder.cache_clear()


def _shuffled(part: str, rows: int) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(part.encode())).permutation(rows)


def _survey(job: _Job, share: float, part: str) -> None:
    rows, scratch = job.read(part), job.output / "scratch"
    size = math.ceil(share * len(rows))
    # An id that only rows with no label have would get an embedding that is never trained.
    rows = rows.filter(for_training(rows, job.config.tasks, job.withheld)[1].any(axis=1))
    write_part(scratch / "counts" / part, count_tokens(job.config, rows))
    sampled = _shuffled(part, len(rows))[:size]
    write_part(scratch / "sample" / part, rows.take(sampled))


@functools.lru_cache(maxsize=1)
def _encoder(folder: Path) -> Encoder:
    return Encoder(load_encoding(folder))


def _encode(job: _Job, part: str) -> None:
    rows = job.add_history(job.read(part))
    labels, masks = for_training(rows, job.config.tasks, job.withheld)
    tensors = encode_rows(_encoder(job.output), rows) | {
        "labels": labels,
        "masks": masks.astype(np.float32),
        "weights": rows["_weight"].to_numpy(),
        "days": rows["_day"].to_numpy() if job.config.data.time else np.zeros(len(rows), np.int32),
    }
    if job.config.lists:
        tensors |= list_tensors(job.ingest, part)
    # Test rows keep their order, so that predictions line up with the other steps' columns.
    order = np.arange(len(rows))
    if not part.startswith("test"):
        order = _shuffled(part, len(rows))
        order = order[masks[order].any(axis=1)]
    path = (job.output / part).with_suffix(".arrow")
    write_tensors(path, {name: array[order] for name, array in tensors.items()})
