"""Evaluate: scores the export as TF Serving would load it, beside the live version, and decides."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rankloom.artifacts.check import Check
from rankloom.artifacts.encoding import load_encoding
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.ledger import NIGHTS_TO_NORMAL, Ledger
from rankloom.artifacts.ledger_opening import ledger_of
from rankloom.artifacts.manifest import JUDGED, STATE
from rankloom.artifacts.run import Run
from rankloom.artifacts.store import Store
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.artifacts.verdict import Verdict
from rankloom.components.evaluate import model_checks, order, table_checks
from rankloom.components.evaluate.contestants import Contestants
from rankloom.components.evaluate.live import Live
from rankloom.components.evaluate.live_checks import Contest
from rankloom.components.evaluate.novelty import find_newcomers, unknown_shares
from rankloom.components.evaluate.odd_days import find_odd_days
from rankloom.components.evaluate.parity import check_parity
from rankloom.components.evaluate.signature import check_signatures
from rankloom.config.root import Config
from rankloom.lists.evaluation import check_channel_shares, evaluate_lists
from rankloom.metrics.tasks import TaskMetrics
from rankloom.models.features.encoder import Encoder
from rankloom.rows.held_out import HeldOut, JudgedRows
from rankloom.rows.originals import Originals
from rankloom.rows.schema import RowSchema
from rankloom.rows.scoring import Predictions, Scorer
from rankloom.serving.session import LoadedModel


def evaluate(
    run: Run, output: Path, ingest: Path, sample_space: Path, features: Path, export: Path
) -> None:
    with contextlib.ExitStack() as stack:
        evaluation = _Evaluation(run, ingest, sample_space, features, export, stack)
        verdict, checks = evaluation.verdict, list(evaluation.checks())
    ledger, data = evaluation.ledger, evaluation.data
    checks = [_excused(check, run.config, ledger, data) for check in checks]
    # An older day that was found wanting tonight is left out, and holds nothing back.
    verdict.checks = [*(check.excused("warning") for check in data.checks), *checks]
    verdict.passed = all(check.status != "failed" for check in verdict.checks)
    verdict.save(output)


def _excused(check: Check, config: Config, ledger: Ledger, data: IngestSummary) -> Check:
    if check.name in config.gate.override:
        return check.excused("overridden")
    can_last = check.name in ("collapse", "label_rate", "channel_shares")
    can_last |= check.subject.endswith(table_checks.NEW_VALUES)
    nights = {h.last_day for h in ledger.earlier_holds(data.last_day) if check.name in h.failed}
    if can_last and len(nights) + 1 >= NIGHTS_TO_NORMAL:
        return check.excused(
            "warning", f"that has lasted {NIGHTS_TO_NORMAL} nights, and is the normal"
        )
    return check


class _Evaluation:
    """Fills in the verdict's figures as `checks` is gone through."""

    def __init__(
        self,
        run: Run,
        ingest: Path,
        sample_space: Path,
        features: Path,
        export: Path,
        stack: contextlib.ExitStack,
    ) -> None:
        self.run, self.config, self.ledger = run, run.config, ledger_of(run)
        self.folders, self.data = (ingest, sample_space, features), IngestSummary.load(ingest)
        self.judged_rows = JudgedRows(ingest, self.data)
        self.rows = HeldOut.load(self.config, self.judged_rows, sample_space)
        self.trained = TrainSummary.load(export / STATE)
        self.encoder = Encoder(load_encoding(features))
        self.judged = self.served = Scorer(
            stack.enter_context(LoadedModel(export)),
            self.config,
            RowSchema.load(ingest),
            ingest / "tables",
            features / "history",
            self.data.last_day,
        )
        if (export / JUDGED).exists():  # From before the final pass.
            self.judged = replace(
                self.served, model=stack.enter_context(LoadedModel(export / JUDGED))
            )
        store = Store(run.serving_folder)
        version, manifest = store.live_version(), store.live()
        # A backfill is never pushed, and the live model has trained on its test rows.
        is_rival = manifest and not self.data.is_older_than(manifest.data)
        self.live = Live.open(store, manifest, stack) if manifest and is_rival else None
        self.contestants = Contestants(run, self.judged_rows, self.live, stack)
        self.verdict = Verdict(
            passed=False,
            live_version=version,
            judged_share=self.judged_rows.share,
            metrics={name: TaskMetrics(rows=0) for name in self.config.tasks},
            checks=[],
        )
        if self.live and self.live.manifest.version == version:
            self.verdict.live_damage = self.live.damage
        elif version:
            self.verdict.live_damage = store.damage(version)

    def checks(self) -> Iterator[Check]:
        yield from self._check_export()
        today = self.contestants.with_todays_tables(self.judged)
        own = self.contestants.with_earlier_tables(self.judged) or today
        yield model_checks.check_finite("judged", today)
        if not all(
            np.isfinite(values).all() for found in (own, today) for values in found.values()
        ):
            return
        self.verdict.metrics = self.rows.metrics(own)
        self.verdict.slices = self.rows.sliced_metrics(
            own, find_newcomers(self.rows, self.folders[0])
        )
        aims, contest = self._aims(self.config, own), None
        if self.live:
            self.contestants.score_live()
            live_aims = self._aims(self.live.manifest.config, self.live.predictions)
            contest = Contest(self.rows, self.data, self.live, aims, live_aims)
            yield from self._check_against_live(contest, own, today)
        rose_before = contest.live_aims.rises if contest else {}
        yield order.check_direction(self.config, self.verdict.metrics, aims.rises, rose_before)
        yield from self._check_tasks(own, today, contest)
        yield from self._check_lists(own) if self.config.lists else ()

    def _check_export(self) -> Iterator[Check]:
        config, ingest, model = self.config, self.folders[0], self.served.model
        yield (loads := model_checks.check_loads(model))
        part = max(self.judged_rows.parts(), key=len)
        self.verdict.unknown = unknown_shares(config, self.encoder, part)
        self.verdict.match_rates = {
            name: table_checks.match_rate(config, self.judged_rows, ingest / "tables", name)
            for name in config.data.tables
        }
        if loads.status == "passed":
            yield check_parity(self.served, Originals.load(ingest), part["_file"][0].as_py())
            if self.rows.requests is not None or config.data.item:
                yield order.check_ties(model, part)
        if self.live:
            yield check_signatures(model, config, self.served.schema, self.live)
            rates = self.verdict.match_rates
            yield from table_checks.check_tables(config, self.judged_rows, rates, self.live)

    def _aims(self, config: Config, predictions: Predictions | None) -> order.Aims:
        typical = {name: scale.centre for name, scale in self.encoder.rules.scales.items()}
        rises = order.directions(config, typical | self._training_means())
        influence = (
            self.rows.influence(predictions)
            if predictions
            else {t: abs(x) for t, x in rises.items()}
        )
        return order.Aims(config.score_formula, rises, influence)

    def _training_means(self) -> dict[str, float]:
        return {task["name"]: task["mean"] for task in self.trained.tasks}

    def _check_against_live(
        self, contest: Contest, own: Predictions, today: Predictions
    ) -> Iterator[Check]:
        self.verdict.odd_days = list(find_odd_days(contest, own, self.ledger))
        yield from (odd.check for odd in self.verdict.odd_days)
        self.verdict.gains = contest.gains(own)
        yield from contest.checks(own, self.verdict.metrics)
        if today is not own and not contest.obstacle:
            # Today's tables are the ones that will be served, and may be broken.
            yield from contest.compare(today, ", with today's tables")

    def _check_tasks(
        self, own: Predictions, today: Predictions, contest: Contest | None
    ) -> Iterator[Check]:
        gate, tasks = self.config.gate, self.rows.by_task(own)
        theirs = contest.live_scored() if contest else {}
        if self.verdict.live_version:
            yield model_checks.check_judged(tasks, gate)
        yield from model_checks.check_constant(tasks, theirs, self._training_means(), gate)
        # Just after a lasting change, the right order matters more than the right mean.
        is_remedy = self._follows_change() and self._ranks_better(contest)
        for check in model_checks.check_calibration(tasks, theirs, gate):
            yield check.excused("warning", "the live model ranks worse") if is_remedy else check
        if self.served is not self.judged:
            final = self.contestants.with_todays_tables(self.served)
            yield model_checks.check_finite("final", final)
            judged = self.rows.by_task(today)
            yield from model_checks.check_calibration(
                self.rows.by_task(final), judged, gate, ", final pass"
            )
            yield model_checks.check_agreement(final, today, gate)

    def _check_lists(self, own: Predictions) -> Iterator[Check]:
        config, live = self.config, self.live
        lists = evaluate_lists(
            self.run, *self.folders, self.judged.model, live.model if live else None
        )
        if live and live.predictions and "click" in live.predictions:
            both = (self.rows.scored("click", found) for found in (own, live.predictions))
            lists = lists.against_live(*both)
        self.verdict.lists = lists.model_dump()
        if live and config.lists and config.lists.channel:
            check = check_channel_shares(lists, config.gate.channel_shares)
            yield check.excused("warning", "so did the logs") if self._follows_change() else check

    def _ranks_better(self, contest: Contest | None) -> bool:
        """For the task that the score follows most closely."""
        if not (contest and (gains := self.verdict.gains)):
            return False
        task = max(gains, key=lambda name: contest.aims.influence.get(name, 0))
        return gains[task].signed(contest.aims.rises[task] or 1).value > 0

    def _follows_change(self) -> bool:
        return self.live is not None and self.data.has_changed_since(self.live.manifest.data)
