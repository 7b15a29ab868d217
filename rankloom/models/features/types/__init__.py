"""One class for each feature type: how it is fitted, encoded, embedded and described."""

from rankloom.config.features import Feature
from rankloom.models.extensions import TYPES, class_named
from rankloom.models.features.types.base import FeatureType, Fitted, Observed

__all__ = ["FeatureType", "Fitted", "Observed", "type_named", "type_of"]


def type_named(name: str) -> FeatureType:
    return class_named(TYPES, name)()


def type_of(feature: Feature) -> FeatureType:
    return type_named(feature.type)
