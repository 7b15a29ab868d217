"""The columns that steps add beside the model's inputs.

_file, _line, _hash       where a row came from, and a hash of all its cells
_time, _day               its time, and the number of its period
_user, _item, _request    the ids that the config names
_list, _position, _dwell, _propensity, _channel, _tags    from the `lists` section
sql:NAME                  a column that a label, a space or the weight reads
_slice:NAME               a column that metrics are sliced by
_weight, _label:TASK, _mask:TASK    from the sample_space step
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def is_shown(rows: pa.Table) -> np.ndarray:
    """False for a list's candidates that have no position."""
    if "_position" not in rows.column_names:
        return np.ones(len(rows), bool)
    return np.isfinite(rows["_position"].to_numpy())


def only_shown(rows: pa.Table) -> pa.Table:
    shown = is_shown(rows)
    return rows if shown.all() else rows.filter(shown)


def label_column(task: str) -> str:
    return f"_label:{task}"


def mask_column(task: str) -> str:
    return f"_mask:{task}"


def task_columns(tasks: Iterable[str]) -> list[str]:
    return [column(task) for task in tasks for column in (label_column, mask_column)]
