"""What stands for "no value". Ingest, the client and the exported graph all ask here."""

import functools
import re
from decimal import Decimal
from typing import NamedTuple

NULL_TEXTS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
"""Missing where a number, a vector or a time is expected. As ids, they are ids."""

# With leading zeros it is a code, such as "007", and stands for itself alone.
_NUMBER = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]{1,3})?|inf)", re.IGNORECASE)
_WHOLE_SECOND = re.compile(r".*:[0-9]{2}")
_TRUTH = {"0": "(?i:false)", "1": "(?i:true)"}


class Markers(NamedTuple):
    """`read.missing`, however a file spells it: "-1" is also -1, -1.0 and "-1.00"."""

    pattern: str
    """Matches the whole of a trimmed cell, in Python and in RE2. Empty if there are no markers."""
    numbers: tuple[float, ...]


@functools.cache
def markers_of(missing: tuple[str, ...], decimal: str = ".") -> Markers:
    spellings, numbers = [], []
    for marker in filter(None, map(str.strip, missing)):
        spellings.append(
            escaped(marker) + (r"(?:\.0+)?" if _WHOLE_SECOND.fullmatch(marker) else "")
        )
        if _NUMBER.fullmatch(number := marker.replace(decimal, ".")):
            numbers.append(float(number))
            whole, _, fraction = f"{Decimal(number):f}".partition(".")
            if fraction := fraction.rstrip("0"):
                spellings.append(f"{whole}[.{decimal}]{fraction}0*")
            else:
                spellings += [f"{whole}(?:[.{decimal}]0+)?", _TRUTH.get(whole, whole)]
    return Markers("|".join(dict.fromkeys(spellings)), tuple(numbers))


def escaped(text: str) -> str:
    """`re.escape`, with only the escapes that RE2 has too."""
    return re.sub(r"[^\w\x80-\U0010ffff]", lambda found: f"\\x{ord(found[0]):02x}", text)
