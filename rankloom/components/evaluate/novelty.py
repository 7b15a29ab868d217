"""What is new in the judged rows: users and items, and ids that the model does not know."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloom.config.root import Config
from rankloom.data.parts import list_parts
from rankloom.data.sql import file_connection, scan
from rankloom.models.features.encoder import Encoder
from rankloom.models.features.layout import PADDING_ROW
from rankloom.models.features.types import type_of
from rankloom.rows.encode import encode_columns
from rankloom.rows.held_out import HeldOut
from rankloom.rows.log_rows import with_crosses

SAMPLE_ROWS = 50_000


def find_newcomers(rows: HeldOut, ingest: Path) -> dict[str, np.ndarray]:
    """Which rows have an item, or a user, that no training row has."""
    training, found = scan(ingest / part for part in list_parts(ingest, ["train"])), {}
    with file_connection() as connection:
        for name, key in {"new items": "_item", "new users": "_user"}.items():
            if key in rows.columns.column_names:
                connection.register("asked", pa.table({key: pc.unique(rows.columns[key])}))
                sql = f"SELECT {key} FROM asked ANTI JOIN {training} USING ({key})"
                new = connection.sql(sql).to_arrow_table()[0].combine_chunks().drop_null()
                found[name] = pc.is_in(rows.columns[key], new).to_numpy()
    return found


def unknown_shares(config: Config, encoder: Encoder, rows: pa.Table) -> dict[str, float]:
    """For each feature with a vocabulary, the share of its given ids that are not in it."""
    step = -(-len(rows) // SAMPLE_ROWS)
    rows, shares = with_crosses(config, rows.take(np.arange(0, len(rows), step))), {}
    for name, feature in config.features.by_name.items():
        if type_of(feature).has_tokens and not feature.hash_buckets:
            given = rows.select([name]).drop_null()
            ids = encode_columns(encoder, given, [name]).ids.numpy() if len(given) else np.zeros(0)
            if len(ids := ids[ids != PADDING_ROW]):
                shares[name] = float(np.mean(ids == encoder.layout.slot(name).first_row))
    return shares
