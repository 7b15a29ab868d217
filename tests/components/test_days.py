"""The ledger, through ingest alone: no check of a day needs a model."""

import datetime
import gzip
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.ledger import Ledger
from rankloom.artifacts.run import Run
from rankloom.artifacts.store import Store
from rankloom.config.loading import load_config
from rankloom.data.periods import Period
from rankloom.errors import InputError
from tests import logs

WATCH = "tasks.watch={kind: regression, label: watched, space: click = 1}"


@pytest.fixture
def folder(tmp_path):
    return logs.save_logs(tmp_path)


def january(day):
    return Period.at(datetime.date(2026, 1, day))


def ingest(folder, *overrides, date=None):
    run = logs.make_run(folder, WATCH, *overrides, date=date and january(date))
    return IngestSummary.load(logs.run_until("ingest", run)["ingest"])


def quarantined(summary):
    return [day.start.day for day in summary.quarantined]


def bots(rows):
    worst = {1: 11, 4: 17}.get(rows.time[0].day, 5)
    return pd.concat([rows, rows[:100].assign(item=worst, click=1, watched=3.0)])


def thinned(rows):
    return rows.assign(click=rows.click * (rows.index % 2))


SPOILT = {
    "collapse": logs.shuffled,
    "surge": bots,
    "duplicates": lambda rows: pd.concat([rows, rows.assign(loaded="again")]),
    "volume": lambda rows: rows[:240],
    "label_rate": lambda rows: rows.assign(watched=rows.watched * 1000),
    "schema": lambda rows: rows.assign(tab=1),
    "leak": lambda rows: rows.assign(tab=rows.tab.mask(rows.click == 1, 3)),
    "drift": lambda rows: rows.assign(user=rows.user + 1000),
}


@pytest.mark.parametrize("check", SPOILT)
def test_a_bad_day_is_quarantined_wherever_it_falls(folder, check):
    for number in (1, 4, 8):
        logs.save_day(folder, number, SPOILT[check](logs.day(number)))
    for number in (6, 7):
        logs.save_day(folder, number)
    summary = ingest(folder, date=8)
    assert (quarantined(summary), summary.held_day) == ([1, 4, 8], january(8))
    assert all(check in reason for reason in summary.quarantined.values())
    assert [day.start.day for day in summary.all_days] == [2, 3, 5, 6, 7]


def test_a_day_is_checked_again_when_its_files_change(folder):
    assert not ingest(folder).quarantined
    logs.save_day(folder, 2, logs.shuffled(logs.day(2)))
    summary = ingest(folder)
    assert (quarantined(summary), summary.held_day) == ([2], None)
    logs.save_day(folder, 2)
    assert not ingest(folder).quarantined
    assert Ledger.read(folder / "work/pipelines/toy").days[january(2)].status == "accepted"


@pytest.mark.parametrize(
    ("change", "outdated"),
    [
        (thinned, {"click", "like", "watch"}),
        (SPOILT["drift"], set()),
        (SPOILT["label_rate"], {"watch"}),
    ],
)
def test_a_change_that_lasts_is_the_normal_on_its_third_day(folder, change, outdated):
    ingest(folder)
    for number in (6, 7):
        logs.save_day(folder, number, change(logs.day(number)))
    assert quarantined(ingest(folder)) == [6, 7]
    logs.save_day(folder, 8, change(logs.day(8)))
    summary = ingest(folder)
    assert (summary.quarantined, summary.normal_since) == ({}, january(6))
    assert summary.outdated.keys() <= outdated and bool(summary.outdated) == bool(outdated)
    # Nor is it a fault when the change ends.
    logs.save_day(folder, 9)
    summary = ingest(folder)
    assert (summary.quarantined, summary.normal_since) == ({}, None)


@pytest.mark.parametrize(
    "spoil",
    [
        logs.shuffled,
        SPOILT["duplicates"],
        SPOILT["leak"],
        lambda rows: rows.assign(click=1 - rows.click),
        bots,
    ],
    ids=["shuffled", "doubled", "leak", "inverted", "bots"],
)
def test_a_fault_never_becomes_the_normal(folder, spoil):
    ingest(folder)
    for number in (6, 7, 8, 9):
        logs.save_day(folder, number, spoil(logs.day(number)))
    assert quarantined(ingest(folder)) == [6, 7, 8, 9]


