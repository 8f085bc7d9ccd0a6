"""Cuts a table's SQL into function definitions and its one query, and refuses all else."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from types import MappingProxyType
from typing import TypeVar

from tabflow_assets.core.errors import count
from tabflow_assets.sql.lexer import SqlError, Token, tokenize

T = TypeVar("T")

__all__ = ["Function", "Script", "SqlError", "Statement", "shared_functions", "split_script"]

_QUERY_STARTS = {"SELECT", "WITH", "FROM", "("}
_WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "LOAD", "EXPORT"}
_DEFINITIONS = {"CREATE", "ALTER", "DROP", "UNDROP", "GRANT", "REVOKE"}
_VARIABLES = {"DECLARE", "SET"}
_SCRIPTING = {"BEGIN", "CALL", "EXECUTE", "IF", "FOR", "LOOP", "WHILE", "REPEAT", "ASSERT", "RAISE"}
_TEMPLATE_STARTS = {"{{", "{%", "${"}


@dataclass(frozen=True)
class Statement:
    text: str
    """From its first token to its last, without the semicolon."""
    line: int
    """Where it starts in its file."""
    file: str | None
    """The shared file that holds it; None for the table's own."""

    @property
    def placed_text(self) -> str:
        """The text after enough empty lines that a parser counts lines as the file does."""
        return "\n" * (self.line - 1) + self.text


@dataclass(frozen=True)
class Function(Statement):
    """Its text always starts `CREATE TEMP FUNCTION name(`, however the file put it."""

    name: str


@dataclass(frozen=True)
class Script:
    functions: tuple[Function, ...]
    """Its own and the shared ones that it uses, each after those that it calls."""
    query: Statement

    @property
    def statements(self) -> tuple[Statement, ...]:
        return *self.functions, self.query


def split_script(sql: str, shared: Mapping[str, str] = MappingProxyType({})) -> Script:
    """`shared` holds the text of each shared function file, by its path in the project."""
    return _split(sql, tuple(shared.items()))


# A query's check and its translation both start here.
@lru_cache(maxsize=16)
def _split(sql: str, shared: tuple[tuple[str, str], ...]) -> Script:
    statements = _statements(sql)
    own: list[Function] = []
    while statements and (function := _function(sql, statements[0], None)):
        own.append(function)
        statements.pop(0)
    if not statements:
        raise SqlError("There is no query. Write one SELECT.", own[-1].line if own else None)
    for tokens in statements:
        if tokens[0].key not in _QUERY_STARTS:
            raise SqlError(_refusal(sql, tokens), tokens[0].line)
    tokens, *others = statements
    if others:
        message = "A second query starts here. Keep one, or join them with WITH or UNION ALL."
        raise SqlError(message, others[0][0].line)
    query = Statement(sql[tokens[0].start : tokens[-1].end], tokens[0].line, None)
    known = _by_name([f for file, text in shared for f in shared_functions(file, text)])
    known |= _by_name(own)
    ordered: dict[str, Function] = {}
    for name in [*_by_name(own), *_called_names(tokens)]:
        _add_after_callees(name, known, ordered, ())
    return Script(tuple(ordered.values()), query)


@lru_cache(maxsize=1024)
def shared_functions(file: str, text: str) -> tuple[Function, ...]:
    """The functions that one file of `functions/` defines."""
    try:
        statements = _statements(text)
    except SqlError as error:
        raise SqlError(error.message, error.line, file) from None
    functions = []
    for tokens in statements:
        if (function := _function(text, tokens, file)) is None:
            message = "A shared file holds only CREATE FUNCTION statements, and this is not one."
            raise SqlError(message, tokens[0].line, file)
        functions.append(function)
    return tuple(functions)


def _statements(sql: str) -> list[list[Token]]:
    tokens = tokenize(sql)
    for token in tokens:
        if (pair := sql[token.start : token.start + 2]) in _TEMPLATE_STARTS:
            raise SqlError(
                f"{pair} starts a template, and a query is plain BigQuery SQL. Name tables like "
                "lake.orders, and days with @start_date and @end_date.",
                token.line,
            )
    runs = groupby(tokens, lambda token: token.text == ";")
    return [list(run) for is_separator, run in runs if not is_separator]


