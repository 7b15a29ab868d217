import numpy as np
import pyarrow as pa
import pytest

from rankloom.lists.padding import pack_rows, pad_lists, slots_per_episode, unpack_rows


def test_rows_become_padded_lists_and_a_long_list_continues():
    rows = {"labels": np.arange(1, 8), "request_ids": np.arange(7)[:, None] * 10}
    lists = pad_lists(rows, np.array([5, 5, -9, 2, 2, 2, 2]), slots=3)
    assert lists["labels"].tolist() == [[1, 2, 0], [3, 0, 0], [4, 5, 6], [7, 0, 0]]
    assert (lists["shown"] == (lists["labels"] > 0)).all()
    assert lists["request_ids"].tolist() == [[0], [20], [30], [60]]


@pytest.mark.parametrize(
    ("longest", "mean", "expected"), [(4, 2, 4), (30, 25, 30), (500, 2, 10), (5000, 900, 200)]
)
def test_an_episode_has_room_for_the_longest_list_unless_that_is_mostly_padding(
    longest, mean, expected
):
    assert slots_per_episode(longest, mean, list_length=10) == expected


def test_packed_rows_survive_a_shuffle():
    tensors = {"ids": np.arange(6, dtype="i4").reshape(3, 2), "dense": np.zeros((3, 0), "f4")}
    packed, record = pack_rows(tensors)
    rows = unpack_rows(pa.chunked_array([packed[2:], packed[:1]]), record)
    assert rows["ids"].tolist() == [[4, 5], [0, 1]]
    assert rows["dense"].shape == (2, 0)
