"""Features derived in SQL: the client computes those that the caller leaves out."""

import datetime

import numpy as np
import pytest

from rankloom.errors import InputError
from rankloom.serving.description import Description, Input
from rankloom.serving.questions import Rank

DESCRIPTION = Description(
    inputs={
        "hour": Input(column="hour", type="id", side="request", sql="hour(time)"),
        "age": Input(column="age", type="number", side="item", sql="date_diff('day', born, time)"),
        "size": Input(
            column="size", type="number", side="item", sql="ifnull(log10(Size), 0)", required=False
        ),
    },
    tasks=["click"],
    column_types={"time": "time", "born": "time", "size": "integer"},
)
TIME = "2026-01-10 09:30:00"


def encode(context, items):
    return Rank(None, context, items, None).encode(DESCRIPTION)


@pytest.mark.parametrize(
    "time",
    [TIME, datetime.datetime(2026, 1, 10, 9), np.datetime64(TIME), "2026-01-10T11:00:00+02:00"],
)
def test_from_the_request_and_each_item(time):
    items = [{"born": "2026-01-01"}, {"born": datetime.date(2026, 1, 8)}, {"born": None}]
    encoded = encode({"time": time}, items)
    assert (encoded.signature, encoded.ignored) == ("rank", [])
    assert encoded.tensors["hour"].tolist() == [b"9"]
    np.testing.assert_array_equal(encoded.tensors["age"], [[9, 2, np.nan]])


def test_columns_are_found_in_any_letter_case():
    encoded = encode({"TIME": TIME}, [{"Born": "2026-01-01"}, {"born": "2026-01-08"}])
    assert (encoded.tensors["age"].tolist(), encoded.ignored) == ([[9, 2]], [])


def test_a_request_side_source_may_come_with_the_items_if_they_agree():
    items = [{"time": TIME, "born": "2026-01-01"}, {"time": TIME, "born": "2026-01-08"}]
    assert encode(None, items).tensors["hour"].tolist() == [b"9"]
    items[1]["time"] = "2026-01-11 10:00:00"
    with pytest.raises(InputError, match=r"'time' is not the same.*'hour' under features\.item"):
        encode(None, items)
    assert encode({"hour": 5}, items).tensors["age"].tolist() == [[9, 3]]


def test_a_given_value_wins_and_needs_no_raw_columns():
    assert encode({"hour": 5}, [{"age": 1}]).tensors["hour"].tolist() == [b"5"]
    some_given = encode({"time": TIME}, [{"born": TIME, "age": 7}, {"born": TIME}])
    assert some_given.tensors["age"].tolist() == [[7, 0]]


def test_a_value_under_the_sqls_own_name_is_raw_and_none_leaves_the_bundled_value():
    encoded = encode({"hour": 5}, [{"age": 1, "size": 1000}, {"age": 1}])
    assert encoded.signature == "rank_full"
    np.testing.assert_array_equal(encoded.tensors["size"], [[3, np.nan]])


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"tyme": TIME}, r"hour is computed as hour\(time\), but .* no 'time'.*'tyme'"),
        ({"time": "noon"}, "'noon'"),
        ({"time": [TIME]}, "not of type time"),
        ({"time": {TIME}}, "SQL reads time"),
    ],
)
def test_bad_raw_columns(context, message):
    with pytest.raises(InputError, match=message):
        encode(context, [{"age": 1}])
