"""The one way from encoded rows to a trained model."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rankloom.artifacts.run import Run
from rankloom.artifacts.space_summary import SpaceSummary, count
from rankloom.artifacts.train_summary import FitResult
from rankloom.config.root import Config
from rankloom.config.training import Training
from rankloom.models.features.encoding import Encoding
from rankloom.models.learner import Learner
from rankloom.models.optimiser import Optimiser
from rankloom.models.tasks import TaskSpec
from rankloom.training.batches import count_rows, default_batch_size
from rankloom.training.family import Examples, Family, Splits
from rankloom.training.fit import fit
from rankloom.training.recalibration import recalibrate
from rankloom.training.selection import select_rows
from rankloom.training.warm_start import FROM_SCRATCH, Start
from rankloom.training.weights import copy_state, releasing

RELEARN_EPOCHS = 20
"""At most. They are over a few days only, and stop early as any training does."""


@dataclass(frozen=True)
class Trained:
    model: Learner
    optimiser: Optimiser
    start: Start
    """The one that was taken."""
    fit: FitResult
    rows: int
    """How many the last fit went over."""
    family: Family
    examples: Examples

    def pass_over_held_out(self) -> None:
        """One more epoch, on the validation and test rows."""
        rows = [*self.examples.splits["validation"], *self.examples.splits["test"]]
        with self.family.updating(self.model, self.optimiser):
            fit(self.model, rows, [], _as_update(self.examples, 1), optimiser=self.optimiser)


@contextlib.contextmanager
def train_model(
    run: Run,
    family: Family,
    encoding: Encoding,
    tasks: Sequence[TaskSpec],
    rows: Splits,
    *,
    scratch: Path,
    checkpoints: Path,
    start: Start = FROM_SCRATCH,
    scope: contextlib.AbstractContextManager | None = None,
) -> Iterator[Trained]:
    """Builds the config's model and trains it. Its tables are freed when the block ends.

    Args:
        rows: The encoded rows, by split.
        scratch: A folder in which to make a temporary one.
        checkpoints: Where a killed training resumes from.
        start: Which weights to begin with, and which days to learn.
        scope: That of the distribution strategy, if several workers train together.
    """
    config = run.config
    with scope or contextlib.nullcontext():
        model = family.build(config, encoding.rules.layout, tasks)
    optimiser = Optimiser(model, config.training)
    with contextlib.ExitStack() as stack:
        stack.enter_context(releasing(model.table, optimiser.table_state))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
        if start.state and not copy_state(start.state, model, optimiser, encoding):
            start = start.afresh("the weights have another shape")
        examples = family.examples(run, model, rows, scratch / "examples")
        train, validation = examples.splits["train"], examples.splits["validation"]
        if not start.state:
            chosen = select_rows(train, config, scratch / "all")
            result = fit(model, chosen, validation, examples.training, checkpoints, optimiser)
        if start.adapts:
            recalibrate(model, rows["train"], start.outdated)
        if start.relearns:  # A used optimiser takes too small steps to unlearn anything.
            optimiser = Optimiser(model, config.training)
            stack.enter_context(releasing(optimiser.table_state))
            settings = examples.training.model_copy(update={"epochs": RELEARN_EPOCHS})
        else:
            settings = _as_update(examples, min(family.warm_epochs, config.training.epochs))
        if start.state or start.relearns:
            days = start.new_days, start.old_share, start.outdated
            chosen = select_rows(train, config, scratch / "selected", *days)
            with contextlib.nullcontext() if start.relearns else family.updating(model, optimiser):
                result = fit(model, chosen, validation, settings, checkpoints, optimiser)
        speed = result.rows_per_second * examples.rows_each
        result = result.model_copy(update={"rows_per_second": speed})
        size = round(count_rows(chosen) * examples.rows_each)
        yield Trained(model, optimiser, start, result, size, family, examples)


def _as_update(examples: Examples, epochs: int) -> Training:
    """An update has fewer rows, but keeps the batches that the whole log would have."""
    size = examples.training.batch_size or default_batch_size(count_rows(examples.splits["train"]))
    return examples.training.model_copy(update={"epochs": epochs, "batch_size": size})


def task_specs(config: Config, spaces: SpaceSummary, train_rows: int) -> list[TaskSpec]:
    specs = []
    for name, task in config.tasks.items():
        tallies = spaces.of(name, "train")
        rows = count(tallies)
        mean = sum(tally.total for tally in tallies) / rows
        variance = sum(tally.squares for tally in tallies) / rows - mean**2
        is_chained = len(task.parents) == 1 and (name, task.parents[0]) in spaces.chains
        spec = TaskSpec(
            name=name,
            **task.model_dump(include={"kind", "parents", "weight", "decay"}),
            mean=mean,
            std=max(variance, 1e-12) ** 0.5,
            low=min(tally.low for tally in tallies),
            high=max(tally.high for tally in tallies),
            share=rows / train_rows,
            chained_to=task.parents[0] if is_chained else None,
        )
        specs.append(spec)
    return specs
