import datetime
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.space_summary import SpaceSummary, count, rate
from rankloom.data.periods import Period
from rankloom.data.tensors import list_chunks, read_chunk
from rankloom.errors import InputError
from rankloom.rows import log_rows as rows
from rankloom.rows import parse
from tests import logs


@pytest.fixture
def folder(tmp_path):
    return logs.save_logs(tmp_path)


def january(day):
    return Period.at(datetime.date(2026, 1, day))


def ingest(folder, *overrides, **options):
    output = logs.run_until("ingest", logs.make_run(folder, *overrides, **options))["ingest"]
    return IngestSummary.load(output), output


def days_of(summary):
    return [[day.start.day for day in days] for days in summary.days.values()]


def test_the_last_days_are_held_out(folder):
    assert days_of(ingest(folder, "data.split.test_days=2")[0]) == [[1, 2], [3], [4, 5]]


def test_date_window_and_excluded_days(folder):
    logs.save_day(folder, 6)
    overrides = "data.window_days=4", "data.exclude_days=[2026-01-03]"
    summary, _ = ingest(folder, *overrides, date=january(5))
    assert days_of(summary) == [[2], [4], [5]]
    assert (summary.left_out, summary.notes) == ({"days not used": 2400}, [])


def test_a_missing_day_is_reported_and_a_late_one_refused(folder):
    (folder / "log_02.csv").unlink()
    assert "2026-01-02" in ingest(folder)[0].notes[0]
    with pytest.raises(InputError, match="no rows for that day"):
        ingest(folder, date=january(6))


def test_a_file_is_read_once_until_it_changes(folder, monkeypatch):
    ingest(folder)
    read, original = [], parse.read_file
    monkeypatch.setattr(
        parse, "read_file", lambda f, *rest: read.append(f.url[-6:]) or original(f, *rest)
    )
    logs.save_day(folder, 6)
    logs.save_day(folder, 1)
    logs.save_day(folder, 2, logs.day(2).assign(tab=1))
    ingest(folder)
    assert sorted(read) == ["02.csv", "06.csv"]


def test_named_files_and_a_hash_by_user(folder):
    summary, output = ingest(
        folder, "data.time=null", "data.split={test: log_05*, by: user, validation_fraction: 0.3}"
    )
    train, validation, test = (logs.rows_of(output, splits=[split]) for split in summary.rows)
    assert (len(test), len(train) + len(validation)) == (800, 3200)
    assert not set(train.user) & set(validation.user)
    assert 0.15 < len(validation) / 3200 < 0.45


def test_duplicates_are_counted_or_dropped_across_files(folder, monkeypatch):
    monkeypatch.setattr(rows, "SHARD_ROWS", 1000)
    logs.day(2)[:30].assign(watched=[-1] * 10 + list(logs.day(2).watched[10:30])).to_csv(
        folder / "log_99.csv", index=False
    )
    summary, _ = ingest(folder)
    assert (summary.exact_duplicates, sum(summary.rows.values())) == (20, 4030)
    summary, output = ingest(folder, "data.drop_duplicates_by=[time, user, item]")
    assert summary.left_out == {"data.drop_duplicates_by": 30}
    assert not logs.rows_of(output)["_file"].str.endswith("99.csv").any()


def test_one_large_file_becomes_many_parts(folder, monkeypatch):
    for module in (parse, rows):
        monkeypatch.setattr(module, "SHARD_ROWS", 30_000)
    logs.save_day(folder, 1, logs.day(1, 70_000))
    _, output = ingest(folder)
    assert len(list(output.glob("train/*"))) == 3
    assert logs.rows_of(output)["_line"][:70_000].tolist() == list(range(1, 70_001))


def test_joins_keep_unmatched_rows_and_follow_a_chain(folder):
    logs.items()[5:].to_csv(folder / "items.csv", index=False)
    pd.DataFrame({"author": range(7), "fans": np.arange(7) * 10}).to_csv(
        folder / "authors.csv", index=False
    )
    summary, output = ingest(
        folder, "data.tables.authors={path: authors.csv, key: author}", "features.item.fans=number"
    )
    found = logs.rows_of(output)
    item = found["item"].astype(int)
    assert len(found) == 4000
    assert summary.unmatched == dict.fromkeys(["items", "authors"], (item < 5).sum())
    np.testing.assert_array_equal(found["fans"], np.where(item < 5, np.nan, item % 7 * 10))


def test_the_filter_may_read_a_table(folder):
    summary, _ = ingest(folder, "data.where=author = 3 AND tab > 0")
    every = pd.concat(map(logs.day, range(1, 6)))
    assert sum(summary.rows.values()) == ((every["item"] % 7 == 3) & (every.tab > 0)).sum()


def test_a_dated_table_is_joined_as_of_the_row(folder):
    (folder / "tabs.csv").write_text(
        "tab,since,price\n1,2026-01-04,30\n1,2026-01-02,20\n2,2026-01-09,90\n"
    )
    _, output = ingest(
        folder,
        "data.tables.tabs={path: tabs.csv, key: tab, time: since}",
        "features.context.price=number",
    )
    found = logs.rows_of(output)
    prices = found[found.tab == "1"].groupby(found["_time"].dt.day)["price"].agg(["min", "max"])
    np.testing.assert_array_equal(prices.T, [[np.nan, 20, 20, 30, 30]] * 2)
    assert found[found.tab != "1"].price.isna().all()


