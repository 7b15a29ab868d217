"""Runs the encoder over Arrow tables. Text is encoded once for each distinct value."""

from collections.abc import Collection

import pyarrow as pa
import tensorflow as tf

from rankloom.data.arrays import as_array, distinct_texts
from rankloom.data.tensors import Tensors
from rankloom.models.features.encoder import Block, Encoder, merged
from rankloom.models.features.layout import SIDES
from rankloom.models.features.types import type_named


def encode_columns(encoder: Encoder, rows: pa.Table, names: Collection[str]) -> Block:
    blocks, numeric = [], {}
    for slot in encoder.layout.slots:
        if slot.name not in names:
            continue
        if not type_named(slot.kind).is_text:
            numeric[slot.name] = tf.constant(as_array(rows[slot.name], slot.length))
        else:
            texts, places = distinct_texts(rows[slot.name])
            slots, ids, dense = encoder.encode({slot.name: tf.constant(texts, tf.string)})
            blocks.append(Block(slots, tf.gather(ids, places), tf.gather(dense, places)))
    return merged([*blocks, encoder.encode(numeric)] if numeric else blocks)


def encode_rows(encoder: Encoder, rows: pa.Table) -> Tensors:
    encoded: dict[str, tf.Tensor] = {}
    for side in SIDES:
        names = {slot.name for slot in encoder.layout.on(side)}
        blocks = [encode_columns(encoder, rows, names)] if names else []
        encoded |= encoder.arrange(side, blocks, len(rows))
    return {name: tensor.numpy() for name, tensor in encoded.items()}