def _function(sql: str, tokens: Sequence[Token], file: str | None) -> Function | None:
    if tokens[0].key != "CREATE":
        return None
    keys = [token.key for token in tokens]
    if "FUNCTION" not in keys[:6]:
        return None
    at, line = keys.index("FUNCTION"), tokens[0].line
    modifiers = set(keys[1:at])
    if other := modifiers - {"OR", "REPLACE", "TEMP", "TEMPORARY"}:
        message = f"CREATE {min(other)} FUNCTION is not supported. Write a scalar function."
        raise SqlError(message, line, file)
    if file is None and not modifiers & {"TEMP", "TEMPORARY"}:
        message = "CREATE FUNCTION would store a function. Write CREATE TEMP FUNCTION."
        raise SqlError(message, line)
    at += 4 if keys[at + 1 : at + 4] == ["IF", "NOT", "EXISTS"] else 1
    name = tokens[at].name if keys[at + 1 : at + 2] == ["("] else None
    if not name or "." in name:
        message = "A function needs a plain name, with no dataset, and then its arguments."
        raise SqlError(message, line, file)
    text = "CREATE TEMP FUNCTION " + sql[tokens[at].start : tokens[-1].end]
    return Function(text, tokens[at].line, file, name)


def _refusal(sql: str, tokens: Sequence[Token]) -> str:
    first = tokens[0].key
    if _function(sql, tokens, None):
        return "A function is defined after the query. Move it above."
    if first in _VARIABLES:
        return f"{first} is not supported. Put the value in a WITH clause or a temporary function."
    if first in _WRITES | _DEFINITIONS:
        return f"{first} is not supported: a query only reads. Write the SELECT alone."
    if first in _SCRIPTING:
        return f"{first} is not supported: there is one query and no script. Write one SELECT."
    return f'A query starts with SELECT or WITH, and this starts with "{tokens[0].text}".'


def _by_name(functions: Sequence[Function]) -> dict[str, Function]:
    found: dict[str, Function] = {}
    for function in functions:
        if (first := found.setdefault(function.name.lower(), function)) is not function:
            place = f"in {first.file}" if first.file else f"on line {first.line}"
            message = f'The function "{function.name}" is already defined {place}. Rename one.'
            raise SqlError(message, function.line, function.file)
    return found


def replace_function_names(sql: str, names: Mapping[str, str]) -> str:
    """Renames these functions, whose names are in lower case, where they are defined or called."""
    for token in reversed(list(_calls(tokenize(sql)))):
        if new := names.get(str(token.name).lower()):
            sql = f"{sql[: token.start]} {new}{sql[token.end :]}"
    return sql


def _called_names(tokens: Sequence[Token]) -> Iterator[str]:
    return (str(token.name).lower() for token in _calls(tokens))


def _calls(tokens: Sequence[Token]) -> Iterator[Token]:
    for index, (token, following) in enumerate(pairwise(tokens)):
        if token.name and following.text == "(":
            before = [earlier.key for earlier in tokens[max(0, index - 2) : index]]
            if before[-1:] != ["."] or before == ["SAFE", "."]:
                yield token


def _add_after_callees(
    name: str, known: Mapping[str, Function], ordered: dict[str, Function], path: tuple[str, ...]
) -> None:
    if name in ordered or name not in known:
        return
    function = known[name]
    if name in path:
        cycle = " -> ".join([*path[path.index(name) :], name])
        raise SqlError(f"A function may not call itself: {cycle}.", function.line, function.file)
    after_name = tokenize(function.text)[4:]
    for callee in _called_names(after_name):
        _add_after_callees(callee, known, ordered, (*path, name))
    ordered[name] = function


def in_declared_order(
    function: str,
    parameters: Sequence[str],
    positional: Sequence[T],
    named: Sequence[tuple[str, T]],
) -> list[T]:
    """The arguments of a call to one of the project's functions, one for each parameter."""
    if (given := len(positional) + len(named)) != len(parameters):
        raise SqlError(
            f"{function}() takes {count(len(parameters), 'argument')}, and is given {given}.", None
        )
    by_name = {name.lower(): argument for name, argument in named}
    left = [name.lower() for name in parameters[len(positional) :]]
    if missing := [name for name in left if name not in by_name]:
        raise SqlError(
            f'{function}() is given no "{missing[0]}". Its arguments are: {", ".join(parameters)}.',
            None,
        )
    return [*positional, *(by_name[name] for name in left)]
