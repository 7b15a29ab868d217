"""Which weights each task can change, and what each architecture's outputs and losses mean."""

import numpy as np
import pytest
import tensorflow as tf

from rankloom.errors import InputError
from rankloom.models.layers.dense import MLP
from rankloom.models.multitask import Architecture
from rankloom.models.tasks import TaskSpec
from tests.models.rows import make_ranker, make_rows

CLICK, BUY, SPEND = range(3)
ALL = {CLICK, BUY, SPEND}
ROWS = make_rows(64)


class Wiring:
    """Called with a layer or a variable, it gives the tasks whose loss sends it a gradient."""

    def __init__(self, **settings):
        ranker = make_ranker(**settings)
        self.net, self.table = ranker.members[0], ranker.table
        with tf.GradientTape(persistent=True) as tape:
            outputs = self.net(ranker.features(ROWS, flat=True), [None] * 3)
            losses = tf.unstack(self.net.task_losses(outputs, ROWS))
        weights = {weight.ref(): weight for weight in ranker.trainable_weights}
        self.gradients = [
            {
                ref: tf.convert_to_tensor(gradient).numpy()
                for ref, gradient in zip(
                    weights, tape.gradient(loss, [*weights.values()]), strict=True
                )
                if gradient is not None
            }
            for loss in losses
        ]

    def __call__(self, part, columns=slice(None)):
        weights = getattr(part, "trainable_weights", [part])
        return {
            task
            for task, gradients in enumerate(self.gradients)
            for weight in weights
            if weight.ref() in gradients and gradients[weight.ref()][..., columns].any()
        }

    def each(self, parts):
        return [self(part) for part in parts]

    def of_embeddings(self, views):
        return [self(self.table, slice(4 * view, 4 * view + 4)) for view in range(views)]


OWN = [{CLICK}, {BUY}, {SPEND}]
WITH_CHILDREN = [ALL, {BUY}, {SPEND}]


def test_single_task_shares_nothing():
    reach = Wiring(type="single_task")
    assert reach.of_embeddings(3) == reach.each(reach.net.own) == OWN


def test_shared_bottom_shares_all_below_the_towers():
    reach = Wiring(type="shared_bottom")
    assert reach(reach.net.shared) == reach(reach.table) == ALL
    assert reach.each(reach.net.towers) == OWN


def test_asymmetric_towers_read_their_parents_bottoms():
    reach = Wiring(type="asymmetric")
    assert reach.each(reach.net.own) == WITH_CHILDREN
    assert reach.each(reach.net.towers) == OWN


def test_customized_has_own_and_shared_bottoms():
    reach = Wiring(type="customized")
    assert (reach.each(reach.net.own), reach(reach.net.shared)) == (OWN, ALL)


def test_cgc_keeps_a_tasks_experts_to_itself():
    reach = Wiring(type="cgc")
    (level,) = reach.net.experts.levels
    assert reach.each(level.own) == reach.each(level.gates) == OWN
    assert reach(level.shared) == ALL and level.shared_gate is None


def test_ple_separates_progressively():
    reach = Wiring(type="ple")
    lower, upper = reach.net.experts.levels
    assert reach.each(lower.own) == [ALL] * 3  # Through the shared gate.
    assert reach.each(lower.gates) == reach.each(upper.own) == OWN
    assert reach(lower.shared_gate) == reach(upper.shared) == ALL


@pytest.mark.parametrize(("kind", "levels"), [("mmoe", 1), ("ml_mmoe", 2)])
def test_mmoe_shares_every_expert(kind, levels):
    reach = Wiring(type=kind)
    layer = reach.net.experts
    experts = [network for level in layer.levels for network in level.networks]
    assert reach.each(experts) == [ALL] * len(experts) and len(layer.levels) == levels
    assert reach.each(layer.gates[-1]) == OWN
    assert all(reach(gate) == ALL for gates in layer.gates[:-1] for gate in gates)


@pytest.mark.parametrize(("kind", "size"), [("cross_stitch", 3), ("sluice", 6)])
def test_stitches_let_every_task_reach_every_network(kind, size):
    reach = Wiring(type=kind)
    assert reach.each(reach.net.stacks[0]) == [ALL] * 3
    assert [stitch.shape for stitch in reach.net.stitches] == [(size, size)] * 2


def test_sluice_penalises_only_overlapping_subspaces():
    net = make_ranker(type="sluice").members[0]
    assert net.penalty(None, ROWS) > 0
    for layer in (layer for layers in net.stacks for layer in layers):
        layer.kernel.assign(tf.eye(*layer.kernel.shape))
    assert net.penalty(None, ROWS) == 0


