"""Features derived in SQL, which the client computes from the caller's and the bundled columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from rankloom.errors import InputError
from rankloom.serving.client.rows import CallerRows
from rankloom.serving.client.values import sql_cells
from rankloom.serving.description import NULL_NUMBER, NULL_TEXT, Description, Input

Bundled = Mapping[str, Sequence[bytes]]
"""The outputs of `lookup`, one value per row."""


def sources(spec: Input) -> list[str]:
    """The raw columns that an input is made from."""
    if spec.sql is None:
        return [spec.column]
    from rankloom.data.sql import columns_of  # Most models never need DuckDB in the client.

    return sorted(columns_of(spec.sql))


def raw_columns(description: Description) -> set[str]:
    return {source for spec in description.inputs.values() for source in sources(spec)}


def takes_value(spec: Input, description: Description) -> bool:
    """Whether a value under a derived feature's name is its result, and not a raw column."""
    return spec.column.casefold() not in map(str.casefold, raw_columns(description))


def must_derive(rows: CallerRows, spec: Input, description: Description) -> bool:
    if spec.sql is None or (takes_value(spec, description) and rows.gives(spec.column)):
        return False
    needed = [source for source in sources(spec) if source.casefold() not in description.bundled]
    if not spec.required:
        return rows.columns.issuperset(needed) and not rows.columns.isdisjoint(sources(spec))
    for source in needed:
        if not rows.gives(source):
            raise InputError(f"{spec.column} is computed as {spec.sql}, but {rows.absence(source)}")
    return True


def lacks_bundled(rows: CallerRows, spec: Input, description: Description) -> bool:
    """Whether computing the feature needs a value that only the export has."""
    held = [s for s in sources(spec) if spec.sql and s.casefold() in description.bundled]
    return (
        bool(held)
        and must_derive(rows, spec, description)
        and any(None in cells(rows, source, description) for source in held)
    )


def cells(rows: CallerRows, column: str, description: Description) -> list[str | None]:
    return sql_cells(rows.read(column), column, description.rules_of(column))


def derive(
    rows: CallerRows, specs: Mapping[str, Input], description: Description, bundled: Bundled
) -> dict[str, list[Any]]:
    import pyarrow as pa

    from rankloom.data.derive import derive_features

    columns = {source for spec in specs.values() for source in sources(spec)}
    given = {column: cells(rows, column, description) for column in columns}
    arrays = {}
    for column, own in given.items():
        held = description.bundled.get(column.casefold())
        if held and bundled:
            own = [x or y.decode() or None for x, y in zip(own, bundled[held.output], strict=True)]
        arrays[column] = pa.array(own, pa.string())
    table = pa.table(arrays or {"row": pa.nulls(len(rows.rows))})
    expressions = {name: (spec.sql, spec.type) for name, spec in specs.items() if spec.sql}
    derived = derive_features(table, expressions, description.column_types)
    values = {}
    for name, spec in specs.items():
        results = derived[name].to_pylist()
        if not spec.required:
            # SQL such as coalesce makes a value of nothing, which would hide the bundled one.
            by_row = zip(results, *(given[source] for source in sources(spec)), strict=True)
            results = [_overriding(value, spec) if any(own) else None for value, *own in by_row]
        if spec.column in rows.columns and takes_value(spec, description):
            pairs = zip(rows.rows, results, strict=True)
            results = [row.get(spec.column, value) for row, value in pairs]
        values[name] = results
    return values


def _overriding(result: Any, spec: Input) -> Any:
    """A missing result, sent as it is, would ask for the bundled value."""
    if not spec.takes_null or (result not in (None, []) and result == result):
        return result
    return {"number": NULL_NUMBER, "vector": [NULL_NUMBER] * (spec.length or 0)}.get(
        spec.type, NULL_TEXT
    )
