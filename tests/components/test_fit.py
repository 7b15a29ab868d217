import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from rankloom.artifacts.train_summary import FitResult
from rankloom.config.model import Model
from rankloom.config.training import Training
from rankloom.data.tensors import list_chunks, write_tensors
from rankloom.errors import InputError
from rankloom.models.optimiser import Optimiser
from rankloom.models.ranker import Ranker
from rankloom.training.fit import fit
from rankloom.training.state import TrainingState
from tests import forks
from tests.models.rows import LAYOUT, TASKS, make_ranker, make_rows, write_rows


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    return write_rows(folder / "train", 1500, 490, 10), write_rows(folder / "held", 1000, seed=9)


def small(training, **settings):
    return make_ranker(training=training, **{"type": "shared_bottom"} | settings)


def same_weights(one, other):
    return all(map(np.array_equal, one.get_weights(), other.get_weights()))


def assert_learned(ranker):
    rows = make_rows(4000, seed=99)
    predicted, clicked = ranker(rows).numpy(), rows["labels"][:, 0] == 1
    # The true chances give 0.86 and 0.88.
    assert roc_auc_score(clicked, predicted[:, 0]) > 0.84
    assert roc_auc_score(rows["labels"][clicked, 1], predicted[clicked, 1]) > 0.85
    observed = rows["labels"][clicked].mean(0)
    np.testing.assert_allclose(predicted[clicked, 1:].mean(0), observed[1:], rtol=0.08)
    assert np.abs(predicted[clicked, 2] - rows["labels"][clicked, 2]).mean() < 6


def test_the_defaults_learn_from_two_thousand_rows(data):
    ranker = Ranker(LAYOUT, TASKS, Model(), Training())
    result = fit(ranker, *data, Training())
    assert_learned(ranker)
    assert FitResult.model_validate_json(result.model_dump_json()) == result


@pytest.mark.parametrize(
    ("kind", "loss_weights"), [("aitm", "uncertainty"), ("dbmtl", "pareto"), ("esmm", "fixed")]
)
def test_outputs_mean_the_same_under_other_losses(tmp_path, kind, loss_weights):
    training = Training(epochs=4, loss_weights=loss_weights, learning_rate=0.005)
    ranker = small(training, type=kind, bottom="mlp")
    result = fit(ranker, write_rows(tmp_path, 20_000), [], training)
    assert (len(result.epochs), result.best_epoch) == (4, 3)
    assert_learned(ranker)


def test_it_stops_early_and_leaves_the_best_weights(data, tmp_path):
    opposite = make_rows(500)
    opposite["labels"][:, 0] = 1 - opposite["labels"][:, 0]
    opposite["masks"][:, 1:] = 0
    write_tensors(tmp_path / "rows.arrow", opposite)
    training = Training(epochs=20, patience=2)
    ranker = small(training)
    result = fit(ranker, data[0], list_chunks(tmp_path), training)
    assert (len(result.epochs), result.best_epoch) == (3, 0)
    best = result.epochs[0].validation
    assert best.tasks["buy"] == {"loss": None, "auc": None}
    now = ranker.summarise({name: sums.numpy() for name, sums in ranker.measure(opposite).items()})
    assert now.loss == pytest.approx(best.loss, rel=1e-5)


def test_the_step_is_traced_once_and_its_graph_is_not_kept(data, monkeypatch):
    graphs, batch_loss = [], Ranker.batch_loss

    def watched(*arguments):
        graphs.append(weakref.ref(tf.compat.v1.get_default_graph()))
        return batch_loss(*arguments)

    monkeypatch.setattr(Ranker, "batch_loss", watched)
    training = Training(epochs=2)
    fit(small(training), data[0], [], training)
    gc.collect()
    assert [graph() for graph in graphs] == [None]


def test_a_seed_fixes_the_result(data):
    def trained(seed):
        training = Training(epochs=1, seed=seed)
        ranker = small(training, dropout=0.2, id_dropout=0.1)
        fit(ranker, data[0], [], training)
        return ranker

    first, other, again = trained(1), trained(2), trained(1)
    assert same_weights(first, again) and not same_weights(first, other)


def test_a_killed_run_resumes_to_the_same_weights(data, tmp_path, monkeypatch):
    training = Training(epochs=3)
    whole, resumed = small(training), small(training)
    fit(whole, *data, training)
    finish, finished = TrainingState.finish, []

    def die_in_the_third_epoch(state, epoch):
        finished.append(epoch)
        if len(finished) == 3:
            raise KeyboardInterrupt
        finish(state, epoch)

    monkeypatch.setattr(TrainingState, "finish", die_in_the_third_epoch)
    with pytest.raises(KeyboardInterrupt):
        fit(small(training), *data, training, tmp_path)
    result = fit(resumed, *data, training, tmp_path)
    assert len(finished) == 4 and result.epochs[:2] == finished[:2]
    assert same_weights(whole, resumed)

    fit(small(training), data[0][:2], [], training, tmp_path)
    assert len(finished) == 7, "a run on other rows must start afresh"


def test_the_optimisers_state_is_aligned_with_the_table(data):
    training = Training(epochs=1)
    ranker = small(training)
    optimiser, before = Optimiser(ranker, training), ranker.table.numpy()
    optimiser.table_state[2].assign([1e12] * 4)
    first = optimiser.table_state.numpy()
    fit(ranker, data[0], [], training, optimiser=optimiser)
    moved = np.abs(ranker.table.numpy() - before).max(1) > 1e-5
    assert moved[3] and not moved[2] and not moved[1]
    np.testing.assert_array_equal((optimiser.table_state.numpy() > first).any(1), moved)


def test_a_row_moves_its_id_as_far_in_a_large_batch_as_in_a_usual_one(tmp_path):
    moves = []
    for size in (1024, 4096):
        rows = {name: a.repeat(size, 0) for name, a in make_rows(1).items()}
        rows["request_ids"][0, 0] = 1  # No other row has this user.
        write_tensors(tmp_path / str(size) / "0.arrow", rows)
        training = Training(epochs=1, batch_size=size)
        ranker = small(training)
        before = ranker.table[1].numpy()
        fit(ranker, list_chunks(tmp_path / str(size)), [], training)
        moves.append(ranker.table[1].numpy() - before)
    assert np.abs(moves[0]).max() > 1e-5
    np.testing.assert_allclose(*moves, rtol=0.01, atol=1e-7)


def test_a_diverging_loss_stops_with_a_plain_error(data):
    training = Training(learning_rate=1e30)
    with pytest.raises(InputError, match=r"diverged in epoch 1.*training\.learning_rate"):
        fit(small(training), *data, training)


def test_two_workers_train_one_model_on_uneven_files(tmp_path):
    # The third of the model's tasks can be learned only from the small files.
    rows = make_rows(9001)
    rows["masks"][:, 2] = 0
    write_tensors(tmp_path / "train" / "large.arrow", rows)
    write_rows(tmp_path / "train", 1500, 2, seed=1)
    write_rows(tmp_path / "held", 500, seed=9)
    forks.as_workers("tests.components.worker", tmp_path)
    chief, other = small(Training()), small(Training())
    chief.set_weights(list(np.load(tmp_path / "chief.npz").values()))
    other.set_weights(list(np.load(tmp_path / "other.npz").values()))
    assert same_weights(chief, other)
    assert (tmp_path / "chief.json").read_text() == (tmp_path / "other.json").read_text()
    assert_learned(chief)
