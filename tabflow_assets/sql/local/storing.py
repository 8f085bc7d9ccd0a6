"""A query's result columns: their names, and their way into a declared schema."""

import re
from collections.abc import Sequence
from itertools import count

from tabflow_assets.core.errors import suggestion
from tabflow_assets.core.schema import Column, ColumnType, Schema, find_column, walk_columns
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.advice import misplaces_fields, storing_advice
from tabflow_assets.sql.local.allow_list import call_scalar
from tabflow_assets.sql.local.coercion import can_coerce
from tabflow_assets.sql.local.conversions import convert
from tabflow_assets.sql.local.errors import invalid
from tabflow_assets.sql.local.resolver.context import Named, Relation
from tabflow_assets.sql.local.resolver.names import named_fields
from tabflow_assets.sql.local.templates import apply, strict, unless
from tabflow_assets.sql.local.types import SqlType
from tabflow_assets.sql.local.values import Value, fields_of, literal, make_struct


def result_columns(relation: Relation) -> dict[str, Value]:
    """By the names that BigQuery gives them."""
    columns = relation.columns
    if relation.is_value:
        value = columns[0].value
        columns = named_fields(value) if value.type.is_struct else [Named(None, value)]
    found: dict[str, Value] = {}
    anonymous = count()
    for name, value in columns:
        name = name or f"f{next(anonymous)}_"
        if name.lower() in map(str.lower, found):
            raise invalid(f'The result has two columns called "{name}". Rename one with AS.')
        found[name] = value
    return found


def can_store(value: Value, declared: Column) -> bool:
    """Whether this column of a result fits the declared one, with its fields matched by name."""
    type = types.type_of(declared)
    value = _in_order(value, type)
    return can_coerce(value, type) and not misplaces_fields(value.type, type)


def _in_order(value: Value, declared: SqlType) -> Value:
    """With the fields of each struct in the declared order, if it has just the declared names."""
    if not misplaces_fields(value.type, declared) or value.type.kind != declared.kind:
        return value
    if value.type.is_array:
        element = _in_order(Value("item", value.type.element), declared.element)
        each = f"list_transform($1, lambda item: {element.sql})"
        return apply(each, types.array_of(element.type), value)
    given, wanted = ([(f.name or "").lower() for f in t.fields] for t in (value.type, declared))
    if len(given) != len(wanted):
        return value
    places = list(map(given.index, wanted) if set(given) == set(wanted) else range(len(given)))
    in_place = value.parts is not None
    fields = fields_of(value if in_place else Value("$1", value.type))
    struct = make_struct(
        [value.type.fields[at].name for at in places],
        [_in_order(fields[at], to.type) for at, to in zip(places, declared.fields, strict=True)],
    )
    return struct if in_place else apply(strict(struct.sql), struct.type, value)


def fit(columns: dict[str, Value], schema: Schema) -> dict[str, Value]:
    """The declared columns, in their order and with their types."""
    for name in columns:
        if find_column(schema, name) is None:
            advice = suggestion(name, [column.name for column in schema])
            raise invalid(f'The query gives "{name}", which the schema does not declare.{advice}')
    by_name = {name.lower(): value for name, value in columns.items()}
    fitted = {}
    for column in schema:
        value, type = by_name.get(column.name.lower()), types.type_of(column)
        if value is None:
            raise invalid(f'The schema declares "{column.name}", which the query does not give.')
        if not can_store(value, column):
            given = f'The query gives "{column.name}" as {value.type.settled}'
            advice = storing_advice(value.type.settled, type)
            raise invalid(f"{given}, and the schema declares {type}. {advice}")
        fitted[column.name] = _within_limits(convert(_in_order(value, type), type), column)
    return fitted


def as_result(value: Value) -> Value:
    """BigQuery writes a NULL array as an empty one, and fails on a NULL inside one."""
    type = value.type
    if type.is_array:
        element = as_result(Value("item", type.element)).sql
        each = "$1" if element == "item" else f"list_transform($1, lambda item: {element})"
        message = "an array in the result holds a NULL. Leave those out, as with IGNORE NULLS"
        return apply(
            unless("list_count($1) < len($1)", message, f"coalesce({each}, [])"), type, value
        )
    if not type.holds_array:
        return value
    return _rebuilt(value, [as_result(field) for field in fields_of(Value("$1", type))])


def _rebuilt(struct: Value, fields: Sequence[Value]) -> Value:
    names = [field.name for field in struct.type.fields]
    return apply(strict(make_struct(names, fields).sql), struct.type, struct)


def _within_limits(value: Value, column: Column) -> Value:
    """Enforces STRING(10) and NUMERIC(5, 2), at any depth."""
    if not any(c.max_length or c.precision for _, c in walk_columns((column,))):
        return value
    if value.type.is_array:
        element = _within_limits(Value("item", value.type.element), column)
        return apply(f"list_transform($1, lambda item: {element.sql})", value.type, value)
    if value.type.is_struct:
        fields = fields_of(Value("$1", value.type))
        return _rebuilt(value, list(map(_within_limits, fields, column.fields)))
    place = "a value of " + re.sub(r"\W", "_", column.name)
    if column.max_length:
        length = "length($1)" if column.type is ColumnType.STRING else "octet_length($1)"
        message = f"{place} is longer than the declared {column.max_length}"
        return apply(unless(f"{length} > {column.max_length}", message, "$1"), value.type, value)
    scale = column.scale or 0
    rounded = call_scalar("ROUND", [value, literal(scale, types.INT64)])
    digits = "length(ltrim(split_part(CAST($1 AS VARCHAR), '.', 1), '-0'))"
    message = f"{place} does not fit the declared precision of {column.precision}"
    too_long = f"{digits} > {(column.precision or 0) - scale}"
    return apply(unless(too_long, message, "$1"), value.type, rounded)
