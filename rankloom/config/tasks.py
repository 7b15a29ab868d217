"""The `tasks` section: what the model predicts, and on which rows."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from rankloom.config.base import Duration, Section, Text
from rankloom.config.data import Names

# At full weight a squared error takes over the shared layers, and binary tasks lose AUC.
TASK_KINDS = {
    "binary": 1.0,
    "regression": 0.25,
    "amount": 0.25,
}
"""Each kind's default weight. All else about it is in its head: `models/heads/KIND.py`."""

if TYPE_CHECKING:
    TaskKind = str
else:
    TaskKind = Literal[*TASK_KINDS]


def _as_days(duration: object) -> object:
    """A bare number counts days."""
    if isinstance(duration, int) or (isinstance(duration, str) and duration.isdecimal()):
        return f"{duration}d"
    return duration


class Task(Section):
    label: Text
    """SQL. A row where it is NULL is outside the task's space."""
    kind: TaskKind = "binary"
    """A binary label is 0 or 1, an amount is 0 or more, and a regression's is any number."""
    space: Text | None = None
    """SQL: the rows on which the task is trained and judged. Default: all."""
    parents: Names = []
    """The tasks that this one follows from. Read by dbmtl, esmm, aitm and asymmetric."""
    weight: NonNegativeFloat = 1.0
    """Of the task's loss. For a regression or an amount the default is 0.25."""
    decay: PositiveFloat = 1.0
    """The weight in epoch t, counted from 0, is weight · decay^t."""
    matures_after: Annotated[
        Duration, BeforeValidator(_as_days, json_schema_input_type=int | str)
    ] = "0d"
    """How long until the label is final: a number of days, or a duration such as 2h."""

    @model_validator(mode="before")
    @classmethod
    def _default_weight(cls, settings: Any) -> Any:
        kind = str(settings.get("kind")) if isinstance(settings, dict) else None
        return {"weight": TASK_KINDS[kind], **settings} if kind in TASK_KINDS else settings
