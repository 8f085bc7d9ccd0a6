"""Pieces of BigQuery SQL, each on one line so that a user's line numbers hold."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from tabflow_assets.core.partitions import PartitionKey, consecutive_ranges
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType, Schema, find_column
from tabflow_assets.core.table import Table
from tabflow_assets.sql.lexer import tokenize
from tabflow_assets.sql.quoting import quote_name, quote_type

STORED_ROW = "_tabflow_row"
"""The alias of a stored row in a `fill` or a `convert`."""
Conversion = Callable[[str, Column], str]
"""Gives the SQL for a value of the column's type, from the SQL for its text."""


def column_list(schema: Schema) -> str:
    return ", ".join(quote_name(column.name) for column in schema)


def date_literal(day: PartitionKey) -> str:
    return f"DATE '{day.value.isoformat()}'"


def day_of_row(table: Table) -> str:
    """Where the table has the alias `t`. An unpartitioned table's one day is NULL."""
    return (
        f"t.{quote_name(table.partitioning.column)}" if table.partitioning else "CAST(NULL AS DATE)"
    )


def on_days(table: Table, days: Iterable[PartitionKey]) -> str:
    """A condition made of constants, which is what lets BigQuery prune partitions."""
    if not table.partitioning:
        return "TRUE"
    column = quote_name(table.partitioning.column)
    ranges = consecutive_ranges(days)
    tests = [f"{column} BETWEEN {date_literal(r.first)} AND {date_literal(r.last)}" for r in ranges]
    return f"({' OR '.join(tests) or 'FALSE'})"


def on_every_day(table: Table) -> str:
    """Said so that a table that requires a partition filter accepts it."""
    return (
        f"{quote_name(table.partitioning.column)} >= DATE '0001-01-01'"
        if table.partitioning
        else "TRUE"
    )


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
