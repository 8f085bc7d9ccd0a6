"""Pieces of BigQuery SQL, each on one line so that a user's line numbers hold."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from tabflow_assets.core.partitions import (
    FIRST_KEY,
    KeyRange,
    PartitionKey,
    Period,
    Periodic,
    consecutive_ranges,
)
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType, Schema, find_column
from tabflow_assets.core.table import Table
from tabflow_assets.sql.lexer import tokenize
from tabflow_assets.sql.quoting import quote_name, quote_type

_DATE_PARTS = {Period.WEEK: "ISOWEEK", Period.MONTH: "MONTH"}
STORED_ROW = "_tabflow_row"
"""The alias of a stored row in a `fill` or a `convert`."""
Conversion = Callable[[str, Column], str]
"""Gives the SQL for a value of the column's type, from the SQL for its text."""


def column_list(schema: Schema) -> str:
    return ", ".join(quote_name(column.name) for column in schema)


def date_literal(day: PartitionKey) -> str:
    return f"DATE '{day.value.isoformat()}'"


def first_day_of(day: str, every: Period) -> str:
    """The first day of the day, week or month in which a DATE lies."""
    return day if every is Period.DAY else f"DATE_TRUNC({day}, {_DATE_PARTS[every]})"


def last_day_of(day: str, every: Period) -> str:
    return day if every is Period.DAY else f"LAST_DAY({day}, {_DATE_PARTS[every]})"


def date_of(value: str, partitioning: Periodic) -> str:
    """The DATE of a value of the partition column."""
    return value if partitioning.type is ColumnType.DATE else f"DATE({value})"


def key_of(value: str, partitioning: Periodic) -> str:
    """The DATE that names the partition of a value of the partition column."""
    return first_day_of(date_of(value, partitioning), partitioning.every)


def day_of_row(table: Table, alias: str = "t") -> str:
    """The DATE that names a row's partition. An unpartitioned table's one day is NULL."""
    if not table.partitioning:
        return "CAST(NULL AS DATE)"
    return key_of(f"{alias}.{quote_name(table.partitioning.column)}", table.partitioning)


def start_literal(day: PartitionKey, partitioning: Periodic) -> str:
    """The least value that the partition column has in that partition."""
    if partitioning.type is ColumnType.DATE:
        return date_literal(day)
    return f"{partitioning.type} '{day.value.isoformat()} 00:00:00'"


def lies_in(value: str, keys: KeyRange, partitioning: Periodic) -> str:
    """Whether a value of the partition column lies in these partitions."""
    days = keys.within(partitioning.every).days
    first = start_literal(days.first, partitioning)
    if partitioning.type is ColumnType.DATE:
        return f"{value} BETWEEN {first} AND {date_literal(days.last)}"
    return f"{value} BETWEEN {first} AND {partitioning.type} '{days.last} 23:59:59.999999'"


def on_days(table: Table, days: Iterable[PartitionKey]) -> str:
    """A condition made of constants, which is what lets BigQuery prune partitions."""
    if not (partitioning := table.partitioning):
        return "TRUE"
    column = quote_name(partitioning.column)
    ranges = consecutive_ranges(day.within(partitioning.every) for day in days)
    return f"({' OR '.join(lies_in(column, keys, partitioning) for keys in ranges) or 'FALSE'})"


def on_every_day(table: Table) -> str:
    """Said so that a table that requires a partition filter accepts it."""
    if not (partitioning := table.partitioning):
        return "TRUE"
    return f"{quote_name(partitioning.column)} >= {start_literal(FIRST_KEY, partitioning)}"


def no_rows(schema: Schema) -> str:
    return f"(SELECT {select_list(schema, ())} LIMIT 0)"


def select_list(
    wanted: Schema,
    stored: Schema,
    from_text: Conversion | None = None,
    given: dict[str, str] | None = None,
) -> str:
    """The wanted columns out of the stored ones, by name at every depth; NULL where absent.

    `given` holds the SQL for columns that come from elsewhere.
    """
    values = {name.lower(): value for name, value in (given or {}).items()}
    return ", ".join(
        f"{values.get(column.name.lower()) or _field('', column, stored, from_text, 0)} "
        f"AS {quote_name(column.name)}"
        for column in wanted
    )


def _field(
    parent: str, wanted: Column, stored: Schema, from_text: Conversion | None, depth: int
) -> str:
    if (found := find_column(stored, wanted.name)) is None:
        return f"CAST(NULL AS {quote_type(wanted)})"
    value = parent + quote_name(found.name)
    if quote_type(found) == quote_type(wanted) or found.repeated != wanted.repeated:
        return value
    if not wanted.repeated:
        return _converted(value, wanted, found, from_text, depth)
    item, place = f"_item{depth}", f"_place{depth}"
    element = _converted(item, wanted, found, from_text, depth + 1)
    if element == item:
        return value
    elements = f"UNNEST({value}) AS {item} WITH OFFSET AS {place}"
    return f"ARRAY(SELECT {element} FROM {elements} ORDER BY {place})"


def _converted(
    value: str, wanted: Column, found: Column, from_text: Conversion | None, depth: int
) -> str:
    if wanted.fields and found.fields:
        fields = ", ".join(
            f"{_field(f'{value}.', field, found.fields, from_text, depth)} "
            f"AS {quote_name(field.name)}"
            for field in wanted.fields
        )
        return f"IF({value} IS NULL, NULL, STRUCT({fields}))"
    return from_text(value, wanted) if from_text else value


def relaxed(schema: Schema, as_text: Iterable[ColumnType] = ()) -> Schema:
    """The same columns with nothing REQUIRED or described, and these types as STRING."""
    textual = frozenset(as_text)

    def plain(column: Column) -> Column:
        mode = ColumnMode.REPEATED if column.repeated else ColumnMode.NULLABLE
        if column.type in textual:
            return Column(column.name, ColumnType.STRING, mode)
        fields = relaxed(column.fields, textual)
        return replace(column, mode=mode, fields=fields, description="", policy_tags=())

    return tuple(map(plain, schema))


def columns_read(expression: str, stored: Schema) -> list[Column]:
    """The stored columns that a `fill` or a `convert` may read."""
    names = {token.name.lower() for token in tokenize(expression) if token.name}
    return [column for column in stored if STORED_ROW in names or column.name.lower() in names]
