import functools
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import logit

from benchmarks.feed_lab import Lab
from rankloom.config.hrl import Hrl
from rankloom.config.model import Model
from rankloom.config.training import Training
from rankloom.data.tensors import list_chunks, write_tensors
from rankloom.lists.shares import steady_shares
from rankloom.models.features.layout import Layout, Slot
from rankloom.models.hrl.attributes import Roles
from rankloom.models.hrl.builder import build_lists
from rankloom.models.hrl.inputs import Items
from rankloom.models.hrl.model import HrlRec
from rankloom.models.optimiser import Optimiser
from rankloom.models.tasks import TaskSpec
from rankloom.simulation.policies import oracle_policy
from rankloom.simulation.world import SETTINGS, World

LENGTH, HISTORY = 4, 5
ROLES = Roles(item="item", channel="channel", tags="tags", history="recent")
VARIANTS = {
    "default": ({}, ROLES),
    "paper": ({"choice": "cosine", "critic": "additive"}, ROLES),
    "ablated": ({"attention": False, "gru": False, "hierarchy": False}, ROLES),
    "no roles": ({}, Roles()),
}


def slot(name, group, kind, first_row, rows, columns=1, **more):
    sizes = {"id_columns": columns, "dense_columns": 0, "first_row": first_row, "rows": rows}
    return Slot(name=name, group=group, kind=kind, **sizes, **more)


LAYOUT = Layout(
    slots=(
        slot("user", "user", "id", 1, 9),
        slot("recent", "user", "sequence", 10, 30, HISTORY, attends_to="item"),
        slot("item", "item", "id", 10, 30),
        slot("channel", "item", "id", 40, 4),
        slot("tags", "item", "tags", 44, 6, 2),
    )
)


def item_ids(items):
    return np.stack([10 + items, 41 + items % 3, 44 + items % 5, (items % 2) * 49], -1).astype("i4")


@functools.cache
def scrambled_model(variant="default"):
    """With random weights, so that no part is silent for starting at zero."""
    settings, roles = VARIANTS[variant]
    config = Model(type="hrl_rec", list_length=LENGTH, embedding_dim=6, hrl=Hrl(**settings))
    model = HrlRec(LAYOUT, [TaskSpec(name="click")], config, Training(), roles)
    random = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign_add(
            random.normal(0, 0.3 if tuple(weight.shape) < (64,) else 0.03, weight.shape)
        )
    model.policy.inputs.remember(item_ids(np.arange(30)))
    return model


def requests(count=6, candidates=8):
    random = np.random.default_rng(1)
    items = np.stack([random.permutation(30)[:candidates] for _ in range(count)])
    recent = random.integers(10, 40, (count, HISTORY)) * (np.arange(HISTORY) < np.c_[:count])
    return np.c_[random.integers(1, 10, count), recent].astype("i4"), items


def build(model, request_ids, items, mask=None, epsilon=0.0, logged=None):
    encoded = {
        "request_ids": tf.constant(request_ids),
        "request_dense": tf.zeros([len(items), 0]),
        "item_ids": tf.constant(item_ids(items.ravel())),
        "item_dense": tf.zeros([items.size, 0]),
    }
    mask = tf.constant(np.ones(items.shape, bool) if mask is None else mask)
    logged = np.full((len(items), LENGTH), -1, "i4") if logged is None else logged
    built = build_lists(model, encoded, mask, items, tf.fill([len(items)], epsilon), logged)
    return tf.nest.map_structure(np.asarray, built)


def logged_batch(request_ids, items, click=0.0):
    ones = np.ones(items.shape, np.float32)
    batch = {
        "request_ids": request_ids,
        "item_ids": item_ids(items),
        "labels": click * ones[..., None],
        "masks": ones[..., None],
        "weights": ones,
        "dwell": 30 * click * ones,
        "shown": ones > 0,
    }
    batch |= {"request_dense": ones[:, :0], "item_dense": ones[..., None][..., :0]}
    return {name: tf.constant(array) for name, array in batch.items()}


@pytest.mark.parametrize("variant", VARIANTS)
def test_stepping_a_list_agrees_with_the_training_pass_over_it(variant):
    model, (request_ids, items) = scrambled_model(variant), requests()
    built = build(model, request_ids, items)
    batch = logged_batch(request_ids, np.take_along_axis(items, built.slots, axis=1))
    episodes = model.episodes(batch, training=False)
    np.testing.assert_allclose(tf.sigmoid(episodes.response.click), built.click, atol=1e-5)
    assert np.isfinite(model.batch_loss(batch, tf.constant(0.0)))


def test_a_slot_sees_neither_later_items_nor_feedback():
    model, (request_ids, items) = scrambled_model(), requests(candidates=LENGTH)
    other = items.copy()
    other[:, 2] = (other[:, 2] + 1) % 30
    first = model.episodes(logged_batch(request_ids, items), training=False)
    second = model.episodes(logged_batch(request_ids, other, click=1.0), training=False)
    np.testing.assert_allclose(first.response.click[:, :2], second.response.click[:, :2], atol=1e-6)
    for name in ("item", "channel"):
        moved = np.abs(first.steps[name].state - second.steps[name].state).max(axis=(0, 2))
        assert (moved > 1e-5).tolist() == [False, False, False, True]


