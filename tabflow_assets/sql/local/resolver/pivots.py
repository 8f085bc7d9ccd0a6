"""PIVOT and UNPIVOT, rewritten as the plain queries that they abbreviate."""

import re
from dataclasses import replace

from tabflow_assets.core.errors import count
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.errors import invalid, not_supported
from tabflow_assets.sql.local.resolver import aggregates, names, selects, sources
from tabflow_assets.sql.local.resolver.context import Context, Relation, Resolved, Scope
from tabflow_assets.sql.local.syntax import nodes
from tabflow_assets.sql.local.syntax.nodes import Call, Expression, Item, Literal, Path, Select


def resolve_pivot(node: nodes.Pivot, context: Context) -> Relation:
    scope = sources.resolve_source(node.input, context)
    if len(node.aggregates) > 1 and not all(item.alias for item in node.aggregates):
        raise invalid("PIVOT with several aggregates needs an alias for each.")
    used = [node.key, *(item.expression for item in node.aggregates)]
    paths = [each for expression in used for each in expression.walk() if isinstance(each, Path)]
    kept = _other_columns(scope, [_column_name(path, scope) for path in paths], node.line)
    items: list[Item | nodes.Star] = [*kept]
    for value in node.values:
        differs = Call(node.line, [node.key, value.expression], "IS DISTINCT FROM")
        for aggregate in node.aggregates:
            call = aggregate.expression
            if not isinstance(call, Call) or not aggregates.is_aggregate(call):
                raise invalid("PIVOT takes calls of aggregate functions.")
            filtered = replace(call, where=Call(node.line, [differs], "NOT"))
            items.append(Item(filtered, _pivot_name(aggregate.alias, value)))
    keys = [item.expression for item in kept]
    return selects.select_from(scope, Select(node.line, items, grouping_sets=[keys]), [], context)


def _column_name(path: Path, scope: Scope) -> str:
    is_qualified = path.names[1:] and names.matching(path.names[0], scope.ranges)
    return path.names[1] if is_qualified else path.names[0]


def _other_columns(scope: Scope, used: list[str], line: int) -> list[Item]:
    folded = {name.lower() for name in used}
    others = [each for each in scope.columns if (each.name or "").lower() not in folded]
    return [Item(Resolved(line, *each), each.name) for each in others]


def _pivot_name(prefix: str | None, value: Item) -> str:
    name = value.alias or _value_name(value.expression)
    if prefix:
        return f"{prefix}_{name}"
    return f"_{name}" if name[0].isdigit() else name


def _value_name(node: Expression) -> str:
    match node:
        case Literal(value=None):
            return "NULL"
        case Literal(value=bool(flag)):
            return str(flag).lower()
        case Literal(value=int(number)):
            return str(number).replace("-", "minus_")
        case Literal(type=types.STRING, value=str(text)) if text:
            return text
        case nodes.Cast(type=types.DATE, arguments=[Literal(value=str(text))]):
            if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
                return text.replace("-", "_")
    raise not_supported("This PIVOT value with no alias", node.line)


def resolve_unpivot(node: nodes.Unpivot, context: Context) -> Relation:
    scope, line = sources.resolve_source(node.input, context), node.line
    fields = [*node.value_names, node.label_name]
    rows: list[Expression] = []
    for columns, label in node.groups:
        _require_alike(columns, node, scope)
        cells: list[Expression] = [Resolved(line, c, names.find(c, scope.columns)) for c in columns]
        cells.append(label or Literal(line, types.STRING, "_".join(columns)))
        rows.append(nodes.StructOf(line, cells, [*fields]))
    unnest = nodes.Unnest(line, nodes.ArrayOf(line, rows), None, None)
    spread = sources.unnested(unnest, scope.sql, context.inside(scope))
    added = [Item(Resolved(line, *each), each.name) for each in spread.columns]
    kept = _other_columns(scope, [name for columns, _ in node.groups for name in columns], line)
    select = Select(line, [*kept, *added])
    if not node.include_nulls:
        absent: list[Expression] = [Call(line, [item.expression], "IS NULL") for item in added[:-1]]
        select.where = Call(line, [Call(line, absent, "AND")], "NOT")
    return selects.select_from(spread, select, [], context)


def _require_alike(columns: list[str], node: nodes.Unpivot, scope: Scope) -> None:
    if len(columns) != len(node.value_names):
        raise invalid(f"Each group of UNPIVOT must have {count(len(node.value_names), 'column')}.")
    for name, first in zip(columns, node.groups[0][0], strict=True):
        type, wanted = (names.find(each, scope.columns).type for each in (name, first))
        if type != wanted:
            raise invalid(f'UNPIVOT needs one type, but "{first}" is {wanted} and "{name}" {type}.')
