import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rankloom.config.inputs import ITEM_SEPARATOR, RECENT_ITEMS, history_features
from rankloom.data.parts import list_parts, read_part
from rankloom.rows import history
from rankloom.rows import log_rows as rows
from tests import logs

pytestmark = pytest.mark.usefixtures("without_beam")
HISTORY = "history={rates: [author, [user, tab]], smoothing: 4, recent_items: 3}"


def features_of(folder, days, *overrides):
    logs.save_logs(folder, days=0)
    for number, frame in days.items():
        logs.save_day(folder, number, frame)
    run = logs.make_run(folder, HISTORY, "gate.override=[collapse, label_rate]", *overrides)
    ingest, spaces = logs.run_until("sample_space", run).values()
    history.build_timelines(run, ingest, spaces, folder / "history")
    table = pa.concat_tables(read_part(part, ingest) for part in list_parts(ingest))
    found = history.with_history(run.config, folder / "history", table).to_pandas()
    return found[[*history_features(run.config)]]


@pytest.mark.parametrize("delay", [0, 2])
def test_rates_and_recent_items_match_a_plain_loop(tmp_path, monkeypatch, delay):
    monkeypatch.setattr(history, "PARTITION_ROWS", 300)
    monkeypatch.setattr(rows, "SHARD_ROWS", 400)
    days = {number: logs.day(number, 200) for number in (1, 2, 4, 5, 6, 7)}
    found = features_of(tmp_path, days, f"tasks.like.matures_after={delay}")
    log = pd.concat(days.values(), ignore_index=True)
    day = log.time.dt.day
    for index in range(0, len(log), 13):
        row, got = log.loc[index], found.loc[index]
        earlier = log[day < day[index]]
        space = log[(day + delay < day[index]) & (log.click == 1)]
        own = space[(space.user == row.user) & (space.tab == row.tab)]
        like = (own.liked.sum() + 4 * space.liked.mean()) / (len(own) + 4) if len(own) else np.nan
        by_author = (earlier.item % 7 == row["item"] % 7).sum() or np.nan
        by_author /= max(earlier.time.dt.day.nunique(), 1)
        np.testing.assert_allclose(got["history:user+tab:like"], like, rtol=1e-6)
        np.testing.assert_allclose(got["history:author:_rows"], by_author, rtol=1e-6)
        clicked = earlier[(earlier.user == row.user) & (earlier.click == 1)]["item"]
        assert (got[RECENT_ITEMS] or "") == ITEM_SEPARATOR.join(map(str, clicked[-3:]))


@pytest.mark.parametrize("seed", range(4))
def test_labels_of_a_day_or_later_change_none_of_its_features(tmp_path, seed):
    random, first_changed = np.random.default_rng(seed), seed + 1
    days = {number: logs.day(number, 150) for number in range(1, 6)}
    flipped = {
        number: frame.assign(click=random.integers(2, size=150), liked=random.integers(2, size=150))
        for number, frame in days.items()
        if number >= first_changed
    }
    before, after = features_of(tmp_path / "a", days), features_of(tmp_path / "b", days | flipped)
    through_that_day = 150 * first_changed
    pd.testing.assert_frame_equal(before[:through_that_day], after[:through_that_day])
    assert not before[through_that_day:].equals(after[through_that_day:])
