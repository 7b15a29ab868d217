from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from rankloom.cli.commands.simulate import simulate
from rankloom.errors import InputError
from rankloom.simulation.feed import write_feed
from rankloom.simulation.policies import fill_slots, logging_policy, oracle_policy, random_policy
from rankloom.simulation.world import SETTINGS, Settings, World


@pytest.mark.parametrize("setting", ["default", "clickbait", "primer"])
def test_expected_clicks_is_the_mean_of_the_sampled_ones(setting):
    world, random = World(5000, 1, SETTINGS[setting]), np.random.default_rng(0)
    requests = world.requests(3)
    items = requests.items(logging_policy(world, requests, random).slots)
    clicks = world.respond(requests, items, random).click.sum(axis=1)
    error = 4 * clicks.std() / np.sqrt(len(clicks))
    assert world.expected_clicks(requests, items).mean() == pytest.approx(clicks.mean(), abs=error)


def test_repeats_tire_users_and_the_effect_fades():
    world = World(1, seed=0, settings=replace(Settings(), topic_fatigue=0))
    article, other_article, video = 0, 1, 150
    fatigue = world.fatigue(np.array([[article, video]]), np.array([[other_article, video]]))
    assert fatigue[0] == pytest.approx([0.25 * 0.8, 0.25])


def test_better_informed_policies_earn_more():
    world, random = World(200, seed=2), np.random.default_rng(0)
    requests = world.requests(0)
    served = [policy(world, requests, random) for policy in (random_policy, logging_policy)]
    clicks = [
        world.expected_clicks(requests, requests.items(slots)).mean()
        for slots, _ in [*served, oracle_policy(world, requests)]
    ]
    assert clicks[0] * 1.2 < clicks[1] < clicks[2] / 1.2


def test_propensities_are_the_frequencies_of_the_choices():
    logits = np.tile(np.log([1.0, 2.0, 5.0]), (20_000, 1))
    slots, propensity = fill_slots(lambda _: logits, (20_000, 2), np.random.default_rng(0))
    chosen = (slots == [2, 1]).all(axis=1)
    assert propensity[chosen][0] == pytest.approx([5 / 8, 2 / 3])
    assert chosen.mean() == pytest.approx(5 / 8 * 2 / 3, abs=0.015)


def test_a_day_is_the_same_whenever_it_is_written_and_candidates_only_add_rows(tmp_path):
    whole = pd.read_csv(write_feed(tmp_path / "a", days=3, users=30)[2])
    (later,) = write_feed(tmp_path / "b", days=1, users=30, first_day=2, candidates=True)
    log = pd.read_csv(later)
    shown = log.dropna(subset="position").reset_index(drop=True)
    pd.testing.assert_frame_equal(shown, whole, check_dtype=False)
    assert set(log.groupby("request_id").item_id.nunique()) == {60}
    assert (shown.groupby("request_id").cumcount() == shown.position).all()
    assert log[log.position.isna()][["click", "propensity"]].isna().all(axis=None)


def test_the_command_overwrites_nothing(tmp_path):
    (tmp_path / "users.csv").write_text("mine")
    result = CliRunner().invoke(simulate, [str(tmp_path), "--users", "5"])
    assert isinstance(result.exception, InputError)
    assert (tmp_path / "users.csv").read_text() == "mine"
