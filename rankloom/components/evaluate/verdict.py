"""The gate's decision, with the metrics and the checks behind it."""

from typing import Any, Literal

from pydantic import BaseModel

from rankloom.components.evaluate.lists_report import ListsReport
from rankloom.components.run import Record
from rankloom.console import say, show_table
from rankloom.metrics.tasks import TaskMetrics

SlicedMetrics = dict[str, dict[str, dict[str, TaskMetrics]]]
"""By column, value and task."""
CheckStatus = Literal["passed", "failed", "not judged", "warning", "overridden"]


class Check(BaseModel, frozen=True):
    name: str
    """As `gate.override` names it."""
    subject: str
    status: CheckStatus
    detail: str
    """The metric, its value, the bound and the baseline, in words."""

    @classmethod
    def of(cls, name: str, subject: str, fails: bool, detail: str) -> "Check":
        return cls(
            name=name, subject=subject, status="failed" if fails else "passed", detail=detail
        )

    @classmethod
    def not_judged(cls, name: str, subject: str, reason: str) -> "Check":
        return cls(name=name, subject=subject, status="not judged", detail=reason)

    def excused(self, status: CheckStatus) -> "Check":
        return self.model_copy(update={"status": status}) if self.status == "failed" else self

    def __str__(self) -> str:
        return f"{self.name} ({self.subject}): {self.detail}"


class Verdict(Record):
    file_name = "verdict.json"

    passed: bool
    live_version: int | None
    """The version that was live when the candidate was judged."""
    judged_share: float = 1.0
    """The share of the test rows that the metrics and checks are of."""
    metrics: dict[str, TaskMetrics]
    slices: SlicedMetrics = {}
    lists: dict[str, Any] = {}
    """For a model that builds lists: their estimated value, diversity and channel shares."""
    checks: list[Check]

    def show(self) -> None:
        if self.judged_share < 1:
            say(f"  judged on a sample of {100 * self.judged_share:.3g}% of the test rows")
        show_table(*metrics_table(self.metrics))
        if self.lists:
            ListsReport.model_validate(self.lists).show()
        for check in self.checks:
            if check.status in ("not judged", "warning", "overridden"):
                say(f"  {check.status}: {check}", "yellow")


def metrics_table(metrics: dict[str, TaskMetrics]) -> tuple[list[str], list[list[object]]]:
    header = ["task", "rows", "AUC", "GAUC", "log loss", "pred/obs", "MSE", "MAE"]
    return header, [
        [name, m.rows, m.auc, m.gauc, m.log_loss, m.predicted_over_observed, m.mse, m.mae]
        for name, m in metrics.items()
    ]
