import numpy as np
import pytest

from rankloom.data.tensors import list_chunks, write_tensors
from rankloom.training import batches
from rankloom.training.batches import Worker, shuffled_batches, steps_in_epoch


def numbered_chunks(folder, sizes):
    for number, rows in enumerate(np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])):
        write_tensors(folder / f"{number:03}.arrow", {"n": rows, "twice": 2 * rows[:, None]})
    return list_chunks(folder)


@pytest.mark.parametrize("seed", range(12))
def test_workers_see_every_row_once_in_calls_of_the_same_lengths(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(batches, "SHUFFLE_BYTES", int(random.choice([1, 5000, 10**6])))
    sizes = [3, *random.choice([1, 7, 300, 5000], random.integers(0, 5))]
    chunks, count = numbered_chunks(tmp_path, sizes), int(random.integers(1, 4))
    steps = steps_in_epoch(sum(sizes), int(random.choice([2, 50, 9999])), Worker(0, count))
    seen, lengths = [], set()
    for number in range(count):
        calls = list(
            shuffled_batches(chunks, steps, np.random.default_rng(0), Worker(number, count))
        )
        lengths.add(tuple(len(edges) - 1 for _, edges in calls))
        for rows, edges in calls:
            assert edges[0] == 0 and edges[-1] == len(rows["n"]) and np.diff(edges).min() > 0
            assert (rows["twice"][:, 0] == 2 * rows["n"]).all()
            seen.extend(rows["n"])
    assert sorted(seen) == list(range(sum(sizes)))
    assert [sum(length) for length in lengths] == [steps]


def test_a_batch_mixes_files_and_only_two_blocks_are_held(tmp_path, monkeypatch):
    chunks, read = numbered_chunks(tmp_path, [100] * 100), []
    original = batches.read_chunk
    monkeypatch.setattr(batches, "read_chunk", lambda chunk: read.append(chunk) or original(chunk))
    monkeypatch.setattr(batches, "SHUFFLE_BYTES", 16 * 1000)
    calls = shuffled_batches(chunks, 100, np.random.default_rng(0), Worker())
    rows, edges = next(calls)
    calls.close()
    files = set(rows["n"][: edges[1]] // 100)
    assert len(files) == 10 and max(files) - min(files) > 30
    assert len(set(read)) <= 20
