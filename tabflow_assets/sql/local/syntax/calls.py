"""Function calls, with the clauses of aggregates and windows."""

from tabflow_assets.sql.lexer import SqlError
from tabflow_assets.sql.local.errors import not_supported
from tabflow_assets.sql.local.syntax import operators
from tabflow_assets.sql.local.syntax.cursor import Cursor
from tabflow_assets.sql.local.syntax.nodes import Call, Expression, Frame, Ordering, Window


def call(cursor: Cursor, names: list[str]) -> Call:
    safe = len(names) > 1 and names[0].upper() == "SAFE"
    found = Call(cursor.line, [], ".".join(names[1:] if safe else names).upper(), safe=safe)
    cursor.expect("(")
    found.distinct = bool(cursor.accept("DISTINCT"))
    if found.name == "COUNT" and not found.distinct and cursor.accept("*"):
        found.name = "COUNT(*)"
    elif not cursor.at(")"):
        cursor.separated(lambda _: _add_argument(cursor, found))
    _add_clauses(cursor, found)
    cursor.expect(")")
    if cursor.accept("OVER"):
        found.window = window(cursor)
    return found


def _add_argument(cursor: Cursor, found: Call) -> None:
    if cursor.peek(1).key == "=>":
        name = cursor.name().lower()
        if name in found.named:
            raise SqlError(f'The argument "{name}" is given twice.', cursor.line)
        cursor.take()
        found.named[name] = operators.expression(cursor)
    elif found.named:
        raise SqlError("A named argument must come after the others.", cursor.line)
    else:
        found.arguments.append(operators.expression(cursor))
    if cursor.at("->"):
        raise not_supported(f"{found.name} with a lambda", cursor.line)


def _add_clauses(cursor: Cursor, found: Call) -> None:
    if words := cursor.accept("IGNORE NULLS", "RESPECT NULLS"):
        found.ignore_nulls = words == "IGNORE NULLS"
    if words := cursor.accept("WHERE", "GROUP BY"):
        raise not_supported(f"{words} inside {found.name}", cursor.line)
    if cursor.accept("HAVING"):
        found.having = (cursor.expect("MAX", "MIN"), operators.expression(cursor))
    found.order = order_by(cursor)
    if cursor.accept("LIMIT"):
        found.limit = operators.expression(cursor)


def order_by(cursor: Cursor) -> list[Ordering]:
    return cursor.separated(_ordering) if cursor.accept("ORDER BY") else []


def _ordering(cursor: Cursor) -> Ordering:
    key = operators.expression(cursor)
    if cursor.at("COLLATE"):
        raise not_supported("COLLATE", cursor.line)
    descending = cursor.accept("ASC", "DESC") == "DESC"
    nulls = cursor.accept("NULLS FIRST", "NULLS LAST")
    return Ordering(key, descending, nulls == "NULLS FIRST" if nulls else not descending)


def window(cursor: Cursor) -> Window:
    if not cursor.accept("("):
        return Window(cursor.name())
    found = Window(cursor.name() if cursor.at_name() else None)
    if cursor.accept("PARTITION BY"):
        found.partition = cursor.separated(operators.expression)
    found.order = order_by(cursor)
    if unit := cursor.accept("ROWS", "RANGE"):
        between = cursor.accept("BETWEEN")
        start = _bound(cursor)
        end = _bound(cursor) if between and cursor.expect("AND") else (None, "CURRENT ROW")
        found.frame = Frame(unit, [start, end])
    cursor.expect(")")
    return found


def _bound(cursor: Cursor) -> tuple[Expression | None, str]:
    if words := cursor.accept("UNBOUNDED PRECEDING", "UNBOUNDED FOLLOWING", "CURRENT ROW"):
        return None, words
    return operators.arithmetic(cursor), cursor.expect("PRECEDING", "FOLLOWING")
