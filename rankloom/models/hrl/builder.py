"""Builds whole lists, a slot at a time. Nothing mixes along the first dimension."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from rankloom.models.features.embedding import Encoded
from rankloom.models.hrl.attributes import CHANNEL, Numbered
from rankloom.models.hrl.model import HrlRec

NO_SLOT = -1
Uniform = Callable[[tf.Tensor], tf.Tensor]
"""Draws a tensor of the given shape from [0, 1)."""


class Built(NamedTuple):
    """Each is [R, L]."""

    slots: tf.Tensor
    """Indices of candidates, or NO_SLOT once they have run out."""
    propensity: tf.Tensor
    """The chance of that choice given the earlier ones. 0 where there is none."""
    click: tf.Tensor
    """The predicted chance of a click on the choice."""
    placed_click: tf.Tensor
    """The same for the item that was placed, which differs only when replaying logged lists."""


def build_lists(
    model: HrlRec,
    encoded: Encoded,
    candidate_mask: tf.Tensor,
    identity: tf.Tensor,
    epsilon: tf.Tensor,
    logged: tf.Tensor,
    uniform: Uniform = tf.random.uniform,
) -> Built:
    """Takes R requests and R · C candidates. Candidates of equal `identity` [R, C] are one item.

    Where `logged` [R, L] is not NO_SLOT, that candidate is placed whatever the policy chooses. The
    result is then what the policy would have put in each slot after the logged ones before it.
    """
    policy, length = model.policy, model.list_length
    requests, candidates = tf.unstack(tf.shape(candidate_mask))
    pointwise = tf.reshape(model.pointwise(encoded), [requests, candidates])
    offered = _once_each(candidate_mask, identity)
    size = tf.minimum(max(model.settings.shortlist, length), candidates)
    best = tf.math.top_k(tf.where(offered, pointwise, -float("inf")), size).indices
    # The logged candidates follow the shortlist. They can be placed but not chosen.
    kept = tf.concat([best, logged], axis=1)
    available = tf.pad(_take(offered, best), [[0, 0], [0, length]])
    rows = tf.where(kept == NO_SLOT, 0, 1 + kept + candidates * tf.range(requests)[:, None])

    def shortlisted(values: tf.Tensor) -> tf.Tensor:
        """[R · C, n] to [R · kept, n], with zeros for NO_SLOT."""
        return tf.gather(tf.pad(values, [[1, 0], [0, 0]]), tf.reshape(rows, [-1]))

    pointwise, identity = (
        tf.reshape(shortlisted(tf.reshape(values, [-1, 1])), tf.shape(kept))
        for values in (pointwise, identity)
    )
    shortlist = {name: shortlisted(encoded[name]) for name in ("item_ids", "item_dense")}
    request, items = policy.inputs.read({**encoded, **shortlist}, pointwise)
    prepared = policy.head.prepare(request, items)
    bonus = tf.gather(policy.channel_bonus, items.attributes[:, :, CHANNEL])[:, :, 0]

    # The loop is unrolled and its ops are tiny, so all that can be is done before or after it.
    chooser = EpsilonGreedy(epsilon, tf.shape(kept)[1], length, uniform)
    is_free = tf.unstack(logged == NO_SLOT, length, 1)
    elements = policy.inputs.elements(items.attributes)
    attributes = Numbered.of(items.attributes)
    earlier = -tf.ones_like(items.attributes[:, :1])  # One blank item.
    progress, steps = policy.start(request), []
    for slot in range(length):
        repeats = attributes.repeats(
            attributes.numbers, tf.ensure_shape(earlier, [None, max(slot, 1), None])
        )
        judged = policy.judge(progress, items, prepared, repeats)
        if not slot:
            later = tf.split(policy.plan(items, judged.stay, available, length), length, axis=1)
        value = policy.value(judged, items, later[slot], bonus, available)
        choice = chooser.choose(slot, value, available)
        placed = tf.where(is_free[slot], choice, size + slot)
        steps.append((choice, placed, value, available, judged.click))
        if slot + 1 < length:
            column = tf.expand_dims(placed, 1)
            available &= identity != _take(identity, column)
            newest = _take(attributes.countable, column)
            earlier = tf.concat([newest, earlier], axis=1) if slot else newest
            progress = policy.advance(request, progress, *(_take(x, placed) for x in elements))

    choices, placed, value, available, click = (tf.stack(x, 1) for x in zip(*steps, strict=True))
    propensity = chooser.propensity(choices, value, available)
    slots = tf.where(propensity > 0, _take(kept, choices), NO_SLOT)
    return Built(slots, propensity, *(tf.gather(click, x, batch_dims=2) for x in (choices, placed)))


class EpsilonGreedy:
    """In each slot, takes the best available candidate, or with chance ε any of them."""

    def __init__(
        self, epsilon: tf.Tensor, candidates: tf.Tensor, length: int, uniform: Uniform
    ) -> None:
        self._epsilon, requests = epsilon[:, None], tf.size(epsilon)
        lots = uniform(tf.stack([length, requests, candidates]))
        explores = uniform(tf.stack([length, requests, 1])) < self._epsilon
        self._lots = tf.unstack(lots, length)
        self._explores = tf.unstack(tf.broadcast_to(explores, tf.shape(lots)), length)

    def choose(self, slot: int, value: tf.Tensor, available: tf.Tensor) -> tf.Tensor:
        """[R], from [R, N]."""
        return _best(tf.where(self._explores[slot], self._lots[slot], value), available)

    def propensity(self, choices: tf.Tensor, value: tf.Tensor, available: tf.Tensor) -> tf.Tensor:
        """The chance [R, L] of each slot's choice, from [R, L, N]."""
        count = tf.reduce_sum(tf.cast(available, tf.float32), axis=2)
        as_best = tf.where(choices == _best(value, available), 1 - self._epsilon, 0.0)
        return tf.where(count > 0, self._epsilon / count + as_best, 0.0)


def _best(value: tf.Tensor, available: tf.Tensor) -> tf.Tensor:
    return tf.argmax(tf.where(available, value, -float("inf")), axis=-1, output_type=tf.int32)


def _once_each(mask: tf.Tensor, identity: tf.Tensor) -> tf.Tensor:
    """Masks all but the first copy of an item, so that each item is as likely to be drawn."""
    shape = tf.shape(mask)
    places = tf.reshape(tf.range(tf.size(mask)), shape)
    keys = tf.cast(identity, tf.int64) * tf.cast(shape[0], tf.int64)
    keys += tf.range(tf.cast(shape[0], tf.int64))[:, None]
    distinct, group = tf.unique(tf.reshape(keys, [-1]))
    unmasked = tf.reshape(tf.where(mask, places, tf.int32.max), [-1])
    first = tf.math.unsorted_segment_min(unmasked, group, tf.size(distinct))
    return tf.reshape(tf.gather(first, group), shape) == places


def _take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, indices, axis=1, batch_dims=1)
