"""One head for each task kind: its label check, outputs, loss, prediction and metrics."""

import importlib

from rankloom.models.heads.base import Head

__all__ = ["Head", "head_of"]


def head_of(kind: str) -> type[Head]:
    """The kind `zero_inflated` would be the class `ZeroInflated`, in `zero_inflated.py` here."""
    return getattr(importlib.import_module(f"{__name__}.{kind}"), kind.title().replace("_", ""))
