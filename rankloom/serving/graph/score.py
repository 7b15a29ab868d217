"""The score formula as TensorFlow ops. Its result is always finite."""

from collections.abc import Mapping

import tensorflow as tf

from rankloom.config.score import evaluate_formula, parse_formula

LARGEST_SCORE = 3e38
"""Infinities are clipped to ±this. NaN becomes its negative, and so ranks last."""


def _power(base: tf.Tensor, exponent: tf.Tensor) -> tf.Tensor:
    # A regression's prediction may be negative, and has no fractional power.
    is_whole = tf.equal(exponent, tf.round(exponent))
    return tf.pow(tf.where(is_whole, base, tf.maximum(base, 0.0)), exponent)


_OPERATIONS = {
    "+": tf.add,
    "-": tf.subtract,
    "*": tf.multiply,
    "/": tf.realdiv,
    "^": _power,
    "log": tf.math.log,
    "log1p": tf.math.log1p,
    "exp": tf.exp,
    "sqrt": lambda x: _power(x, 0.5),
    "abs": tf.abs,
    "sigmoid": tf.sigmoid,
    "min": tf.minimum,
    "max": tf.maximum,
}


def compute_score(formula: str, values: Mapping[str, tf.Tensor]) -> tf.Tensor:
    score = evaluate_formula(parse_formula(formula), values, _OPERATIONS)
    clipped = tf.clip_by_value(score, -LARGEST_SCORE, LARGEST_SCORE)
    return tf.where(tf.math.is_nan(score), -LARGEST_SCORE, clipped)
