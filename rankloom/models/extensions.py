"""Finds the class of a task kind or feature type, and tells those that a user added."""

import functools
import importlib
from pathlib import Path
from typing import Any

from rankloom.config.root import Config, digest
from rankloom.errors import InputError

HEADS, TYPES = "rankloom.models.heads", "rankloom.models.features.types"
_SHIPPED = {
    HEADS: {"binary", "regression", "amount"},
    TYPES: {"id", "number", "tags", "sequence", "vector"},
}
"""What these mean changes only with a migration, so an upgrade can still start warm."""


@functools.cache
def class_named(package: str, name: str) -> Any:
    """`time_of_day` is the class `TimeOfDay`, in the package's `time_of_day.py`."""
    path, title = _path(package, name), name.title().replace("_", "")
    module = importlib.import_module(f"{package}.{name}") if path.exists() else None
    if not hasattr(module, title):
        raise InputError(f"{name!r} needs a class {title} in {path}. See docs/extending.md.")
    return getattr(module, title)


def is_added(package: str, name: str) -> bool:
    return name not in _SHIPPED[package]


def extensions_digest(config: Config) -> str:
    """Of the user's own code that shapes the weights: an edit to it makes another model."""
    used = {(HEADS, task.kind) for task in config.tasks.values()}
    used |= {(TYPES, feature.type) for feature in config.features.by_name.values()}
    paths = [_path(*found) for found in sorted(used) if is_added(*found)]
    sources = [path.read_text() for path in paths if path.exists()]
    architecture = config.model.custom_digest()
    return digest(architecture, sources) if sources else architecture


def _path(package: str, name: str) -> Path:
    return Path(__file__).parents[2].joinpath(*package.split("."), f"{name}.py")
