"""The types that SQL sees. A column's type is chosen from all of its values, not a sample."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from rankloom.config.data import ColumnType
from rankloom.data.sql import query
from rankloom.data.values import NULL_WORDS, refuse

_ISO_DAY = r"\d{4}-\d\d-\d\d"
_SQL_TYPES = {"integer": "BIGINT", "number": "DOUBLE", "date": "DATE", "time": "TIMESTAMPTZ"}
_TYPE_OF_VALUE = rf"""CASE
    WHEN try_cast(x AS BIGINT)::VARCHAR = x THEN 'integer'
    WHEN regexp_full_match(x, '-?0\d+|-?\d{{19,}}') THEN 'text'
    WHEN try_cast(x AS DOUBLE) IS NOT NULL AND NOT contains(x, '_') THEN 'number'
    WHEN regexp_matches(x, '^{_ISO_DAY}') AND try_cast(x AS TIMESTAMPTZ) IS NOT NULL
        THEN if(length(x) = 10, 'date', 'time')
    ELSE 'text' END"""


class TypeExample(BaseModel, frozen=True):
    """That a column holds values of a type, and one of them."""

    type: ColumnType
    example: str


def find_types(values: pa.ChunkedArray) -> list[TypeExample]:
    found = query(
        f"SELECT {_TYPE_OF_VALUE} AS type, left(min(x), 60) AS example FROM cells "
        f"WHERE x NOT IN {NULL_WORDS} GROUP BY ALL ORDER BY ALL",
        cells=pa.table({"x": pc.unique(values)}),
    )
    return [TypeExample(**row) for row in found.to_pylist()]


def widest(types: Iterable[ColumnType]) -> ColumnType:
    found = set(types)
    if found <= {"integer", "number"}:
        return "number" if "number" in found else "integer"
    if found <= {"date", "time"}:
        return "time" if "time" in found else "date"
    return "text"


def as_trained(trained: ColumnType, seen: Iterable[ColumnType]) -> ColumnType:
    """The type for new rows: training's, widened only where SQL still means the same."""
    widened = widest([trained, *seen])
    return trained if widened == "text" else widened


def cast_text(x: str, column_type: ColumnType, name: str) -> str:
    """SQL that gives text its type, and refuses what DuckDB would round or guess at."""
    if column_type == "text":
        return x
    fits = {"integer": f"try_cast({x} AS DOUBLE) % 1 = 0", "number": "true"}
    fit = fits.get(column_type, f"regexp_matches({x}, '^{_ISO_DAY}')")
    wrong = refuse(name, x, f"is not of type {column_type}. See data.types.")
    cast = f"""CASE WHEN {x} IS NULL OR {x} IN {NULL_WORDS} THEN NULL ELSE
        coalesce(if({fit}, try_cast({x} AS {_SQL_TYPES[column_type]}), NULL), {wrong}) END"""
    return f"({cast})::TIMESTAMP" if column_type == "time" else cast


def as_timestamp(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """UTC times from dates, times, ISO text, YYYYMMDD, or seconds to nanoseconds since 1970."""
    stored = values.type
    if pa.types.is_temporal(stored):
        sql = "x::TIMESTAMP"
    elif pa.types.is_string(stored):
        problem = "is not an ISO time. Give the format, as in strptime(column, '%d/%m/%Y %H:%M')."
        sql = f"""CASE WHEN x IS NULL OR x IN {NULL_WORDS} THEN NULL
            WHEN regexp_matches(x, '^{_ISO_DAY}') THEN x::TIMESTAMPTZ::TIMESTAMP
            ELSE {refuse("time", "x", problem)} END"""
    else:
        problem = "is too small for seconds since 1970. For day numbers use DATE '2020-01-01' + "
        sql = f"""CASE WHEN x BETWEEN 19700101 AND 29991231
                THEN make_date(x::INT // 10000, x::INT // 100 % 100, x::INT % 100)::TIMESTAMP
            WHEN x < 1e8 THEN {refuse("time", "x", problem + "column::INT.")}
            ELSE make_timestamp((x::DOUBLE * CASE WHEN x < 1e11 THEN 1e6 WHEN x < 1e14 THEN 1e3
                WHEN x < 1e17 THEN 1 ELSE 1e-3 END)::BIGINT) END"""
    return query(f"SELECT {sql} FROM cells", cells=pa.table({"x": values}))[0]
