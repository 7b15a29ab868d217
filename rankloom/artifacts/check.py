"""One finding of the gate, and the error that ends a run early for some."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from rankloom.errors import HeldBack

CheckStatus = Literal["passed", "failed", "not judged", "warning", "overridden"]


class Check(BaseModel, frozen=True):
    name: str
    """As `gate.override` names it."""
    subject: str
    status: CheckStatus
    detail: str
    """The metric, its value, the bound and the baseline, in words."""
    can_last: bool = False
    """Whether a healthy feed could have changed so for good. It then blocks for two nights only."""

    @classmethod
    def of(
        cls, name: str, subject: str, fails: bool, detail: str, can_last: bool = False
    ) -> "Check":
        """A finding of the check `name` about `subject`, such as a task, that failed or passed."""
        status: CheckStatus = "failed" if fails else "passed"
        return cls(name=name, subject=subject, status=status, detail=detail, can_last=can_last)

    @classmethod
    def not_judged(cls, name: str, subject: str, reason: str) -> "Check":
        return cls(name=name, subject=subject, status="not judged", detail=reason)

    @classmethod
    def warning(cls, name: str, subject: str, detail: str) -> "Check":
        return cls(name=name, subject=subject, status="warning", detail=detail)

    def excused(self, status: CheckStatus, reason: str = "") -> "Check":
        if self.status != "failed":
            return self
        detail = f"{self.detail}; {reason}" if reason else self.detail
        return self.model_copy(update={"status": status, "detail": detail})

    def __str__(self) -> str:
        return f"{self.name} ({self.subject}): {self.detail}"


class DayHeldBack(HeldBack):
    """The night's own day is in quarantine, so there is nothing to train for."""

    def __init__(self, message: str, checks: Sequence[Check] = (), is_withdrawn: bool = False):
        super().__init__(message)
        self.checks, self.is_withdrawn = list(checks), is_withdrawn
