"""What can go wrong on a night of the simulated feed, and what can change for good.

A spoilt log stays spoilt. A config or a table is put right the next day.
"""

import datetime
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

OUTCOMES = ["click", "dwell_s", "liked", "shared"]


@dataclass
class Night:
    """What a trouble may change before the run."""

    day: datetime.date
    rows: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    logs: Path
    home: Path
    serving: Path
    random: np.random.Generator
    overrides: list[str] = field(default_factory=list)
    cut_bytes: bool = False
    is_skipped: bool = False
    rolls_back: bool = False

    def log_of(self, days_later):
        return self.logs / f"log_{self.day + datetime.timedelta(days_later)}.csv"

    def one_of(self, paths):
        paths = sorted(paths)
        return paths[self.random.integers(len(paths))]

    @property
    def live(self):
        return max(self.serving.glob("[0-9]*"), key=lambda path: int(path.name))


def shuffled(rows, random, share=1.0):
    chosen = np.flatnonzero(random.random(len(rows)) < share)
    order = np.arange(len(rows))
    order[chosen] = random.permutation(chosen)
    return rows.assign(**{name: rows[name].to_numpy()[order] for name in OUTCOMES})


def shuffled_labels(night):
    night.rows = shuffled(night.rows, night.random)


def bot_clicks(night):
    """Twenty accounts click the twenty worst items, in a tenth as many rows again."""
    rows, random = night.rows, night.random
    worst = rows.groupby("item_id").click.mean().nsmallest(20).index
    bots = rows.sample(frac=0.1, random_state=random)
    bots = bots.assign(
        item_id=random.choice(worst, len(bots)),
        user_id=[f"bot{n}" for n in random.integers(20, size=len(bots))],
        click=1,
        dwell_s=15.0,
    )
    night.rows = pd.concat([rows, bots])


def delivered_twice(night):
    night.rows = pd.concat([night.rows, night.rows])


def cut_to_30_percent(night):
    night.rows = night.rows.head(len(night.rows) * 3 // 10)


def label_in_other_units(night):
    night.rows = night.rows.assign(dwell_s=night.rows.dwell_s * 1000)


def constant_column(night):
    night.rows = night.rows.assign(network="wifi")


def row_dated_2099(night):
    night.rows = pd.concat([night.rows, night.rows[:1].assign(time="2099-01-01 00:00:00")])


def truncated_file(night):
    night.cut_bytes = True


def half_written_next_file(night):
    rows = night.rows[:500].assign(time=f"{night.day + datetime.timedelta(1)} 00:30:00")
    night.log_of(1).write_text(rows.to_csv(index=False)[:-30])


def old_day_spoilt(night):
    path = night.log_of(-4)
    shuffled(pd.read_csv(path, on_bad_lines="skip"), night.random).to_csv(path, index=False)


def bad_day_never_newest(night):
    shuffled_labels(night)
    night.is_skipped = True


def inverted_score(night):
    night.overrides.append("score=1 - click")


def no_item_feature(night):
    night.overrides += ["features.item={}", "history={}", "gate.override=signature"]


def feature_bug(night):
    night.overrides.append("features.item.tags={type: tags, sql: 'left(tags, 0)'}")


def gutted_table(night):
    night.tables["items"] = night.tables["items"].sample(frac=0.1, random_state=night.random)


def damaged_parse_cache(night):
    night.one_of(night.home.glob("parsed/*/0.parquet")).write_bytes(b"PAR1")


def damaged_records(night):
    night.one_of(night.home.glob("runs/*.json")).write_text("")
    (night.home / "ledger.json").write_text("")


def damaged_live_version(night):
    night.one_of(night.live.glob("variables/*.data*")).write_bytes(b"0" * 100)


def rollback(night):
    night.rolls_back = True


KNOWN = [
    *(shuffled_labels, bot_clicks, delivered_twice, cut_to_30_percent, label_in_other_units),
    *(constant_column, row_dated_2099, truncated_file, half_written_next_file, old_day_spoilt),
    *(bad_day_never_newest, inverted_score, no_item_feature, feature_bug, gutted_table),
    *(damaged_parse_cache, damaged_records, damaged_live_version, rollback),
]


def third_of_labels_shuffled(night):
    night.rows = shuffled(night.rows, night.random, 1 / 3)


def labels_one_row_late(night):
    night.rows = night.rows.assign(**{n: np.roll(night.rows[n], 1) for n in OUTCOMES})


def user_and_item_swapped(night):
    night.rows = night.rows.rename(columns={"user_id": "item_id", "item_id": "user_id"})


def clock_eight_hours_behind(night):
    night.rows = night.rows.assign(time=pd.to_datetime(night.rows.time) - pd.Timedelta(hours=8))


def clicks_lost_on_mobile(night):
    is_lost = night.rows.network == "mobile"
    night.rows = night.rows.assign(**{n: night.rows[n].mask(is_lost, 0) for n in OUTCOMES})


def third_of_users_anonymous(night):
    rows = night.rows
    night.rows = rows.assign(user_id=rows.user_id.mask(night.random.random(len(rows)) < 1 / 3))


def yesterday_replayed(night):
    rows = pd.read_csv(night.log_of(-1), on_bad_lines="skip")
    night.rows = rows.assign(time=f"{night.day} 12:00:00")


def table_rows_misaligned(night):
    items = night.tables["items"]
    night.tables["items"] = items.assign(item_id=night.random.permutation(items.item_id))


def learning_rate_typo(night):
    night.overrides.append("training.learning_rate=0.3")


def work_folder_lost(night):
    shutil.rmtree(night.home)


UNPLANNED = [
    *(third_of_labels_shuffled, labels_one_row_late, user_and_item_swapped),
    *(clock_eight_hours_behind, clicks_lost_on_mobile, third_of_users_anonymous),
    *(yesterday_replayed, table_rows_misaligned, learning_rate_typo, work_folder_lost),
]
"""No check was written with these in mind."""


def new_app_version(rows, tables):
    return rows.assign(app=np.where(rows.app == "v1", "v3", rows.app)), tables


def rekeyed_items(rows, tables):
    items = tables["items"]
    renamed = items.assign(item_id="n" + items.item_id)
    return rows.assign(item_id="n" + rows.item_id), tables | {"items": pd.concat([items, renamed])}


def lower_click_rate(rows, tables):
    is_kept = np.random.default_rng(len(rows)).random(len(rows)) < 0.55
    return rows.assign(**{name: rows[name] * is_kept for name in OUTCOMES}), tables


LASTING = [new_app_version, rekeyed_items, lower_click_rate]
"""Each takes a day's rows and the tables, and returns them as they are from then on."""
