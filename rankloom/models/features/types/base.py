"""What a feature type has to say about itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, get_args

import numpy as np

from rankloom.config.features import Feature, ValueType
from rankloom.errors import InputError
from rankloom.models.deferred import tf
from rankloom.models.features.layout import Slot
from rankloom.models.features.rules import Rules, Scale, TokenRules

if TYPE_CHECKING:
    from rankloom.models.features.embedding import Embedding
    from rankloom.models.features.encoder import Encoder


class Observed(NamedTuple):
    """What the training rows showed of one feature."""

    sample: Callable[[], np.ndarray]
    """Gives its values in some of the rows. A missing one is NaN or ""."""
    vocabulary: np.ndarray
    """The keys of its common tokens, the commonest first."""
    longest: int
    """The most tokens that one row had."""


class Fitted(NamedTuple):
    """The room that a feature takes, and what it has learned. All of it is stored."""

    id_columns: int = 0
    """How many rows of the embedding table each of its values points to."""
    dense_columns: int = 0
    """How many numbers each of its values gives the model directly."""
    rows: int = 0
    """How many rows of the table it owns. In training its first one stands in at random."""
    parameters: Sequence[float] = ()
    """Numbers of its own, which `encode` finds in `encoder.rules.parameters[slot.name]`."""
    scale: Scale | None = None
    tokens: TokenRules | None = None
    vocabulary: np.ndarray | None = None
    """The keys of the tokens that get its rows, from the second row on."""
    attends_to: str | None = None
    """The item feature whose rows it shares, and from whose value the model attends to it."""


class TokenPlaces(NamedTuple):
    """The tokens in some texts."""

    owner: str
    """The feature whose vocabulary they count toward."""
    tokens: tf.Tensor
    text: np.ndarray
    """The number of the text that each token is in."""
    place: np.ndarray


class FeatureType:
    """Takes a feature from raw values to the vectors that a model reads.

    A subclass needs `reads`, `fit` and `encode`; docs/extending.md has an example. The features
    step and the export run the same `encode`, so it may use TensorFlow ops only.

    Attributes:
        reads: How its column is read from the logs, and described to callers: "number", "vector",
            or as text, "id" (one value, in the form that ids are matched in), "tags" or "sequence".
        has_tokens: Whether `tokens` is called, to count a vocabulary.
        column_order: Features are laid out in this order, which stored weights depend on.
    """

    reads: ValueType
    has_tokens = False
    column_order = 5

    def __init_subclass__(cls) -> None:
        if getattr(cls, "reads", None) not in (valid := get_args(ValueType)):
            raise InputError(f"{cls.__name__}.reads must be one of: {', '.join(valid)}.")

    @property
    def is_text(self) -> bool:
        return self.reads not in ("number", "vector")

    @property
    def is_scalar(self) -> bool:
        """Whether a value is one text or one number, which checks can count and compare."""
        return self.reads != "vector"

    def tokens(self, name: str, feature: Feature, texts: tf.Tensor) -> TokenPlaces:
        raise NotImplementedError

    def fit(self, feature: Feature, observed: Observed) -> Fitted:
        """Learns from the training rows, afresh in each run, and says what room it needs."""
        raise NotImplementedError

    def encode(
        self, encoder: Encoder, slots: Sequence[Slot], values: Sequence[tf.Tensor]
    ) -> tuple[tf.Tensor | None, tf.Tensor | None]:
        """Encodes several features of this type at once.

        Args:
            slots: Where each feature sits. Its table rows start at `slot.first_row`.
            values: Each one's raw values: [N] text or float32, or [N, length] for a vector. A
                missing value is "" or NaN.

        Returns:
            Table rows as int32 [N, Σ id_columns], and finite float32 [N, Σ dense_columns]. None
            stands for no columns.
        """
        raise NotImplementedError

    @staticmethod
    def embed(
        embedding: Embedding, ids: tf.Tensor, slots: Sequence[Slot], training: bool
    ) -> list[tf.Tensor]:
        """Vectors [N, fields, dim] for adjacent slots. By default, one for each id column."""
        return [embedding.slot_vectors(ids, slots, training)[1]]

    def fields(self, slot: Slot) -> int:
        """How many vectors `embed` gives for the slot."""
        return slot.id_columns

    def matching_rows(self, slot: Slot, new: Rules, old: Rules, is_rescaled: bool) -> np.ndarray:
        """For a warm start: where each of the slot's leading rows was among its old ones.

        By default each row keeps its place, and any further ones start anew. Rows of a vocabulary
        are matched by token, and need not be given. `is_rescaled` says that the feature had other
        units before.
        """
        return np.arange(min(slot.rows, old.layout.slot(slot.name).rows))
