"""Models with known weights, whose outputs tell whether each weight is in its place."""

import numpy as np
import tensorflow as tf

from rankloom.config.model import Model
from rankloom.config.training import Training
from rankloom.models.hrl.attributes import Roles
from rankloom.models.hrl.model import HrlRec
from tests.models.rows import LAYOUT, TASKS, make_ranker, make_rows


def ramps(shapes):
    return [
        0.3 * np.sin(np.arange(np.prod(shape, dtype=int)) * 1.7 + number).reshape(shape)
        for number, shape in enumerate(shapes)
    ]


def every_part(model_type):
    training = Training(loss_weights="uncertainty")
    if model_type != "hrl_rec":
        return make_ranker(type=model_type, members=2, cross_layers=1, training=training)
    hrl = {"state_dim": 4, "action_noise": 0}
    model = Model(embedding_dim=4, expert_units=[8], tower_units=[4], id_dropout=0, hrl=hrl)
    roles = Roles(item="item", channel="tags", tags="tags", history="recent")
    return HrlRec(LAYOUT, TASKS, model, training, roles)


def behaviour(model):
    """Its predictions, and its training loss, which the weights that serving skips enter too."""
    batch = rows = make_rows(6)
    if isinstance(model, HrlRec):
        batch = {name: array.reshape(2, 3, *array.shape[1:]) for name, array in rows.items()}
        batch |= {name: batch[name][:, 0] for name in ("request_ids", "request_dense")}
        batch |= {"shown": np.ones([2, 3], bool), "dwell": np.ones([2, 3], np.float32)}
    loss = model.batch_loss({name: tf.constant(x) for name, x in batch.items()}, tf.constant(0.0))
    return np.append(model({name: tf.constant(x) for name, x in rows.items()}), loss)
