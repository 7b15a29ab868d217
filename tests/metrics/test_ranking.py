import itertools

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import ndcg_score, roc_auc_score

from rankloom.metrics.leaks import KeySums, knows_the_noise
from rankloom.metrics.ranking import Ranked


def reciprocal_rank(labels, scores):
    """The mean over every way to break the ties."""
    ranks = [
        1 + labels[np.lexsort((breaker, -scores))].argmax()
        for breaker in itertools.permutations(range(len(labels)))
    ]
    return np.mean(1 / np.array(ranks))


@pytest.mark.parametrize("levels", [1, 3, 1000])
@pytest.mark.parametrize("is_binary", [True, False])
def test_metrics_match_independent_code_with_ties(is_binary, levels):
    random = np.random.default_rng(levels)
    requests = random.permutation(np.repeat(np.arange(60) * 7, random.integers(1, 6, 60)))
    labels = random.integers(2 if is_binary else 5, size=len(requests)).astype(np.float32)
    scores = random.integers(levels, size=len(requests)).astype(np.float32)
    groups = [(labels[requests == r], scores[requests == r]) for r in np.unique(requests)]
    groups = [(y, s) for y, s in groups if np.ptp(y)]
    found = Ranked.of(is_binary, labels, scores, requests, None).summary(k=2)

    assert found.requests == len(groups)
    assert found.ndcg.value == pytest.approx(
        np.mean([ndcg_score([y], [s], k=2) for y, s in groups])
    )
    if is_binary:
        orders = [roc_auc_score(y, s) for y, s in groups]
        assert found.mrr.value == pytest.approx(np.mean([reciprocal_rank(*g) for g in groups]))
    else:
        orders = [spearmanr(y, s).statistic if np.ptp(s) else 0 for y, s in groups]
    margin = 1.96 * np.std(orders, ddof=1) / np.sqrt(len(orders))
    assert found.order.value == pytest.approx(np.mean(orders), abs=1e-9)
    assert found.order.high - found.order.value == pytest.approx(margin, abs=1e-4)


def test_requests_with_one_label_give_nothing():
    rows = np.array([0.0, 0, 1])
    assert Ranked.of(True, rows, rows, np.array([1, 1, 2]), None).summary(10) is None


def test_intervals_cover_the_truth_when_a_users_requests_are_alike():
    random, covered = np.random.default_rng(0), []
    users = np.repeat(np.arange(80), 20)
    for _ in range(200):
        # Half of the users are ranked perfectly and half backwards, so the true AUC is 0.5.
        labels = np.tile([0.0, 1.0], 800)
        scores = labels * random.choice([-1, 1], 80)[users]
        auc = Ranked.of(True, labels, scores, np.arange(1600) // 2, users).summary(10).auc
        covered.append(auc.low <= 0.5 <= auc.high)
    assert 0.9 < np.mean(covered) < 0.99


def test_one_positive_for_each_key_is_no_sign_of_a_leak():
    sums = KeySums(np.full(1000, 5.0), np.ones(1000), np.ones(1000))
    assert not knows_the_noise(np.arange(1000) % 10, sums)
