"""What an encoded row needs, to be put back into its list."""

from pathlib import Path

import numpy as np

from rankloom.data.hashing import quick_row_hash
from rankloom.data.parts import read_part
from rankloom.data.tensors import Tensors


def list_tensors(ingest: Path, part: str) -> Tensors:
    rows = read_part(part, ingest, columns=["_list", "_position", "_dwell"])
    dwell = rows["_dwell"].to_numpy() if "_dwell" in rows.column_names else np.zeros(len(rows))
    return {
        "lists": quick_row_hash(rows.select(["_list"])).to_numpy().view(np.int64),
        "positions": rows["_position"].to_numpy(),
        "dwell": np.where(np.isfinite(dwell) & (dwell > 0), dwell, 0).astype(np.float32),
    }
