"""What operators work on: literals, names, constructors and the forms with keywords."""

from collections.abc import Callable

from tabflow_assets.sql.keywords import CLOCK_WORDS
from tabflow_assets.sql.lexer import Kind
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.errors import not_supported
from tabflow_assets.sql.local.syntax import calls, literals, nodes, operators, queries
from tabflow_assets.sql.local.syntax.cursor import Cursor
from tabflow_assets.sql.local.syntax.nodes import Call, Expression, Literal

_CONSTANTS = {"NULL": (types.NULL, None), "TRUE": (types.BOOL, True), "FALSE": (types.BOOL, False)}
_RESERVED_FUNCTIONS = {"IF", "LEFT", "RIGHT", "GROUPING", "COLLATE", "RANGE"}


def operand(cursor: Cursor) -> Expression:
    token = cursor.peek()
    if token.kind is Kind.NUMBER:
        return literals.number(cursor)
    if token.kind is Kind.STRING:
        return literals.string(cursor)
    if token.kind is Kind.PARAMETER:
        return nodes.Parameter(token.line, cursor.take().text[1:].strip("`"))
    if token.key in _CONSTANTS:
        return Literal(token.line, *_CONSTANTS[cursor.take().key])
    if token.key in _FORMS:
        return _FORMS[token.key](cursor)
    if token.key in types.SCALARS and cursor.peek(1).kind is Kind.STRING:
        type = types.SCALARS[cursor.take().key]
        if type == types.JSON:
            return Call(token.line, [literals.string(cursor)], "PARSE_JSON")
        return nodes.Cast(token.line, [literals.string(cursor)], type)
    return _name_or_call(cursor)


def _name_or_call(cursor: Cursor) -> Expression:
    token = cursor.peek()
    if cursor.at("RANGE <") or cursor.at("WITH ("):
        raise not_supported(f"A {token.key} expression", token.line)
    if not cursor.at_name() and not (
        token.key in _RESERVED_FUNCTIONS and cursor.peek(1).key == "("
    ):
        raise cursor.unexpected("an expression")
    names = [cursor.word()]
    while not cursor.at(". *") and cursor.accept("."):
        names.append(cursor.word())
    if cursor.at("("):
        return calls.call(cursor, names)
    if token.key in CLOCK_WORDS and len(names) == 1:
        return Call(token.line, [], token.key)
    return nodes.Path(token.line, names)


def item(cursor: Cursor) -> nodes.Item:
    return nodes.Item(operators.expression(cursor), cursor.alias())


def date_part(cursor: Cursor) -> str:
    part = cursor.word().upper()
    return f"{part}({cursor.bracketed(Cursor.word).upper()})" if cursor.at("(") else part


def _bracketed(cursor: Cursor) -> Expression:
    line = cursor.line
    if query := queries.bracketed_query(cursor):
        return nodes.Subquery(line, [], "SCALAR", query)
    inside = cursor.bracketed_list(operators.expression)
    return nodes.StructOf(line, inside, [None] * len(inside)) if inside[1:] else inside[0]


def _array(cursor: Cursor) -> Expression:
    line = cursor.line
    type = literals.type_name(cursor) if cursor.at("ARRAY <") else None
    if type is None and cursor.accept("ARRAY") and cursor.at("("):
        return nodes.Subquery(line, [], "ARRAY", cursor.bracketed(queries.query))
    cursor.expect("[")
    elements = [] if cursor.at("]") else cursor.separated(operators.expression)
    cursor.expect("]")
    return nodes.ArrayOf(line, elements, type)


def _struct(cursor: Cursor) -> Expression:
    line = cursor.line
    type = None if cursor.at("STRUCT (") and cursor.take() else literals.type_name(cursor)
    if cursor.at("( )"):
        raise not_supported("A STRUCT with no fields", line)
    items = cursor.bracketed_list(item)
    names = [each.alias or nodes.implicit_name(each.expression) for each in items]
    return nodes.StructOf(line, [each.expression for each in items], names, type)


def _exists(cursor: Cursor) -> Expression:
    return nodes.Subquery(cursor.take().line, [], "EXISTS", cursor.bracketed(queries.query))


def _case(cursor: Cursor) -> Expression:
    line = cursor.take().line
    arguments = [] if cursor.at("WHEN") else [operators.expression(cursor)]
    name = "CASE value" if arguments else "CASE"
    cursor.expect("WHEN")
    while True:
        arguments.append(operators.expression(cursor))
        cursor.expect("THEN")
        arguments.append(operators.expression(cursor))
        if not cursor.accept("WHEN"):
            break
    last = (
        operators.expression(cursor) if cursor.accept("ELSE") else Literal(line, types.NULL, None)
    )
    cursor.expect("END")
    return Call(line, [*arguments, last], name)


def _cast(cursor: Cursor) -> Expression:
    token = cursor.take()
    cursor.expect("(")
    arguments = [operators.expression(cursor)]
    cursor.expect("AS")
    type = literals.type_name(cursor)
    if cursor.accept("FORMAT"):
        arguments.append(operators.expression(cursor))
        if cursor.accept("AT TIME ZONE"):
            arguments.append(operators.expression(cursor))
    cursor.expect(")")
    return nodes.Cast(token.line, arguments, type, safe=token.key == "SAFE_CAST")


def _extract(cursor: Cursor) -> Expression:
    line = cursor.take().line
    cursor.expect("(")
    part = date_part(cursor)
    cursor.expect("FROM")
    arguments = [nodes.Path(line, [part]), operators.expression(cursor)]
    if cursor.accept("AT TIME ZONE"):
        arguments.append(operators.expression(cursor))
    cursor.expect(")")
    return Call(line, arguments, "EXTRACT")


def _interval(cursor: Cursor) -> Expression:
    line = cursor.take().line
    amount = operators.expression(cursor)
    part = cursor.word().upper()
    return nodes.Interval(line, [amount], part, cursor.accept("TO") and cursor.word().upper())


_FORMS: dict[str, Callable[[Cursor], Expression]] = {
    "(": _bracketed,
    "[": _array,
    "ARRAY": _array,
    "STRUCT": _struct,
    "EXISTS": _exists,
    "CASE": _case,
    "CAST": _cast,
    "SAFE_CAST": _cast,
    "EXTRACT": _extract,
    "INTERVAL": _interval,
}
