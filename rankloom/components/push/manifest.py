"""What a version says about itself. Later releases must be able to read every format version."""

import datetime
import json
from typing import Any, Self

from pydantic import ValidationError

from rankloom.components.evaluate.verdict import Verdict
from rankloom.components.ingest.summary import IngestSummary
from rankloom.components.keys import Keys
from rankloom.components.run import Record
from rankloom.config.root import Config
from rankloom.errors import InputError

FORMAT_VERSION = 1
EXTRAS = "assets.extra"
STATE = f"{EXTRAS}/state"
"""The train step's folder: the judged weights, the optimiser's state and the encoding."""
JUDGED = f"{EXTRAS}/judged"
"""The SavedModel from before the final pass, if there was one."""


class Manifest(Record):
    file_name = f"{EXTRAS}/manifest.json"

    format_version: int = FORMAT_VERSION
    rankloom_version: str
    name: str
    version: int
    created: datetime.datetime
    config: Config
    data: IngestSummary
    """The data window: rows by split and day."""
    verdict: Verdict
    """Metrics and checks."""
    warm_started_from: int | None
    keys: Keys

    @classmethod
    def parse(cls, content: bytes, source: str) -> Self:
        try:
            stored: dict[str, Any] = json.loads(content)
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{source} has format version {stored['format_version']}, and this Rankloom "
                    f"reads up to {FORMAT_VERSION}. Upgrade it."
                )
            found = cls.model_validate(stored)
            return found.model_copy(update={"keys": found.keys.renewed(found.config, found.data)})
        except (json.JSONDecodeError, KeyError, ValidationError) as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"{source} is damaged ({reason}). Roll it back or remove it."
            ) from None
