"""A simulated news feed, whose stories last about half a day and whose clicks are logged apart.

The chance of a click is `sigmoid(BASE + appeal + taste − AGEING · age)`. A little of a story's
appeal comes from its topic and source. The rest is hidden, so only its first impressions tell it.
Hours are numbered from the midnight that begins `START`.
"""

import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from rankloom.simulation.feed import START, user_ids
from rankloom.simulation.world import AGE_BANDS, REGIONS, TOPICS

SOURCES = tuple(f"source{number}" for number in range(12))
STORIES_PER_HOUR = 8
SHOWN_FOR_HOURS = 6.0
"""The mean age of a story when it is shown: six in seven showings are in its first half day."""
LIFE_HOURS = 24
"""No older story is shown."""
REQUESTS_PER_HOUR = 0.27
"""Of an average user, on a weekday."""
WEEKEND_TRAFFIC = 0.75
LIST_LENGTHS = (6, 14)

BASE = -1.7
AGEING = 0.05
"""Logits lost in an hour."""
HIDDEN_APPEAL, ATTRIBUTE_APPEAL, TASTE = 1.05, 0.2, 0.3
"""Standard deviations, in logits. Topic and source each have one, as do age band and user."""

MAX_DELAY_S = 270
"""From an impression to its click, and from a click to its repeat."""
REPEATED, STRAY = 0.03, 0.01
"""Shares of the clicks."""

LOGGED = ["request_id", "time", "user_id", "item_id", "topic", "source"]
_EARLIER_HOURS = 2 * LIFE_HOURS
"""Stories were being published for this long before hour 0."""


class Stories(NamedTuple):
    number: np.ndarray
    published: np.ndarray
    """In hours."""
    topic: np.ndarray
    source: np.ndarray
    hidden_appeal: np.ndarray


def start_of(hour: int) -> datetime.datetime:
    return datetime.datetime.combine(START, datetime.time()) + datetime.timedelta(hours=hour)


def log_path(folder: Path, log: str, hour: int) -> Path:
    """`log` is impressions or clicks."""
    return folder / log / f"{start_of(hour):%Y-%m-%dT%H}.csv"


def traffic(hour: int) -> float:
    """As a multiple of a weekday's mean. 04:00 has a fifth of 20:00's."""
    start = start_of(hour)
    rhythm = np.interp(start.hour, [4, 9, 16, 20], [0.32, 1.1, 1.2, 1.6], period=24)
    return float(rhythm) * (WEEKEND_TRAFFIC if start.weekday() >= 5 else 1)


