"""One agent: a state encoder, an actor, a critic and a slow copy of the critic.

Actions are unit vectors, since only their cosine with a channel or an item is ever read.
"""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from rankloom.config.hrl import Hrl
from rankloom.models.hrl import losses
from rankloom.models.hrl.state import StateEncoder
from rankloom.models.layers.dense import project


def unit(vectors: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize(vectors, axis=-1, epsilon=1e-8)


class Actor(keras.layers.Layer):
    """`a = tanh(W s + b)`, scaled to unit length."""

    def __init__(self, state_dim: int, dim: int) -> None:
        super().__init__()
        self.kernel = self.add_weight("kernel", (state_dim, dim))
        self.bias = self.add_weight("bias", (dim,), initializer="zeros")

    def call(self, state: tf.Tensor, noise: float = 0.0) -> tf.Tensor:
        action = tf.tanh(project(state, self.kernel) + self.bias)
        return unit(action + tf.random.normal(tf.shape(action), 0, noise) if noise else action)


class Critic(keras.layers.Layer):
    """`Q(s, a) = w_s·s + b + (w_a + W s)·a`: how good an action is depends on the state.

    The paper's additive critic has no `W`, and a relu around the sum.
    """

    def __init__(self, state_dim: int, dim: int, additive: bool, trainable: bool = True) -> None:
        super().__init__(trainable=trainable)
        self.additive = additive
        # Starting flat and above zero keeps the additive critic's relu alive.
        first = keras.initializers.Constant(0.3 * additive)
        self.bias = self.add_weight("bias", (), initializer=first)
        self.of_state = self.add_weight("of_state", (state_dim,), initializer="zeros")
        self.of_action = self.add_weight("of_action", (dim,), initializer="zeros")
        if not additive:
            self.kernel = self.add_weight("kernel", (state_dim, dim), initializer="zeros")

    def call(self, state: tf.Tensor, action: tf.Tensor, frozen: bool = False) -> tf.Tensor:
        """With `frozen`, only the action gets a gradient."""
        # One product gives the slope `w_a + W s` and, after it, the level `w_s·s + b`.
        slopes = tf.zeros([state.shape[-1], action.shape[-1]]) if self.additive else self.kernel
        line = project(state, tf.concat([slopes, self.of_state[:, None]], 1))
        line += tf.concat([self.of_action, self.bias[None]], 0)
        line = tf.stop_gradient(line) if frozen else line
        action = tf.concat([action, tf.ones_like(action[..., :1])], -1)
        value = tf.reduce_sum(line * action, axis=-1)
        return tf.nn.relu(value) if self.additive else value


class Transitions(NamedTuple):
    """What an agent did in the logs, over [lists, slots]."""

    state: tf.Tensor
    logged: tf.Tensor
    """The unit vector of the channel or item that was shown."""
    weight: tf.Tensor


class Agent(keras.layers.Layer):
    def __init__(self, dim: int, settings: Hrl) -> None:
        super().__init__()
        self.settings = settings
        state_dim, additive = settings.state_dim, settings.critic == "additive"
        self.encoder = StateEncoder(dim, settings)
        self.actor = Actor(state_dim, dim)
        self.critic = Critic(state_dim, dim, additive)
        # It reads the trained encoder's states: a second encoder would add a third to a step.
        self.target_critic = Critic(state_dim, dim, additive, trainable=False)
        self.update_target(rate=1.0)

    def loss(self, steps: Transitions, action: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """The critic's squared error, plus β · −Q(s, action)."""
        state, logged, weight = steps
        critic = losses.critic_loss(self.critic(state, logged), target, weight)
        actor = losses.actor_loss(self.critic(state, action, frozen=True), weight)
        return critic + self.settings.losses.actor * actor

    def update_target(self, rate: float) -> None:
        for target, trained in zip(self.target_critic.weights, self.critic.weights, strict=True):
            target.assign_add(rate * (trained - target))
