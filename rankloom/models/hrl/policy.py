"""The two agents and the click head: what each item is worth in a slot, given the list so far."""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from rankloom.config.hrl import Hrl
from rankloom.models.hrl.agent import Agent
from rankloom.models.hrl.attributes import CHANNEL, repeat_features
from rankloom.models.hrl.inputs import Inputs, Items, UserInputs
from rankloom.models.hrl.state import Fields
from rankloom.models.layers.dense import Dense

CLICK_UNITS = 32


class Progress(NamedTuple):
    """A list that is being built."""

    states: dict[str, tf.Tensor]  # [R, units] for each agent
    channel_total: tf.Tensor  # [R, dim]
    placed: int


class ClickHead(keras.layers.Layer):
    """Corrects the pointwise click logit for the action, the position and repeats."""

    def __init__(self) -> None:
        super().__init__()
        self.of_item = Dense(CLICK_UNITS, relu=False)
        self.of_slot = Dense(CLICK_UNITS, relu=False)
        self.position = self.add_weight("position", (CLICK_UNITS,))
        self.kernel = self.add_weight("kernel", (CLICK_UNITS, 1), initializer="zeros")

    def prepare(self, request: UserInputs, items: Items) -> tf.Tensor:
        """[R · N, units]: the part of the work that is the same for every slot."""
        length = tf.reduce_sum(tf.cast(request.in_history, tf.float32), axis=1, keepdims=True)
        numbers = [items.pointwise, tf.math.log1p(length) + tf.zeros_like(items.pointwise)]
        features = [repeat_features(items.history_repeats), _flat(tf.stack(numbers, axis=2))]
        return self.of_item(tf.concat(features, axis=1))

    def call(
        self,
        items: Items,
        prepared: tf.Tensor,
        action: tf.Tensor,
        repeats: tf.Tensor,
        slots: tf.Tensor,
    ) -> tf.Tensor:
        """`slots` holds the one slot that all items compete for, or each item's own."""
        features = tf.concat([_flat(action * items.item), repeat_features(repeats)], axis=1)
        hidden = tf.reshape(self.of_slot(features) + prepared, [-1, slots.shape[0], CLICK_UNITS])
        hidden = tf.nn.relu(hidden + tf.math.log1p(slots)[:, None] * self.position)
        return items.pointwise + tf.reshape(_flat(hidden) @ self.kernel, tf.shape(items.pointwise))


def _flat(vectors: tf.Tensor) -> tf.Tensor:
    return tf.reshape(vectors, [-1, vectors.shape[-1]])


