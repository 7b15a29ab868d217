"""`type: cross`."""

from rankloom.models.features.types.id import Id


class Cross(Id):
    """Several ids as one. It has no column: its parts' texts are joined, and it is then an id."""
