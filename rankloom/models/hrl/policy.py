"""The agents and the response head: what each item is worth in a slot, given the list so far."""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from rankloom.config.hrl import Hrl
from rankloom.models.hrl.agent import Agent
from rankloom.models.hrl.attributes import CHANNEL
from rankloom.models.hrl.inputs import Inputs, Items, UserInputs
from rankloom.models.hrl.response import Prepared, Response, ResponseHead
from rankloom.models.hrl.state import Fields
from rankloom.models.layers.dense import Dense


class Progress(NamedTuple):
    """A list that is being built."""

    states: dict[str, tf.Tensor]  # [R, units] for each agent
    channel_total: tf.Tensor  # [R, dim]
    placed: int


class Judged(NamedTuple):
    """The next slot of each list."""

    states: dict[str, tf.Tensor]  # [R, 1, units] for each agent
    action: tf.Tensor  # [R, 1, dim], the item agent's
    click: tf.Tensor  # [R, N], the chance
    stay: tf.Tensor  # [R, N], the chance


class Policy(keras.layers.Layer):
    """The paper calls the channel agent low-level and the item agent high-level."""

    def __init__(self, inputs: Inputs, settings: Hrl) -> None:
        super().__init__()
        self.inputs, self.settings, dim = inputs, settings, inputs.embedding.dim
        has_channels = settings.hierarchy and inputs.roles.channel
        self.agents = {
            name: Agent(dim, settings) for name in ["channel"] * bool(has_channels) + ["item"]
        }
        self.channels_so_far = Dense(dim, relu=False)
        self.head = ResponseHead()
        rows = inputs.embedding.layout.table_rows
        self.channel_bonus = self.add_weight(
            "channel_bonus", (rows, 1), initializer="zeros", trainable=False
        )
        """What holds each channel's share steady. See `lists/shares.py`."""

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

    def respond(
        self,
        states: dict[str, tf.Tensor],
        action: tf.Tensor,
        items: Items,
        prepared: Prepared,
        repeats: tf.Tensor,
        slots: tf.Tensor,
    ) -> Response:
        both = tf.concat([states[name] for name in self.agents], axis=2)
        return self.head(items, prepared, both, action, repeats, slots)

    def plan(self, items: Items, stay: tf.Tensor, available: tf.Tensor, length: int) -> tf.Tensor:
        """[R, length]: for each slot, the clicks that the later ones will bring if the user stays.

        It works back from the last slot, and supposes that slot t gets the t-th best candidate.
        """
        offered, later = tf.cast(available, tf.float32), [tf.zeros_like(stay[:, :1])]
        click, stay = offered * tf.sigmoid(items.pointwise), offered * self.settings.gamma * stay
        for slot in range(length - 1, 0, -1):
            later.append(tf.math.top_k(click + stay * later[-1], slot + 1).values[:, slot:])
        return self.settings.gamma * tf.concat(later[::-1], axis=1)

    def judge(
        self, progress: Progress, items: Items, prepared: Prepared, repeats: tf.Tensor
    ) -> Judged:
        states = {name: tf.expand_dims(state, 1) for name, state in progress.states.items()}
        action = self.agents["item"].actor(states["item"])
        slot = tf.constant([float(progress.placed)])
        response = self.respond(states, action, items, prepared, repeats, slot)
        return Judged(states, action, *response.chances())

    def value(
        self, judged: Judged, items: Items, later: tf.Tensor, bonus: tf.Tensor, available: tf.Tensor
    ) -> tf.Tensor:
        """How much the policy wants each item in the next slot. `later` is that slot's `plan`."""
        states, action, click, stay = judged
        if self.settings.choice == "cosine":
            return self._nearness(states, action, items, bonus, available)
        value = self.settings.rewards.click * (click + stay * later) + bonus
        if self.settings.critic_weight:
            values = [a.critic(states[n], getattr(items, n)) for n, a in self.agents.items()]
            value += self.settings.critic_weight * tf.add_n(values)
        return value

    def _nearness(
        self,
        states: dict[str, tf.Tensor],
        action: tf.Tensor,
        items: Items,
        bonus: tf.Tensor,
        available: tf.Tensor,
    ) -> tf.Tensor:
        """The item's cosine, lifted above all others if its channel is the nearest one left."""
        cosine = tf.reduce_sum(action * items.item, axis=2)
        if "channel" not in self.agents:
            return cosine + bonus
        of_channel = tf.reduce_sum(
            self.agents["channel"].actor(states["channel"]) * items.channel, 2
        )
        channels = items.attributes[:, :, CHANNEL]
        nearest = tf.argmax(tf.where(available, of_channel + bonus, -float("inf")), axis=1)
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
