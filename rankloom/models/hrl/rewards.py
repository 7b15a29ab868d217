"""The item agent's reward, over [lists, slots]."""

import tensorflow as tf

from rankloom.config.hrl import Rewards
from rankloom.models.hrl.attributes import share_of_new_tags


def item_reward(
    weights: Rewards,
    click: tf.Tensor,
    dwell: tf.Tensor,
    attributes: tf.Tensor,
    list_repeats: tf.Tensor,
    history_repeats: tf.Tensor,
) -> tf.Tensor:
    """A weighted sum of the click, the dwell, tags new to the list and tags new to the user."""
    return (
        weights.click * click
        + weights.dwell * tf.math.log1p(dwell)
        + weights.diversity * share_of_new_tags(attributes, list_repeats)
        + weights.novelty * share_of_new_tags(attributes, history_repeats)
    )
