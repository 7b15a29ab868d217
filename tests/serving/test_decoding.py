"""Request decoding against TensorFlow's own, and on arbitrary input."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from rankloom.serving.protocol import ServingError, fill_tensor, read_tensor
from rankloom.serving.server.rest_json import parse_body, read_inputs

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
NUMBERS = arrays.arrays(st.sampled_from(["<f4", "<f8", "<i4", "<i8", "?"]), SHAPES)
TENSORS = NUMBERS | arrays.arrays(object, SHAPES, elements=st.binary(max_size=4))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "é", "QQ=="]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "b64"]), inner)
    ),
    max_leaves=6,
)


def signature_of(dtype):
    return SignatureDef(inputs={"x": {"dtype": tf.as_dtype(dtype).as_datatype_enum}})


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@seeded
@given(TENSORS, st.booleans())
def test_tensors_agree_with_tensorflow_in_every_form(array, packed):
    ours = TensorProto()
    fill_tensor(ours, array, packed)
    assert_same(tf.make_ndarray(ours), array)
    dtype = tf.as_dtype(array.dtype)
    as_content = TensorProto.FromString(tf.io.serialize_tensor(tf.constant(array, dtype)).numpy())
    for proto in (ours, tf.make_tensor_proto(array, dtype), as_content):
        assert_same(read_tensor(proto), array)


@seeded
@given(
    st.lists(st.integers(-1, 3), max_size=3),
    st.lists(st.floats(width=32), max_size=5),
    st.sampled_from([0, 0, 3, 4, 8]),
)
def test_an_inconsistent_tensor_is_read_or_refused_as_tensorflow_does(shape, values, content):
    dims = {"dim": [{"size": size} for size in shape]}
    proto = TensorProto(dtype=1, tensor_shape=dims, float_val=values, tensor_content=b"a" * content)
    try:
        expected = tf.io.parse_tensor(proto.SerializeToString(), tf.float32).numpy()
    except tf.errors.InvalidArgumentError:
        with pytest.raises(ServingError):
            read_tensor(proto)
    else:
        assert_same(read_tensor(proto), expected)


@pytest.mark.parametrize(
    ("size", "fields"),
    [(2**60, {"dtype": 1, "float_val": [1]}), (100, {"dtype": 7, "string_val": [b"x" * 1000]})],
)
def test_a_small_message_that_stands_for_a_huge_tensor_is_refused(size, fields):
    proto = TensorProto(tensor_shape={"dim": [{"size": size}]}, **fields)
    with pytest.raises(ServingError, match="RESOURCE_EXHAUSTED"):
        read_tensor(proto, max_bytes=10_000)


@seeded
@given(arrays.arrays(st.sampled_from(["<f4", "<i8", "?"]), arrays.array_shapes(max_side=3)))
def test_both_json_forms_give_the_array_back(array):
    values = array.tolist()
    for body in ({"inputs": values}, {"instances": [{"x": row} for row in values]}):
        document = parse_body(json.dumps(body).encode())
        assert_same(read_inputs(document, signature_of(array.dtype))["x"], array)


@seeded
@given(st.sampled_from(["inputs", "instances"]), JSON, st.sampled_from([object, "f4", "i4", "?"]))
def test_any_json_becomes_the_right_type_or_is_refused(key, value, dtype):
    try:
        document = parse_body(json.dumps({key: value}).encode())
        array = read_inputs(document, signature_of(np.dtype(dtype)))["x"]
    except ServingError as error:
        assert error.code.name == "INVALID_ARGUMENT"
    else:
        assert array.dtype == dtype
        assert all(isinstance(cell, str | bytes | np.generic) for cell in array.flat)


@pytest.mark.parametrize("body", [b"", b"\xff", b"[" * 100_000, b'{"inputs": "\\ud800"}'])
def test_broken_json_is_refused(body):
    with pytest.raises(ServingError, match="JSON Parse error"):
        parse_body(body)
