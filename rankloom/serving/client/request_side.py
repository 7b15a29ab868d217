"""User and context columns that a caller sends inside the items."""

from collections.abc import Iterator

from rankloom.config.features import plain_id
from rankloom.errors import InputError
from rankloom.serving.client.derived import sources, takes_value
from rankloom.serving.client.rows import CallerRows, Row
from rankloom.serving.client.values import sql_cells, to_array
from rankloom.serving.description import Description, Input


def from_items(items: CallerRows, description: Description) -> Row:
    """The model reads one value of these for the whole request, so the items must agree."""
    found = {}
    for spec in description.inputs.values():
        for column in _columns(spec, items, description) if spec.side == "request" else ():
            if column not in items.own:
                continue
            values = items.read(column)
            if column in items.shared:
                values.append(items.shared[column])
            if not _agree(values, column, spec, description):
                raise InputError(
                    f"{column!r} is not the same in all the items, the user and the context, but "
                    f"the model reads one {spec.column!r} for the whole request. Use `predict`, "
                    f"or list {spec.column!r} under features.item."
                )
            found[column] = values[0]
    return found


def _columns(spec: Input, items: CallerRows, description: Description) -> Iterator[str]:
    """What the input's value will come from."""
    if spec.sql and spec.column in items.columns and takes_value(spec, description):
        yield spec.column
        return
    for source in sources(spec):
        yield source
        held = description.bundled.get(source.casefold())
        if spec.sql and held and items.shared.get(source) is None:
            yield from (description.inputs[key].column for key in held.keys)


def _agree(values: list[object], column: str, spec: Input, description: Description) -> bool:
    """As the model would read them: 7 and "7" agree, as do None and NaN."""
    if spec.sql and (column != spec.column or not takes_value(spec, description)):
        cells = sql_cells(values, column, description.rules_of(column))
        read = [text and plain_id(text) for text in cells]
    else:
        read = to_array(values, spec).tolist()
    return len(set(map(repr, read))) == 1
