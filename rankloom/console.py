"""What the terminal shows: steps, progress and tables. Users' text is never read as markup."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table

console = Console(markup=False, highlight=False, emoji=False)
if not (console.is_terminal or console.is_jupyter or "COLUMNS" in os.environ):
    console.width = 160  # At the usual 80, a log's tables would fold numbers in two.


def say(message: str, style: str | None = None) -> None:
    _print(message, style=style, soft_wrap=True)


def _print(shown: object, **options: Any) -> None:
    try:
        console.print(shown, **options)
    except OSError:
        # A log on a full disk must not change what a run does, or its exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), console.file.fileno())


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(format_cell, row))
    _print(table)


def format_cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if type(value) is int else str(value)


def progress_bar() -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
