"""Flat rows into whole lists."""

import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from rankloom.data.tensors import Tensors

MAX_SLOTS = 200
PER_LIST = ("request_ids", "request_dense", "days")


def slots_per_episode(longest: int, mean: float, list_length: int) -> int:
    """Room for the longest list, unless a few long ones would make the others mostly padding."""
    return min(longest, max(list_length, min(math.ceil(3 * mean), MAX_SLOTS)))


def places_in_lists(list_numbers: np.ndarray) -> np.ndarray:
    """0, 1, 2… along each run of equal numbers."""
    rows = np.arange(len(list_numbers))
    is_first = np.diff(list_numbers, prepend=list_numbers[:1] - 1) != 0
    return rows - np.maximum.accumulate(rows * is_first)


def pad_lists(rows: Mapping[str, np.ndarray], list_numbers: np.ndarray, slots: int) -> Tensors:
    """Turns rows in order of list and position into [lists, slots, ...], and adds `shown`.

    The `PER_LIST` tensors come from a list's first row. Gaps between positions close up. A
    list longer than `slots` continues as a further one.
    """
    slot = places_in_lists(list_numbers) % slots
    episode = np.cumsum(slot == 0) - 1
    lists = {}
    for name, array in {**rows, "shown": np.ones(len(slot), bool)}.items():
        if name in PER_LIST:
            lists[name] = array[slot == 0]
            continue
        lists[name] = np.zeros((np.sum(slot == 0), slots, *array.shape[1:]), array.dtype)
        lists[name][episode, slot] = array
    return lists


def pack_rows(tensors: Mapping[str, np.ndarray]) -> tuple[pa.Array, np.dtype]:
    """Each row's tensors as one Arrow value, to be shuffled whole; and the type that reads them."""
    record = np.dtype([(name, array.dtype, array.shape[1:]) for name, array in tensors.items()])
    rows = np.empty(len(next(iter(tensors.values()))), record)
    for name, array in tensors.items():
        rows[name] = array
    buffers = [None, pa.py_buffer(rows.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(record.itemsize), len(rows), buffers), record


def unpack_rows(packed: pa.ChunkedArray, record: np.dtype) -> np.ndarray:
    whole = pa.concat_arrays(packed.chunks)
    return np.frombuffer(whole.buffers()[1] or b"", record, len(whole))
