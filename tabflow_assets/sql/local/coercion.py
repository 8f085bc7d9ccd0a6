"""The conversions that BigQuery makes without being asked."""

from collections.abc import Sequence
from dataclasses import replace

from tabflow_assets.sql.local.advice import conversion_advice
from tabflow_assets.sql.local.conversions import convert
from tabflow_assets.sql.local.errors import invalid
from tabflow_assets.sql.local.types import (
    BIGNUMERIC,
    DATE,
    DATETIME,
    FLOAT64,
    INT64,
    NULL,
    NUMERIC,
    STRING,
    TIME,
    TIMESTAMP,
    Field,
    SqlType,
    struct_of,
)
from tabflow_assets.sql.local.values import Value, fields_of

_WIDER = {
    INT64: (NUMERIC, BIGNUMERIC, FLOAT64),
    NUMERIC: (BIGNUMERIC, FLOAT64),
    BIGNUMERIC: (FLOAT64,),
    DATE: (DATETIME,),
}
_FROM_LITERALS = {STRING: (DATE, DATETIME, TIME, TIMESTAMP), FLOAT64: (NUMERIC, BIGNUMERIC)}


def can_coerce(value: Value, target: SqlType) -> bool:
    source = value.type
    if source in (target, NULL) or target in _WIDER.get(source, ()):
        return True
    if source.is_struct and target.is_struct and len(source.fields) == len(target.fields):
        return all(map(can_coerce, fields_of(value), (field.type for field in target.fields)))
    if source.is_array and target.is_array:
        return value.parts == () or same_but_for_names(source.settled, target)
    return value.is_literal and target in _FROM_LITERALS.get(source, ())


def coerce(value: Value, target: SqlType, place: str) -> Value:
    if not can_coerce(value, target):
        raise invalid(f"{place} must be {target}, and this is {value.type.settled}.")
    return convert(value, target)


def same_but_for_names(one: SqlType, other: SqlType) -> bool:
    if one.kind != other.kind or len(one.fields) != len(other.fields):
        return False
    pairs = zip(one.fields, other.fields, strict=True)
    return all(same_but_for_names(a.type, b.type) for a, b in pairs)


def supertype(values: Sequence[Value]) -> SqlType | None:
    """The type that all can take. That of a column wins over that of a literal."""
    typed = [value for value in values if value.type != NULL]
    if not typed:
        return NULL
    first = typed[0].type
    if all(value.type == first for value in typed):
        return first
    if all(v.type.is_struct and len(v.type.fields) == len(first.fields) for v in typed):
        # In the first struct, BigQuery has already taken a bare NULL for an INT64.
        leading = [replace(field, type=field.type.settled) for field in fields_of(typed[0])]
        others = map(fields_of, typed[1:])
        found = [supertype(column) for column in zip(leading, *others, strict=True)]
        fields = [Field(f.name, type) for f, type in zip(first.fields, found, strict=True) if type]
        return struct_of(fields) if len(fields) == len(found) else None
    candidates = dict.fromkeys(v.type.settled for v in sorted(typed, key=_is_made_of_literals))
    return next((t for t in candidates if all(can_coerce(value, t) for value in typed)), None)


def unify(values: Sequence[Value], what: str) -> list[Value]:
    if (type := supertype(values)) is None:
        names = ", ".join(dict.fromkeys(str(value.type.settled) for value in values))
        advice = conversion_advice([value.type for value in values]) or "Add a CAST."
        raise invalid(f"{what} have no type in common: {names}. {advice}")
    return [convert(value, type) for value in values]


def _is_made_of_literals(value: Value) -> bool:
    if value.parts is not None and value.type.fields:
        return all(map(_is_made_of_literals, value.parts))
    return value.is_literal
