"""Guesses each column's role from its name and its values."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.data.sql import blaming, query
from rankloom.data.types import as_timestamp
from rankloom.drafting import names
from rankloom.drafting.draft import Draft
from rankloom.drafting.outcomes import guess_tasks, outcome_reason
from rankloom.drafting.samples import Sample
from rankloom.errors import InputError

MIN_DAYS = 4
MAX_CODES = 20
"""Whole numbers with no more values than this are taken for codes."""


def guess(log: Sample, others: list[Sample]) -> Draft:
    columns, draft = log.table.column_names, Draft()
    draft.user = names.identifier_of(columns, names.USER_WORDS)
    draft.item = names.identifier_of(columns, names.ITEM_WORDS)
    _guess_time(log, draft)
    labels = guess_tasks(log, draft)
    for name in columns:
        if name not in (*draft.left_out, *labels, draft.time):
            reason = (
                outcome_reason(log, name, labels) if name not in (draft.user, draft.item) else None
            )
            _add_feature(draft, log, name, _group_in_log(log, name, draft), reason)
    for sample in others:
        _add_table(draft, log, sample)
    if draft.time:
        creator = names.identifier_of(draft.features["item"], names.CREATOR_WORDS)
        draft.history = [key for key in (draft.user, draft.item, creator) if key]
        # With its history beside it, a user's own embedding mostly overfits.
        draft.features["user"].pop(draft.user or "", None)
    if not any(draft.features.values()):
        raise InputError("No column of the logs looks like a feature.")
    return draft


def _guess_time(log: Sample, draft: Draft) -> None:
    days = {}
    for name, column_type in log.types.items():
        if column_type in ("date", "time") or names.mentions(name, names.TIME_WORDS):
            values = log.table[name]
            with contextlib.suppress(InputError), blaming(name):
                is_number = column_type in ("integer", "number")
                times = as_timestamp(_numbers_exactly(values) if is_number else values)
                if not times.null_count:
                    days[name] = pc.count_distinct(times.cast(pa.date32())).as_py()
            if name not in days and column_type == "text" and log.distinct(name) > 7:
                draft.left_out[name] = "a time in an unknown format: set data.time with strptime"

    def preference(name: str) -> tuple[int, int]:
        places = [n for n, word in enumerate(names.TIME_WORDS) if word in names.words(name)]
        return len(names.words(name)), min(places, default=len(names.TIME_WORDS))

    usable = [name for name, count in days.items() if count >= MIN_DAYS]
    draft.time = min(usable, key=preference, default=None)
    reason = "a time" if draft.time else f"a time, with under {MIN_DAYS} days in the sample"
    draft.left_out |= {name: reason for name in days if name != draft.time}


def _numbers_exactly(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return query("SELECT try_cast(x AS DOUBLE) FROM cells", cells=pa.table({"x": values}))[0]


def _group_in_log(log: Sample, name: str, draft: Draft) -> str:
    for group, key in (("user", draft.user), ("item", draft.item)):
        if key and (name == key or _depends_only_on(log, name, key)):
            return group
    if names.mentions(name, names.ITEM_WORDS + names.CREATOR_WORDS + names.TAG_WORDS):
        return "item"
    return "user" if names.mentions(name, names.USER_WORDS[:-1]) else "context"


def _depends_only_on(log: Sample, name: str, key: str) -> bool:
    share = query(
        """SELECT avg((n = 1)::INT) FROM (SELECT count(DISTINCT x) AS n FROM cells
           GROUP BY key HAVING count(x) > 2)""",
        cells=pa.table({"key": log.table[key], "x": log.table[name]}),
    )[0][0].as_py()
    return bool(share and share > 0.9)


def _add_feature(draft: Draft, sample: Sample, name: str, group: str, reason: str | None) -> None:
    is_key = name in (draft.user, draft.item)
    feature = "id" if is_key else _feature_of(sample, name)
    reason = reason or (None if is_key else _why_useless(sample, name, feature))
    if reason:
        draft.left_out[name] = reason
    else:
        is_position = isinstance(feature, dict) and "serve_as" in feature
        draft.features["context" if is_position else group][name] = feature


def _feature_of(sample: Sample, name: str) -> object:
    values, column_type = sample.table[name], sample.types[name]
    if names.mentions(name, names.TAG_WORDS):
        separator = max(",|; ", key=lambda s: pc.sum(pc.match_substring(values, s)).as_py() or 0)
        return {"type": "tags", "separator": separator}
    if names.is_position(name) and column_type == "integer" and sample.distinct(name):
        return {"type": "id", "serve_as": int(np.nanmin(sample.numbers(name).to_numpy()))}
    if names.is_id(name) or names.mentions(name, names.CATEGORY_WORDS):
        return "id"
    has_many = column_type == "integer" and sample.distinct(name) > MAX_CODES
    return "number" if column_type == "number" or has_many else "id"


def _why_useless(sample: Sample, name: str, feature: object) -> str | None:
    values, distinct = sample.table[name], sample.distinct(name)
    if distinct + bool(values.null_count) < 2:
        return "one value throughout"
    if names.is_id(name) and names.mentions(name, names.ROW_WORDS):
        return "names a row or a request"
    is_nearly_unique = feature == "id" and distinct > 0.3 * len(values)
    if is_nearly_unique and not names.mentions(name, names.CREATOR_WORDS):
        return "too many different values to learn from"
    return None


def _add_table(draft: Draft, log: Sample, sample: Sample) -> None:
    in_log = {name.casefold(): name for name in log.table.column_names}
    keys = [
        n
        for n in sample.table.column_names
        if n.casefold() in in_log and sample.distinct(n) == len(sample.table)
    ]
    if not keys:
        draft.left_out[sample.files[0].url] = "a file with no key to join it by"
        return
    key = in_log[keys[0].casefold()]
    group = "user" if key == draft.user or key in draft.features["user"] else "item"
    taken = {name.casefold() for table, _ in draft.tables for name in table.table.column_names}
    draft.tables.append((sample, key))
    for features in draft.features.values():
        if key in features:
            features[key] = "id"
    for name in sample.table.column_names:
        if name.casefold() in taken and name.casefold() not in in_log:
            for features in draft.features.values():
                features.pop(name, None)
            draft.left_out[name] = "in two tables"
        elif name.casefold() not in in_log:
            is_total = group == "item" and names.mentions(name, names.OUTCOME_WORDS)
            reason = "a total of outcomes, which may cover the test days" if is_total else None
            _add_feature(draft, sample, name, group, reason)
