"""The columns that a query returns: their types, and what each is computed by."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from tabflow_assets.core.errors import Problem
from tabflow_assets.core.query import QueryColumns
from tabflow_assets.core.schema import Column, ColumnType, Schema
from tabflow_assets.core.table import Table
from tabflow_assets.sql.analysis.parameters import template_problems
from tabflow_assets.sql.analysis.resolve import resolve
from tabflow_assets.sql.analysis.result import name_problems
from tabflow_assets.sql.analysis.terms import ANY_COLUMN
from tabflow_assets.sql.local.errors import NotSupportedLocally
from tabflow_assets.sql.local.translate import translate
from tabflow_assets.sql.script import SqlError, split_script

_MOST_WIDENINGS = 8


def infer_columns(
    table: Table, text: str, shared: Mapping[str, str], inputs: Mapping[str, Table]
) -> QueryColumns:
    """The types are BigQuery's, as the local translation's rules give them. None is guessed.

    A query that reads its own table finds that among `inputs`, with no columns if none are known.
    """
    catalog = {name: upstream.schema for name, upstream in inputs.items()}
    if catalog.get(table.name) == ():
        return _columns_of_cumulative(table, text, shared, inputs)
    try:
        return QueryColumns(_returned(text, shared, catalog))
    except SqlError as error:
        problems = tuple(_name_problems(table, text, shared, inputs))
        return QueryColumns(problems=problems or (_problem(table, error),))


def _returned(
    text: str, shared: Mapping[str, str], catalog: Mapping[str, Schema], untyped: str | None = None
) -> Schema:
    translated = partial(translate, text, catalog, functions=shared, untyped=untyped)
    try:
        schema = translated().schema
    except NotSupportedLocally as refusal:
        # An estimate has a known type, though its value differs on a laptop.
        try:
            schema = translated(allow_unchecked=True).schema
        except NotSupportedLocally:
            raise refusal from None
        if schema is None:
            raise
    assert schema is not None
    return schema


def _columns_of_cumulative(
    table: Table, text: str, shared: Mapping[str, str], inputs: Mapping[str, Table]
) -> QueryColumns:
    """The columns that the query returns when it reads those same columns from earlier days."""
    catalog = {name: upstream.schema for name, upstream in inputs.items()}
    try:
        columns = resolve(table.file(".sql"), split_script(text, shared), inputs).columns
        if not columns or any(name in ("", ANY_COLUMN) for name, _ in columns):
            raise SqlError("Give each column of its first SELECT a name, with no *.", None)
        catalog[table.name] = tuple(Column(name, ColumnType.INT64) for name, _ in columns)
        schema = _returned(text, shared, catalog, untyped=table.name)
        for _ in range(_MOST_WIDENINGS):
            catalog[table.name] = schema
            if (schema := _returned(text, shared, catalog)) == catalog[table.name]:
                return QueryColumns(schema)
        raise SqlError("Its columns' types change from one day to the next.", None)
    except SqlError as error:
        fix = (
            f"If the query is right, list its columns in {table.file('.schema.json')}, since "
            "Tabflow cannot tell those that it reads from earlier days."
        )
        problem = _problem(table, error)
        return QueryColumns(problems=(replace(problem, message=f"{error.message} {fix}"),))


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


def expression_of(text: str, column: str) -> str | None:
    """What the outermost SELECT computes the column by. None if that is only a name."""
    with suppress(SqlglotError, RecursionError):
        *_, query = filter(None, sqlglot.parse(text, read="bigquery"))
        for item in query.selects if isinstance(query, exp.Select) else ():
            if item.alias.lower() == column.lower() and not isinstance(item.unalias(), exp.Column):
                return item.unalias().sql("bigquery", comments=False)
    return None
