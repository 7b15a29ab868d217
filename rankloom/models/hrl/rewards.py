"""The rewards that the critics learn, over [lists, slots]."""

import tensorflow as tf

from rankloom.config.hrl import Rewards
from rankloom.models.hrl.attributes import CHANNEL, share_of_new_tags
from rankloom.models.hrl.inputs import Items
from rankloom.models.hrl.losses import weighted_mean


def beside_clicks(
    weights: Rewards, dwell: tf.Tensor, items: Items, list_repeats: tf.Tensor
) -> tf.Tensor:
    """A weighted sum of the dwell, tags new to the list and tags new to the user."""
    return (
        weights.dwell * tf.math.log1p(dwell)
        + weights.diversity * share_of_new_tags(items.attributes, list_repeats)
        + weights.novelty * share_of_new_tags(items.attributes, items.history_repeats)
    )


def list_effect(click: tf.Tensor, items: Items, weight: tf.Tensor) -> tf.Tensor:
    """What the list adds to a slot's chance of a click, and what the slot's channel does.

    The rest of a click is luck, the user's keenness and the item's own appeal. No earlier slot
    changes those, and they would drown what it does change.
    """
    alone, flat_weight = tf.sigmoid(items.pointwise), tf.reshape(weight, [-1])
    channels, channel = tf.unique(tf.reshape(items.attributes[:, :, CHANNEL], [-1]))
    totals, rows = (
        tf.math.unsorted_segment_sum(x, channel, tf.size(channels))
        for x in (tf.reshape(alone, [-1]) * flat_weight, flat_weight)
    )
    of_channel = tf.reshape(
        tf.gather(tf.math.divide_no_nan(totals, rows), channel), tf.shape(alone)
    )
    return click - alone + of_channel - weighted_mean(alone, weight)
