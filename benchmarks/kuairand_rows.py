"""The rows of a KuaiRand config as arrays, so that other libraries can train on them.

The features, history, labels, spaces and split follow the config, by the rules of docs/logs.md.
"""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

MIN_COUNT = 5
PADDING, UNKNOWN = -1, 0


def arrays_of(config: dict, data: Path) -> dict[str, np.ndarray]:
    """Keys are `KIND:NAME` and `split`. A label is NaN outside its task's space."""
    features = {
        name: {"type": feature} if isinstance(feature, str) else feature
        for group in config["features"].values()
        for name, feature in group.items()
    }
    rows = _read(config, features, data)
    split = _split(rows["day"], **config["data"]["split"])
    arrays = {"split": split}
    for name, feature in features.items():
        if feature["type"] == "number":
            values = rows[name].to_numpy(np.float32, na_value=np.nan)
        elif feature["type"] == "tags":
            values = _tags(rows[name], feature["separator"], split == "train")
        else:
            values = _codes(rows[name], split == "train")
        arrays[f"{feature['type']}:{name}"] = values
    for name, task in config["tasks"].items():
        arrays[f"{task.get('kind', 'binary')}:{name}"] = rows[name].to_numpy(np.float32)
    for key in config["history"]["rates"]:
        columns = [key] if isinstance(key, str) else key
        rates = _history(rows, columns, list(config["tasks"]), config["history"]["smoothing"])
        arrays |= {f"number:{'+'.join(columns)}:{name}": rates[name] for name in rates}
    return arrays


def _read(config: dict, features: dict, data: Path) -> pd.DataFrame:
    columns = {"day": f"({config['data']['time']})::DATE", "user_id": "user_id"}
    columns |= {name: feature.get("sql", name) for name, feature in features.items()}
    columns |= {
        name: f"CASE WHEN {task.get('space', 'true')} THEN ({task['label']})::DOUBLE END"
        for name, task in config["tasks"].items()
    }
    selected = ", ".join(f'{sql} AS "{name}"' for name, sql in columns.items())
    joins = " ".join(
        f"LEFT JOIN read_csv('{data / table['path']}') AS {name} USING ({table['key']})"
        for name, table in config["data"]["tables"].items()
    )
    logs = data / config["data"]["logs"]
    return duckdb.sql(f"SELECT {selected} FROM read_csv('{logs}') {joins} ORDER BY ALL").df()


def _split(days: pd.Series, validation_days: int, test_days: int) -> np.ndarray:
    age = (days.max() - days).dt.days
    held_out = [age < test_days, age < test_days + validation_days]
    return np.select(held_out, ["test", "validation"], "train")


def _codes(values: pd.Series, is_training: np.ndarray) -> np.ndarray:
    """From 1 for the values that are common in training, a missing one included."""
    codes, _ = pd.factorize(values, use_na_sentinel=False)
    is_known = np.bincount(codes[is_training], minlength=codes.max() + 1) >= MIN_COUNT
    return np.where(is_known, is_known.cumsum(), UNKNOWN)[codes]


def _tags(texts: pd.Series, separator: str, is_training: np.ndarray) -> np.ndarray:
    tags = texts.str.split(separator, expand=True).to_numpy()
    codes = _codes(pd.Series(tags.ravel()), np.repeat(is_training, tags.shape[1]))
    return np.where(pd.isna(tags), PADDING, codes.reshape(tags.shape))


def _history(rows: pd.DataFrame, key: list[str], tasks: list[str], smoothing: float) -> dict:
    """The key's rows per day and its smoothed mean of each label, over earlier days alone."""
    keys = rows.groupby(key, dropna=False).ngroup().to_numpy()
    days, _ = pd.factorize(rows["day"], sort=True)

    def earlier(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the sum over its own key and over all keys."""
        daily = np.zeros((keys.max() + 1, days.max() + 2))
        np.add.at(daily, (keys, days + 1), values)
        totals = daily.cumsum(axis=1)
        return totals[keys, days], totals.sum(axis=0)[days]

    seen, _ = earlier(np.ones(len(rows)))
    rates = {"rows": np.where(seen > 0, seen / np.maximum(days, 1), np.nan)}
    for task in tasks:
        count, all_count = earlier(rows[task].notna().to_numpy())
        total, all_total = earlier(rows[task].fillna(0).to_numpy())
        prior = all_total / np.maximum(all_count, 1)
        rates[task] = np.where(count > 0, (total + smoothing * prior) / (count + smoothing), np.nan)
    return {name: values.astype(np.float32) for name, values in rates.items()}
