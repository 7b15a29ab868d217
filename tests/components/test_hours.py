"""Periods that are shorter than a day: their checks, their split, and the work that each takes."""

import shutil

import numpy as np
import pandas as pd
import pytest

from rankloom.artifacts.encoding import load_encoding
from rankloom.components.ingest import jobs, split
from rankloom.errors import InputError
from rankloom.models.features.embedding import Embedding
from rankloom.rows import log_rows, timelines
from tests import hours, logs
from tests.hours import HOUR, PLAYS, START, UNCHECKED, hour

RHYTHM = np.array(
    [9, 5, 3, 2, 1, 2, 4, 8, 11, 12, 12, 13, 15, 13, 12, 12, 13, 15, 17, 19, 20, 19, 16, 13]
)
"""By the hour: 20:00 is twenty times as busy as 04:00."""


def test_a_quiet_night_or_sunday_is_no_fault_but_a_quiet_evening_is(tmp_path):
    sizes = np.concatenate([RHYTHM * level for level in (0, 0, 0, 30, 30, 30, 12, 30)])
    sizes[7 * 24 + 20] = sizes[7 * 24 + 2]
    hours.save(tmp_path, hours.shown(sizes, users=50))
    summary = hours.ingest(tmp_path)
    assert summary.quarantined.keys() == {hour(7 * 24 + 20)}
    assert [(check.name, check.subject) for check in summary.checks] == [
        ("volume", "2026-01-12T20:00")
    ]


def test_a_night_with_one_visit_is_no_fault_but_a_day_with_one_device_is(tmp_path):
    rows = hours.shown(([300] * 3 + [40] + [300] * 2) * 16, users=200)
    rows["device"] = np.where(rows.user % 2, "web", "app")
    for number in (75, 80):
        rows.loc[
            rows.time.between(START + number * HOUR, START + (number + 1) * HOUR), "device"
        ] = ""
    rows.loc[rows.time.between(START + 75 * HOUR, START + 76 * HOUR), "user"] = 7
    hours.save(tmp_path, rows)
    summary = hours.ingest(tmp_path, "features.context.device=id")
    assert summary.quarantined.keys() == {hour(80)}


def test_a_half_written_hour_waits_until_it_is_whole(tmp_path):
    rows = hours.shown([200] * 6, users=50)
    hours.save(tmp_path, rows[rows.time < START + 5.7 * HOUR])
    summary = hours.ingest(tmp_path)
    assert "unfinished" in summary.quarantined[hour(5)]
    assert (summary.last_day, summary.held_day) == (hour(4), None)
    hours.save(tmp_path, rows)
    summary = hours.ingest(tmp_path)
    assert (summary.last_day, summary.quarantined) == (hour(5), {})


def test_the_next_hours_first_rows_do_not_make_an_hour_whole(tmp_path):
    rows = hours.shown([200] * 6 + [8], users=50)
    hours.save(tmp_path, rows[~rows.time.between(START + 5.7 * HOUR, START + 6 * HOUR)])
    assert hours.ingest(tmp_path).last_day == hour(4)


@pytest.mark.parametrize(
    ("overrides", "sizes", "judged"),
    [
        # 100 rows are enough: the hours of 10, 20, 40 and 80 rows, and then two of 80.
        ([], [22, 2, 4], range(24, 28)),
        (["tasks.click.matures_after=3h"], [21, 2, 5], range(23, 25)),
        (["tasks.late={label: click = 0, matures_after: 6h}"], [22, 2, 4], range(20, 22)),
        (["data.split.test_days=1"], [2, 2, 24], range(4, 28)),
    ],
)
def test_the_held_out_hours_have_enough_rows(tmp_path, monkeypatch, overrides, sizes, judged):
    monkeypatch.setattr(split, "ENOUGH_ROWS", 100)
    hours.save(tmp_path, hours.shown([80] * 25 + [40, 20, 10]))
    summary = hours.ingest(tmp_path, UNCHECKED, *overrides)
    assert [len(days) for days in summary.days.values()] == sizes
    assert list(summary.judged_days.values())[-1] == list(map(hour, judged))


def test_a_day_on_which_few_labels_are_final_does_not_judge_alone(tmp_path):
    hours.save(tmp_path, hours.shown([10] * 24 * 5))
    summary = hours.ingest(tmp_path, "data.period=1d", "tasks.click.matures_after=23h")
    assert [day.start.day for day in summary.judged_days["click"]] == [8]


