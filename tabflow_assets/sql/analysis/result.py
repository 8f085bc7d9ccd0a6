"""Compares a query's result with its table's schema."""

from collections.abc import Iterator, Sequence

from tabflow_assets.core.errors import Problem, did_you_mean
from tabflow_assets.core.schema import find_column
from tabflow_assets.core.table import Table
from tabflow_assets.sql.analysis.terms import ANY_COLUMN, Named
from tabflow_assets.sql.local.advice import storing_advice, with_hidden_column
from tabflow_assets.sql.local.query import LocalQuery
from tabflow_assets.sql.local.storing import can_store
from tabflow_assets.sql.local.types import type_of


def name_problems(table: Table, columns: Sequence[Named], line: int | None) -> Iterator[Problem]:
    file, schema_file = table.file(".sql"), table.schema_file
    given = [name.lower() for name, _ in columns]
    missing = [column.name for column in table.schema if column.name.lower() not in given]
    for position, (name, term) in enumerate(columns):
        if not name:
            message = f"Column {position + 1} of the result has no name. Add AS and a name."
        elif name.lower() in given[:position] and name != ANY_COLUMN:
            message = f'The result has two columns named "{name}". Rename one, or leave it out.'
        elif table.has_schema_file and name != ANY_COLUMN and not find_column(table.schema, name):
            fix = did_you_mean(name, missing) or " Declare it there, or leave it out."
            message = f'The query returns "{name}", which is not in {schema_file}.{fix}'
        else:
            continue
        yield Problem(file, term.line or line, message)
    for name in missing if table.has_schema_file and ANY_COLUMN not in given else ():
        message = f'The query returns no "{name}", which {schema_file} declares.'
        yield Problem(file, line, f"{message} Select it, or remove it there.")


def type_problems(table: Table, columns: Sequence[Named], local: LocalQuery) -> Iterator[Problem]:
    values = {name.lower(): value for name, value in local.values.items()}
    for name, term in columns:
        value, declared = values.get(name.lower()), find_column(table.schema, name)
        if value and declared and not can_store(value, declared):
            given = value.type.settled
            message = (
                f'The query returns "{name}" as {given}, but {table.schema_file} '
                f"declares {declared.sql_type}. {storing_advice(given, type_of(declared))}"
            )
            message = with_hidden_column(message, local.hidden_columns)
            yield Problem(table.file(".sql"), term.line, message)
