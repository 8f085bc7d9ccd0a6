"""What to tell a user whose types do not match. A CAST is advised only where it keeps the value."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from tabflow_assets.sql.local import types
from tabflow_assets.sql.local.types import SqlType

_FRACTIONS = (types.FLOAT64, types.NUMERIC, types.BIGNUMERIC)


def conversion_advice(given: Sequence[SqlType]) -> str | None:
    """For values that must take one type, where a plain CAST would change their meaning."""
    if types.TIMESTAMP in given and (types.DATE in given or types.DATETIME in given):
        return (
            "Convert with a time zone, as in DATE(ts, zone), DATETIME(ts, zone) or "
            "TIMESTAMP(day, zone), since a CAST would take UTC."
        )
    if any(misplaces_fields(*pair) for pair in combinations(given, 2)):
        return (
            "Give both STRUCTs the same fields in the same order. "
            "A CAST goes by position, and would swap their values."
        )
    return None


def storing_advice(given: SqlType, declared: SqlType) -> str:
    if given.holds_struct and declared.holds_struct:
        return "Give each field the name and type that the schema gives it, or change the schema."
    if declared == types.INT64 and given in _FRACTIONS:
        return "Change the type there, or CAST it if it should be rounded."
    return conversion_advice([given, declared]) or "CAST it, or change the type there."


def misplaces_fields(one: SqlType, other: SqlType) -> bool:
    """Whether, at any depth, both have a field of one name in different places."""
    places = {field.name.lower(): at for at, field in enumerate(other.fields) if field.name}
    names = [(field.name or "").lower() for field in one.fields]
    return any(places.get(name, at) != at for at, name in enumerate(names)) or any(
        misplaces_fields(ours.type, theirs.type)
        for ours, theirs in zip(one.fields, other.fields, strict=False)
    )


def hidden_column(name: str) -> str:
    return (
        f'"{name}" is the name or alias of a table here, so it stands for the whole row and '
        f"hides the column of that name. Write {name}.{name}, or give the table another alias."
    )


def with_hidden_column(message: str, hidden: Mapping[SqlType, str]) -> str:
    """The error, with the true cause in place of its advice if it is about a whole row."""
    name = next((name for row, name in hidden.items() if str(row) in message), None)
    return f"{message.partition('. ')[0].rstrip('.')}. {hidden_column(name)}" if name else message
