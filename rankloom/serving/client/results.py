"""What the client's calls return."""

from dataclasses import dataclass


@dataclass(slots=True)
class Scored:
    index: int
    """The place of this item or row in the request."""
    id: object
    """The item's id as the caller gave it, or None if the model has no item column."""
    score: float
    predictions: dict[str, float]
    """By task."""


@dataclass(slots=True)
class Slot:
    index: int
    """The place of this item among the request's candidates."""
    id: object
    propensity: float
    """The chance that this slot showed this item, given the earlier slots. Log it."""


@dataclass
class Reply:
    version: int
    """The model version that answered."""
    ignored: list[str]
    """The keys in the request that this version does not read."""


@dataclass
class Ranking(Reply):
    items: list[Scored]
    """The best first. Ties keep the request's order."""


@dataclass
class Predictions(Reply):
    rows: list[Scored]
    """In the request's order."""


@dataclass
class Recommendation(Reply):
    items: list[Slot]
    """In the order to show them."""


@dataclass
class VersionStatus:
    version: int
    state: str
    """START, LOADING, AVAILABLE, UNLOADING or END."""
    error: str
    """Why the version did not load, or empty."""
