"""How many of some rows' ids a model's vocabularies do not hold."""

import numpy as np
import pyarrow as pa

from rankloom.config.root import Config
from rankloom.models.features.encoder import Encoder
from rankloom.models.features.layout import PADDING_ROW
from rankloom.models.features.types import type_of
from rankloom.rows.encode import encode_columns

SAMPLE_ROWS = 20_000


def unknown_shares(config: Config, encoder: Encoder, rows: pa.Table) -> dict[str, float]:
    """For each feature with a vocabulary, the share of its given ids that are not in it.

    `rows` have their crosses.
    """
    step = -(-len(rows) // SAMPLE_ROWS)
    rows, shares = rows.take(np.arange(0, len(rows), step)), {}
    for name, feature in config.features.by_name.items():
        if type_of(feature).has_tokens and not feature.hash_buckets:
            given = rows.select([name]).drop_null()
            ids = encode_columns(encoder, given, [name]).ids.numpy() if len(given) else np.zeros(0)
            if len(ids := ids[ids != PADDING_ROW]):
                shares[name] = float(np.mean(ids == encoder.layout.slot(name).first_row))
    return shares
