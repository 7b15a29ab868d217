"""What evaluation found about whole lists. It is kept in the verdict, under `lists`."""

from typing import Literal

from pydantic import BaseModel

from rankloom.console import say, show_table
from rankloom.metrics.diversity import share_changes
from rankloom.metrics.off_policy import PolicyValue
from rankloom.metrics.relative import rela_impr
from rankloom.metrics.tasks import TaskPredictions

MIN_SHARE_JUMP = 0.05
"""A channel must also gain or lose this much of the list, or the smallest would always jump."""


class Mix(BaseModel, frozen=True):
    """What a set of lists holds."""

    items_per_list: float
    tags_per_list: float | None = None
    channel_shares: dict[str, float] = {}


class ListsReport(BaseModel, frozen=True):
    lists: int = 0
    """How many test lists were sampled."""
    auc: float | None = None
    """Of the click predicted for each logged slot, given the slots before it."""
    pointwise_auc: float | None = None
    """Of `rank`'s click on the same rows."""
    rela_impr: float | None = None
    """Of `auc` over `pointwise_auc`."""
    rela_impr_over_live: float | None = None
    """Of `rank`'s click AUC over the live model's, on all test rows."""
    estimates: list[PolicyValue] = []
    """Of the clicks that the model's greedy lists would get: a slot, or a list."""
    logged_clicks: dict[str, float] = {}
    """What the logs got, by scope, on the lists that the estimates use."""
    candidates: Literal["logged", "pool"] = "logged"
    mixes: dict[str, Mix] = {}
    """Of the `logged` lists, and those that the `new` and `live` models build."""

    def against_live(self, own: TaskPredictions, live: TaskPredictions) -> "ListsReport":
        if not own.has(1):
            return self
        improvement = rela_impr(own.metric.value, live.metric.value)
        return self.model_copy(update={"rela_impr_over_live": improvement})

    def share_jumps(self, limit: float) -> list[str]:
        """A reason for each channel whose share moved by more than `limit` of the live one."""
        before, after = (self.mixes[name].channel_shares for name in ("live", "new"))
        return [
            f"channel {name!r} fills {after.get(name, 0):.1%} of the list, against the live "
            f"model's {before.get(name, 0):.1%}"
            for name, change in share_changes(before, after).items()
            if change > limit and abs(after.get(name, 0) - before.get(name, 0)) > MIN_SHARE_JUMP
        ]

    def show(self) -> None:
        if self.rela_impr is not None and self.auc != self.pointwise_auc:
            say(
                f"  Click AUC given the earlier slots: {self.auc:.4f}. "
                f"RelaImpr over the pointwise {self.pointwise_auc:.4f}: {self.rela_impr:+.1%}"
            )
        if self.rela_impr_over_live is not None:
            say(f"  RelaImpr over the live model: {self.rela_impr_over_live:+.1%}")
        if self.estimates:
            rows = (
                [
                    f"{e.scope.replace('_', '-')}, {e.estimator.replace('_', ' ')}",
                    e.value,
                    e.low,
                    e.high,
                    self.logged_clicks[e.scope],
                    round(e.effective_sample_size),
                ]
                for e in self.estimates
            )
            show_table(
                ["off-policy clicks", "estimate", "low", "high", "logged", "effective n"], rows
            )
        else:
            say("  No off-policy estimates: they need propensities and unshown candidates.")
        mixes = self.mixes.values()
        channels = sorted({name for mix in mixes for name in mix.channel_shares})
        show_table(
            [f"lists ({self.candidates} candidates)", *self.mixes],
            [
                ["items", *(mix.items_per_list for mix in mixes)],
                ["distinct tags", *(mix.tags_per_list for mix in mixes)],
                *(
                    [f"share of {c}", *(m.channel_shares.get(c, 0.0) for m in mixes)]
                    for c in channels[:20]
                ),
            ],
        )