def test_dates_cannot_be_cut_into_hours(tmp_path):
    hours.save(tmp_path, hours.shown([2] * 24 * 3))
    with pytest.raises(InputError, match=r"data\.time gives only dates"):
        hours.ingest(tmp_path, "data.time=time::DATE")


def test_no_hour_is_missed_or_doubted_when_the_clock_goes_forward(tmp_path):
    rows = hours.shown([100] * 12, users=50)
    hours.save(tmp_path, rows.assign(time=rows.time + (pd.Timestamp("2026-03-08") - START)))
    summary = hours.ingest(tmp_path, "data.timezone=America/New_York")
    assert [day.start.hour for day in summary.all_days] == [19, 20, 21, 22, 23, 0, 1, 3, 4, 5, 6, 7]
    assert not summary.quarantined


HISTORY = "history={rates: [item], recent_items: 3, recent_task: play, current_visit: true}"


def test_each_change_gives_what_a_fresh_start_gives_and_spares_older_days(tmp_path, monkeypatch):
    monkeypatch.setattr(log_rows, "LEAST_DAY_ROWS", 1)
    folder, rows = tmp_path / "running", hours.shown([20] * 74)
    plays, built, rolled = hours.plays_of(rows), [], []
    build, roll = jobs.build, timelines._roll_day
    monkeypatch.setattr(
        jobs, "build", lambda job, to: built.append(job.days[0] // 24) or build(job, to)
    )
    monkeypatch.setattr(timelines, "_roll_day", lambda *a: rolled.append(a[1]) or roll(*a))

    def prepared(folder):
        summary, found = hours.prepared(hours.make_run(folder, *PLAYS, HISTORY, UNCHECKED))
        return summary.model_dump(include={"days", "known_to", "judged_days"}), found

    def redone():
        """The days whose rows, and whose history, the run made."""
        built.clear(), rolled.clear()
        summary, found = prepared(folder)
        days = [sorted(day - hour(0).day.number for day in made) for made in (built, rolled)]
        shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
        shutil.copytree(folder, tmp_path / "fresh", ignore=shutil.ignore_patterns("work"))
        fresh_summary, fresh = prepared(tmp_path / "fresh")
        assert summary == fresh_summary
        pd.testing.assert_frame_equal(
            *(x.drop(columns="_file") for x in (found, fresh)), check_exact=True
        )
        return days

    def save_until(end):
        hours.save(folder, rows[rows.time < START + end * HOUR])
        hours.save(folder, plays[plays.played_at < START + end * HOUR])

    save_until(72)
    prepared(folder)
    save_until(74)  # The last labels of the day before become final.
    assert redone() == [[2, 3], [2, 3]]
    late = plays[plays.played_at.dt.day == 6].assign(user=3)[-20:]
    late.to_csv(folder / "plays_late.csv", index=False)
    assert redone() == [[1], [1, 2, 3]]
    hours.save(folder, rows[rows.time.dt.day == 7].assign(item=lambda own: own["item"] % 5))
    assert redone() == [[1, 2], [1, 2, 3]]


def test_history_outlasts_a_window_that_moves_on(tmp_path, monkeypatch):
    monkeypatch.setattr(log_rows, "LEAST_DAY_ROWS", 1)
    rows, settings = (
        hours.shown([3] * 24 * 4),
        ("data.period=6h", "history.rates=[item]", UNCHECKED),
    )
    for days in (3, 4):
        hours.save(tmp_path, rows[: days * 24 * 3])
        _, found = hours.prepared(hours.make_run(tmp_path, *settings, "data.window_days=3"))
    _, every = hours.prepared(hours.make_run(tmp_path, *settings, "name=unbounded"))
    pd.testing.assert_frame_equal(
        found, every[24 * 3 :].reset_index(drop=True), check_categorical=False
    )


def test_training_hides_as_many_ids_as_will_be_new(tmp_path):
    rows = hours.shown([300] * 10)
    is_new = (rows.time >= hours.START + 8 * hours.HOUR) & (rows.index % 5 < 2)
    hours.save(tmp_path, rows.assign(item=rows["item"] + 100 * is_new))
    run = hours.make_run(tmp_path, hours.UNCHECKED)
    layout = load_encoding(logs.run_until("features", run)["features"]).rules.layout
    assert {slot.name: slot.turnover for slot in layout.slots} == {"user": 0, "item": 0.4}
    ids = np.full([2000, 1], layout.slot("item").first_row + 1, np.int32)
    seen, _ = Embedding(layout, 2, 0.02).slot_vectors(ids, [layout.slot("item")], training=True)
    assert np.mean(seen != ids) == pytest.approx(0.4, abs=0.05)
