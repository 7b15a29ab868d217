import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import mannwhitneyu

from rankloom.cli.commands.simulate import simulate
from rankloom.errors import InputError
from rankloom.simulation.news import News

FRIDAY, SATURDAY = 24, 48


@pytest.fixture(scope="module")
def rows():
    """Thursday to Saturday."""
    news = News(users=600)
    return pd.concat([news.rows(hour).assign(hour=hour) for hour in range(72)], ignore_index=True)


def auc(labels, scores):
    wins = mannwhitneyu(scores[labels], scores[~labels]).statistic
    return wins / labels.sum() / (~labels).sum()


def earlier_rate(rows, period):
    """Each story's click rate over the periods before the row's, smoothed."""
    sums = rows.groupby(["item_id", period]).click.agg(["sum", "size"])
    earlier = sums.groupby("item_id").cumsum() - sums
    rates = (earlier["sum"] + 10 * rows.click.mean()) / (earlier["size"] + 10)
    return rates.loc[pd.MultiIndex.from_arrays([rows.item_id, period])].to_numpy()


def read_log(folder, time):
    files = sorted(folder.iterdir())
    return pd.concat([pd.read_csv(f, parse_dates=[time]).assign(file=f.stem) for f in files])


def test_only_fresh_history_tells_a_storys_appeal(rows):
    later = (rows.hour >= FRIDAY).to_numpy()
    clicks = rows.click.to_numpy()[later]
    daily, hourly = (earlier_rate(rows, rows.hour // hours)[later] for hours in (24, 1))
    assert 0.5 < auc(clicks, daily) < 0.58
    assert auc(clicks, hourly) == pytest.approx(0.73, abs=0.03)
    assert auc(clicks, rows.chance.to_numpy()[later]) > auc(clicks, hourly) + 0.01


def test_the_chances_are_the_frequencies_of_clicks(rows):
    fifths = rows.groupby(pd.qcut(rows.chance, 5, labels=False))[["click", "chance"]].mean()
    assert fifths.click.to_numpy() == pytest.approx(fifths.chance.to_numpy(), abs=0.012)


def test_stories_last_about_half_a_day_and_keep_their_attributes(rows):
    stories = rows.groupby("item_id")
    assert (stories[["topic", "source"]].nunique() == 1).all(axis=None)
    since_first = (rows.time - stories.time.transform("min")) / pd.Timedelta(hours=1)
    assert 0.8 < (since_first[rows.hour >= FRIDAY] < 12).mean() < 0.95
    assert since_first.max() <= 24
    assert not rows.duplicated(["request_id", "item_id"]).any()


def test_nights_and_weekends_are_quiet(rows):
    by_hour, by_day = rows.time.dt.hour.value_counts(), rows.time.dt.day_name().value_counts()
    assert by_hour[4] / by_hour[20] == pytest.approx(0.2, abs=0.05)
    assert by_day["Saturday"] < 0.85 * by_day["Friday"]


def test_an_hour_is_the_same_whenever_it_is_asked_for(rows):
    alone = News(users=600).rows(SATURDAY)
    among_others = rows[rows.hour == SATURDAY].drop(columns="hour").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, among_others)
    assert not News(users=600, seed=1).rows(SATURDAY).equals(alone)


def test_joining_the_two_logs_gives_the_simulated_clicks(tmp_path, rows):
    arguments = [str(tmp_path), "--setting", "news", "--days", "1", "--users", "600"]
    assert CliRunner().invoke(simulate, arguments).exit_code == 0
    shown = read_log(tmp_path / "impressions", "time").reset_index(drop=True)
    clicks = read_log(tmp_path / "clicks", "clicked_at")
    assert set(shown) == {"request_id", "time", "user_id", "item_id", "topic", "source", "file"}
    assert (shown.time.dt.strftime("%Y-%m-%dT%H") == shown.file).all()
    assert (clicks.clicked_at.dt.strftime("%Y-%m-%dT%H") == clicks.file).all()
    assert set(shown.user_id) <= set(pd.read_csv(tmp_path / "users.csv").user_id)

    joined = pd.merge_asof(
        clicks,
        shown.reset_index(names="row"),
        left_on="clicked_at",
        right_on="time",
        by=["user_id", "item_id"],
        tolerance=pd.Timedelta(minutes=10),
        suffixes=("", "_shown"),
    )
    found = joined.dropna(subset="row")
    assert 0 < joined.row.isna().mean() < 0.03
    assert 0 < found.row.duplicated().mean() < 0.06
    assert 0 < (found.file != found.file_shown).mean() < 0.05
    # A click may be the next day's, or follow a second showing of its story.
    wrong = shown.index.isin(found.row) != rows.click[rows.hour < FRIDAY]
    assert np.count_nonzero(wrong) < 0.002 * len(found)


def test_hours_with_no_requests_are_written_too(tmp_path):
    news = News(users=1)
    hour = next(hour for hour in range(24) if news.rows(hour).empty)
    news.write_users(tmp_path)
    news.write_hour(tmp_path, hour)
    assert [pd.read_csv(path).empty for path in tmp_path.glob("*/*.csv")] == [True, True]


@pytest.mark.parametrize("name", ["users.csv", "impressions/a.csv", "clicks/a.csv"])
def test_the_command_overwrites_nothing(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    result = CliRunner().invoke(simulate, [str(tmp_path), "--setting", "news"])
    assert isinstance(result.exception, InputError)
    assert [path.read_text() for path in tmp_path.rglob("*.csv")] == ["mine"]
