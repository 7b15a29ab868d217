"""What was learned of each feature from the training rows: vocabularies, quantiles and scales."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rankloom.models.features.rules import Rules
from rankloom.models.features.types import type_named


@dataclass(frozen=True)
class Encoding:
    rules: Rules
    keys: np.ndarray
    """The key of every token in any vocabulary."""
    rows: np.ndarray
    """The table row of each key."""

    def rows_in(self, old: "Encoding", rescaled: Collection[str] = ()) -> np.ndarray:
        """For each row of the table, the row that meant the same under `old`, or -1.

        The numbers named in `rescaled` have other units than they had.
        """
        source = np.full(self.rules.layout.table_rows, -1)
        _, here, there = np.intersect1d(self.keys, old.keys, return_indices=True)
        source[self.rows[here]] = old.rows[there]
        known = {slot.name for slot in old.rules.layout.slots}
        for slot in (slot for slot in self.rules.layout.slots if slot.name in known):
            kind, first = type_named(slot.kind), old.rules.layout.slot(slot.name).first_row
            places = kind.matching_rows(slot, self.rules, old.rules, slot.name in rescaled)
            source[slot.first_row : slot.first_row + len(places)] = first + places
        return source
