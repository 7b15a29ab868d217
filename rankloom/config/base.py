"""What every section of the config shares."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

# Tasks and tables appear in score formulas, tensor names and file names.
Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=100)]
Text = Annotated[str, StringConstraints(min_length=1, strip_whitespace=True)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
_UNITS = {"m": 1, "h": 60, "d": 1440}


def minutes_in(duration: str) -> int:
    return int(duration[:-1]) * _UNITS[duration[-1]]


def _is_duration(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,5}[mhd]", text):
        raise ValueError(f"expected a whole number and m, h or d, such as 30m or 2d, got {text!r}")
    return text


Duration = Annotated[str, AfterValidator(_is_duration)]


class Section(BaseModel):
    """An immutable part of the config that refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def as_list(value: object) -> object:
    """Lets the YAML give one name where a list of names is expected."""
    return [value] if isinstance(value, str) else value
