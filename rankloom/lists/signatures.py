"""The signatures of a model trained on lists: `recommend`, and an internal one for evaluation."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from rankloom.config.inputs import RECENT_ITEMS, internal_inputs
from rankloom.config.root import Config
from rankloom.models.features.embedding import encoded_specs
from rankloom.models.features.layout import PADDING_ROW, Layout
from rankloom.models.features.tokens import token_keys
from rankloom.models.features.types import type_of
from rankloom.models.hrl.builder import NO_SLOT, Built, build_lists
from rankloom.serving.description import FULL_SUFFIX, Description, Input
from rankloom.serving.graph.checks import check_shapes, require, shape_of
from rankloom.serving.graph.model_graph import ModelGraph, RequestShape, Values
from rankloom.serving.graph.reading import as_logged
from rankloom.serving.graph.signatures import (
    INTERNAL,
    Signature,
    input_sets,
    read_requests,
    request_specs,
    traced,
)
from rankloom.serving.names import input_names

REPLAY = f"{INTERNAL}_lists"
"""Takes every feature, history included, and the logged slots. See `replay_signature`."""
_EPSILON = {"epsilon": tf.TensorSpec([None])}
_RECENT = {"recent_items": tf.TensorSpec([None, None], tf.string)}
Builder = Callable[..., Built]


def recommend_signatures(graph: ModelGraph, description: Description) -> dict[str, Signature]:
    """HRL-Rec's: both forms of `recommend`, and the replay."""
    build = _traced_builder(graph)
    return {
        "recommend": _recommend(graph, build, input_sets(description)[""]),
        f"recommend{FULL_SUFFIX}": _recommend(
            graph, build, description.inputs, description.recent_items
        ),
        REPLAY: replay_signature(graph, build),
    }


def recommend_examples(
    description: Description, rank: Mapping[str, np.ndarray]
) -> dict[str, dict[str, np.ndarray]]:
    """Warm-up requests for both `recommend` signatures, from the one for `rank`."""
    mask = rank["candidate_mask"]
    plain = {**rank, "epsilon": np.zeros(len(mask), np.float32)}
    full = {"recent_items": np.full([len(mask), 1], "", object)}
    for name, spec in request_specs(description.inputs).items():
        shape = [*mask.shape, 0][: spec.shape.rank]
        shape = [size or fed for size, fed in zip(spec.shape, shape, strict=True)]
        full[name] = np.full(shape, *("", object) if spec.dtype == tf.string else (np.nan, "f4"))
    return {"recommend": plain, f"recommend{FULL_SUFFIX}": full | plain}


def replay_inputs(config: Config, layout: Layout) -> dict[str, Input]:
    features = {n: f for n, f in internal_inputs(config).items() if f.serve_as is None}
    return {
        name: Input(
            column=column,
            type=type_of(features[column]).reads,
            side=layout.slot(column).side,
            length=features[column].length,
        )
        for column, name in input_names(features).items()
    }


def _traced_builder(graph: ModelGraph) -> Builder:
    """One trace serves every signature."""
    encoded = encoded_specs(graph.encoder.layout)
    by_candidate = (tf.TensorSpec([None, None], dtype) for dtype in (tf.bool, tf.int64))
    logged = tf.TensorSpec([None, graph.model.list_length], tf.int32)
    # Zero seeds mean fresh ones. With training's seed, every replica would explore alike.
    unseeded = functools.partial(tf.raw_ops.RandomUniform, dtype=tf.float32, seed=0, seed2=0)
    build = functools.partial(build_lists, graph.model, uniform=lambda shape: unseeded(shape=shape))
    return tf.function(
        lambda *inputs: build(*inputs),
        input_signature=[encoded, *by_candidate, _EPSILON["epsilon"], logged],
        autograph=False,
    )


def _recommend(
    graph: ModelGraph, build: Builder, inputs: Mapping[str, Input], recent: Input | None = None
) -> Signature:
    def recommend(tensors: Values) -> Values:
        given, shape = read_requests(tensors, inputs)
        expected = {"epsilon": [shape.requests]}
        if recent:
            length = tf.concat([shape_of(tensors["recent_items"]), [0, 0]], 0)[1]
            expected["recent_items"] = [shape.requests, length]
        message = "epsilon must have shape [R], and recent_items [R, H]"
        with tf.control_dependencies([check_shapes(tensors, expected, message)]):
            in_range = tf.reduce_all(abs(tensors["epsilon"] - 0.5) <= 0.5)
        with tf.control_dependencies([require(in_range, "epsilon must be between 0 and 1")]):
            checked = {name: tf.identity(tensors[name]) for name in (*expected, "candidate_mask")}
        encoded, raw = graph.encode(given, shape)
        if recent and graph.config.history.recent_items:
            sent = checked["recent_items"]
            (read,) = as_logged({"ids": tf.reshape(sent, [-1])}, {"ids": recent}).values()
            encoded = graph.with_recent(encoded, _rows_of(graph, tf.reshape(read, tf.shape(sent))))
        free = tf.fill([shape.requests, graph.model.list_length], NO_SLOT)
        identity = _identity(graph, raw, shape)
        built = build(encoded, checked["candidate_mask"], identity, checked["epsilon"], free)
        return {"slots": built.slots, "propensity": built.propensity}

    return traced(recommend, request_specs(inputs) | _EPSILON | (_RECENT if recent else {}))


def replay_signature(graph: ModelGraph, build: Builder | None) -> Signature:
    """Gives each candidate's `click` and `score`. HRL-Rec adds, for each logged slot, its own
    choice there (`slots`) and the chances of a click on that and on the logged one."""
    inputs = replay_inputs(graph.config, graph.encoder.layout)

    def replay(tensors: Values) -> Values:
        given, shape = read_requests(tensors, inputs, is_public=False)
        predictions = graph.predict(given, shape, look_up=False)
        sizes = [shape.requests, shape.candidates]
        outputs = {name: tf.reshape(predictions[name], sizes) for name in ("click", "score")}
        if build:
            encoded, raw = graph.encode(given, shape, look_up=False)
            mask, greedy = tensors["candidate_mask"], tf.zeros([shape.requests])
            built = build(
                encoded, mask, _identity(graph, raw, shape), greedy, tensors["logged_slots"]
            )
            outputs |= {
                "slots": built.slots,
                "own_click": built.click,
                "logged_click": built.placed_click,
            }
        return outputs

    logged = tf.TensorSpec([None, graph.config.model.list_length], tf.int32)
    return traced(replay, request_specs(inputs) | {"logged_slots": logged})


def _identity(graph: ModelGraph, raw: Values, shape: RequestShape) -> tf.Tensor:
    """Equal for candidates with the same item id, even a new one. One with no id is unique."""
    identity, item = -1 - tf.range(tf.cast(shape.rows("item"), tf.int64)), graph.config.data.item
    if item in raw and graph.sides[item] == "item" and raw[item].dtype == tf.string:
        identity = tf.where(raw[item] == "", identity, token_keys(raw[item]))
    return tf.reshape(identity, [shape.requests, shape.candidates])


def _rows_of(graph: ModelGraph, recent: tf.Tensor) -> tf.Tensor:
    """The table rows of the caller's items, the newest first. "" is no item."""
    item, recent = graph.encoder.layout.slot(RECENT_ITEMS).attends_to, tf.reverse(recent, [1])
    rows = graph.encoder.encode({str(item): tf.reshape(recent, [-1])}).ids
    return tf.where(recent == "", PADDING_ROW, tf.reshape(rows, tf.shape(recent)))
