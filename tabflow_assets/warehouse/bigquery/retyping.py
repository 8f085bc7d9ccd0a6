"""Gives a query's result the declared types of its table, as an INSERT of literals would.

BigQuery fills a RECORD by position, whatever its fields are called. It would type literals itself,
but we select from the query, and a subquery's columns have settled types: `NULL` and `[]` are of
INT64, '2026-01-01' is a STRING and 1.5 a FLOAT64.
"""

from tabflow_assets.core.errors import (
    DataError,
)
from tabflow_assets.core.schema import (
    NUMBER_TYPES,
    Column,
    ColumnType,
    Schema,
    find_column,
)
from tabflow_assets.sql.quoting import quote_name, quote_type

_FROM_LITERALS = {
    ColumnType.STRING: {
        ColumnType.DATE,
        ColumnType.DATETIME,
        ColumnType.TIME,
        ColumnType.TIMESTAMP,
    },
    ColumnType.FLOAT64: {ColumnType.NUMERIC, ColumnType.BIGNUMERIC},
}


def retyped_columns(declared: Schema, result: Schema) -> dict[str, str]:
    """The SQL for each declared column, out of a result with these columns."""
    return {
        column.name: _retyped(quote_name(column.name), found, column)
        for column in declared
        if (found := find_column(result, column.name))
    }


def _retyped(value: str, given: Column, wanted: Column, depth: int = 0) -> str:
    """Whatever no literal explains is left as it is, for BigQuery to refuse."""
    if given.type is ColumnType.INT64 and not given.repeated:
        fits = wanted.type in NUMBER_TYPES and not wanted.repeated
        return value if fits else _nothing_else(f"{value} IS NULL", wanted)
    if given.repeated and wanted.repeated and given.fields:
        item, place = f"_item{depth}", f"_place{depth}"
        if (element := _record(item, given, wanted, depth + 1)) == item:
            return value
        elements = f"UNNEST({value}) AS {item} WITH OFFSET AS {place}"
        return f"ARRAY(SELECT {element} FROM {elements} ORDER BY {place})"
    if given.repeated and wanted.repeated:
        is_empty = f"COALESCE(ARRAY_LENGTH({value}), 0) = 0"
        untyped = given.type is ColumnType.INT64 and wanted.type is not ColumnType.INT64
        return _nothing_else(is_empty, wanted) if untyped else value
    if given.repeated or wanted.repeated:
        return value
    if wanted.type in _FROM_LITERALS.get(given.type, ()):
        # By way of its text, 0.1 stays exactly that.
        return f"CAST(CAST({value} AS STRING) AS {wanted.type})"
    return _record(value, given, wanted, depth)


def _record(value: str, given: Column, wanted: Column, depth: int) -> str:
    """Fields go by name. Where the names are not the declared ones, they go by position."""
    if not given.fields or len(given.fields) != len(wanted.fields):
        return value
    named = [find_column(given.fields, field.name) for field in wanted.fields]
    ordered = list(filter(None, named)) if all(named) else given.fields
    if any(found not in (None, field) for found, field in zip(named, ordered, strict=True)):
        raise DataError(
            f'The query gives "{wanted.name}" as {given.sql_type}, and the schema declares '
            f"{wanted.sql_type}. Give each field the name that the schema gives it."
        )
    fields = [
        _retyped(f"{value}.{quote_name(ours.name)}", ours, theirs, depth)
        for ours, theirs in zip(ordered, wanted.fields, strict=True)
    ]
    if fields == [f"{value}.{quote_name(field.name)}" for field in given.fields]:
        return value
    items = (f"{sql} AS {quote_name(f.name)}" for sql, f in zip(fields, wanted.fields, strict=True))
    return f"IF({value} IS NULL, NULL, STRUCT({', '.join(items)}))"


def _nothing_else(is_empty: str, wanted: Column) -> str:
    fault = f"ERROR('The query gives INT64 values for a column of {wanted.type}. Add a CAST')"
    return f"IF({is_empty}, CAST(NULL AS {quote_type(wanted)}), {fault})"
