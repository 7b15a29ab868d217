import numpy as np
import pytest
from scipy import stats

from rankloom.experiments.gains import Gain, Repeats, by_user, seesaw
from rankloom.metrics.estimates import Estimate
from rankloom.metrics.tasks import RealPredictions


def without_row_noise(values):
    return Repeats.of(Estimate(value, np.zeros(2)) for value in values)


def test_seed_noise_alone_gives_welchs_interval():
    ours, theirs = [0.71, 0.74, 0.72], [0.70, 0.69, 0.695, 0.71]
    gain = without_row_noise(ours).gain_over(without_row_noise(theirs))
    expected = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert (gain.low, gain.high) == pytest.approx(expected)
    assert gain.finding == "within noise"


def test_one_seed_proves_nothing():
    assert without_row_noise([0.9]).gain_over(without_row_noise([0.6])).finding == "one seed"
    assert without_row_noise([0.6, 0.6]).gain_over(without_row_noise([0.9, 0.9])).finding == "worse"


@pytest.mark.parametrize(("by_user_noise", "by_seed_noise"), [(1, 0), (0.1, 0.3), (1, 0.1)])
def test_equal_models_differ_one_time_in_twenty(by_user_noise, by_seed_noise):
    """Each model errs in its own way on each user, and each seed has its own luck."""
    random, users = np.random.default_rng(0), np.repeat(np.arange(60), 10)

    def model(labels):
        errors = 3 + by_user_noise * random.normal(size=60)[users]
        for luck in random.normal(0, by_seed_noise, 3):
            rows = RealPredictions(labels, labels + errors + luck, np.ones(600), users)
            yield by_user(rows.metric, rows, -1)

    findings = []
    for _ in range(600):
        labels = random.normal(size=600)
        findings.append(Repeats.of(model(labels)).gain_over(Repeats.of(model(labels))).finding)
    assert 0.92 < findings.count("within noise") / len(findings) < 0.98


@pytest.mark.parametrize(
    ("gains", "flag"),
    [
        ([(1, "better"), (-1, "worse"), (0, "within noise")], "yes"),
        ([(1, "better"), (-1, "within noise")], "within noise"),
        ([(1, "better"), (1, "within noise")], "no"),
        ([(-1, "worse"), (-1, "worse")], "no"),
    ],
)
def test_seesaw(gains, flag):
    assert seesaw(Gain(value=v, low=v, high=v, finding=finding) for v, finding in gains) == flag
