"""What a model is told of each task, and what it reports. Reading these loads no TensorFlow."""

from pydantic import BaseModel

NARROW_SHARE = 0.2


class TaskSpec(BaseModel, frozen=True):
    name: str
    kind: str = "binary"
    parents: tuple[str, ...] = ()
    weight: float = 1.0
    decay: float = 1.0
    mean: float = 0.5
    """With `std`, `low` and `high`: of the training label, within the task's space."""
    std: float = 1.0
    low: float = 0.0
    high: float = 1.0
    share: float = 1.0
    """The share of training rows in the task's space. If it is low, the others are skipped."""
    chained_to: str | None = None
    """The binary parent whose positives are exactly this task's space."""

    @property
    def loss_weight(self) -> float:
        """A mean over a few rows is noisy, and at full weight would drown the other tasks."""
        return self.weight * min(self.share / NARROW_SHARE, 1.0)


class Validation(BaseModel, frozen=True):
    loss: float
    """What early stopping minimises."""
    tasks: dict[str, dict[str, float | None]] = {}
    """Each task's measures by name. One that the rows cannot give is None."""


class ExpertWeight(BaseModel, frozen=True):
    """What one gate gives one expert, over a sample of rows."""

    mean: float
    std: float


ExpertUtilisation = dict[str, dict[str, ExpertWeight]]
"""By gate and expert."""
