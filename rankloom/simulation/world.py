"""A simulated feed: its users, its items, and how the users answer a list.

The chance of a click in slot t is `position_bias^t · sigmoid(appeal − fatigue)`. Appeal comes from
the user's channel and topic tastes and the item's quality. Fatigue grows with each earlier item of
the list that shares a topic or the channel. After each slot the user may leave.

Two settings punish greed. In one, clickbait draws clicks and then drives the user away. In the
other, a channel is seldom clicked, but makes the user keener on the rest of the list.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

CHANNELS = ("article", "video", "news", "photo", "audio", "live")
TOPICS = (
    *("sport", "film", "music", "food", "travel", "science", "money", "games"),
    *("cars", "health", "pets", "style", "books", "history", "nature", "gadgets"),
)
AGE_BANDS = ("13-17", "18-24", "25-34", "35-49", "50-64", "65+")
REGIONS = ("north", "south", "east", "west")
SECOND_TOPIC_WEIGHT = 0.5
PRIMER = CHANNELS.index("news")


@dataclass(frozen=True)
class Settings:
    channels: int = 4
    items_per_channel: int = 150
    candidates_per_channel: int = 15
    list_length: int = 10
    requests_per_user: float = 2.0
    """A day, on average."""
    topic_taste: float = 1.0
    channel_taste: float = 0.6
    quality: float = 0.5
    """These three are standard deviations, in logits."""
    topic_fatigue: float = 0.6
    channel_fatigue: float = 0.25
    """Logits lost to a repeat of the slot just before."""
    fatigue_memory: float = 0.8
    """How much of the fatigue is left one slot later."""
    position_bias: float = 0.96
    leave_after_click: float = 0.02
    leave_after_skip: float = 0.08
    drift: float = 0.06
    """The angle through which a user's own topic taste turns in a day."""
    clickbait_share: float = 0.0
    """Of the items. No feature but the id tells which."""
    clickbait_appeal: float = 1.5
    leave_after_clickbait: float = 0.8
    priming: float = 0.0
    """The logits that every slot gains once the `PRIMER` channel has been shown."""
    primer_appeal: float = 0.0


SETTINGS = {
    "default": Settings(),
    "tolerant": Settings(topic_fatigue=0.3, channel_fatigue=0.12, leave_after_skip=0.05),
    "restless": Settings(topic_fatigue=0.9, channel_fatigue=0.4, leave_after_skip=0.12, drift=0.12),
    "six_channels": Settings(
        channels=6, items_per_channel=100, candidates_per_channel=10, channel_taste=0.9
    ),
    "clickbait": Settings(clickbait_share=0.2),
    "primer": Settings(priming=2.0, primer_appeal=-3.0),
}
"""Models are tuned on `default`, `clickbait` and `primer`, with seeds below 100."""


class Requests(NamedTuple):
    day: int
    user: np.ndarray  # [R]
    second: np.ndarray  # [R], since midnight, ascending
    on_wifi: np.ndarray  # [R]
    candidates: np.ndarray  # [R, C] items, a channel after a channel

    def items(self, slots: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.candidates, slots, axis=1)


class Feedback(NamedTuple):
    """Each is [R, L], and zero in the slots that the user left before."""

    seen: np.ndarray
    click: np.ndarray
    dwell_s: np.ndarray
    like: np.ndarray
    share: np.ndarray


