import numpy as np
import pytest
from sklearn import metrics

from rankloom.metrics.estimates import auc
from rankloom.metrics.leaks import lone_power
from rankloom.metrics.tasks import BinaryPredictions, RealPredictions


def sample(seed, rows=2000, users=50):
    """Users differ in how well they are predicted, so their rows are correlated."""
    random = np.random.default_rng(seed)
    user = random.integers(users, size=rows)
    signal = random.normal(size=rows)
    labels = (
        random.random(rows) < 1 / (1 + np.exp(-signal * random.normal(1, 1.5, users)[user]))
    ) * 1.0
    return labels, (1 / (1 + np.exp(-signal))).round(2).clip(0.01, 0.99), user


@pytest.mark.parametrize("seed", range(3))
def test_metrics_match_scikit_learn(seed):
    labels, scores, users = sample(seed, users=400)
    weights = np.random.default_rng(seed).random(len(labels))
    found = BinaryPredictions(labels, scores, weights, users).summary()
    mixed = [rows for user in range(400) if 0 < labels[rows := users == user].sum() < rows.sum()]
    by_user = [metrics.roc_auc_score(labels[rows], scores[rows]) for rows in mixed]
    assert found.auc == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert found.gauc == pytest.approx(np.average(by_user, weights=np.sum(mixed, axis=1)))
    assert found.log_loss == pytest.approx(metrics.log_loss(labels, scores, sample_weight=weights))
    assert found.mse == pytest.approx(
        metrics.mean_squared_error(labels, scores, sample_weight=weights)
    )
    assert found.mae == pytest.approx(
        metrics.mean_absolute_error(labels, scores, sample_weight=weights)
    )
    assert found.predicted_over_observed == pytest.approx(weights @ scores / (weights @ labels))
    r2 = RealPredictions(labels, scores, weights, users).lift.value
    assert r2 == pytest.approx(metrics.r2_score(labels, scores, sample_weight=weights))


def test_the_clustered_paired_error_is_the_real_spread():
    gains, clustered, naive = [], [], []
    for seed in range(300):
        labels, scores, users = sample(seed)
        gain = auc(labels, scores) - auc(
            labels, scores + np.random.default_rng(-seed % 997).normal(size=2000)
        )
        gains.append(gain.value)
        clustered.append(gain.standard_error(users))
        naive.append(gain.standard_error())
    assert np.mean(clustered) == pytest.approx(np.std(gains), rel=0.12)
    assert np.mean(naive) < 0.75 * np.std(gains)


def test_an_empty_or_one_sided_space_has_no_auc():
    ones = np.ones(3)
    assert BinaryPredictions(ones, ones / 2, ones, None).summary().auc is None
    assert BinaryPredictions(*[ones[:0]] * 3, None).summary().rows == 0


def test_a_unique_id_is_no_leak_and_a_copy_of_the_label_is():
    labels = sample(0)[0]
    assert lone_power(np.arange(len(labels)), labels, True).value == 0.5
    assert lone_power(labels.astype(int), labels, True).value == 1
    assert lone_power(labels.astype(int), labels * 7, False).value == 1
