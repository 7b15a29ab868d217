"""A sample of the test lists, as padded requests."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.config.root import Config
from rankloom.data.arrays import as_array, distinct_texts
from rankloom.data.hashing import quick_row_hash
from rankloom.data.parts import UNSHOWN, list_parts, read_part
from rankloom.lists.padding import places_in_lists
from rankloom.rows.columns import is_shown
from rankloom.rows.history import with_history
from rankloom.serving.description import MAX_CANDIDATES, Input

SAMPLE_ROWS = 500_000
BATCH_CANDIDATES = MAX_CANDIDATES
POOL_REQUESTS, POOL_SIZE, POOL_PER_CHANNEL = 1000, 300, 25
NO_ROW = -1


@dataclass(frozen=True)
class PaddedRequests:
    """Rows of a table: one for each request's own values, and one for each of its candidates."""

    rows: pa.Table
    own: np.ndarray  # [R]
    candidates: np.ndarray  # [R, C], NO_ROW for padding

    def inputs(self, specs: Mapping[str, Input]) -> dict[str, np.ndarray]:
        inputs = {"candidate_mask": self.candidates != NO_ROW}
        for name, spec in specs.items():
            rows = np.maximum(self.candidates, 0) if spec.side == "item" else self.own
            values = as_array(self.rows[spec.column].take(rows.ravel()), spec.length)
            inputs[name] = values.reshape(*rows.shape, *values.shape[1:])
        return inputs

    def rows_at(self, slots: np.ndarray) -> np.ndarray:
        return np.where(slots < 0, NO_ROW, np.take_along_axis(self.candidates, slots, axis=1))


def sample_lists(config: Config, ingest: Path, sample_space: Path, features: Path) -> pa.Table:
    """Whole test lists with something shown, in order of list and position, with their history.

    `_number` counts the lists from 0, and `_slot` the rows of each, the shown ones first.
    """
    step = math.ceil(IngestSummary.load(ingest).rows["test"] / SAMPLE_ROWS)
    parts = []
    for part in list_parts(ingest, ["test", UNSHOWN]):
        rows = read_part(part, *([ingest] if part.startswith(UNSHOWN) else [ingest, sample_space]))
        rows = rows.append_column("_order", quick_row_hash(rows.select(["_list"])))
        parts.append(rows.filter(rows["_order"].to_numpy() % step == 0).drop_columns("_file"))
    rows = pa.concat_tables(parts, promote_options="default")
    rows = rows.sort_by([("_order", "ascending"), ("_position", "ascending")])
    slot = places_in_lists(rows["_order"].to_numpy().view(np.int64))
    keep = is_shown(rows)[np.arange(len(rows)) - slot] & (slot < MAX_CANDIDATES)
    rows = rows.filter(keep).append_column("_slot", [slot[keep]])
    rows = rows.append_column("_number", [np.cumsum(slot[keep] == 0) - 1])
    return with_history(config, features / "history", rows.combine_chunks())


def has_candidates(rows: pa.Table) -> np.ndarray:
    """For each list, whether its log has candidates that were not shown."""
    return np.bincount(rows["_number"].to_numpy(), ~is_shown(rows)) > 0


def logged_requests(rows: pa.Table, lists: np.ndarray) -> Iterator[PaddedRequests]:
    """The given lists with their own rows as candidates, in batches of similar size."""
    starts = np.flatnonzero(rows["_slot"].to_numpy() == 0)
    sizes = np.diff(starts, append=len(rows))
    lists, random = lists[np.argsort(-sizes[lists], kind="stable")], np.random.default_rng(0)
    while len(lists):
        width = sizes[lists[0]]
        batch, lists = np.split(lists, [max(BATCH_CANDIDATES // max(width, 20), 1)])
        places = np.arange(width)
        candidates = np.where(places < sizes[batch, None], starts[batch, None] + places, NO_ROW)
        # Shuffled, or a model would break its ties in favour of what was logged first.
        yield PaddedRequests(rows, starts[batch], random.permuted(candidates, axis=1))


def pooled_requests(rows: pa.Table) -> Iterator[PaddedRequests]:
    """The lists' users, each with its own seeded draw of the test items of every channel."""
    items = np.arange(len(rows))
    if "_item" in rows.column_names:
        items = np.unique(distinct_texts(rows["_item"])[1], return_index=True)[1]
    channel = np.zeros(len(items))
    if "_channel" in rows.column_names:
        channel = distinct_texts(pc.take(rows["_channel"], items))[1]
    names, counts = np.unique(channel, return_counts=True)
    pools = [items[channel == name] for name in names[np.argsort(-counts)][:POOL_SIZE]]
    each = min(POOL_SIZE // len(pools), POOL_PER_CHANNEL * max(4 // len(pools), 1))
    own = np.flatnonzero(rows["_slot"].to_numpy() == 0)[:POOL_REQUESTS]
    random = np.random.default_rng(0)
    for batch in np.array_split(own, math.ceil(len(own) / (BATCH_CANDIDATES // POOL_SIZE))):
        drawn = [
            np.concatenate([random.choice(pool, min(each, len(pool)), False) for pool in pools])
            for _ in batch
        ]
        yield PaddedRequests(rows, batch, random.permuted(drawn, axis=1))
