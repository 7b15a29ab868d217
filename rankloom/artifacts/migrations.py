"""Opens what an earlier release stored.

A change to a stored record, or a renamed config key, raises FORMAT_VERSION and adds a function to
the record's entry in MIGRATIONS. A stricter config rule needs neither: see `stored_section`.
"""

import contextlib
import json
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from rankloom.config.inputs import row_inputs
from rankloom.config.loading import section_in
from rankloom.config.root import Config
from rankloom.errors import NewerFormatError
from rankloom.serving.names import input_names

FORMAT_VERSION = 2
Stored = dict[str, Any]
Array = TypeVar("Array")
SectionT = TypeVar("SectionT", bound=BaseModel)


def _manifest_to_2(manifest: Stored) -> Stored:
    """Format 1 had no ledger and no checksums, and judged every task on the test split."""
    manifest["config"]["history"]["half_lives"] = []  # Nor did its history fade.
    for group in ("user", "context", "item"):
        for feature in manifest["config"]["features"][group].values():
            if feature["min_count"] == 5:  # Then the default, which every type of feature stored.
                del feature["min_count"]
    model = manifest["config"]["model"]
    del model["hrl"]["update_step"]
    if model["type"] != "hrl_rec":  # Its defaults have changed, which is nothing to a ranker.
        model["hrl"] = {}
    for task in manifest["config"]["tasks"].values():
        task["matures_after"] = f"{task['matures_after']}d"
    data, config = manifest["data"], stored_section(Config, manifest["config"])
    judged_days = {task: list(data["days"]["test"]) for task in config.tasks}
    # It also named the inputs by their order in the config, and callers use those names.
    names = input_names(n for n, feature in row_inputs(config).items() if feature.serve_as is None)
    return _verdict_to_2(manifest) | {
        "run_key": manifest["keys"]["run"],
        "architecture": "",
        "data": data | {"judged_days": judged_days},
        "has_checksums": False,
        "input_names": {column: name for column, name in names.items() if name != column},
    }


def _verdict_to_2(holder: Stored) -> Stored:
    if not (verdict := holder.get("verdict")):
        return holder
    sliced = (tasks for column in verdict.get("slices", {}).values() for tasks in column.values())
    for tasks in (verdict["metrics"], *sliced):
        for metrics in tasks.values():
            metrics["lift"] = metrics.pop("lead", None)
    verdict["lists"] = verdict.get("lists") or None
    for mix in verdict["lists"]["mixes"].values() if verdict["lists"] else ():
        mix |= {f"{what}_per_list": mix.pop(f"{what}_a_list") for what in ("items", "tags")}
    return holder


MIGRATIONS: dict[str, dict[int, Callable[[Stored], Stored]]] = {
    "Manifest": {2: _manifest_to_2},
    "RunRecord": {2: _verdict_to_2},
}
"""By record, and by the format that each leads to. New fields with defaults need none."""


def migrated(content: bytes, record: str, source: str, newest: int = FORMAT_VERSION) -> Stored:
    """The record with the newest format's fields. Raises ValueError if it is no record at all."""
    try:
        stored = json.loads(content)
        if (version := stored["format_version"]) > newest:
            raise NewerFormatError(
                f"{source} has format version {version}, and this Rankloom reads up to "
                f"{newest}. Upgrade it."
            )
        for target, migrate in sorted(MIGRATIONS.get(record, {}).items()):
            stored = migrate(stored) if version < target else stored
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"no {error}") from None
    return stored


def named_by_position(arrays: Mapping[str, Array], names: Sequence[str]) -> dict[str, Array]:
    """Format 1 stored weights unnamed, in the order in which Keras lists a model's.

    A test holds every model type to that order. Empty if the model has other weights.
    """
    if len(arrays) != len(names):
        return {}
    return {name: arrays[f"arr_{number}"] for number, name in enumerate(names)}


def stored_section(section: type[SectionT], stored: Stored) -> SectionT:
    """Settings that were valid when a model was trained still describe it, whatever today's rules.

    What those rules refuse is taken as it stands, and a key that is gone is dropped.
    """
    with contextlib.suppress(ValidationError):
        return section.model_validate(stored)
    fields = section.model_fields.items()
    return section.model_construct(
        **{name: _stored_value(f.annotation, stored[name]) for name, f in fields if name in stored}
    )


def _stored_value(annotation: Any, value: Any) -> Any:
    inner = section_in(annotation)
    if inner and isinstance(value, dict):
        if typing.get_origin(annotation) is dict:
            return {name: stored_section(inner, entry) for name, entry in value.items()}
        return stored_section(inner, value)
    with contextlib.suppress(ValidationError):
        return TypeAdapter(annotation).validate_python(value)
    return value
