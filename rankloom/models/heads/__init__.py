"""One head for each task kind: its label check, outputs, loss, prediction and metrics."""

from rankloom.models.extensions import HEADS, class_named
from rankloom.models.heads.base import Head

__all__ = ["Head", "head_of"]


def head_of(kind: str) -> type[Head]:
    return class_named(HEADS, kind)
