"""The values that a model is given for each row: its features, and the keys of its lookups."""

from rankloom.config.base import minutes_in
from rankloom.config.data import DAY
from rankloom.config.features import Feature
from rankloom.config.root import Config

RECENT_ITEMS = "history:recent_items"
ITEM_SEPARATOR = "\x1e"


def lookup_keys(config: Config, only_bundled: bool = False) -> list[str]:
    data, history = config.data, config.history
    tables = [table for table in data.tables.values() if table.bundle or not only_bundled]
    keys = [column for table in tables for column in table.key]
    keys += [column for key in history.rates for column in key]
    if history.recent_items and data.user:
        keys.append(data.user)
    return list(dict.fromkeys(keys))


def row_inputs(config: Config) -> dict[str, Feature]:
    """What is read or derived from the log and its tables. A key counts as an id."""
    features = config.features.by_name
    keys = {key: Feature(type="id") for key in lookup_keys(config) if key not in features}
    crosses = config.features.crosses
    return {name: feature for name, feature in features.items() if name not in crosses} | keys


def recent_task(config: Config) -> str:
    """The one whose positive label makes an item recent."""
    return config.history.recent_task or next(iter(config.tasks))


def half_lives(config: Config) -> list[str]:
    """The longest first. A version of format 1 has none: its history never faded."""
    given, period = config.history.half_lives, minutes_in(config.data.period)
    if given is None:
        short = f"{2 * int(config.data.period[:-1])}{config.data.period[-1]}"
        given = [short, f"{min(max(48 * period // DAY, 2), 14)}d"]
    return sorted(given, key=minutes_in, reverse=True)


def rate_names(config: Config, key: list[str]) -> list[str]:
    """One key's history features: by half-life, its rows per day and each task's rate; its ages."""
    lives = half_lives(config)
    suffixes = ["", *(f"@{half_life}" for half_life in lives[1:])]
    names = [name + suffix for suffix in suffixes for name in ("_rows", *config.tasks)]
    names += ["_since_first", "_since_last"] if lives else []
    return [f"history:{'+'.join(key)}:{name}" for name in names]


def history_features(config: Config) -> dict[str, Feature]:
    history = config.history
    number = Feature(type="number")
    features = {name: number for key in history.rates for name in rate_names(config, key)}
    if history.recent_items and config.data.item:
        features[RECENT_ITEMS] = Feature(
            type="sequence",
            of=[config.data.item],
            length=history.recent_items,
            separator=ITEM_SEPARATOR,
        )
    return features


def model_features(config: Config) -> dict[str, Feature]:
    return config.features.by_name | history_features(config)


def internal_inputs(config: Config) -> dict[str, Feature]:
    """What the export's `internal` signature takes: every feature but crosses, and no keys."""
    crosses = config.features.crosses
    return {name: f for name, f in model_features(config).items() if name not in crosses}