class Policy(keras.layers.Layer):
    """The paper calls the channel agent low-level and the item agent high-level."""

    def __init__(self, inputs: Inputs, settings: Hrl) -> None:
        super().__init__()
        self.inputs, self.settings, dim = inputs, settings, inputs.embedding.dim
        has_channels = settings.hierarchy and inputs.roles.channel
        self.agents = {
            name: Agent(dim, settings) for name in ["item"] + ["channel"] * bool(has_channels)
        }
        self.channels_so_far = Dense(dim, relu=False)
        self.click = ClickHead()

    def states(self, request: UserInputs, placed: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each agent's states [R, T + 1, units]: before each item [R, T, attributes], and after."""
        # The padding that every request has is cut off.
        ages = tf.range(request.history.shape[1]) + 1
        length = tf.reduce_max(tf.where(request.in_history, ages, 0))
        length = tf.maximum(length, 1)
        history, in_history = request.history[:, :length], request.in_history[:, :length]
        trimmed = request._replace(history=history, in_history=in_history)
        fields, present = self._sequence(trimmed, placed)
        return {
            n: agent.encoder(fields[n], present)[:, length:] for n, agent in self.agents.items()
        }

    def start(self, request: UserInputs) -> Progress:
        fields, present = self._sequence(request, request.history[:, :0])
        states = {
            n: agent.encoder.last_state(fields[n], present) for n, agent in self.agents.items()
        }
        return Progress(states, tf.zeros_like(request.user), placed=0)

    def advance(
        self, request: UserInputs, progress: Progress, channel: tf.Tensor, item: tf.Tensor
    ) -> Progress:
        """Places an item, given by its `elements`, with one step of each GRU."""
        total, placed = progress.channel_total + channel, progress.placed + 1
        so_far = self._so_far(total, tf.constant(float(placed)), in_list=True)
        fields = self._fields(request, channel, item, so_far)
        states = {
            name: agent.encoder.step(fields[name], progress.states[name])
            for name, agent in self.agents.items()
        }
        return Progress(states, total, placed)

    def judge(
        self,
        progress: Progress,
        items: Items,
        prepared: tf.Tensor,
        repeats: tf.Tensor,
        available: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """How much the policy wants each item in the next slot, and its chance of a click there."""
        states = {name: tf.expand_dims(state, 1) for name, state in progress.states.items()}
        action = self.agents["item"].actor(states["item"])
        slot = tf.constant([float(progress.placed)])
        click = tf.sigmoid(self.click(items, prepared, action, repeats, slot))
        if self.settings.choice == "cosine":
            return self._nearness(states, action, items, available), click
        value = click if self.settings.losses.click else tf.zeros_like(click)
        if self.settings.critic_weight:
            values = [a.critic(states[n], getattr(items, n)) for n, a in self.agents.items()]
            value += self.settings.critic_weight * tf.add_n(values)
        return value, click

    def _nearness(
        self, states: dict[str, tf.Tensor], action: tf.Tensor, items: Items, available: tf.Tensor
    ) -> tf.Tensor:
        """The item's cosine, lifted above all others if its channel is the nearest one left."""
        cosine = tf.reduce_sum(action * items.item, axis=2)
        if "channel" not in self.agents:
            return cosine
        of_channel = tf.reduce_sum(
            self.agents["channel"].actor(states["channel"]) * items.channel, 2
        )
        channels = items.attributes[:, :, CHANNEL]
        nearest = tf.argmax(tf.where(available, of_channel, -2.0), axis=1)
        chosen = tf.gather(channels, nearest[:, None], batch_dims=1)
        return tf.where(channels == chosen, cosine + 3, cosine)

    def _sequence(
        self, request: UserInputs, placed: tf.Tensor
    ) -> tuple[dict[str, Fields], tf.Tensor]:
        """The history, oldest first, and then the list; and which elements are present."""
        history, in_history = (tf.reverse(x, [1]) for x in (request.history, request.in_history))
        # A blank element opens the list, so that a user with no history still has a state.
        placed = tf.pad(placed, [[0, 0], [1, 0], [0, 0]])
        in_list = tf.ones_like(placed[:, :, 0], tf.bool)
        parts = []
        for attributes, present, is_list in ((history, in_history, False), (placed, in_list, True)):
            channel, item = self.inputs.elements(attributes)
            count = tf.cumsum(tf.cast(present, tf.float32), axis=1, exclusive=is_list)
            parts.append((channel, item, self._so_far(tf.cumsum(channel, axis=1), count, is_list)))
        fields = self._fields(request, *(tf.concat(pair, 1) for pair in zip(*parts, strict=True)))
        return fields, tf.concat([in_history, in_list], axis=1)

    def _so_far(self, total: tf.Tensor, count: tf.Tensor, in_list: bool) -> tf.Tensor:
        """The cumulative channel features: the mix of channels so far, in the history or list."""
        count = count[..., None]
        numbers = tf.concat([tf.math.log1p(count), 0 * count + float(in_list)], axis=-1)
        numbers += tf.zeros_like(total[..., :1])
        return self.channels_so_far(tf.concat([total / tf.maximum(count, 1), numbers], axis=-1))

    @staticmethod
    def _fields(
        request: UserInputs, channel: tf.Tensor, item: tf.Tensor, so_far: tf.Tensor
    ) -> dict[str, Fields]:
        elements = {"channel": channel, "item": item}
        return {
            name: Fields(request.user, request.context, element, so_far)
            for name, element in elements.items()
        }
