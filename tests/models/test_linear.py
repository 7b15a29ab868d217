"""The linear model, its blend with the network, and what keeps one task from harming another."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

from rankloom import api
from rankloom.artifacts.manifest import STATE
from rankloom.artifacts.space_summary import Tally, label_sums
from rankloom.artifacts.store import Store
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.data.tensors import list_chunks, write_tensors
from rankloom.errors import InputError
from rankloom.metrics.outliers import sizes_of
from rankloom.models.features.layout import Layout
from rankloom.models.heads import head_of
from rankloom.models.linear import LinearModel
from rankloom.models.tasks import TaskSpec
from rankloom.training import linear
from rankloom.training.weights import WEIGHTS
from tests import logs
from tests.models.rows import LAYOUT, TASKS, make_ranker, make_rows, slot, write_rows

USERS, ITEMS, ROWS = 600, 200, 30_000
TWO_IDS = Layout(
    slots=(
        slot("user", "user", "id", 1, 0, 1, USERS),
        slot("item", "item", "id", 1, 0, 1 + USERS, ITEMS),
    )
)
TWO_TASKS = (
    TaskSpec(name="like", mean=0.2),
    TaskSpec(name="watch", kind="regression", low=-9, high=9),
)


def planted():
    """Likes follow the user, and watching the item: standard deviations of 1 and 0.2."""
    random = np.random.default_rng(0)
    user, item = (
        1 + random.integers(USERS, size=ROWS),
        1 + USERS + random.integers(ITEMS, size=ROWS),
    )
    first, second = random.normal(size=(2, TWO_IDS.table_rows))
    like = first[user] + 0.2 * first[item] - 1.5 > random.logistic(size=ROWS)
    watch = 0.2 * second[user] + second[item] + random.normal(size=ROWS)
    return {
        "request_ids": user[:, None].astype(np.int32),
        "item_ids": item[:, None].astype(np.int32),
        "labels": np.c_[like, watch].astype(np.float32),
        "masks": np.ones([ROWS, 2], np.float32),
        "weights": np.ones(ROWS, np.float32),
    }


def fitted(folder, rows):
    write_tensors(folder / "rows.arrow", rows)
    model = LinearModel(TWO_IDS, TWO_TASKS)
    linear.fit_linear(model, list_chunks(folder))
    return model


def test_it_finds_the_planted_priors_and_what_scikit_learn_finds_under_them(tmp_path):
    rows = planted()
    model = fitted(tmp_path, rows)
    widths = model.penalties.numpy()[1:] ** -0.5
    np.testing.assert_allclose(widths, [[1, 0.2], [0.2, 1]], rtol=0.2)
    ids = np.c_[rows["request_ids"], rows["item_ids"]].ravel()
    for task, peer in enumerate([LogisticRegression(tol=1e-6), Ridge()]):
        columns = np.tile(widths[:, task], ROWS).astype(float), ids, np.arange(0, len(ids) + 1, 2)
        peer.fit(x := sparse.csr_matrix(columns), rows["labels"][:, task])
        expected = peer.predict(x) if task else peer.predict_proba(x)[:, 1]
        assert np.abs(model(rows)[:, task] - expected).mean() < 0.003


def test_neither_small_blocks_nor_the_units_of_weights_matter(tmp_path, monkeypatch):
    rows = planted()
    whole = fitted(tmp_path, rows)(rows)
    np.testing.assert_allclose(
        fitted(tmp_path, rows | {"weights": 1e6 * rows["weights"]})(rows), whole, atol=1e-4
    )
    monkeypatch.setattr(linear, "BLOCK_ROWS", 4000)
    assert (np.abs(fitted(tmp_path, rows)(rows) - whole).mean(0) < [0.01, 0.03]).all()


def test_thinned_negatives_and_one_huge_weight_lose_little(tmp_path):
    rows = planted()
    whole = fitted(tmp_path, rows)(rows)[:, 0]
    huge = rows | {"weights": np.where(np.arange(ROWS), 1, 1e6).astype(np.float32)}
    assert np.abs(fitted(tmp_path, huge)(rows)[:, 0] - whole).mean() < 0.005
    is_negative = rows["labels"][:, 0] == 0
    keep = ~is_negative | (np.arange(ROWS) % 5 == 0)
    thinned = {n: x[keep] for n, x in (rows | {"weights": np.float32(1 + 4 * is_negative)}).items()}
    assert np.corrcoef(fitted(tmp_path, thinned)(rows)[:, 0], whole)[0, 1] > 0.85


@pytest.mark.parametrize("has_new_pattern", [False, True])
def test_a_lasting_change_in_one_task_leaves_the_others_as_they_were(tmp_path, has_new_pattern):
    model = fitted(tmp_path, rows := planted())
    before = model(rows).numpy()
    model.unsettle(["watch"], has_new_pattern)
    np.testing.assert_array_equal(model(rows)[:, 0], before[:, 0])
    assert (np.std(model(rows)[:, 1]) < 1e-6) == has_new_pattern
    rows = {name: array[:1000] for name, array in rows.items()}
    write_tensors(tmp_path / "rows.arrow", rows | {"labels": rows["labels"] + np.float32([0, 2])})
    linear.fit_linear(model, list_chunks(tmp_path))
    assert np.mean(model(rows)[:, 1] - before[:1000, 1]) == pytest.approx(2, abs=0.15)


def test_a_feature_that_decides_the_label_keeps_it_finite_night_after_night(tmp_path):
    rows = {name: array[:3000] for name, array in planted().items()}
    rows["labels"][:, 0] = rows["item_ids"][:, 0] % 2
    model = fitted(tmp_path, rows)
    for _ in range(60):
        linear.fit_linear(model, list_chunks(tmp_path))
    assert np.abs(model.table).max() < 30
    np.testing.assert_allclose(model(rows)[:, 0], rows["labels"][:, 0], atol=0.01)


def test_it_adds_up_ids_buckets_and_tags_once_per_request(tmp_path):
    model, items = LinearModel(LAYOUT, TASKS), make_rows(6)
    linear.fit_linear(model, write_rows(tmp_path, 500))
    requests = items["request_ids"][:2]
    ids = np.c_[requests[:, :2].repeat(3, axis=0), items["item_ids"]]
    table = model.table.numpy()[:, 0]
    logits = model.bias[0] + (table[ids] * (ids > 0)).sum(1)
    found = model(items | {"request_ids": requests})[:, 0]
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-logits)), rtol=1e-5)


def test_each_task_gets_the_share_that_its_validation_rows_favour(tmp_path):
    ranker, rows = make_ranker(), make_rows(3000, seed=9)
    linear.fit_linear(ranker.linear, write_rows(tmp_path / "train", 3000))
    # The untrained network is made right about spend.
    rows["labels"][:, 2] = 100 + 50 * (ranker.network(rows)[:, 2] - 100)
    ranker.members[0].output_layers[2].kernel.assign(50 * ranker.members[0].output_layers[2].kernel)
    write_tensors(tmp_path / "validation/rows.arrow", rows)
    blend = linear.choose_shares(ranker, list_chunks(tmp_path / "validation"), 0)
    assert min(blend.shares["click"], blend.shares["buy"]) >= 0.9 and blend.shares["spend"] <= 0.1
    shares = np.array(list(blend.shares.values()))
    expected = shares * ranker.linear(rows) + (1 - shares) * ranker.network(rows)
    np.testing.assert_allclose(ranker(rows), expected, rtol=1e-5)


def test_a_row_of_a_narrow_task_counts_as_five_of_a_wide_one():
    weights = [TaskSpec(name="buy", share=share).loss_weight for share in (1, 0.2, 0.005)]
    assert weights == pytest.approx([1, 1, 5 * 0.005])


def test_an_amounts_loss_is_tweedies_and_its_prediction_is_never_zero():
    head = head_of("amount")([TaskSpec(name="spend", mean=20, std=40, high=500)])
    labels, outputs = np.float32([[0], [3], [90]]), np.float32([[-1], [0], [2]])
    deviance = mean_tweedie_deviance(labels / 20, np.exp(outputs), power=1.5)
    assert np.mean(head.loss(labels, outputs)) == pytest.approx(deviance / 4, rel=1e-5)
    change = (head.loss(labels, outputs + 0.01) - head.loss(labels, outputs - 0.01)) / 0.02
    np.testing.assert_allclose(head.newton_terms(labels, outputs)[0], -change / 2, rtol=1e-3)
    assert head.loss(labels + 1e30, outputs)[0] == head.loss(labels + 500, outputs)[0]
    assert 0 < head.predict(np.float32([[-1e9]])) < head.predict(np.float32([[1e9]])) < np.inf


@pytest.mark.parametrize(("largest", "counted"), [(20, 20), (1e30, 32)])
def test_an_outlier_counts_as_the_cap(largest, counted):
    labels = np.array([0] * 50 + [5] * 100 + [largest], float)
    blank = dict.fromkeys(["rows", "total", "squares", "low"], 0)
    tally = Tally(task="t", split="train", day=None, high=largest, sizes=sizes_of(labels), **blank)
    assert label_sums([tally]) == (500 + counted, 2500 + counted**2, counted)


def test_an_amount_is_calibrated_and_its_units_and_outliers_harm_no_task(tmp_path):
    folder, rows = logs.save_logs(tmp_path), logs.day(9, 5000)
    for day in (2, 4, 5):
        logs.save_day(folder, day, logs.day(day).eval("watched = watched + 1e17 * (index < 1)"))
    task, history = "tasks.watch={kind: amount, label: watched * 1000}", "history.rates=[item]"
    assert logs.train(folder, task, history).status == "pushed"
    assert not Store(str(folder / "work/serving/toy")).live().data.quarantined
    scores = api.Model(folder / "work/serving/toy").score(rows)
    assert scores.watch.min() > 0
    assert scores.watch.mean() == pytest.approx(1000 * rows.watched.mean(), rel=0.15)
    truth = 1.5 * np.sin(rows["item"]) + 0.7 * rows.tab + 0.5 * np.cos(rows.user)
    assert roc_auc_score(rows.click, scores.click) > roc_auc_score(rows.click, truth) - 0.02
    with pytest.raises(InputError, match="0 or more"):
        logs.train(folder, task, "tasks.watch.label=watched - 1")


def test_a_warm_start_adds_each_new_row_once(tmp_path):
    folder = logs.save_logs(tmp_path)
    task = "tasks.watch={kind: regression, label: watched}"
    logs.train(folder, task)
    logs.save_day(folder, 6)
    logs.train(folder, task, "features.user.user={type: id, min_count: 1}")
    state = folder / "work/serving/toy/2" / STATE
    assert TrainSummary.load(state).warm_started_from == 1
    # Each row adds 1 to a regression's curvature.
    assert np.load(state / WEIGHTS)["linear/bias_curvature"][2] == 4 * 800
