"""Turns a BigQuery query into DuckDB SQL that gives the same answer, or refuses it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tabflow_assets.core.schema import Schema
from tabflow_assets.sql.local import storing
from tabflow_assets.sql.local.advice import with_hidden_column
from tabflow_assets.sql.local.errors import NotSupportedLocally, located, not_supported
from tabflow_assets.sql.local.query import LocalQuery
from tabflow_assets.sql.local.resolver.calls import inline
from tabflow_assets.sql.local.resolver.context import Context, Session
from tabflow_assets.sql.local.resolver.queries import resolve_query
from tabflow_assets.sql.local.syntax.cursor import UnknownSyntax
from tabflow_assets.sql.local.syntax.statements import parse_function, parse_query
from tabflow_assets.sql.local.types import column_of, identifier
from tabflow_assets.sql.local.values import Value
from tabflow_assets.sql.script import Script, SqlError, split_script

__all__ = ["LocalQuery", "translate"]


def translate(
    sql: str,
    catalog: Mapping[str, Schema],
    *,
    functions: Mapping[str, str] = {},
    allow_unchecked: bool = False,
    into: Schema | None = None,
    untyped: str | None = None,
) -> LocalQuery:
    """`functions` holds the shared function files by path. `into` is the schema to fit.

    The columns of the table `untyped` take whatever types their places need.

    Raises SqlError where BigQuery would reject the query, and its subclass NotSupportedLocally
    for what is not on the allow-list.
    """
    script = split_script(sql, functions)
    try:
        return _translate_by_rules(script, catalog, into, allow_unchecked, untyped)
    except UnknownSyntax as error:
        reason = _as_refusal(error, script)
    except RecursionError:
        reason = not_supported("A query nested this deeply", script.query.line)
    except NotSupportedLocally as error:
        reason = error
    if not allow_unchecked:
        raise reason from None
    from tabflow_assets.sql.local.unchecked import translate_unchecked  # sqlglot is slow to load.

    return translate_unchecked(script, catalog, into, reason)


def _translate_by_rules(
    script: Script,
    catalog: Mapping[str, Schema],
    into: Schema | None,
    allow_unchecked: bool,
    untyped: str | None,
) -> LocalQuery:
    definitions = {each.name.upper(): parse_function(each) for each in script.functions}
    for definition in definitions.values():
        # BigQuery checks a function even if nothing calls it.
        typed = [Value("NULL", type) for _, type in definition.parameters if type]
        if len(typed) == len(definition.parameters):
            inline(definition, typed, Session(catalog, definitions, allow_unchecked, untyped))
    session = Session(catalog, definitions, allow_unchecked, untyped)
    with _naming_hidden_columns(session):
        relation = resolve_query(parse_query(script.query), Context(session))
    with _naming_hidden_columns(session), located(script.query.line):
        columns = storing.result_columns(relation)
        if into is None:
            schema = tuple(column_of(name, value.type) for name, value in columns.items())
        else:
            schema, columns = into, storing.fit(columns, into)
        items = [f"{storing.as_result(v).sql} AS {identifier(name)}" for name, v in columns.items()]
    text = f"SELECT {', '.join(items)} FROM ({relation.sql}){relation.order_by}"
    warnings = tuple(
        f"{name} is computed exactly here, so it may differ from BigQuery's estimate."
        for name in sorted(session.unchecked_functions)
    )
    tables, parameters = frozenset(session.tables), frozenset(session.parameters)
    return LocalQuery(text, schema, tables, parameters, warnings, columns, session.hidden_columns)


@contextmanager
def _naming_hidden_columns(session: Session) -> Iterator[None]:
    try:
        yield
    except SqlError as error:
        message = with_hidden_column(error.message, session.hidden_columns)
        if message == error.message:
            raise
        raise SqlError(message, error.line, error.file) from None


def _as_refusal(error: UnknownSyntax, script: Script) -> NotSupportedLocally:
    """Syntax is called wrong only if a second parser cannot read it either."""
    from tabflow_assets.sql.local.unchecked import sqlglot_reads

    if not all(sqlglot_reads(each.text) for each in script.statements):
        raise SqlError(error.message, error.line, error.file) from None
    refusal = not_supported(f"This syntax ({error.detail}), if BigQuery has it,", error.line)
    refusal.file = error.file
    return refusal
