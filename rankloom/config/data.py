"""The `data` section: where the logs are, how to read them and how to split them."""

import codecs
import datetime
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from rankloom.config.base import Fraction, Identifier, Section, Text, as_list

Names = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
FileFormat = Literal["csv", "jsonl", "parquet", "tfrecord"]
ColumnType = Literal["integer", "number", "date", "time", "text"]


class Read(Section):
    """How to read a set of files. The defaults suit most."""

    format: FileFormat | None = None
    """Taken from each file's name when not given."""
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """Found from the file when not given."""
    columns: list[Text] | None = None
    """Column names, for files with no header."""
    skip_rows: NonNegativeInt | None = None
    """Lines above the header. Found from the file when not given."""
    missing: list[str] = []
    """Cells that mean "no value", beside the empty cell."""
    encoding: str = "utf-8"
    """Of text files, by Python's name for it."""
    decimal: Literal[".", ","] = "."
    """The decimal mark."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"{encoding!r} is not a known encoding") from None


class Table(Section):
    """A side table, joined to every row of the log."""

    path: Annotated[Names, Field(min_length=1)]
    """Files, folders or globs."""
    key: Annotated[Names, Field(min_length=1)]
    """Its key column or columns, which the log or an earlier table has too."""
    time: Text | None = None
    """SQL for when a row came into force. Each log row gets the latest one at its own time."""
    bundle: bool = True
    """Whether the export carries the table. If not, callers supply its columns."""
    read: Read = Read()


class Split(Section):
    """Which rows are held out: named files, else the last days, else a stable hash."""

    validation_days: PositiveInt = 1
    """With data.time: the days before the test days."""
    test_days: PositiveInt = 1
    """With data.time: the last days that have rows."""
    validation_fraction: Annotated[Fraction, Field(gt=0)] = 0.1
    """Without data.time: the share of rows."""
    test_fraction: Annotated[Fraction, Field(gt=0)] = 0.1
    """Without data.time: the share of rows."""
    by: Names = []
    """Columns to hash, in place of the whole row. Rows that agree on them stay together."""
    validation: Text | None = None
    """A glob of validation files."""
    test: Text | None = None
    """A glob of test files."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation_fraction + self.test_fraction >= 1:
            raise ValueError("validation_fraction and test_fraction leave no training rows")
        return self


class Data(Section):
    logs: Annotated[Names, Field(min_length=1)]
    """Globs or folders, relative to --data or else to the config file."""
    read: Read = Read()
    types: dict[Text, ColumnType] = {}
    """The type that SQL sees for a column. By default, the narrowest that holds every value."""
    time: Text | None = None
    """SQL for the row's time: a date, a timestamp, or a number since the epoch."""
    user: Text | None = None
    """The user's id column. Needed for GAUC, and for intervals clustered by user."""
    item: Text | None = None
    """The item's id column."""
    request: Text | None = None
    """The column that names the rows which competed. Default: lists.id, else each user's day."""
    tables: dict[Identifier, Table] = {}
    where: Text | None = None
    """SQL: only rows for which it is true are used."""
    weight: Text | None = None
    """SQL for the row's weight in training."""
    drop_duplicates_by: Names = []
    """Of the rows that agree on these columns, the first is kept."""
    split: Split = Split()
    window_days: PositiveInt | None = None
    """How many days to use, ending on --date or else on the newest day."""
    exclude_days: list[datetime.date] = []
    """Days left out of every split and of history."""

    @model_validator(mode="after")
    def _days_need_time(self) -> Self:
        split, default = self.split, Split()
        by_days = (split.validation_days, split.test_days)
        needs_time = {
            "window_days": self.window_days,
            "exclude_days": self.exclude_days,
            "a split by days": by_days != (default.validation_days, default.test_days),
            "a table with a time": any(table.time for table in self.tables.values()),
        }
        for setting, is_used in needs_time.items():
            if is_used and not self.time:
                raise ValueError(f"{setting} needs data.time")
        return self
