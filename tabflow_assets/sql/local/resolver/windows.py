"""The OVER clause."""

from collections.abc import Mapping

from tabflow_assets.core.errors import suggestion
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.coercion import coerce
from tabflow_assets.sql.local.errors import invalid, not_supported
from tabflow_assets.sql.local.ordering import require_groupable, sort_key
from tabflow_assets.sql.local.resolver import expressions
from tabflow_assets.sql.local.resolver.context import Context, Windows
from tabflow_assets.sql.local.rules.registry import Function, Takes, Trait
from tabflow_assets.sql.local.syntax.nodes import Call, Expression, Frame, Window
from tabflow_assets.sql.local.values import Value

_EDGES = ["UNBOUNDED PRECEDING", "PRECEDING", "CURRENT ROW", "FOLLOWING", "UNBOUNDED FOLLOWING"]


def over_clause(node: Call, function: Function, context: Context, windows: Windows) -> str:
    window = _complete(node.window or Window(), windows.named)
    _check(node, function, window)
    partition = [windows.inputs.store(expressions.resolve(e, context)) for e in window.partition]
    for key in partition:
        require_groupable(key.type, "PARTITION BY")
        if key.type == types.FLOAT64:
            raise invalid("A window cannot be partitioned by FLOAT64. Cast the key to NUMERIC.")
    keys = [windows.inputs.store(expressions.resolve(o.key, context)) for o in window.order]
    frame = window.frame
    measured = bool(frame and frame.unit == "RANGE" and any(n for n, _ in frame.bounds))
    pairs = zip(keys, window.order, strict=True)
    order = [sort_key(key, o.descending, o.nulls_first, measured) for key, o in pairs]
    clauses = [
        f"PARTITION BY {', '.join(key.sql for key in partition)}" if partition else "",
        f"ORDER BY {', '.join(order)}" if order else "",
        _frame(frame, keys, context) if frame else "",
    ]
    return " ".join(filter(None, clauses))


def _complete(window: Window, named: Mapping[str, Window]) -> Window:
    if window.base is None:
        return window
    name = window.base.lower()
    if name not in named:
        raise invalid(f'There is no window "{window.base}".{suggestion(name, named)}')
    base = _complete(named[name], {other: named[other] for other in named if other != name})
    if window.partition or (window.order and base.order) or (window.frame and base.frame):
        raise invalid(f'A window built on "{window.base}" may only add what that one lacks.')
    return Window(None, base.partition, window.order or base.order, window.frame or base.frame)


def _check(node: Call, function: Function, window: Window) -> None:
    if window.frame and function.kind == "window" and Takes.FRAME not in function.takes:
        raise invalid(f"{node.name} takes no ROWS or RANGE in its window.")
    if Trait.NEEDS_ORDER in function.traits and not window.order:
        raise invalid(f"{node.name} needs an ORDER BY in its window.")
    if window.order and (node.distinct or Trait.PERCENTILE in function.traits):
        with_distinct = " with DISTINCT" if node.distinct else ""
        raise invalid(f"{node.name}{with_distinct} takes no ORDER BY in its window.")


def _frame(frame: Frame, keys: list[Value], context: Context) -> str:
    start, end = (_EDGES.index(words) for _, words in frame.bounds)
    if start > end or start == len(_EDGES) - 1 or end == 0:
        raise invalid("The window's frame must start before it ends.")
    bounds = [
        f"{_distance(distance, frame.unit, keys, context)} {words}" if distance else words
        for distance, words in frame.bounds
    ]
    return f"{frame.unit} BETWEEN {bounds[0]} AND {bounds[1]}"


def _distance(node: Expression, unit: str, keys: list[Value], context: Context) -> str:
    if unit == "ROWS":
        return str(expressions.whole_number(node, context, "ROWS"))
    if [key.type for key in keys] == [types.BIGNUMERIC]:
        raise not_supported("RANGE over a BIGNUMERIC")
    if len(keys) != 1 or keys[0].type not in (types.INT64, types.FLOAT64, types.NUMERIC):
        raise invalid(
            "RANGE with a distance needs one numeric ORDER BY key, such as UNIX_DATE(day)."
        )
    return coerce(expressions.resolve(node, context), keys[0].type, "The distance of RANGE").sql
