"""Learns the encoding from the training rows: token counts from all, quantiles from a sample."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from rankloom.config.features import Feature
from rankloom.config.inputs import model_features
from rankloom.config.root import Config
from rankloom.data.arrays import as_array, distinct_texts
from rankloom.data.sql import file_connection, scan
from rankloom.errors import InputError
from rankloom.models.extensions import TYPES, is_added
from rankloom.models.features.encoder import Encoder
from rankloom.models.features.encoding import Encoding
from rankloom.models.features.layout import PADDING_ROW, Layout, Slot
from rankloom.models.features.rules import Rules
from rankloom.models.features.tokens import salt_of, token_keys
from rankloom.models.features.types import Fitted, Observed, type_of
from rankloom.rows.unknown import unknown_shares

_COUNTS = pa.schema(
    {"feature": pa.int32(), "key": pa.int64(), "rows": pa.int64(), "place": pa.int64()}
)


def count_tokens(config: Config, rows: pa.Table) -> pa.Table:
    """How many rows hold each token, and at what place in its list."""
    features = config.features.by_name
    tables = [_COUNTS.empty_table()]
    for name, feature in features.items():
        if not type_of(feature).has_tokens:
            continue
        texts, text_of_row = distinct_texts(rows[name])
        found = type_of(feature).tokens(name, feature, tf.constant(texts, tf.string))
        keys = token_keys(found.tokens, salt_of(found.owner)).numpy()
        number = np.full(len(keys), list(features).index(found.owner), np.int32)
        counts = np.bincount(text_of_row)[found.text]
        tables.append(pa.table([number, keys, counts, found.place], schema=_COUNTS))
    return pa.concat_tables(tables)


def fit_encoding(
    config: Config, counts: Iterable[Path], sample: pa.Table, groups: Mapping[str, str]
) -> Encoding:
    features, nothing = model_features(config), np.zeros(0, np.int64)
    vocabularies, lengths = _vocabularies(config.features.by_name, counts)
    fitted: dict[str, Fitted] = {}
    slots: dict[str, Slot] = {}
    next_row, keys, rows = PADDING_ROW + 1, [nothing], [nothing]
    for name, feature in sorted(features.items(), key=lambda pair: type_of(pair[1]).column_order):
        values = functools.partial(as_array, sample[name], feature.length)
        observed = Observed(values, vocabularies.get(name, nothing), lengths.get(name, 1))
        own = fitted[name] = type_of(feature).fit(feature, observed)
        shared = slots[own.attends_to] if own.attends_to else None
        slots[name] = Slot(
            name=name,
            group=groups[name],
            kind=feature.type,
            id_columns=own.id_columns,
            dense_columns=own.dense_columns,
            first_row=shared.first_row if shared else next_row,
            rows=shared.rows if shared else own.rows,
            length=feature.length,
            attends_to=own.attends_to,
        )
        if own.vocabulary is not None:
            keys.append(own.vocabulary)
            rows.append(next_row + 1 + np.arange(len(own.vocabulary)))
        next_row += own.rows
    rules = Rules(
        layout=Layout(slots=tuple(slots.values())),
        scales={name: own.scale for name, own in fitted.items() if own.scale},
        tokens={name: own.tokens for name, own in fitted.items() if own.tokens},
        parameters={n: tuple(own.parameters) for n, own in fitted.items() if len(own.parameters)},
    )
    encoding = Encoding(rules, np.concatenate(keys), np.concatenate(rows))
    for slot in slots.values():
        if is_added(TYPES, slot.kind):
            _check_fits_slot(encoding, slot, as_array(sample[slot.name], slot.length))
    return encoding


def with_turnover(config: Config, encoding: Encoding, train: pa.Table, later: pa.Table) -> Encoding:
    """A model that always knows an item in training would not know what to do with a new one."""
    before, after = (unknown_shares(config, Encoder(encoding), rows) for rows in (train, later))
    new = {n: (x - before[n]) / (1 - before[n]) for n, x in after.items() if x > before.get(n, 1)}
    slots = [
        slot.model_copy(update={"turnover": round(new.get(slot.name, 0.0), 2)})
        for slot in encoding.rules.layout.slots
    ]
    rules = encoding.rules.model_copy(update={"layout": Layout(slots=tuple(slots))})
    return replace(encoding, rules=rules)


def _check_fits_slot(encoding: Encoding, slot: Slot, values: np.ndarray) -> None:
    """A type that strayed into another feature's rows would train without any error."""
    _, ids, dense = Encoder(encoding).encode({slot.name: tf.constant(values)})
    what = f"The type {slot.kind!r} encodes {slot.name!r}"
    found, fitted = (ids.shape[1:], dense.shape[1:]), ([slot.id_columns], [slot.dense_columns])
    if found != fitted:
        raise InputError(
            f"{what} as ids {ids.shape} and numbers {dense.shape}, but its `fit` asked for "
            f"{slot.id_columns} and {slot.dense_columns} columns."
        )
    own = np.extract(ids != PADDING_ROW, ids) - slot.first_row
    if ((own < 0) | (own >= slot.rows)).any():
        raise InputError(f"{what} outside its {slot.rows} rows, which start at `slot.first_row`.")


def _vocabularies(
    features: Mapping[str, Feature], counts: Iterable[Path]
) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Each feature's keys, the commonest first, and the most tokens that one of its rows had."""
    names, files = list(features), scan(counts)
    floors = [feature.min_count for feature in features.values()]
    with file_connection() as connection:
        found = connection.sql(
            f"""SELECT feature, key FROM {files} GROUP BY ALL
                HAVING sum(rows) >= {floors}[feature + 1] ORDER BY feature, sum(rows) DESC, key"""
        ).fetchnumpy()
        lengths = connection.sql(f"SELECT feature, max(place) + 1 FROM {files} GROUP BY ALL")
        seen_lengths = {names[number]: length for number, length in lengths.fetchall()}
    by_feature = np.split(found["key"], np.searchsorted(found["feature"], range(1, len(names))))
    vocabularies = {
        name: keys[: features[name].max_size]
        for name, keys in zip(names, by_feature, strict=True)
        if not features[name].hash_buckets
    }
    return vocabularies, seen_lengths
