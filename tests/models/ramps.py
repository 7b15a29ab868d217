"""Models with known weights, whose outputs tell whether each weight is in its place."""

import numpy as np
import tensorflow as tf

from rankloom.config.training import Training
from tests.models.rows import make_ranker, make_rows


def ramps(shapes):
    return [
        0.3 * np.sin(np.arange(np.prod(shape, dtype=int)) * 1.7 + number).reshape(shape)
        for number, shape in enumerate(shapes)
    ]


def every_part(model_type):
    training = Training(loss_weights="uncertainty")
    return make_ranker(type=model_type, members=2, cross_layers=1, training=training)


def behaviour(model):
    """Its predictions, and its training loss, which the weights that serving skips enter too."""
    rows = {name: tf.constant(x) for name, x in make_rows(6).items()}
    return np.append(model(rows), model.batch_loss(rows, tf.constant(0.0)))
