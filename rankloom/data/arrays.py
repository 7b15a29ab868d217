"""Arrow columns as the arrays that a model takes: "" and NaN stand for missing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def distinct_texts(values: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct strings, and for each row the place of its own among them."""
    encoded = pc.dictionary_encode(values.fill_null("")).combine_chunks()
    return encoded.dictionary.to_numpy(zero_copy_only=False), encoded.indices.to_numpy()


def as_array(values: pa.ChunkedArray, length: int | None = None) -> np.ndarray:
    """`length` is the size of a vector, which rows with no value cannot tell."""
    if pa.types.is_string(values.type):
        texts, places = distinct_texts(values)
        return texts[places]
    if pa.types.is_list(values.type):
        vectors = np.full([len(values), length or 0], np.nan, np.float32)
        vectors[values.is_valid().to_numpy()] = (
            pc.list_flatten(values).to_numpy().reshape(-1, length)
        )
        return vectors
    return values.to_numpy()


def coarse_codes(values: pa.ChunkedArray, buckets: int = 64) -> np.ndarray:
    """A small integer for each distinct text, or for each quantile of a number."""
    if pa.types.is_string(values.type):
        return distinct_texts(values)[1]
    numbers = values.to_numpy()
    known = np.sort(numbers[~np.isnan(numbers)])
    edges = known[np.arange(min(buckets, len(known))) * len(known) // min(buckets, len(known) or 1)]
    # Both sides, so that a value which fills a quantile, such as 0, has a code to itself.
    codes = np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")
    return np.where(np.isnan(numbers), 0, codes + 1)