def test_stem_stops_gradients_into_other_tasks():
    reach = Wiring(type="stem")
    assert reach.of_embeddings(4) == reach.each(reach.net.groups) == [*OWN, ALL]
    assert len(reach.net.gates[0].expert_labels) == 5


@pytest.mark.parametrize("bottom", ["mlp", "mmoe", "ple"])
def test_dbmtl_edges_carry_hidden_vectors_and_not_outputs(bottom):
    reach = Wiring(type="dbmtl", bottom=bottom)
    assert reach.each(reach.net.network.relations[n] for n in reach.net.names) == WITH_CHILDREN
    assert reach.each(reach.net.towers) == WITH_CHILDREN
    assert reach.each(reach.net.output_layers) == OWN


def test_dbmtl_names_a_cycle():
    tasks = [TaskSpec(name="a", parents=["b"]), TaskSpec(name="b", parents=["a"])]
    with pytest.raises(InputError, match="a -> b -> a"):
        make_ranker(tasks, type="dbmtl")


def test_esmm_children_train_their_parents_output():
    reach = Wiring(type="esmm")
    assert reach.each(reach.net.output_layers) == WITH_CHILDREN


def test_aitm_children_read_their_parents_vector():
    reach = Wiring(type="aitm")
    assert (reach.each(reach.net.towers), reach.each(reach.net.output_layers)) == (
        WITH_CHILDREN,
        OWN,
    )


TWO_ROWS = {
    "labels": np.array([[1, 1, 120], [0, 0, 0]], np.float32),
    "masks": np.array([[1, 1, 1], [1, 0, 0]], np.float32),
    "weights": np.ones(2, np.float32),
}


def outputs(click, buy):
    return tf.constant([[np.log(click / (1 - click)), np.log(buy / (1 - buy)), 0]] * 2, tf.float32)


def test_esmm_fits_products_over_all_rows():
    net = make_ranker(type="esmm").members[0]
    variance = 0.5 * (20**2 + 100**2) - 50**2
    expected = [np.log(2), -np.log(0.1 * 0.9) / 2, ((50 - 120) ** 2 + 50**2) / 2 / variance]
    np.testing.assert_allclose(net.task_losses(outputs(0.5, 0.2), TWO_ROWS), expected, rtol=1e-5)
    np.testing.assert_allclose(net.predictions(outputs(0.5, 0.2))[0], [0.5, 0.2, 100], rtol=1e-5)


def test_aitm_learns_joint_chances_and_predicts_within_the_space():
    net = make_ranker(type="aitm").members[0]
    expected = [np.log(2), -np.log(0.2 * 0.8) / 2, 1]
    np.testing.assert_allclose(net.task_losses(outputs(0.5, 0.2), TWO_ROWS), expected, rtol=1e-5)
    np.testing.assert_allclose(net.predictions(outputs(0.5, 0.2))[0], [0.5, 0.4, 100], rtol=1e-5)
    assert net.predictions(outputs(0.5, 0.7))[0, BUY] == 1
    assert net.penalty(outputs(0.5, 0.2), TWO_ROWS) == 0
    assert net.penalty(outputs(0.5, 0.7), TWO_ROWS).numpy() == pytest.approx(0.6 * 0.2)


@pytest.mark.parametrize("kind", ["esmm", "aitm"])
def test_a_task_that_is_not_chained_gets_a_masked_loss(kind):
    tasks = [TaskSpec(name="a"), TaskSpec(name="b", parents=["a"]), TaskSpec(name="c", mean=0.5)]
    losses = make_ranker(tasks, type=kind).members[0].task_losses(outputs(0.5, 0.2), TWO_ROWS)
    assert losses[1].numpy() == pytest.approx(-np.log(0.2))


class Mine(Architecture):
    def create(self):
        self.shared = MLP([5])

    def bottom(self, views):
        return [self.shared(views[0])] * len(self.tasks)


def test_an_architecture_of_ones_own_needs_only_a_bottom():
    reach = Wiring(type="custom", custom=f"{__name__}:Mine")
    assert type(reach.net).__name__ == "Mine" and reach(reach.net.shared) == ALL


@pytest.mark.parametrize("path", ["no_such_module:Net", "math:pi", "math:Missing"])
def test_a_wrong_custom_architecture_is_named(path):
    with pytest.raises(InputError, match=path):
        make_ranker(type="custom", custom=path)
