"""Shuffled batches from chunks on disk, in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from rankloom.data.tensors import Chunk, Tensors, concatenated, read_chunk

SHUFFLE_BYTES = 32 << 20
"""Rows are shuffled in blocks of about this size, made of chunks from all over the log."""
LEAST_CALLS, MOST_STEPS_IN_CALL = 16, 32
"""Several steps per call save Python's overhead. Between calls the weights are averaged."""


class Batches(NamedTuple):
    """The batches of one call into TensorFlow. Batch i is `rows[edges[i] : edges[i + 1]]`."""

    rows: Tensors
    edges: np.ndarray


class Worker(NamedTuple):
    number: int = 0
    of: int = 1

    def share(self, rows: int) -> range:
        return range(rows * self.number // self.of, rows * (self.number + 1) // self.of)


def count_rows(chunks: Sequence[Chunk]) -> int:
    return sum(chunk.rows for chunk in chunks)


def default_batch_size(rows: int) -> int:
    """A small log needs enough steps. A huge one has them, and large batches are quicker."""
    return min(max(rows // 100, 32), 1024) if rows < 4_000_000 else 4096


def steps_in_epoch(rows: int, batch_size: int | None, worker: Worker) -> int:
    batch_size = batch_size or default_batch_size(rows)
    return min(math.ceil(rows / batch_size), rows // worker.of)


def shuffled_batches(
    chunks: Sequence[Chunk], steps: int, random: np.random.Generator, worker: Worker
) -> Iterator[Batches]:
    """Yields the worker's share of the rows, each once, in exactly `steps` batches in all.

    Workers with generators in the same state get disjoint shares. Shares are cut by rows, not by
    files, so they are even however uneven the files are.
    """
    order = [chunks[index] for index in random.permutation(len(chunks))]
    starts = np.cumsum([0] + [chunk.rows for chunk in order])
    share = worker.share(starts[-1])
    edges = share.start + np.arange(steps + 1) * len(share) // steps
    row_bytes = sum(array[:1].nbytes for array in read_chunk(order[0]).values())
    # Nothing here depends on the worker, because all must make calls of the same lengths.
    block_steps = max(1, SHUFFLE_BYTES * steps * worker.of // (row_bytes * int(starts[-1])))
    # TensorFlow's collectives allow one shape per call, and batches may differ by a row.
    call_steps = min(math.ceil(steps / LEAST_CALLS), MOST_STEPS_IN_CALL if worker.of == 1 else 1)

    def read_block(first_step: int) -> list[Batches]:
        cuts = edges[first_step : first_step + block_steps + 1]
        block = _read_rows(order, starts, cuts[0], cuts[-1])
        shuffled = random.permutation(cuts[-1] - cuts[0])
        calls = []
        for step in range(0, len(cuts) - 1, call_steps):
            own = (cuts[step : step + call_steps + 1] - cuts[0]).astype(np.int32)
            rows = {name: a.take(shuffled[own[0] : own[-1]], axis=0) for name, a in block.items()}
            calls.append(Batches(rows, own - own[0]))
        return calls

    with ThreadPoolExecutor(1) as reader:
        ready = reader.submit(read_block, 0)
        for first_step in range(block_steps, steps, block_steps):
            current, ready = ready, reader.submit(read_block, first_step)
            yield from current.result()
        yield from ready.result()


def _read_rows(chunks: Sequence[Chunk], starts: np.ndarray, start: int, stop: int) -> Tensors:
    """Reads a range of the rows of the chunks laid end to end."""
    parts = []
    for index in range(np.searchsorted(starts, start, "right") - 1, np.searchsorted(starts, stop)):
        rows = slice(max(start - starts[index], 0), stop - starts[index])
        parts.append({name: array[rows] for name, array in read_chunk(chunks[index]).items()})
    return concatenated(parts)
