"""The fitted encoding on disk."""

from pathlib import Path

import numpy as np

from rankloom.models.features.encoding import Encoding
from rankloom.models.features.rules import Rules


def save_encoding(encoding: Encoding, folder: Path) -> None:
    (folder / "encoding.json").write_text(encoding.rules.model_dump_json(), encoding="utf-8")
    np.savez(folder / "vocabulary.npz", keys=encoding.keys, rows=encoding.rows)


def load_encoding(folder: Path) -> Encoding:
    with np.load(folder / "vocabulary.npz") as vocabulary:
        rules = Rules.model_validate_json((folder / "encoding.json").read_bytes())
        return Encoding(rules, vocabulary["keys"], vocabulary["rows"])
