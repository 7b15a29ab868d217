"""How a user responds to an item in a slot: the chances of a click, and of reading on."""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from rankloom.models.hrl.attributes import repeat_features
from rankloom.models.hrl.inputs import Items, UserInputs, by_request
from rankloom.models.layers.dense import Dense, project

UNITS = 32
FIRST_STAY_LOGIT = 2.0


class Response(NamedTuple):
    """Logits, each [R, N]."""

    click: tf.Tensor
    stay_after_skip: tf.Tensor
    stay_after_click: tf.Tensor

    def chances(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Of a click, and of going on to the next slot."""
        click, after_skip, after_click = map(tf.sigmoid, self)
        return click, after_skip + click * (after_click - after_skip)


class Prepared(NamedTuple):
    """The part of the work that is the same for every slot."""

    hidden: tf.Tensor  # [R, N, units]
    logits: tf.Tensor  # [R, N, 3]


class ResponseHead(keras.layers.Layer):
    """Starts from the item's own logits, and corrects them for the list so far."""

    def __init__(self) -> None:
        super().__init__()
        self.of_item, self.of_slot, self.of_state = (Dense(UNITS, relu=False) for _ in range(3))
        self.position = self.add_weight("position", (UNITS,))
        self.kernel = self.add_weight("kernel", (UNITS, 3), initializer="zeros")
        self.stay = Dense(2, relu=False, bias=FIRST_STAY_LOGIT)

    def prepare(self, request: UserInputs, items: Items) -> Prepared:
        length = tf.reduce_sum(tf.cast(request.in_history, tf.float32), axis=1, keepdims=True)
        numbers = [items.pointwise, tf.math.log1p(length) + tf.zeros_like(items.pointwise)]
        features = [repeat_features(items.history_repeats), _flat(tf.stack(numbers, axis=2))]
        logits = tf.concat([items.pointwise[:, :, None], self.stay(items.features)], axis=2)
        hidden = by_request(self.of_item(tf.concat(features, axis=1)), items.pointwise)
        return Prepared(hidden, logits)

    def call(
        self,
        items: Items,
        prepared: Prepared,
        states: tf.Tensor,
        action: tf.Tensor,
        repeats: tf.Tensor,
        slots: tf.Tensor,
    ) -> Response:
        """`states`, `action` and `slots` are of the one slot that all items compete for, or of
        each item's own."""
        features = tf.concat([_flat(action * items.item), repeat_features(repeats)], axis=1)
        place = self.of_state(states) + tf.math.log1p(slots)[:, None] * self.position
        of_slot = by_request(self.of_slot(features), items.pointwise)
        hidden = tf.nn.relu(of_slot + prepared.hidden + place)
        return Response(*tf.unstack(prepared.logits + project(hidden, self.kernel), 3, axis=2))


def _flat(vectors: tf.Tensor) -> tf.Tensor:
    return tf.reshape(vectors, [-1, vectors.shape[-1]])
