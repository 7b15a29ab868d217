"""Whether each value belongs to the request, and so is worked on once, or to each item."""

from rankloom.config.inputs import RECENT_ITEMS, lookup_keys, rate_names
from rankloom.config.root import Config
from rankloom.errors import InputError
from rankloom.rows.schema import RowSchema
from rankloom.rows.sources import input_sources


def find_groups(config: Config, schema: RowSchema) -> dict[str, str]:
    """ "user", "context" or "item" for every feature, key and history feature."""
    data = config.data
    groups = {name: g for g in ("user", "context", "item") for name in getattr(config.features, g)}
    origins = {name: schema.table_of(source) for name, source in input_sources(config).items()}

    def of_key(key: list[str]) -> str:
        found = {groups[column] for column in key}
        return next(group for group in ("item", "context", "user") if group in found)

    for column in lookup_keys(config):
        if column in groups:
            continue
        # A key that is not a feature goes with its own table, or else with what it looks up.
        tables = {name for name, table in data.tables.items() if table.key == [column]}
        provided = [groups[n] for n, table in origins.items() if table in tables and n in groups]
        if table := origins[column]:
            provided = [groups.get(key, "item") for key in data.tables[table].key]
        is_request = column == data.user or (provided and "item" not in provided)
        groups[column] = "user" if is_request else "item"
    for name, table in origins.items():
        if table and groups[name] != "item" and of_key(data.tables[table].key) == "item":
            raise InputError(
                f"features: {name!r} comes from the table {table!r}, whose key differs from item "
                "to item. List it under item."
            )
    for key in config.history.rates:
        groups |= dict.fromkeys(rate_names(config, key), of_key(key))
    return groups | {RECENT_ITEMS: "user"}
