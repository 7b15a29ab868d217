"""Text as tokens, and tokens as 62-bit keys."""

from __future__ import annotations

import hashlib

from rankloom.models.deferred import tf

KEY_RANGE = 2**62


def salt_of(feature: str) -> int:
    """Keeps apart the same token in two features, so that one index serves them all."""
    return int.from_bytes(hashlib.sha256(feature.encode()).digest()[:8]) % KEY_RANGE


def token_keys(tokens: tf.Tensor, salts: int | list[int] = 0) -> tf.Tensor:
    fingerprints = tf.strings.to_hash_bucket_fast(tokens, KEY_RANGE)
    return tf.bitwise.bitwise_xor(fingerprints, tf.constant(salts, tf.int64))


def split_tokens(
    text: tf.Tensor, separator: str, length: int, from_end: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """The first or last `length` tokens of each string: their (row, place), and the tokens."""
    places, tokens, _ = tf.raw_ops.StringSplitV2(input=text, sep=separator)
    rows, place = tf.unstack(places, 2, axis=1)
    if from_end:
        place = tf.gather(tf.math.segment_max(place, rows), rows) - place
    tokens = tf.strings.strip(tokens)
    kept = tf.where((place < length) & (tokens != ""))[:, 0]
    return tf.gather(tf.stack([rows, place], 1), kept), tf.gather(tokens, kept)
