"""The SELECT list: what `*` stands for, and references to items by alias or by number."""

from collections.abc import Sequence
from dataclasses import replace

from tabflow_assets.core.errors import count, suggestion
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.errors import invalid, located
from tabflow_assets.sql.local.resolver import aggregates, expressions, names
from tabflow_assets.sql.local.resolver.context import Context, Grouping, Layer, Resolved, Windows
from tabflow_assets.sql.local.syntax import nodes
from tabflow_assets.sql.local.syntax.nodes import Expression, Item, Select, Star


def expand(select: Select, context: Context) -> list[Item]:
    """With no star left, and with the implicit aliases filled in."""
    expanded = []
    for item in select.items:
        if isinstance(item, Item):
            expanded.append(
                Item(item.expression, item.alias or nodes.implicit_name(item.expression))
            )
        else:
            with located(item.line):
                expanded += _modified(item, _starred(item, select, context))
    return expanded


def referenced(node: Expression, items: Sequence[Item], clause: str) -> int | None:
    """The index of the item that a number or a bare alias stands for."""
    if isinstance(node, nodes.Literal):
        if node.type != types.INT64:
            raise invalid(f"{clause} takes a column or its number, not a literal.")
        if not isinstance(node.value, int) or not 1 <= node.value <= len(items):
            listed = count(len(items), "column")
            raise invalid(f"{clause} {node.value!r}: the SELECT list has {listed}.")
        return node.value - 1
    if not isinstance(node, nodes.Path) or len(node.names) > 1:
        return None
    found = [i for i, item in enumerate(items) if _same(item.alias, node.names[0])]
    return found[0] if len(found) == 1 else None


def _starred(star: Star, select: Select, context: Context) -> list[Item]:
    if star.of is None:
        if not context.scope.columns:
            raise invalid("SELECT * needs a FROM clause.")
        return [Item(Resolved(star.line, *each), each.name) for each in context.scope.columns]
    if aggregates.reads_other_rows(star.of):
        fields = _type_after_grouping(star.of, select, context).fields
        return [Item(nodes.FieldAccess(star.line, [star.of], f.name or ""), f.name) for f in fields]
    struct = expressions.resolve(star.of, context)
    _require_struct(struct.type)
    return [Item(Resolved(star.line, *each), each.name) for each in names.named_fields(struct)]


def _type_after_grouping(node: Expression, select: Select, context: Context) -> types.SqlType:
    """Resolves into layers that are thrown away, since the keys are not known yet."""
    scratch = Layer(context.session)
    keys = {each.value.sql: each.value for each in context.scope.columns + context.scope.ranges}
    trial = replace(
        context,
        grouping=Grouping(scratch, scratch, keys),
        windows=Windows(scratch, scratch, scratch, select.windows),
    )
    return _require_struct(expressions.resolve(node, trial).type)


def _require_struct(type: types.SqlType) -> types.SqlType:
    if not type.is_struct:
        raise invalid(f".* takes a table or a struct, and this is {type.settled}.")
    return type


def _modified(star: Star, items: list[Item]) -> list[Item]:
    for name in [*star.without, *(each.alias or "" for each in star.replacements)]:
        if not any(_same(item.alias, name) for item in items):
            advice = suggestion(name, [item.alias for item in items if item.alias])
            raise invalid(f'* has no column "{name}" to leave out or replace.{advice}')
    kept = [item for item in items if not any(_same(item.alias, name) for name in star.without)]
    if not kept:
        raise invalid("* EXCEPT leaves no column.")
    replaced = {(each.alias or "").lower(): each for each in star.replacements}
    return [replaced.get((item.alias or " ").lower(), item) for item in kept]


def _same(alias: str | None, name: str) -> bool:
    return alias is not None and alias.lower() == name.lower()
