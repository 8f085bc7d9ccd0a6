"""sqlglot's translation, for tables that accept answers which may differ from BigQuery's."""

from collections.abc import Mapping
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from tabflow_assets.core.schema import Schema
from tabflow_assets.sql.keywords import RESERVED
from tabflow_assets.sql.lexer import tokenize
from tabflow_assets.sql.local.allow_list import ALLOWED
from tabflow_assets.sql.local.errors import NotSupportedLocally
from tabflow_assets.sql.local.query import PARAMETERS, LocalQuery
from tabflow_assets.sql.local.refused import REFUSED_FUNCTIONS
from tabflow_assets.sql.local.types import SCALARS, identifier, type_of
from tabflow_assets.sql.script import Script

_BEFORE_BRACKETS = """
    CORRESPONDING OFFSET ORDINAL PIVOT SAFE_CAST SAFE_OFFSET SAFE_ORDINAL SETS SYSTEM UNPIVOT VALUE
    WEEK AGGREGATE EXTEND FORMAT ZONE
"""
_CALLABLE = {*ALLOWED, *REFUSED_FUNCTIONS, *RESERVED, *SCALARS, *_BEFORE_BRACKETS.split()}


def sqlglot_reads(sql: str) -> bool:
    try:
        statements = sqlglot.parse(sql, read="bigquery")
    except (SqlglotError, RecursionError):
        return False
    return not any(isinstance(statement, exp.Command) for statement in statements)


def translate_unchecked(
    script: Script, catalog: Mapping[str, Schema], into: Schema | None, reason: NotSupportedLocally
) -> LocalQuery:
    _require_bigquery_functions(script)
    try:
        tree = sqlglot.parse_one(script.query.placed_text, read="bigquery")
        for function in reversed(script.functions):
            tree = _inline(tree, function.name, sqlglot.parse_one(function.text, read="bigquery"))
        tables, parameters = _tables(tree, catalog), _bind_parameters(tree)
        sql = tree.sql("duckdb", identify=True, comments=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise _refusal(f"sqlglot says: {str(error).splitlines()[0]}", reason.line) from None
    if into is not None:
        names = {identifier(column.name): type_of(column).duckdb for column in into}
        sql = (
            f"SELECT {', '.join(f'CAST({n} AS {t}) AS {n}' for n, t in names.items())} FROM ({sql})"
        )
    warning = (
        f"{reason.what} is translated unchecked, so the query's answer may differ from BigQuery's."
    )
    return LocalQuery(sql, into, tables, parameters, (warning,))


def _refusal(cause: str, line: int | None, file: str | None = None) -> NotSupportedLocally:
    message = f"This query cannot run locally, even unchecked: {cause}. Run it on BigQuery."
    return NotSupportedLocally(message, line, file)


def _require_bigquery_functions(script: Script) -> None:
    """sqlglot would pass on any name, and DuckDB has functions that read files and settings."""
    known = _CALLABLE | {function.name.upper() for function in script.functions}
    for statement in script.statements:
        for token, following in pairwise(tokenize(statement.placed_text)):
            if token.name and following.text == "(" and token.name.upper() not in known:
                raise _refusal(f"it calls {token.name}", token.line, statement.file)


def _inline(tree: exp.Expr, name: str, definition: exp.Expr) -> exp.Expr:
    if definition.find(exp.LanguageProperty) or not definition.expression:
        raise _refusal(f"{name} is not a SQL function", None)
    parameters = [parameter.name.lower() for parameter in definition.this.expressions]
    for call in reversed(list(tree.find_all(exp.Anonymous))):
        if call.name.lower() == name.lower():
            arguments = dict(zip(parameters, call.expressions, strict=False))
            body = exp.paren(definition.expression)
            for column in list(body.find_all(exp.Column)):
                first, *fields = column.parts
                if argument := arguments.get(first.name.lower()):
                    value = exp.paren(argument)
                    column.replace(exp.Dot.build([value, *fields]) if fields else value)
            call.replace(body)
    return tree


def _tables(tree: exp.Expr, catalog: Mapping[str, Schema]) -> frozenset[str]:
    """DuckDB would take any other name for a file or a system view."""
    named = {id(t) for s in traverse_scope(tree) for t in s.tables if t.name in s.cte_sources}
    found = set()
    for table in tree.find_all(exp.Table):
        name = ".".join(part.name for part in table.parts)
        if name in catalog:
            found.add(name)
        elif id(table) not in named or not name.isidentifier():
            raise _refusal(f'it reads "{name}", which is not a declared table', None)
    return frozenset(found)


def _bind_parameters(tree: exp.Expr) -> frozenset[str]:
    found = set()
    for node in list(tree.find_all(exp.Parameter)):
        if (name := node.name.lower()) not in PARAMETERS:
            raise _refusal(f"there is no parameter @{node.name}", None)
        found.add(name)
        node.replace(
            exp.cast(exp.Placeholder(this=name), PARAMETERS[name].duckdb, dialect="duckdb")
        )
    return frozenset(found)
