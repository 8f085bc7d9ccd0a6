"""Gives an expression its type and its DuckDB SQL."""

from functools import singledispatch

from tabflow_assets.core.errors import suggestion
from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.cast_formats import cast_with_format
from tabflow_assets.sql.local.coercion import can_coerce, coerce, unify
from tabflow_assets.sql.local.conversions import convert
from tabflow_assets.sql.local.errors import invalid, located, not_supported
from tabflow_assets.sql.local.query import PARAMETERS
from tabflow_assets.sql.local.resolver import calls, names, subqueries
from tabflow_assets.sql.local.resolver.context import Context, Resolved
from tabflow_assets.sql.local.rules.intervals import interval, interval_literal
from tabflow_assets.sql.local.syntax import nodes
from tabflow_assets.sql.local.values import Value, literal, make_array, make_struct


def resolve(node: nodes.Expression, context: Context) -> Value:
    with located(node.line):
        keys = context.grouping.keys_by_node if context.grouping else {}
        return keys.get(node) or _resolve(node, context)


def condition(node: nodes.Expression, context: Context) -> str:
    with located(node.line):
        return coerce(resolve(node, context), types.BOOL, f"A condition in {context.clause}").sql


def whole_number(node: nodes.Expression, context: Context, place: str) -> int:
    with located(node.line):
        value = resolve(node, context)
        if value.type == types.INT64 and value.constant is None:
            raise not_supported(f"{place} with anything but a plain number")
        if value.type != types.INT64 or not isinstance(value.constant, int) or value.constant < 0:
            raise invalid(f"{place} takes a whole number that is not negative.")
        return value.constant


@singledispatch
def _resolve(node: nodes.Expression, context: Context) -> Value:
    raise NotImplementedError(type(node).__name__)


@_resolve.register
def _literal(node: nodes.Literal, context: Context) -> Value:
    return literal(node.value, node.type)


@_resolve.register
def _parameter(node: nodes.Parameter, context: Context) -> Value:
    name = node.name.lower()
    if name.startswith("@"):
        raise not_supported(f"The system variable @{node.name}")
    if name not in PARAMETERS:
        advice = suggestion(f"@{name}", [f"@{known}" for known in PARAMETERS])
        raise invalid(f"There is no parameter @{node.name}.{advice}")
    context.session.parameters.add(name)
    return Value(f"CAST(${name} AS {PARAMETERS[name].duckdb})", PARAMETERS[name])


@_resolve.register
def _path(node: nodes.Path, context: Context) -> Value:
    return names.resolve_path(node.names, context)


@_resolve.register
def _resolved(node: Resolved, context: Context) -> Value:
    return names.grouped(node.value, node.name, context)


@_resolve.register
def _field(node: nodes.FieldAccess, context: Context) -> Value:
    return names.field_of(resolve(node.arguments[0], context), node.name)


@_resolve.register
def _call(node: nodes.Call, context: Context) -> Value:
    return calls.resolve_call(node, context)


@_resolve.register
def _subquery(node: nodes.Subquery, context: Context) -> Value:
    return subqueries.resolve_subquery(node, context)


@_resolve.register
def _cast(node: nodes.Cast, context: Context) -> Value:
    operand, *formatting = _arguments(node, context)
    if formatting:
        return cast_with_format(operand, node.type, formatting, node.safe)
    if operand.type.is_array and not can_coerce(operand, node.type):
        raise invalid(f"{operand.type.settled} cannot be cast to {node.type}.")
    return Value(convert(operand, node.type, node.safe).sql, node.type)


@_resolve.register
def _interval(node: nodes.Interval, context: Context) -> Value:
    (amount,) = _arguments(node, context)
    if node.last_part:
        return interval_literal(amount.text or "", node.part, node.last_part)
    if amount.is_literal and amount.type == types.STRING:
        amount = convert(amount, types.INT64)
    return interval(coerce(amount, types.INT64, "The number in an INTERVAL"), node.part)


@_resolve.register
def _array(node: nodes.ArrayOf, context: Context) -> Value:
    elements = _arguments(node, context)
    if node.type is None:
        elements = unify(elements, "The elements of the array")
        return make_array(elements, elements[0].type if elements else types.NULL)
    element = node.type.element
    typed = make_array([coerce(each, element, "Each element") for each in elements], element)
    return Value(typed.sql, typed.type)


@_resolve.register
def _struct(node: nodes.StructOf, context: Context) -> Value:
    struct = make_struct(node.names, _arguments(node, context))
    if node.type is None:
        return struct
    return Value(coerce(struct, node.type, "The struct").sql, node.type)


def _arguments(node: nodes.Compound, context: Context) -> list[Value]:
    return [resolve(argument, context) for argument in node.arguments]
