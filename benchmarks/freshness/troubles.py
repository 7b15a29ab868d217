"""What can go wrong with an hour of the simulated news feed, and what can change for good."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from benchmarks.soak.troubles import cut_to_30_percent
from rankloom.simulation.news import LOGGED, News, log_path


@dataclass
class Delivery:
    """An hour's two files, which a trouble may change before they are written."""

    feed: News
    hour: int
    random: np.random.Generator
    rows: pd.DataFrame = field(init=False)
    clicks: pd.DataFrame | None = field(init=False)
    is_half_written: bool = False

    def __post_init__(self):
        self.rows, self.clicks = self.feed.rows(self.hour), self.feed.clicks(self.hour)

    def write(self, logs):
        text = self.rows[LOGGED].to_csv(index=False)
        if self.is_half_written:
            text = text[: text.index("\n", len(text) // 2) + 15]
        log_path(logs, "impressions", self.hour).write_text(text)
        if self.clicks is not None:
            self.clicks.to_csv(log_path(logs, "clicks", self.hour), index=False)


def clicks_on(rows, seconds):
    clicks = rows[["user_id", "item_id"]]
    return clicks.assign(clicked_at=rows.time + pd.Timedelta(seconds=1), seconds=seconds)


def delivered_twice(delivery):
    delivery.rows = pd.concat([delivery.rows] * 2)
    delivery.clicks = pd.concat([delivery.clicks] * 2)


def bot_clicks(delivery):
    """Twenty accounts click the five worst stories, in a tenth as many rows again."""
    rows, random = delivery.rows, delivery.random
    worst = rows.groupby("item_id").chance.mean().nsmallest(5).index
    count = len(rows) // 10
    bots = rows[rows.item_id.isin(worst)].sample(count, replace=True, random_state=random)
    bots = bots.reset_index(drop=True).assign(
        request_id=[f"b{delivery.hour}-{n}" for n in range(count)],
        time=random.choice(rows.time, count),
        user_id=[f"bot{n}" for n in random.integers(20, size=count)],
    )
    delivery.rows = pd.concat([rows, bots])
    delivery.clicks = pd.concat([delivery.clicks, clicks_on(bots, seconds=15)])


def shuffled_clicks(delivery):
    """As many clicks, on impressions drawn at random."""
    chosen = delivery.rows.sample(len(delivery.clicks), random_state=delivery.random)
    delivery.clicks = clicks_on(chosen, delivery.clicks.seconds.to_numpy())


def late_click_file(delivery):
    delivery.clicks = None


def half_written_file(delivery):
    delivery.is_half_written = True


TROUBLES = [
    *(delivered_twice, cut_to_30_percent, bot_clicks, shuffled_clicks),
    *(late_click_file, half_written_file),
]
MENDED = [late_click_file, half_written_file]
"""After these, the hour's files are whole by the next run. Other spoilt hours stay spoilt."""


class HalvedClicks(News):
    """From the hour `since` on, the click rate is half of what it was."""

    def __init__(self, users, seed, since):
        super().__init__(users, seed)
        self.since = since

    def rows(self, hour):
        rows = super().rows(hour)
        if hour < self.since:
            return rows
        is_kept = np.random.default_rng([self.seed, 9, hour]).random(len(rows)) < 0.5
        return rows.assign(chance=rows.chance / 2, click=rows.click & is_kept)
