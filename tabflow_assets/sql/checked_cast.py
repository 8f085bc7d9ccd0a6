"""BigQuery SQL that casts one value, and that tells whether the cast would alter it."""

from typing import NamedTuple

from tabflow_assets.core.schema import DECIMAL_DIGITS, NUMBER_TYPES, Column, ColumnType

_T = ColumnType
_MOMENTS = {_T.DATE, _T.DATETIME, _T.TIMESTAMP}
_REVERSIBLE = (NUMBER_TYPES, _MOMENTS, {_T.INT64, _T.BOOL})
_TO_TEXT = {_T.JSON: "TO_JSON_STRING({})", _T.GEOGRAPHY: "ST_ASTEXT({})"}
_FROM_TEXT = {_T.JSON: "SAFE.PARSE_JSON({})", _T.GEOGRAPHY: "SAFE.ST_GEOGFROMTEXT({})"}


class Cast(NamedTuple):
    sql: str
    alters: str
    """True of a value, other than NULL, that would be lost, rounded or cut."""


def checked_cast(value: str, old: ColumnType, new: ColumnType, *, in_utc: bool) -> Cast | None:
    """None where there is no cast. `in_utc` says that times without an offset are in UTC."""
    if old is new:
        return Cast(value, "FALSE")
    if _T.RECORD in (old, new):
        return None
    cast = f"SAFE_CAST({value} AS {new})"
    if new is _T.STRING:
        cast = _TO_TEXT[old].format(value) if old in _TO_TEXT else cast
        return Cast(cast, f"{cast} IS NULL")
    if old is _T.STRING:
        cast = _FROM_TEXT[new].format(value) if new in _FROM_TEXT else cast
        return Cast(cast, " OR ".join([f"{cast} IS NULL", *_misread(value, cast, new, in_utc)]))
    if not any({old, new} <= kinds for kinds in _REVERSIBLE):
        return None
    if _T.TIMESTAMP in (old, new) and not in_utc:
        return None
    return Cast(cast, f"IFNULL(SAFE_CAST({cast} AS {old}) != {value}, TRUE)")


def exceeds_limits(value: str, column: Column) -> str | None:
    """True of a value that the column's length, precision or scale has no room for."""
    if column.max_length is not None:
        return f"LENGTH({value}) > {column.max_length}"
    if column.precision is None:
        return None
    scale = column.scale or 0
    largest = f"{'9' * (column.precision - scale)}.{'9' * scale}0"
    return f"ROUND({value}, {scale}) != {value} OR ABS({value}) > {column.type} '0{largest}'"


def as_text(value: str, kind: ColumnType) -> str:
    """For a message."""
    if kind is _T.BYTES:
        return f"TO_BASE64({value})"
    return _TO_TEXT.get(kind, "CAST({} AS STRING)").format(value)


def _misread(text: str, cast: str, new: ColumnType, in_utc: bool) -> list[str]:
    """Ways in which a cast succeeds, and yet does not keep what the text said."""

    def has(pattern: str) -> str:
        return f"REGEXP_CONTAINS({text}, r'{pattern}')"

    # A postcode or an account number is not the same without its leading zeros.
    tests = [has(r"^\s*[+-]?0[0-9xX]")] if new in NUMBER_TYPES else []
    if new in DECIMAL_DIGITS:
        _, scale = DECIMAL_DIGITS[new]
        tests.append(has(rf"\.\d{{{scale}}}\d*[1-9]"))
        again = f"SAFE_CAST(CAST({cast} AS STRING) AS FLOAT64)"
        tests.append(f"({has('[eE]')} AND {again} != SAFE_CAST({text} AS FLOAT64))")
    if new is _T.FLOAT64:
        whole = f"SAFE_CAST({text} AS INT64)"
        tests.append(
            f"({whole} IS NOT NULL AND IFNULL(SAFE_CAST({cast} AS INT64) != {whole}, TRUE))"
        )
    if new is _T.TIMESTAMP and not in_utc:
        tests.append("NOT " + has(r":\d\d(\.\d*)?\s*([A-Za-z]|[+-]\d)"))
    return tests
