"""The rows of a KuaiRand config as arrays, so that other libraries can train on them.

The features, history, labels, spaces and split follow the config, by the rules of docs/logs.md.
"""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

MIN_COUNT, HALF_LIVES = 2, (2, 14)
"""The defaults. Half-lives are in days."""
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
            values = _tags(rows[name], feature.get("separator", ","), split == "train")
        else:
            values = _codes(rows[name], split == "train")
        arrays[f"{feature['type']}:{name}"] = values
    for name, task in config["tasks"].items():
        arrays[f"{task.get('kind', 'binary')}:{name}"] = rows[name].to_numpy(np.float32)
    for key in config.get("history", {}).get("rates", []):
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
    """From earlier days alone: the key's rows per day and its smoothed mean of each label, at each
    half-life, and the days since it was first and last seen."""
    keys = rows.groupby(key, dropna=False).ngroup().to_numpy()
    days, distinct = pd.factorize(rows["day"], sort=True)
    ages = np.arange(len(distinct))[:, None] - np.arange(len(distinct))

    def by_day(values: np.ndarray) -> np.ndarray:
        daily = np.zeros((keys.max() + 1, len(distinct)))
        np.add.at(daily, (keys, days), values)
        return daily

    def earlier(values: np.ndarray, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the decayed sum over its own key and over all keys."""
        totals = by_day(values) @ left.T
        return totals[keys, days], totals.sum(axis=0)[days]

    ones = np.ones(len(rows))
    seen = pd.DataFrame(np.where((by_day(ones)[keys] > 0) & (ages[days] > 0), ages[days], np.nan))
    first, last = seen.max(axis=1).to_numpy(), seen.min(axis=1).to_numpy()
    found = {"since_first": np.where(first == days, max(HALF_LIVES), first), "since_last": last}
    for half_life in HALF_LIVES:
        left = (ages > 0) * 0.5 ** ((ages - 1) / half_life)
        count, _ = earlier(ones, left)
        found[f"rows@{half_life}"] = count / np.where(count > 0, left.sum(axis=1)[days], np.nan)
        for task in tasks:
            count, all_count = earlier(rows[task].notna().to_numpy(), left)
            total, all_total = earlier(rows[task].fillna(0).to_numpy(), left)
            rates = (total + smoothing * all_total / np.maximum(all_count, 1)) / (count + smoothing)
            found[f"{task}@{half_life}"] = np.where(count > 0, rates, np.nan)
    return {name: values.astype(np.float32) for name, values in found.items()}