def test_spaces_follow_sql_missing_labels_and_maturity(folder):
    third = logs.day(3)
    logs.save_day(folder, 3, third.assign(click=third.click.where(third.index >= 100)))
    run = logs.make_run(
        folder,
        "tasks.like.matures_after=1d",
        "tasks.time={kind: regression, label: watched / tab, space: tab > 0}",
    )
    summary = SpaceSummary.load(logs.run_until("sample_space", run)["sample_space"])
    train = pd.concat([logs.day(1), logs.day(2), third[100:]])
    assert count(summary.of("click", "train")) == 2300
    assert rate(summary.of("like", "train")) == pytest.approx(train[train.click == 1].liked.mean())
    # It is judged on its newest mature day, which is the other tasks' validation day.
    assert count(summary.of("like", "validation")) == 0
    assert count(summary.of("like", "test")) == logs.day(4).click.sum()
    fifth = logs.day(5).query("tab > 0")
    assert rate(summary.of("time", "test")) == pytest.approx((fifth.watched / fifth.tab).mean())
    assert not summary.chains  # Young clicks are outside the space of likes.
    plain = SpaceSummary.load(logs.run_until("sample_space", logs.make_run(folder))["sample_space"])
    assert plain.chains == [("like", "click")]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.logs=logs_*.csv", "data.logs: no files match"),
        ("data.split.test_days=4", "the train split is empty"),
        ("data.where=tab > 9", "no row passes"),
        ("data.weight=tab - 1", "data.weight must be finite and at least 0, but is -1"),
        ("tasks.like.space=click = 2", "tasks.like: the sample space is empty"),
        ("tasks.like.space=clik = 1", "tasks.like.space: no column 'clik'.*Did you mean 'click'"),
        ("tasks.like.label=click", "the label is 1 on all"),
        ("tasks.like.label=tab", "'tab' is the label"),
        ("tasks.like.label=tab > 0", "'tab' reads 'tab', the label of task 'like'"),
        ("tasks.time={kind: regression, label: watched / tab}", "must be finite"),
        ("features.item.x={type: id, sql: nosuch(item)}", "feature 'x': .*nosuch"),
        ("features.context.watched=number", "Likely leak: 'watched' alone gives click"),
        ("history.rates=[[user, watched]]", "Likely leak: 'watched' alone gives click"),
        ("history.rates=[[user, click]]", "'click' is a label"),
        ("features.user.x={type: number, sql: length}", "List it under item"),
    ],
)
def test_bad_input_is_named(folder, override, message):
    with pytest.raises(InputError, match=message):
        logs.run_until("features", logs.make_run(folder, override))


def test_a_leak_can_be_allowed_by_name(folder):
    run = logs.make_run(folder, "features.context.watched=number", "features.allow_leaks=watched")
    assert (logs.run_until("features", run)["features"] / "encoding.json").exists()


def test_a_history_key_may_not_hold_what_a_label_is_computed_from(folder):
    with pytest.raises(InputError, match=r"history.rates: 'click' reads 'click'"):
        ingest(folder, "tasks.click.label=click = 1", "history.rates=[[user, click]]")


@pytest.mark.parametrize(("bundle", "prices"), [(True, [1]), (False, [1, 2])])
def test_a_bundled_table_is_joined_as_at_midnight_but_for_labels(folder, bundle, prices):
    (folder / "tabs.csv").write_text("tab,since,price\n1,2026-01-01,1\n1,2026-01-05 12:00,2\n")
    _, output = ingest(
        folder,
        f"data.tables.tabs={{path: tabs.csv, key: tab, time: since, bundle: {bundle}}}",
        "features.context.price=number",
        "tasks.paid={kind: regression, label: price * click}",
    )
    rows = logs.rows_of(output, splits=["test"]).query("tab == '1'")
    assert sorted(set(rows.price)) == prices
    assert (rows["sql:price"] == np.where(rows["_time"].dt.hour < 12, "1", "2")).all()


@pytest.mark.parametrize(
    ("others", "splits", "judged"),
    [(0, [[1, 2, 3, 4], [5], [6]], [6]), (2, [[1, 2], [3], [4, 5, 6]], [4])],
)
def test_a_delayed_task_never_learns_the_day_that_judges_it(folder, others, splits, judged):
    logs.save_day(folder, 6)
    delays = "tasks.like.matures_after=2", f"tasks.click.matures_after={others}"
    folders = logs.run_until("features", logs.make_run(folder, *delays))
    summary = IngestSummary.load(folders["ingest"])
    assert days_of(summary) == splits
    assert summary.judged_days == {"click": list(map(january, judged)), "like": [january(4)]}
    trained = [read_chunk(chunk) for chunk in list_chunks(folders["features"] / "train")]
    for task, last in enumerate([splits[0][-1], min(splits[0][-1], 3)]):
        days = np.concatenate([rows["days"][rows["masks"][:, task] > 0] for rows in trained])
        assert days.max() == january(last).number


@pytest.mark.parametrize("total", ["mean", "sum", None])
def test_a_tables_column_that_was_computed_from_the_labels_stops_a_first_run(tmp_path, total):
    random = np.random.default_rng(0)
    quality = random.beta(2, 4, 600)
    folder, days = logs.save_logs(tmp_path, days=0), []
    for number in range(1, 6):
        item = random.integers(600, size=800)
        days.append(
            logs.day(number).assign(item=item, click=1 * (random.random(800) < quality[item]))
        )
        logs.save_day(folder, number, days[-1])
    clicks = pd.concat(days).groupby("item").click
    known = clicks.agg(total).reindex(range(600)).to_numpy() if total else quality
    pd.DataFrame({"item": range(600), "fame": known}).to_csv(folder / "items.csv", index=False)
    run = logs.make_run(folder, "features.item={fame: number}")
    with pytest.raises(InputError, match="'fame', in the table") if total else nullcontext():
        logs.run_until("validate", run)
