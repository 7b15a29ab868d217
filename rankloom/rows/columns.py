"""The names of the columns that steps add to the rows."""

from collections.abc import Iterable


def label_column(task: str) -> str:
    return f"_label:{task}"


def mask_column(task: str) -> str:
    return f"_mask:{task}"


def task_columns(tasks: Iterable[str]) -> list[str]:
    return [column(task) for task in tasks for column in (label_column, mask_column)]
