"""One class for each feature type: how it is fitted, encoded, embedded and described."""

import importlib

from rankloom.config.features import Feature
from rankloom.models.features.types.base import FeatureType, Fitted, Observed

__all__ = ["FeatureType", "Fitted", "Observed", "type_named", "type_of"]


def type_named(name: str) -> FeatureType:
    """The type `time_of_day` would be the class `TimeOfDay`, in `time_of_day.py` here."""
    return getattr(importlib.import_module(f"{__name__}.{name}"), name.title().replace("_", ""))()


def type_of(feature: Feature) -> FeatureType:
    return type_named(feature.type)
