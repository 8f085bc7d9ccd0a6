"""Writes each view's query in place of its name, so that all else sees only stored tables."""

from collections.abc import Mapping

from tabflow_assets.core.schema import Column, Schema
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.sql.expressions import column_list, select_list
from tabflow_assets.sql.quoting import quote_type
from tabflow_assets.sql.script import SqlError, split_script
from tabflow_assets.sql.table_names import referenced_tables, replace_table_names


def views_in(sql: str, tables: Mapping[str, Table]) -> list[Table]:
    names = dict.fromkeys(reference.name for reference in referenced_tables(sql))
    return [table for name in names if (table := tables.get(name)) and table.is_view]


def expand_views(sql: str, tables: Mapping[str, Table]) -> str:
    """The same query on the same lines. A view's own text has its views expanded already."""
    queries = {}
    for view in views_in(sql, tables):
        assert isinstance(view.source, SqlSource)
        _require_own_functions(view.name, view.source, sql)
        queries[view.name] = f"({view.source.text})"
    return replace_table_names(sql, queries)


def _require_own_functions(name: str, view: SqlSource, sql: str) -> None:
    """A reader's function hides a shared one of its name, and would do so inside the view too."""
    if not view.functions:
        return
    called = {each.name.lower() for each in split_script(view.text, view.functions).functions}
    for own in split_script(sql).functions:
        if own.name.lower() in called:
            message = f"{name} calls a shared function that is also named {own.name}. Rename this."
            raise SqlError(message, own.line)


def with_declared_columns(query: str, declared: Schema, returned: Schema | None) -> str:
    """The query, giving its columns in the order and the types that storing them would."""
    if returned is None:
        return f"SELECT {column_list(declared)} FROM ({query})"
    if [(c.name, quote_type(c)) for c in returned] == [(c.name, quote_type(c)) for c in declared]:
        return query
    return f"SELECT {select_list(declared, returned, _cast)} FROM ({query})"


def _cast(value: str, column: Column) -> str:
    return f"CAST({value} AS {column.type})"