class World:
    def __init__(self, users: int, seed: int, settings: Settings = SETTINGS["default"]) -> None:
        self.users, self.seed, self.settings = users, seed, settings
        self._draw_items(np.random.default_rng([seed, 0]))
        self._draw_users(np.random.default_rng([seed, 1]))

    def _draw_items(self, random: np.random.Generator) -> None:
        settings = self.settings
        count = settings.channels * settings.items_per_channel
        self.channel = np.repeat(np.arange(settings.channels), settings.items_per_channel)
        self.topic = random.integers(len(TOPICS), size=count)
        other = (self.topic + random.integers(1, len(TOPICS), size=count)) % len(TOPICS)
        self.second_topic = np.where(random.random(count) < 0.5, other, -1)
        topics = np.arange(len(TOPICS))
        self.topic_weights = (self.topic[:, None] == topics) + SECOND_TOPIC_WEIGHT * (
            self.second_topic[:, None] == topics
        )
        self.quality = random.normal(0, settings.quality, count)
        self.length_s = np.round(random.lognormal(3.6 + 0.25 * (self.channel % 3), 0.5))
        # The last fifth of each channel appears over the first month.
        is_late = np.arange(count) % settings.items_per_channel >= 0.8 * settings.items_per_channel
        self.first_day = np.where(is_late, random.integers(1, 30, count), 0)
        self.is_clickbait = random.random(count) < settings.clickbait_share

    def _draw_users(self, random: np.random.Generator) -> None:
        self.age_band = random.integers(len(AGE_BANDS), size=self.users)
        self.region = random.integers(len(REGIONS), size=self.users)
        self.tenure_days = np.round(random.lognormal(5, 1, self.users))
        self.keenness = -1.7 + 0.2 * (np.log1p(self.tenure_days) - 5)
        self.keenness += random.normal(0, 0.3, self.users)

        def by_profile(size: int) -> np.ndarray:
            by_age = random.normal(0, 0.6, (len(AGE_BANDS), size))[self.age_band]
            return by_age + random.normal(0, 0.4, (len(REGIONS), size))[self.region]

        # Half of a taste's variance follows from the profile. The rest shows only in the clicks.
        channels = self.settings.channels
        own = random.normal(0, 0.7, (self.users, channels))
        self.channel_taste = self.settings.channel_taste * (by_profile(channels) + own)
        self._profile_topic_taste = by_profile(len(TOPICS))
        self._own_topic_taste = random.normal(0, 0.7, (2, self.users, len(TOPICS)))

    def requests(self, day: int) -> Requests:
        """The day's visits and their candidates. They do not depend on the policy."""
        settings, random = self.settings, np.random.default_rng([self.seed, 2, day])
        count = max(1, round(self.users * settings.requests_per_user))
        candidates = []
        for channel in range(settings.channels):
            pool = np.flatnonzero((self.channel == channel) & (self.first_day <= day))
            start = random.integers(len(pool), size=(count, 1))
            window = (start + np.arange(settings.candidates_per_channel)) % len(pool)
            candidates.append(random.permutation(pool)[window])
        return Requests(
            day,
            user=random.integers(self.users, size=count),
            second=np.sort(random.integers(86_400, size=count)),
            on_wifi=random.random(count) < 0.6,
            candidates=np.concatenate(candidates, axis=1),
        )

    def appeal(self, requests: Requests, items: np.ndarray) -> np.ndarray:
        """The click logit of each of the items [R, N] at the top of a list."""
        angle, user = self.settings.drift * requests.day, requests.user
        first, later = self._own_topic_taste[:, user]
        taste = self._profile_topic_taste[user] + np.cos(angle) * first + np.sin(angle) * later
        topics = np.einsum("rt,rnt->rn", taste, self.topic_weights[items])
        channel = self.channel[items]
        is_costly_video = (channel == CHANNELS.index("video")) & ~requests.on_wifi[:, None]
        return (
            self.keenness[user, None]
            + self.settings.topic_taste * topics
            + self.channel_taste[user[:, None], channel]
            + self.quality[items]
            - 0.6 * is_costly_video
            + self.settings.clickbait_appeal * self.is_clickbait[items]
            + self.settings.primer_appeal * (channel == PRIMER)
        )

    def fatigue(self, earlier: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The logits that each of the items [R, N] loses by following `earlier` [R, t]."""
        settings = self.settings
        memory = settings.fatigue_memory ** np.arange(earlier.shape[1])[::-1]
        tired_of = np.einsum("e,ret->rt", memory, self.topic_weights[earlier])
        topics = np.einsum("rt,rnt->rn", tired_of, self.topic_weights[items])
        channels = (self.channel[items][:, :, None] == self.channel[earlier][:, None]) @ memory
        priming = settings.priming * (self.channel[earlier] == PRIMER).any(axis=1, keepdims=True)
        return settings.topic_fatigue * topics + settings.channel_fatigue * channels - priming

    def click_chance(self, requests: Requests, items: np.ndarray) -> np.ndarray:
        """For each slot of the lists [R, L], given that the user gets that far."""
        slots = np.arange(items.shape[1])
        fatigue = np.hstack([self.fatigue(items[:, :slot], items[:, [slot]]) for slot in slots])
        return self.settings.position_bias**slots * expit(self.appeal(requests, items) - fatigue)

    def reach_chance(self, items: np.ndarray, click: np.ndarray) -> np.ndarray:
        """The chance of getting to each slot, from the clicks or their chances [R, L]."""
        stay = 1 - self.leave_chance(items, click)
        return np.cumprod(np.hstack([np.ones((len(click), 1)), stay[:, :-1]]), axis=1)

    def expected_clicks(self, requests: Requests, items: np.ndarray) -> np.ndarray:
        """The exact mean number of clicks on each list."""
        chance = self.click_chance(requests, items)
        return (chance * self.reach_chance(items, chance)).sum(axis=1)

    def respond(
        self, requests: Requests, items: np.ndarray, random: np.random.Generator
    ) -> Feedback:
        click = random.random(items.shape) < self.click_chance(requests, items)
        leaves = random.random(items.shape) < self.leave_chance(items, click)
        seen: np.ndarray = np.cumsum(leaves, axis=1) - leaves == 0
        click &= seen
        appeal = self.appeal(requests, items)
        finished = expit(0.5 * appeal + random.normal(0, 1, items.shape))
        like = click & (random.random(items.shape) < expit(0.5 * appeal + 3 * finished - 3.2))
        share = like & (random.random(items.shape) < expit(2 * self.quality[items] - 1.5))
        dwell_s = np.round(click * finished * self.length_s[items], 1)
        return Feedback(seen, click, dwell_s, like, share)

    def leave_chance(self, items: np.ndarray, click: np.ndarray) -> np.ndarray:
        """After each of the items, from the clicks or their chances."""
        settings = self.settings
        after_click = np.where(
            self.is_clickbait[items], settings.leave_after_clickbait, settings.leave_after_click
        )
        return click * after_click + (1 - click) * settings.leave_after_skip
