"""The `model.hrl` section: HRL-Rec's rewards, losses and way of choosing. Ablations are here."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from rankloom.config.base import Section


class Rewards(Section):
    """What a list is built for: each slot's reward is their weighted sum."""

    click: NonNegativeFloat = 1.0
    """On a click."""
    dwell: NonNegativeFloat = 0.005
    """On log(1 + dwell)."""
    diversity: NonNegativeFloat = 0.01
    """On the share of the item's tags that are new to the list."""
    novelty: NonNegativeFloat = 0.002
    """On the share of the item's tags that none of the user's recent items has."""


class Losses(Section):
    low: NonNegativeFloat = 1.0
    """The weight of the channel agent's loss."""
    high: NonNegativeFloat = 1.0
    """The weight of the item agent's loss."""
    click: NonNegativeFloat = 1.0
    """The weight of the losses on whether the user clicks, and whether the user stays."""
    similarity: NonNegativeFloat = 0.1
    """The weight of the pull of each action toward what was shown."""
    actor: NonNegativeFloat = 0.1
    """β: within each agent's loss, the weight of −Q(s, π(s)) beside the critic's error."""


class Hrl(Section):
    choice: Literal["rescore", "cosine"] = "rescore"
    """`cosine` takes the channel, then the item, nearest to each action, as the paper does.
    `rescore` takes the candidate with the highest worth."""
    shortlist: PositiveInt = 200
    """The agents choose, and ε-greedy draws, among this many of the best-ranked candidates."""
    critic_weight: NonNegativeFloat = 1.0
    """The weight of the critics' values, when rescoring."""
    hierarchy: bool = True
    """Without it there is no channel agent."""
    attention: bool = True
    """Whether the fields of each earlier item attend to one another."""
    gru: bool = True
    """Without it, the state knows only the last item and the channels so far."""
    critic: Literal["interacting", "additive"] = "interacting"
    """`additive` is the paper's relu(w_s·s + w_a·a + b)."""
    gamma: Annotated[float, Field(ge=0, le=1)] = 1.0
    """The discount on each later slot's reward."""
    rewards: Rewards = Rewards()
    """The weights in each slot's reward."""
    losses: Losses = Losses()
    """The weights of the four losses."""
    state_dim: PositiveInt = 32
    """The size of each agent's state."""
    heads: PositiveInt = 4
    """The number of attention heads."""
    action_noise: NonNegativeFloat = 0.01
    """The standard deviation of the noise on actions in training."""
    target_rate: Annotated[float, Field(gt=0, le=1)] = 0.02
    """How far the target critics move toward the trained ones at each step."""
    share_step: NonNegativeFloat | None = 0.005
    """The most that a warm start may move a channel's share of the lists, as a share of it.
    `null` sets no limit."""
