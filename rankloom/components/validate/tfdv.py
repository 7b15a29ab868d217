"""TensorFlow Data Validation on samples: statistics, a schema, anomalies and drift."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import schema_pb2, statistics_pb2

from rankloom.internals import tfdv_statistics

MIN_VALUES = 200
_FIFTH = " (fifth)"


def compare_samples(
    train: pa.Table, test: pa.Table, folder: Path
) -> tuple[dict[str, float], dict[str, str]]:
    """Returns each column's drift and anomalies, and leaves TFDV's own files in the folder."""
    # A column that is nearly always empty may be absent from either sample by chance.
    names = [n for n in train.column_names if _is_present(train[n]).to_numpy().sum() >= MIN_VALUES]
    if not names:
        return {}, {}
    train, test = train.select(names), test.select(names)
    for name in names:
        if pa.types.is_floating(train[name].type):
            edges = np.nanquantile(
                np.append(train[name].to_numpy(), 0), [0.2, 0.4, 0.6, 0.8], method="lower"
            )
            train, test = (_with_fifths(table, name, edges) for table in (train, test))
    before, after = _statistics(train), _statistics(test)
    # With no domains in the schema, a new id is not an anomaly.
    schema = tfdv.infer_schema(before, infer_feature_shape=False, max_string_domain_size=0)
    for feature in schema.feature:
        feature.presence.min_fraction = 0  # A value may always be missing, though not all of them.
        # No distance is over 1, so TFDV measures drift and reports no anomaly for it.
        if feature.type == schema_pb2.BYTES:
            feature.drift_comparator.infinity_norm.threshold = 1
    found = tfdv.validate_statistics(after, schema, previous_statistics=before)
    tfdv.write_stats_text(before, str(folder / "train_statistics.pbtxt"))
    tfdv.write_stats_text(after, str(folder / "test_statistics.pbtxt"))
    tfdv.write_schema_text(schema, str(folder / "schema.pbtxt"))
    tfdv.write_anomalies_text(found, str(folder / "anomalies.pbtxt"))
    drift = {
        info.path.step[0].removesuffix(_FIFTH): measurement.value
        for info in found.drift_skew_info
        for measurement in info.drift_measurements
    }
    return drift, {name.strip("'"): info.description for name, info in found.anomaly_info.items()}


def _with_fifths(table: pa.Table, name: str, edges: np.ndarray) -> pa.Table:
    """TFDV's own histograms have equal widths, so one outlier would look like drift."""
    fifths = np.searchsorted(np.append(edges, np.inf), table[name].to_numpy())
    return table.append_column(name + _FIFTH, pa.array(fifths).cast(pa.string()))


def _statistics(table: pa.Table) -> statistics_pb2.DatasetFeatureStatisticsList:
    batch = pa.record_batch([_as_lists(column) for column in table], names=table.column_names)
    return tfdv_statistics(batch)


def _is_present(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_float = pa.types.is_floating(column.type)
    return pc.is_finite(column).fill_null(False) if is_float else column.is_valid()


def _as_lists(column: pa.ChunkedArray) -> pa.LargeListArray:
    """TFDV wants each cell as a list of one value, or null."""
    present = _is_present(column)
    values, is_present = column.filter(present).combine_chunks(), present.to_numpy()
    if pa.types.is_string(column.type):
        values = values.cast(pa.large_binary())
    offsets = np.append(0, np.cumsum(is_present))
    return pa.LargeListArray.from_arrays(offsets, values, mask=pa.array(~is_present))
