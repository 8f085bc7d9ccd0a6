"""Writes rows into a query in place of the tables that it reads."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tabflow_assets.core.schema import Column, ColumnMode, ColumnType, Schema
from tabflow_assets.sql.quoting import quote_name, quote_text, quote_type
from tabflow_assets.sql.script import split_script
from tabflow_assets.sql.table_names import on_one_line, referenced_tables, replace_table_names

Row = Mapping[str, Any]
"""As Arrow's `to_pylist` gives it."""


def inline_rows(
    sql: str, shared: Mapping[str, str], tables: Mapping[str, tuple[Schema, Sequence[Row]]]
) -> str:
    """The same query on the same lines, reading these rows and no stored table."""
    # A shared function that reads a table is copied in, where its copy takes precedence.
    copies = [
        on_one_line(function.text) + "; "
        for function in split_script(sql, shared).functions
        if function.file and referenced_tables(function.text)
    ]
    literals = {name: _relation(schema, rows) for name, (schema, rows) in tables.items()}
    return replace_table_names("".join(copies) + sql, literals)


def _relation(schema: Schema, rows: Sequence[Row]) -> str:
    if not rows:
        return f"(SELECT {_fields(schema, {})} LIMIT 0)"
    structs = ", ".join(f"STRUCT({_fields(schema, row)})" for row in rows)
    return f"(SELECT * FROM UNNEST([{structs}]))"


def _fields(schema: Schema, row: Row) -> str:
    return ", ".join(f"{_literal(row.get(c.name), c)} AS {quote_name(c.name)}" for c in schema)


def _literal(value: Any, column: Column) -> str:
    if column.repeated:
        element = replace(column, mode=ColumnMode.NULLABLE)
        items = ", ".join(_literal(item, element) for item in value or ())
        return f"[{items}]" if items else f"{quote_type(column)}[]"
    if value is None:
        return f"CAST(NULL AS {quote_type(column)})"
    match column.type:
        case ColumnType.RECORD:
            return f"STRUCT({_fields(column.fields, value)})"
        case ColumnType.STRING:
            return quote_text(value)
        case ColumnType.BYTES:
            return f"FROM_BASE64('{base64.b64encode(value).decode()}')"
        case ColumnType.JSON:
            return f"PARSE_JSON({quote_text(value)})"
        case ColumnType.GEOGRAPHY:
            return f"ST_GEOGFROMTEXT({quote_text(value)})"
        case ColumnType.NUMERIC:
            return f"NUMERIC '{value:f}'"
        case _:
            return f"CAST({quote_text(str(value))} AS {column.type})"
