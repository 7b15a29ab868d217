"""The `features` and `history` sections: what the model reads."""

import re
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from rankloom.config.base import Duration, Section, Text
from rankloom.config.data import Names

MAX_LENGTH = 1000
_OF_TOKENS = ("min_count", "max_size", "hash_buckets")
FEATURE_TYPES: dict[str, tuple[str, ...]] = {
    "id": (*_OF_TOKENS, "serve_as"),
    "number": ("buckets", "serve_as"),
    "tags": (*_OF_TOKENS, "separator", "length"),
    "sequence": (*_OF_TOKENS, "separator", "length", "of"),
    "vector": ("length",),
    "cross": (*_OF_TOKENS, "of"),
}
"""The settings that each takes. All else about it is in `models/features/types/TYPE.py`."""
ValueType = Literal["id", "number", "tags", "sequence", "vector"]
"""What logs hold and callers send. Every feature type reads one of these."""

if TYPE_CHECKING:
    FeatureTypeName = str
else:
    FeatureTypeName = Literal[*FEATURE_TYPES]

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
_BOOLEANS = {"true": "1", "false": "0"}


def plain_id(text: str) -> str:
    """An id's one spelling, as ingest reads it: "7.0" is "7", and "true" is "1"."""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else _BOOLEANS.get(text.lower(), text)


class Feature(Section):
    type: FeatureTypeName
    sql: Text | None = None
    """SQL that derives the value. Without it, the column of the feature's name is read."""
    min_count: PositiveInt = 2
    """A token seen fewer times in training is treated as unknown."""
    max_size: PositiveInt = 20_000_000
    """The vocabulary keeps at most this many of the commonest tokens."""
    hash_buckets: PositiveInt | None = None
    """Hash tokens into this many rows, in place of a vocabulary."""
    buckets: Annotated[int, Field(ge=1, le=1024)] = 32
    """How many quantile buckets of a number are embedded."""
    separator: Annotated[str, Field(min_length=1)] = ","
    """What stands between the tags or ids in the column's text."""
    length: Annotated[int, Field(ge=1, le=MAX_LENGTH)] | None = None
    """The most tags (the first are kept) or ids (the last are kept), or a vector's size."""
    of: Names = []
    """The id features that a cross combines, or the one whose ids a sequence holds."""
    serve_as: str | None = None
    """Makes the feature training-only: the export always uses this value."""

    @field_validator("serve_as", mode="before")
    @classmethod
    def _as_in_the_logs(cls, value: object) -> object:
        return plain_id(str(value).strip()) if isinstance(value, str | int | float) else value

    @model_validator(mode="after")
    def _settings_fit_type(self) -> Self:
        for setting, field in Feature.model_fields.items():
            applies = setting in ("type", "sql", *FEATURE_TYPES[self.type])
            if not applies and getattr(self, setting) != field.default:
                raise ValueError(f"{setting} does not apply to a feature of type {self.type}")
        if self.type == "cross" and (len(self.of) < 2 or self.sql):
            raise ValueError("a cross needs `of`, with two or more id features, and takes no sql")
        if self.type == "sequence" and len(self.of) != 1:
            raise ValueError("a sequence needs `of`: the item id feature whose ids it holds")
        if self.type == "vector" and self.length is None:
            raise ValueError("a vector needs `length`")
        if self.type == "number" and self.serve_as is not None:
            float(self.serve_as)
        return self


def _expand_shorthand(value: object) -> object:
    return {"type": value} if isinstance(value, str) else value


FeatureEntry = Annotated[
    Feature, BeforeValidator(_expand_shorthand, json_schema_input_type=Feature | FeatureTypeName)
]


class Features(Section):
    user: dict[Text, FeatureEntry] = {}
    context: dict[Text, FeatureEntry] = {}
    item: dict[Text, FeatureEntry] = {}
    allow_leaks: Names = []
    """Features that nearly decide a label, yet are known before the impression."""

    @property
    def by_name(self) -> dict[str, Feature]:
        return self.user | self.context | self.item

    @property
    def crosses(self) -> dict[str, list[str]]:
        """The features that have no column, but are joined from others: by name, their parts."""
        return {name: f.of for name, f in self.by_name.items() if f.type == "cross"}


class History(Section):
    """Features computed from the labels of earlier periods."""

    rates: list[Annotated[Names, Field(min_length=1)]] = []
    """Keys, each a column or a list of them, to give rows per day, label rates and ages."""
    half_lives: Annotated[list[Duration], Field(min_length=1, max_length=4)] | None = None
    """Ages at which a row counts half. Default: two periods, and 48 periods within 2d to 14d."""
    smoothing: PositiveFloat = 10.0
    """How many rows at the overall rate are added to each key's own."""
    recent_items: Annotated[int, Field(ge=0, le=MAX_LENGTH)] = 0
    """How many of the user's last items the model attends to."""
    recent_task: str | None = None
    """An item counts as recent if this task's label was positive. Default: the first task."""
    current_visit: bool = False
    """Callers send the user's items since the export's history ends, and training sees them too."""
