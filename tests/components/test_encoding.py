import numpy as np
import pyarrow as pa
import pytest

from rankloom.components.features.fitting import count_tokens, fit_encoding
from rankloom.config.loading import parse_config
from rankloom.data.parts import write_part
from rankloom.models.features.encoder import Encoder
from rankloom.models.features.rules import Scale
from rankloom.rows.encode import encode_rows
from rankloom.training.selection import thin_negatives
from tests import logs


def fitted(folder, features, **columns):
    config = parse_config({**logs.SETTINGS, "features": {"item": features}})
    write_part(folder / "counts.parquet", count_tokens(config, table(**columns)))
    groups = dict.fromkeys(features, "item")
    return fit_encoding(config, [folder / "counts.parquet"], table(**columns), groups)


def table(**columns):
    return pa.table(
        {n: pa.array(x, pa.float32() if n == "x" else pa.string()) for n, x in columns.items()}
    )


def ids(encoding, **columns):
    return encode_rows(Encoder(encoding), table(**columns))["item_ids"].tolist()


def test_rare_and_new_ids_share_the_unknown_row(tmp_path):
    floor = {"type": "id", "min_count": 2}
    encoding = fitted(tmp_path, {"a": floor, "b": floor}, a=[*"xxxyyz"], b=[*"yyyyyy"])
    assert ids(encoding, a=["x", "y", "z", "new", None], b=[*"xyyyy"]) == [
        [2, 4],
        [3, 5],
        [1, 5],
        [1, 5],
        [1, 5],
    ]


def test_hashed_ids_stay_in_their_rows(tmp_path):
    encoding = fitted(tmp_path, {"a": {"type": "id", "hash_buckets": 3}}, a=["x"])
    assert set(np.ravel(ids(encoding, a=list(map(str, range(99)))))) == {2, 3, 4}


def test_tags_are_split_trimmed_and_padded(tmp_path):
    encoding = fitted(tmp_path, {"a": {"type": "tags", "min_count": 1}}, a=["x,y", "x", None])
    assert ids(encoding, a=["y, x", "", "new", "x,x,y"]) == [[3, 2], [0, 0], [1, 0], [2, 2]]


def test_numbers_get_a_bucket_and_a_finite_value(tmp_path):
    encoding = fitted(tmp_path, {"x": {"type": "number", "buckets": 4}}, x=range(101))
    encoded = encode_rows(Encoder(encoding), table(x=[None, -np.inf, 10, 50, 84, np.inf]))
    assert encoded["item_ids"].ravel().tolist() == [1, 2, 2, 4, 5, 5]
    largest = np.arcsinh(1e6)
    expected = [0, -largest, np.arcsinh(-40 / 34), 0, np.arcsinh(1), largest]
    np.testing.assert_allclose(encoded["item_dense"].ravel(), expected, rtol=1e-5)


def test_a_common_value_does_not_use_up_the_buckets():
    scale = Scale.fit(np.append(np.zeros(9000), np.arange(1, 1001)), buckets=10)
    assert len(scale.boundaries) == 9


def test_rows_are_matched_by_token_when_vocabularies_change(tmp_path):
    features = {"a": {"type": "id", "min_count": 1}, "x": {"type": "number"}}
    old = fitted(tmp_path, features, a=[*"pppqqr"], x=[1, 1, 1, 5, 5, 5])
    new = fitted(tmp_path, features, a=[*"sssrrp"], x=[1, 1, 2, 5, 5, 9])
    probe = {"a": ["p", "r", "never", "r"], "x": [1, 2, 9, None]}
    source = new.rows_in(old)
    assert source[ids(new, **probe)].tolist() == ids(old, **probe)
    assert source[ids(new, a=["s"], x=[1])[0][0]] == -1


def test_thinned_negatives_keep_the_weighted_rate():
    labels = (np.random.default_rng(0).random((50_000, 2)) < [0.05, 0.01]).astype(np.float32)
    config = parse_config(logs.SETTINGS, ["training.keep_negatives=0.1"])
    tensors = {"labels": labels, "weights": np.ones(50_000, np.float32)}
    kept = thin_negatives(tensors, config, np.random.default_rng(1))
    assert len(kept["labels"]) < 8000
    assert kept["labels"].sum(0).tolist() == labels.sum(0).tolist()
    assert np.average(kept["labels"], 0, kept["weights"]) == pytest.approx(labels.mean(0), rel=0.04)