class News:
    """Each hour has its own seed, so it is the same whenever it is asked for."""

    def __init__(self, users: int = 1000, seed: int = 0) -> None:
        self.seed = seed
        random = np.random.default_rng([seed, 0])
        self.topic_appeal = random.normal(0, ATTRIBUTE_APPEAL, len(TOPICS))
        self.source_appeal = random.normal(0, ATTRIBUTE_APPEAL, len(SOURCES))
        band_taste = random.normal(0, TASTE, (len(AGE_BANDS), len(TOPICS)))
        age_band = random.integers(len(AGE_BANDS), size=users)
        self.taste = band_taste[age_band] + random.normal(0, TASTE, (users, len(TOPICS)))
        self.activity = random.uniform(0.2, 1.8, users)
        self.users = pd.DataFrame(
            {
                "user_id": user_ids(np.arange(users)),
                "age_band": np.take(AGE_BANDS, age_band),
                "region": random.choice(REGIONS, users),
            }
        )

    def rows(self, hour: int) -> pd.DataFrame:
        """The hour's impressions in order of time: the `LOGGED` columns, and then the truth.

        That is `age_hours` (of the story), `chance` (of a click) and `click`.
        """
        random = self._random(1, hour)
        rate = REQUESTS_PER_HOUR * traffic(hour) * self.activity
        users = random.permutation(np.flatnonzero(random.random(len(rate)) < rate))
        seconds = np.sort(random.integers(3600, size=len(users)))
        stories = self._stories(hour)
        ages = (hour + seconds / 3600)[:, np.newaxis] - stories.published
        request, story = _choose(ages, random)
        user, age, topic = users[request], ages[request, story], stories.topic[story]
        appeal = (
            stories.hidden_appeal
            + self.topic_appeal[stories.topic]
            + self.source_appeal[stories.source]
        )
        chance = expit(BASE + appeal[story] + self.taste[user, topic] - AGEING * age)
        return pd.DataFrame(
            {
                "request_id": _names(f"r{hour}-", np.arange(len(users)))[request],
                "time": np.datetime64(start_of(hour), "s") + seconds[request],
                "user_id": self.users.user_id.to_numpy()[user],
                "item_id": _names("s", stories.number)[story],
                "topic": np.array(TOPICS, object)[topic],
                "source": np.array(SOURCES, object)[stories.source[story]],
                "age_hours": age,
                "chance": chance,
                "click": random.random(len(chance)) < chance,
            }
        )

    def clicks(self, hour: int) -> pd.DataFrame:
        """Those made in the hour, of which the first few answer the hour before."""
        clicks = pd.concat([self._clicks_on(shown) for shown in range(max(hour - 1, 0), hour + 1)])
        is_within = clicks.clicked_at.between(start_of(hour), start_of(hour + 1), inclusive="left")
        return clicks[is_within].sort_values("clicked_at", kind="stable", ignore_index=True)

    def write_users(self, folder: Path) -> None:
        """Also makes the folders of the two logs."""
        for log in ("impressions", "clicks"):
            (folder / log).mkdir(parents=True, exist_ok=True)
        self.users.to_csv(folder / "users.csv", index=False)

    def write_hour(self, folder: Path, hour: int) -> None:
        self.rows(hour)[LOGGED].to_csv(log_path(folder, "impressions", hour), index=False)
        self.clicks(hour).to_csv(log_path(folder, "clicks", hour), index=False)

    def _random(self, purpose: int, hour: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose, hour + _EARLIER_HOURS])

    def _stories(self, hour: int) -> Stories:
        """All that may be shown at some time in the hour."""
        by_hour = [self._published_in(earlier) for earlier in range(hour - LIFE_HOURS, hour + 1)]
        return Stories(*map(np.concatenate, zip(*by_hour, strict=True)))

    def _published_in(self, hour: int) -> Stories:
        random, count = self._random(2, hour), STORIES_PER_HOUR
        return Stories(
            number=(hour + _EARLIER_HOURS) * count + np.arange(count),
            published=hour + np.sort(random.random(count)),
            topic=random.integers(len(TOPICS), size=count),
            source=random.integers(len(SOURCES), size=count),
            hidden_appeal=random.normal(0, HIDDEN_APPEAL, count),
        )

    def _clicks_on(self, hour: int) -> pd.DataFrame:
        """The clicks that the hour's impressions lead to, with repeats and strays."""
        random, rows = self._random(3, hour), self.rows(hour)
        shown = rows.loc[rows.click, ["user_id", "item_id", "time"]]
        clicks = _delayed(shown.rename(columns={"time": "clicked_at"}), random)
        repeats = _delayed(clicks[random.random(len(clicks)) < REPEATED], random)
        # As from a bookmark: these stories have left the feed, so no impression goes with them.
        gone = _names("s", self._published_in(hour - _EARLIER_HOURS).number)
        strays = _delayed(clicks[random.random(len(clicks)) < STRAY], random)
        strays = strays.assign(item_id=random.choice(gone, len(strays)))
        clicks = pd.concat([clicks, repeats, strays])
        # Readers stay longer with the stories that draw them more.
        usual_seconds = 20 + 60 * rows.chance.to_numpy()[clicks.index]
        seconds = np.ceil(usual_seconds * random.lognormal(0, 0.7, len(clicks)))
        return clicks.assign(seconds=seconds.astype(int))


def _choose(ages: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The request and the story of each impression. The feed favours the new, blind to appeal."""
    shortest, longest = LIST_LENGTHS
    # Sorting by log weight plus Gumbel noise draws without replacement.
    keys = random.gumbel(size=ages.shape) - ages / SHOWN_FOR_HOURS
    keys[(ages < 0) | (ages > LIFE_HOURS)] = -np.inf
    best = np.argsort(-keys, axis=1)[:, :longest]
    lengths = random.integers(shortest, longest + 1, size=(len(ages), 1))
    request, slot = np.nonzero(np.arange(longest) < lengths)
    return request, best[request, slot]


def _delayed(clicks: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    seconds = np.clip(random.lognormal(3.3, 1, len(clicks)), 1, MAX_DELAY_S)
    return clicks.assign(clicked_at=clicks.clicked_at + seconds.astype("timedelta64[s]"))


def _names(prefix: str, numbers: np.ndarray) -> np.ndarray:
    return np.array([f"{prefix}{number}" for number in numbers], object)


def write_news(folder: Path, days: int = 7, users: int = 1000, seed: int = 0) -> None:
    """Writes users.csv, and for each hour impressions/HOUR.csv and clicks/HOUR.csv."""
    news = News(users, seed)
    news.write_users(folder)
    for hour in range(24 * days):
        news.write_hour(folder, hour)