@pytest.mark.parametrize("variant", ["default", "paper"])
@pytest.mark.parametrize("epsilon", [0.0, 1.0])
def test_no_item_twice_none_masked_and_minus_one_when_they_run_out(variant, epsilon):
    request_ids, items = requests(count=60)
    random = np.random.default_rng(2)
    items, mask = items % 7, random.random(items.shape) < np.linspace(0, 1, 60)[:, None]
    built = build(scrambled_model(variant), request_ids, items, mask, epsilon)
    for row, (slots, propensity) in enumerate(zip(built.slots, built.propensity, strict=True)):
        offered = len(set(items[row, mask[row]]))
        filled = min(offered, LENGTH)
        assert len(set(items[row, slots[:filled]])) == filled and mask[row, slots[:filled]].all()
        assert slots[:filled].min(initial=0) >= 0 and (slots[filled:] == -1).all()
        expected = 1 / (offered - np.arange(filled)) if epsilon else 1
        np.testing.assert_allclose(propensity[:filled], expected, rtol=1e-6)


def test_a_request_gets_the_same_list_alone_as_in_a_batch():
    model, (request_ids, items) = scrambled_model(), requests()
    together = build(model, request_ids, items)
    for row in (0, 2):
        alone = build(model, request_ids[[row]], items[[row]])
        assert alone.slots[0].tolist() == together.slots[row].tolist()
        np.testing.assert_allclose(alone.click[0], together.click[row], atol=1e-5)


def test_replay_gives_the_choice_that_follows_the_logged_slots():
    model, (request_ids, items) = scrambled_model(), requests()
    own = build(model, request_ids, items)
    assert (build(model, request_ids, items, logged=own.slots).slots == own.slots).all()

    logged = np.tile(np.arange(LENGTH, dtype="i4"), (len(items), 1))
    replayed = build(model, request_ids, items, logged=logged)
    assert (replayed.slots >= logged).all() and (replayed.slots[:, 0] == own.slots[:, 0]).all()
    episodes = model.episodes(logged_batch(request_ids, items[:, :LENGTH]), training=False)
    np.testing.assert_allclose(
        tf.sigmoid(episodes.response.click), replayed.placed_click, atol=1e-5
    )


def test_cosine_choice_takes_the_nearest_channel_then_its_nearest_item():
    model, (request_ids, items) = scrambled_model("paper"), requests()
    first = build(model, request_ids, items).slots[:, 0]
    episodes = model.episodes(logged_batch(request_ids, items), training=False)
    of_channel, of_item = (
        np.einsum("rd,rcd->rc", episodes.actions[name][:, 0], episodes.steps[name].logged)
        for name in ("channel", "item")
    )
    in_channel = of_channel > of_channel.max(axis=1, keepdims=True) - 1e-6
    assert first.tolist() == np.where(in_channel, of_item, -2).argmax(axis=1).tolist()


def test_the_plan_works_back_from_the_last_slot():
    policy, click = scrambled_model().policy, np.float32([[0.6, 0.4, 0.2, 0.9]])
    items = Items(None, None, None, logit(click), None, None)
    available, stay = tf.constant([[True] * 3 + [False]]), tf.constant([[0.1, 1, 0.5, 1]])
    # The last slot gets 0.2. Before it the worths are 0.62, 0.6 and 0.3, and it gets the second.
    np.testing.assert_allclose(policy.plan(items, stay, available, 3), [[0.6, 0.2, 0]], rtol=1e-5)


@pytest.mark.parametrize("is_new", [False, True])
def test_an_update_that_favours_a_channel_moves_its_share_only_if_it_is_new(tmp_path, is_new):
    model, (request_ids, items) = scrambled_model.__wrapped__(), requests(1200, 24)
    write_tensors(
        tmp_path / "lists.arrow",
        {n: x.numpy() for n, x in logged_batch(request_ids, items).items()},
    )

    def shares():
        chosen = np.take_along_axis(items, build(model, request_ids, items).slots, axis=1)
        return np.bincount(chosen.ravel() % 3) / chosen.size

    before, row = shares(), tf.IndexedSlices(np.float32([[-0.5] * 6]), [41])
    optimiser = Optimiser(model, Training())
    optimiser.table_state.assign_add(np.float32(np.arange(50) != 41 * is_new)[:, None].repeat(6, 1))
    with steady_shares(model, optimiser, list_chunks(tmp_path)):
        model.table.scatter_add(row)
    held = shares()
    model.policy.channel_bonus.assign(0 * model.policy.channel_bonus)
    free = shares()
    assert abs(free[0] - before[0]) > 0.1
    assert held[0] == pytest.approx((free if is_new else before)[0], abs=0.03)


@pytest.mark.parametrize("setting", ["clickbait", "primer"])
def test_it_beats_the_greedy_oracle_where_greed_loses(setting):
    small = {"items_per_channel": 10, "candidates_per_channel": 5, "list_length": 6}
    plain = {"topic_taste": 0.2, "channel_taste": 0.2, "requests_per_user": 12}
    lab = Lab(World(40, 0, replace(SETTINGS[setting], **small, **plain)), history=0)
    for _ in range(6):
        lab.log()
    config = Model(list_length=6, expert_units=[16], levels=1, hrl=Hrl(attention=False))
    training = Training(epochs=3)
    model = HrlRec(lab.layout, [TaskSpec(name="click", mean=0.3)], config, training, lab.roles)
    lab.train(model, training, lab.days, [])
    today = lab.today()
    own, greedy = (
        lab.world.expected_clicks(today, today.items(served.slots)).mean()
        for served in (lab.recommend(model, today), oracle_policy(lab.world, today))
    )
    assert own > 1.1 * greedy


def test_a_batch_of_no_lists_measures_nothing():
    batch = logged_batch(*requests(candidates=LENGTH))
    sums = scrambled_model().measure({name: tensor[:0] for name, tensor in batch.items()})
    assert sums["list_weight"] == 0 and sums["list_loss"] == 0
