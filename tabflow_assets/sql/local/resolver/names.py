"""Finds what a dotted name refers to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tabflow_assets.core.errors import suggestion
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.allow_list import call_scalar
from tabflow_assets.sql.local.errors import invalid, not_supported
from tabflow_assets.sql.local.resolver import expressions
from tabflow_assets.sql.local.resolver.context import Context, Named
from tabflow_assets.sql.local.templates import is_repeatable
from tabflow_assets.sql.local.values import Value, fields_of, literal

_PSEUDO_COLUMNS = {"_TABLE_SUFFIX", "_PARTITIONTIME", "_PARTITIONDATE", "_FILE_NAME"}


def resolve_path(names: Sequence[str], context: Context) -> Value:
    first, *rest = names
    for level in _levels(context):
        if nodes := level.aliases.get(first.lower()):
            plain = replace(level, aliases={})
            candidates = [expressions.resolve(node, plain) for node in nodes]
            if not all(map(is_repeatable, candidates)):
                raise not_supported(f'Using the random value "{first}" again in {level.clause}')
            return _follow(_only(first, list({v.sql: v for v in candidates}.values())), rest)
        if found := matching(first, level.scope.ranges) or matching(first, level.scope.columns):
            value = _only(first, found)
            is_row = value.type.is_struct and matching(first, level.scope.ranges)
            if is_row and not rest and matching(first, named_fields(value)):
                level.session.hidden_columns[value.type.settled] = first
            return _follow_grouped(value, names, level)
    if first.upper() in _PSEUDO_COLUMNS:
        raise not_supported(f"The pseudo-column {first}")
    scopes = [level.scope for level in _levels(context)]
    known = [each.name for scope in scopes for each in scope.columns + scope.ranges if each.name]
    raise invalid(f'There is no column "{first}".{suggestion(first, [*known, *context.aliases])}')


def is_known(name: str, context: Context) -> bool:
    scopes = (level.scope for level in _levels(context))
    return any(matching(name, scope.ranges + scope.columns) for scope in scopes)


def matching(name: str, among: Sequence[Named]) -> list[Value]:
    return [each.value for each in among if each.name and each.name.lower() == name.lower()]


def find(name: str, among: Sequence[Named], what: str = "column") -> Value:
    if not (found := matching(name, among)):
        advice = suggestion(name, [each.name for each in among if each.name])
        raise invalid(f'There is no {what} "{name}".{advice}')
    return _only(name, found)


def named_fields(struct: Value) -> list[Named]:
    pairs = zip(struct.type.fields, fields_of(struct), strict=True)
    return [Named(field.name, value) for field, value in pairs]


def field_of(value: Value, name: str) -> Value:
    if value.type == types.JSON:
        return call_scalar("[]", [value, literal(name, types.STRING)])
    if not value.type.is_struct:
        advice = " UNNEST the array first." if value.type.is_array else ""
        raise invalid(f'A value of type {value.type.settled} has no field "{name}".{advice}')
    found = find(name, named_fields(value), "column or field")
    return Value(found.sql, found.type.settled)


def grouped(value: Value, name: str | None, context: Context) -> Value:
    """A column of the FROM clause, as it is after any grouping."""
    if context.grouping is None:
        return value
    if value.sql not in context.grouping.keys:
        if context.grouping.is_distinct:
            raise invalid(f'{context.clause} can use only selected columns, and not "{name}".')
        raise invalid(
            f'{context.clause} uses "{name}", which is neither grouped nor aggregated. '
            "Add it to GROUP BY, or wrap it in an aggregate such as ANY_VALUE."
        )
    return context.grouping.keys[value.sql]


def _levels(context: Context | None) -> Iterator[Context]:
    while context:
        yield context
        context = context.outer


def _only(name: str, found: Sequence[Value]) -> Value:
    if len(found) > 1:
        raise invalid(f'"{name}" is ambiguous. Put its table\'s alias before it, or rename one.')
    return found[0]


def _follow(value: Value, names: Sequence[str]) -> Value:
    for name in names:
        value = field_of(value, name)
    return value


def _follow_grouped(start: Value, names: Sequence[str], context: Context) -> Value:
    """Any leading part of the path may be the key: grouping by `a.b` allows `a.b.c`."""
    keys = context.grouping.keys if context.grouping else {}
    for length in range(len(names) if keys else 0, 0, -1):
        if key := keys.get(_follow(start, names[1:length]).sql):
            return _follow(key, names[length:])
    return grouped(_follow(start, names[1:]), ".".join(names), context)
