"""The columns that a query returns, for a table that has no schema file."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.query import QueryColumns
from tabflow_assets.core.table import Table
from tabflow_assets.sql.analysis.parameters import template_problems
from tabflow_assets.sql.analysis.resolve import resolve
from tabflow_assets.sql.analysis.result import name_problems
from tabflow_assets.sql.local.errors import NotSupportedLocally
from tabflow_assets.sql.local.translate import translate
from tabflow_assets.sql.script import SqlError, split_script


def infer_columns(
    table: Table, text: str, shared: Mapping[str, str], inputs: Mapping[str, Table]
) -> QueryColumns:
    """The types are BigQuery's, as the local translation's rules give them. None is guessed."""
    catalog = {name: upstream.schema for name, upstream in inputs.items()}
    try:
        try:
            local = translate(text, catalog, functions=shared)
        except NotSupportedLocally as refusal:
            # An estimate has a known type, though its value differs on a laptop.
            try:
                local = translate(text, catalog, functions=shared, allow_unchecked=True)
            except NotSupportedLocally:
                raise refusal from None
            if local.schema is None:
                raise
    except SqlError as error:
        problems = tuple(_name_problems(table, text, shared, inputs))
        return QueryColumns(problems=problems or (_problem(table, error),))
    return QueryColumns(local.schema)


def _name_problems(
    table: Table, text: str, shared: Mapping[str, str], inputs: Mapping[str, Table]
) -> Iterator[Problem]:
    """The analysis names every unknown column at once, where the translation stops at the first."""
    with suppress(SqlError, RecursionError):
        script = split_script(text, shared)
        yield from template_problems(table, script)
        query = resolve(table.file(".sql"), script, inputs)
        yield from query.problems
        yield from name_problems(table, query.columns, query.source.relation.line)


def _problem(table: Table, error: SqlError) -> Problem:
    message = error.message
    if isinstance(error, NotSupportedLocally):
        message = (
            f"Tabflow cannot tell this query's column types offline, so list them in "
            f"{table.file('.schema.json')}. {message}"
        )
    return Problem(error.file or table.file(".sql"), error.line, message)
