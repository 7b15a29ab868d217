"""Checks that the shown rows make lists."""

from pathlib import Path

from rankloom.artifacts.run import Run
from rankloom.data.parts import list_parts
from rankloom.data.sql import file_connection, scan
from rankloom.errors import InputError


def check_lists(run: Run, ingest: Path) -> None:
    lists = run.config.lists
    assert lists is not None
    shown = scan(ingest / part for part in list_parts(ingest))
    rules = {f"lists.id: {lists.id!r} is empty": "_list IS NULL"}
    if lists.propensity:
        message = f"lists.propensity: {lists.propensity!r} is not above 0 and at most 1"
        rules[message] = "NOT isnan(_propensity) AND NOT (_propensity > 0 AND _propensity <= 1)"

    with file_connection() as connection:

        def first_rows(condition: str, *values: object) -> list[str]:
            sql = f"SELECT _file, _line FROM {shown} WHERE {condition} ORDER BY ALL LIMIT 2"
            found = connection.execute(sql, values).fetchall()
            return [f"{file}, row {line:,}" for file, line in found]

        for message, condition in rules.items():
            if places := first_rows(condition):
                raise InputError(f"{message} for the shown item in {places[0]}.")
        repeats = connection.sql(
            f"SELECT _list, _position FROM {shown} GROUP BY ALL HAVING count(*) > 1 "
            "ORDER BY ALL LIMIT 1"
        ).fetchall()
        for name, position in repeats:
            places = first_rows("_list = ? AND _position = ?::FLOAT", name, position)
            raise InputError(
                f"lists.position: {lists.id} {name!r} has {lists.position} {position:g} "
                f"twice, in {' and '.join(places)}. If rows are logged twice, set "
                f"data.drop_duplicates_by; otherwise lists.id must name one list."
            )
