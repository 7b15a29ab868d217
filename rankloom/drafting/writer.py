"""A draft as short, commented YAML."""

import io
import re
import textwrap
from collections import defaultdict
from pathlib import PurePosixPath

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from rankloom.config.data import Read
from rankloom.data.sql import sql_name
from rankloom.drafting.draft import Draft
from rankloom.drafting.samples import Sample

_INLINE_ABOVE = 40
_HEADER = """# Drafted by `rankloom init` from a sample. Every line is a guess, so read it through.
# A feature must be known before the impression.
"""


def draft_yaml(name: str, draft: Draft, samples: list[Sample], read: Read) -> str:
    reading = read.model_dump(exclude_defaults=True)
    data = {
        "logs": samples[0].glob(samples),
        "read": _inline(reading),
        "time": draft.time and sql_name(draft.time),
        "user": draft.user,
        "item": draft.item,
        "tables": {
            _table_name(sample, number): _inline(
                {"path": _inline(sample.glob(samples)), "key": key, "read": dict(reading)}
            )
            for number, (sample, key) in enumerate(draft.tables, 1)
        },
    }
    features = {
        group: _inline(found)
        if len(found) > _INLINE_ABOVE
        else {n: _inline(f) for n, f in found.items()}
        for group, found in draft.features.items()
    }
    config = CommentedMap(
        _filled(
            {
                "name": name,
                "data": _filled(data),
                "features": _filled(features),
                "history": _filled({"rates": _inline(draft.history)}),
                "tasks": {task: _inline(settings) for task, settings in draft.tasks.items()},
            }
        )
    )
    split = (
        "The last day tests and the one before validates."
        if draft.time
        else "With no time, rows are split by hash."
    )
    comments = {
        "data": split,
        "history": "Each task's label rate over earlier days, by these keys.",
        "tasks": "A task is trained and judged within its space. The first one is the score.",
    }
    for key in comments.keys() & config.keys():
        config.yaml_set_comment_before_after_key(key, before=comments[key])
    yaml, text = YAML(), io.StringIO()
    yaml.width = 100
    yaml.dump(config, text)
    return _HEADER + re.sub(r" +\n", "\n", text.getvalue()) + _left_out(draft)


def _filled(settings: dict) -> dict:
    return {key: value for key, value in settings.items() if value}


def _inline(value: object) -> object:
    if not isinstance(value, dict | list):
        return value
    node = (
        CommentedSeq(value)
        if isinstance(value, list)
        else CommentedMap({k: v for k, v in value.items() if v != {}})
    )
    node.fa.set_flow_style()
    return node


def _table_name(sample: Sample, number: int) -> str:
    word = re.match(r"[A-Za-z]*", PurePosixPath(sample.files[0].url).name)
    return f"{word[0] if word and word[0] else 'table'}_{number}"


def _left_out(draft: Draft) -> str:
    by_reason = defaultdict(list)
    for column, reason in draft.left_out.items():
        by_reason[reason].append(column)
    lines = ["# Left out:"] if by_reason else []
    for reason, columns in by_reason.items():
        text = " ".join(f"{', '.join(columns)}: {reason}.".split())
        lines += textwrap.wrap(text, 100, initial_indent="# - ", subsequent_indent="#   ")
    return "".join(f"{line}\n" for line in lines)