def test_an_accepted_day_stays_so_and_vouches_for_the_next_like_it(folder):
    logs.save_day(folder, 6, thinned(logs.day(6)))
    assert quarantined(ingest(folder)) == [6]
    home = folder / "work/pipelines/toy"
    ledger = Ledger.read(home)
    with pytest.raises(InputError, match=r"accepted already\. In quarantine: 2026-01-06"):
        ledger.accept(january(5))
    ledger.accept(january(6))
    ledger.save(home)
    assert not ingest(folder).quarantined
    # An experiment on other rows does not undo the decision.
    assert quarantined(ingest(folder, "data.where=user > 3")) == [6]
    assert not ingest(folder).quarantined
    logs.save_day(folder, 7, thinned(logs.day(7)))
    logs.save_day(folder, 8, logs.shuffled(logs.day(8)))
    assert quarantined(ingest(folder)) == [8]


@pytest.mark.parametrize("rows", [1, 800])
def test_rows_dated_2099_are_no_days(folder, rows):
    logs.save_day(folder, 6, logs.day(6)[:rows].assign(time="2099-01-01 00:00:00"))
    summary = ingest(folder, "data.window_days=4")
    assert [day.start.day for day in summary.all_days] == [2, 3, 4, 5]
    assert list(summary.quarantined) == [Period.parse("2099-01-01")]


def test_a_delayed_label_is_checked_once_it_is_mature(folder):
    delay = "tasks.like.matures_after=1"
    logs.save_day(folder, 5, logs.day(5).assign(liked=0))
    assert not ingest(folder, delay).quarantined
    logs.save_day(folder, 6, logs.day(6).assign(liked=0))
    assert quarantined(ingest(folder, delay)) == [5]


def test_a_broken_table_is_no_fault_of_the_day(folder):
    items = logs.items().assign(since="2026-01-01")
    broken = items.assign(since="2026-01-05", length=items.length[::-1].to_numpy(), tags="t")
    pd.concat([items, broken]).to_csv(folder / "items.csv", index=False)
    assert not ingest(folder, "data.tables.items.time=since").quarantined


def test_noisy_but_healthy_days_pass(tmp_path):
    folder, random = logs.save_logs(tmp_path, days=0), np.random.default_rng(0)
    days = [logs.day(number, random.integers(500, 900)) for number in range(1, 32)]
    logs.save_day(folder, 1, pd.concat(days))
    assert not ingest(folder).quarantined


def test_no_day_of_kuairand_is_quarantined_though_rare_labels_come_in_bursts(tmp_path):
    rare = [f"tasks.{name}={{label: is_{name}}}" for name in ("hate", "follow", "comment")]
    config = load_config(logs.ROOT / "examples/kuairand.yaml", rare)
    run = Run.of(config, logs.public_data("kuairand"), tmp_path)
    assert not IngestSummary.load(logs.run_until("ingest", run)["ingest"]).quarantined


def cut(rows):
    return rows.to_csv(index=False)[:-22].encode()


DAMAGED = {
    "log_06.csv": lambda rows: cut(rows),
    "log_2026-01-06.csv.gz": lambda rows: gzip.compress(cut(rows))[:500],
    "log_20260106.parquet": lambda rows: rows.to_parquet()[:-50],
    "log_2026-01-06.csv": lambda rows: rows.assign(time="6 Jan").to_csv(index=False).encode(),
    "log_6.csv": lambda rows: rows.assign(click="yes").to_csv(index=False).encode(),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_stops_only_a_run_that_needs_it(folder, name):
    logs.save_day(folder, 7)
    (folder / name).write_bytes(DAMAGED[name](logs.day(6)))
    assert ingest(folder, date=5).last_day == january(5)
    assert ingest(folder, "data.exclude_days=[2026-01-06]").last_day == january(7)
    with pytest.raises(InputError, match=name):
        ingest(folder)


def test_a_damaged_file_stops_one_night_and_is_then_left_out(folder, monkeypatch):
    ingest(folder)
    monkeypatch.setattr(Store, "versions", Mock(return_value=[1]))
    (folder / "log_03.csv").write_bytes(b"\xff\xfe\x00")
    with pytest.raises(InputError, match="later runs leave out 2026-01-03"):
        ingest(folder)
    assert "log_03.csv" in ingest(folder).quarantined[january(3)]
    logs.save_day(folder, 3)
    assert not ingest(folder).quarantined
