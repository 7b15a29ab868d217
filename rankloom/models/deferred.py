"""TensorFlow, loaded when it is first used.

The data steps, `check` and `status` ask heads and feature types about labels and columns, and must
not wait seconds for it. A module that takes `tf` from here defers its annotations too.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["tf"]

if TYPE_CHECKING:
    import tensorflow as tf
else:

    class _Deferred:
        def __getattr__(self, name: str) -> Any:
            return getattr(importlib.import_module("tensorflow"), name)

    tf = _Deferred()
