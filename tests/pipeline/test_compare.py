import shutil
import threading

import numpy as np
import pytest
from click.testing import CliRunner

from rankloom.artifacts.run_history import read_runs
from rankloom.cli.commands import experiments as commands
from rankloom.config.loading import parse_config
from rankloom.errors import InputError
from rankloom.experiments.compare import compare
from rankloom.experiments.comparison import Comparison
from rankloom.experiments.contenders import contenders
from rankloom.experiments.prepared import prepare
from rankloom.training import train as trainer
from tests import logs

SETTINGS = (
    "tasks.watch={kind: regression, label: watched, space: click = 1}",
    "tasks.early={label: day(time) < 3}",
    "history.rates=[item]",
    "evaluation.slices=[tab]",
    "training.epochs=2",
    "gate.override=[label_rate, surge]",  # Or the days on which `early` is 1 are quarantined.
)


def compared(run, seeds=2, split="test"):
    return compare(run, contenders(run.config, ["cgc"]), seeds, split)[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return logs.save_logs(tmp_path_factory.mktemp("compare"))


@pytest.fixture(scope="module")
def run(folder):
    return logs.make_run(folder, *SETTINGS)


@pytest.fixture(scope="module")
def comparison(run):
    return compared(run)


def test_the_first_seed_is_the_model_that_the_pipeline_would_ship(folder, run, comparison):
    assert not (folder / "work" / "serving").exists()
    logs.train(folder, *SETTINGS)
    shipped, own = read_runs(run.home)[-1].verdict.metrics, comparison.models["cgc"].tasks
    assert own["click"].values[0] == pytest.approx(shipped["click"].auc, abs=1e-4)
    assert own["watch"].values[0] == pytest.approx(shipped["watch"].mse, rel=1e-4)
    assert own["watch"].values[0] != own["watch"].values[1]
    alone = compared(run, seeds=1).models["cgc"].ranking
    for task in ("click", "watch"):
        found, expected = alone[task].metrics, shipped[task].ranking
        assert found.order.value == pytest.approx(expected.order.value, abs=1e-3)
        assert found.ndcg.low == pytest.approx(expected.ndcg.low, abs=1e-3)


def test_gains_are_signed_so_that_more_is_better(comparison):
    assert comparison.metrics == {"click": "AUC", "like": "AUC", "watch": "MSE"}
    assert comparison.unjudged == ["early"]
    own, single = (comparison.models[name].tasks for name in ("cgc", "single_task"))
    for task, sign in [("click", 1), ("watch", -1)]:
        difference = np.mean(own[task].values) - np.mean(single[task].values)
        assert own[task].gain.value == pytest.approx(sign * difference)
        assert single[task].gain is None


def test_validation_rows_are_judged_without_training_again(run, comparison, monkeypatch):
    monkeypatch.setattr(trainer, "fit", None)
    model = compared(run, split="validation").models["linear"]
    # Training measured the same rows in another order, by a histogram.
    kept = model.epochs[0].validation
    assert model.tasks["click"].values[0] == pytest.approx(kept.tasks["click"]["auc"], abs=3e-3)
    assert model.tasks["watch"].values[0] == pytest.approx(kept.tasks["watch"]["mse"], rel=1e-4)


def test_an_interrupted_comparison_trains_only_what_is_missing(run, comparison, monkeypatch):
    shutil.rmtree(max(run.home.glob("experiments/*/trials/*"), key=lambda p: p.stat().st_mtime))
    models, fits, fit = [], [], trainer.fit

    def interrupted(model, *arguments):
        models.append(model)
        fits.append(fit(model, *arguments))
        if len(fits) == 1:
            raise KeyboardInterrupt
        return fits[-1]

    monkeypatch.setattr(trainer, "fit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compared(run)
    # The pipeline's own files may be pruned in the meantime.
    shutil.rmtree(run.home / "steps")
    for task, result in compared(run).models["cgc"].tasks.items():
        assert result.values == pytest.approx(comparison.models["cgc"].tasks[task].values, rel=1e-4)
    assert len(fits) == 2
    assert fits[1].epochs == fits[0].epochs  # Even their times, so they came from the checkpoint.
    assert models[1].table.numpy().size == 0  # Or memory would grow with every training.


def test_experiments_take_turns_and_keep_no_run_waiting(folder, run, comparison):
    second = threading.Thread(target=compared, args=[run])
    with prepare(run) as prepared:
        second.start()
        logs.train(folder, *SETTINGS)
        shutil.rmtree(run.home / "steps" / "features")
        second.join(0.5)
        assert second.is_alive()
        assert all(chunk.path.exists() for chunk in prepared.chunks["train"])
    second.join()
    assert not prepared.scratch.exists()


def test_the_command_writes_both_files(folder, comparison, tmp_path):
    arguments = [folder / "config.yaml", "--workdir", folder / "work", "--output", tmp_path]
    arguments += [f"--set={setting}" for setting in SETTINGS]
    arguments += ["--variant", "<b>same", "model.type=cgc", "--seeds", "1"]
    result = CliRunner().invoke(commands.compare, list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    assert "one seed cannot tell" in result.output
    models = Comparison.load(tmp_path).models
    assert list(models) == ["single_task", "cgc", "<b>same", "linear"]
    assert models["<b>same"].tasks["click"].gains["cgc"].finding == "within noise"
    page = (tmp_path / "comparison.html").read_text()
    assert "<b>" not in page
    for expected in ("&lt;b&gt;same", "Seesaw", "Expert utilisation", "AUC of click, by tab"):
        assert expected in page


@pytest.mark.parametrize(
    ("models", "variants", "message"),
    [
        (["mmeo"], [], "Did you mean 'mmoe'"),
        (["hrl_rec"], [], "needs a `lists` section"),
        (["single_task"], [], "at least one model"),
        ([], [("x", "tasks.like.label=click")], "trained on the same rows"),
        ([], [("x", "tasks.click.parents=[like]")], "--variant x: .*cycle"),
        ([], [("x", "model.level=3")], "Did you mean 'levels'"),
        (["ple"], [("ple", "model.levels=3")], "a model has that name"),
    ],
)
def test_bad_contenders_are_refused(models, variants, message):
    with pytest.raises(InputError, match=message):
        contenders(parse_config(logs.SETTINGS), models, variants)
