"""Numbers, read exactly or refused."""

import math
import re
from dataclasses import replace
from decimal import Decimal

from tabflow_assets.core.schema import DECIMAL_DIGITS, Column, ColumnType
from tabflow_assets.ingest.faults import BadValue
from tabflow_assets.ingest.values.arrays import Array, pc
from tabflow_assets.ingest.values.spelling import Number, Spelling

EXACT_FLOATS = 2**53
"""From here on, a float cannot tell neighbouring whole numbers apart."""

ASCII_FORMS = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "\u3000\u00a0\u2009\u202f"), ord(" ")),
    ord("−"): ord("-"),
    ord("’"): ord("'"),
}
"""Full-width and typographic forms. NFKC would go too far, and read 10² as 102."""


def _pattern(mark: str, group: str) -> str:
    western = [f"[1-9][0-9]{{0,2}}(?:[{char}][0-9]{{3}})+" for char in (group, " ", "'")]
    indian = ["[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"] if group == "," else []
    grouped = f"(?:{'|'.join(western + indian)})(?:[{mark}][0-9]+)?"
    plain = f"(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,4}})?"
    return f"^[-+]?(?:{plain}|{grouped})$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_SYNTAX = {mark: re.compile(pattern) for mark, pattern in _PATTERNS.items()}
_PLAIN_FORM = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_NOT_FINITE = re.compile(r"[-+]?(?:inf|infinity|nan)", re.IGNORECASE)
_LONGEST_NUMBER = 1000
_SPREADSHEET_SHORTENS_FROM = 10**11
_LARGEST_BIGNUMERIC = Decimal(f"{2**255 - 1}e-38")


def readings(text: str) -> dict[str, Decimal]:
    """What the text means under each decimal mark that can read it."""
    if len(text) > _LONGEST_NUMBER:
        return {}
    text = text.translate(ASCII_FORMS)
    return {
        mark: Decimal(text.translate(_PLAIN_FORM[mark]))
        for mark, syntax in _SYNTAX.items()
        if syntax.fullmatch(text)
    }


def evident_marks(column: Array) -> set[str]:
    """The decimal marks of those texts that only one mark can read."""
    texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(column, "[\u00a0\u202f]", " "))
    reads = {mark: pc.match_substring_regex(texts, rule) for mark, rule in _PATTERNS.items()}
    return {
        mark for mark, other in (".,", ",.") if pc.and_not(reads[mark], reads[other]).true_count
    }


def to_int(value: object, column: Column, spelling: Spelling) -> int:
    whole = value if type(value) is int else _whole_number(value, spelling)
    if not -(2**63) <= whole < 2**63:
        raise BadValue("is outside the range of an INT64", declare="NUMERIC or STRING")
    return whole


def _whole_number(value: object, spelling: Spelling) -> int:
    expected = "an INT64 (a whole number)"
    if spelling.is_mark_assumed and spelling.decimal_mark and _is_whole_both_ways(value):
        spelling = replace(spelling, decimal_mark=None)
    number = _exact(value, spelling, expected)
    if number != number.to_integral_value():
        may_group = spelling.is_mark_assumed and len(readings(str(value))) > 1
        hint = "set load.decimal_mark if its separator groups thousands" if may_group else ""
        raise BadValue(f"is not {expected}", declare="NUMERIC if fractions are valid", setting=hint)
    if isinstance(value, float) and abs(value) >= EXACT_FLOATS:
        raise BadValue("is a float too large to have kept its last digits", declare="FLOAT64")
    shortened_from = _SPREADSHEET_SHORTENS_FROM if type(value) is str else EXACT_FLOATS
    is_padded = isinstance(value, str) and int(number.as_tuple().exponent) > 0
    if is_padded and number.copy_abs() >= shortened_from:
        raise BadValue("has lost its last digits, as in a spreadsheet", declare="FLOAT64")
    return int(number)


def _is_whole_both_ways(value: object) -> bool:
    plain = value.translate(ASCII_FORMS) if type(value) is str else ""
    return bool(re.fullmatch(r"[-+]?[1-9]\d{0,2}\.000", plain))


def to_float(value: object, column: Column, spelling: Spelling) -> float:
    if isinstance(value, float) or (isinstance(value, str) and _NOT_FINITE.fullmatch(value)):
        return float(value)
    number = _exact(value, spelling, "a FLOAT64 (a number)")
    nearest = float(number)
    if math.isinf(nearest):
        raise BadValue("is outside the range of a FLOAT64", declare="STRING")
    is_long_integer = abs(nearest) >= EXACT_FLOATS and number.as_tuple().exponent == 0
    if is_long_integer and number not in (Decimal(nearest), Decimal(repr(nearest))):
        raise BadValue("has more digits than a FLOAT64 keeps", declare="INT64 or NUMERIC")
    return nearest


def decimal_digits(column: Column) -> tuple[int, int]:
    """How many digits the column holds before and after the decimal mark."""
    if column.precision is not None:
        return column.precision - (column.scale or 0), column.scale or 0
    return DECIMAL_DIGITS[column.type]


def to_decimal_text(value: object, column: Column, spelling: Spelling) -> str:
    number = _exact(value, spelling, f"a {column.type} (a decimal number)")
    whole, _, fraction = format(number.copy_abs(), "f").partition(".")
    whole, fraction = whole.lstrip("0"), fraction.rstrip("0")
    before, after = decimal_digits(column)
    wider = "BIGNUMERIC or FLOAT64" if column.type is ColumnType.NUMERIC else "FLOAT64"
    if column.precision is not None:
        wider = "a type with a greater precision and scale"
    if len(fraction) > after:
        raise BadValue(f"has more than the {after} decimal places that fit", declare=wider)
    if len(whole) > before or number.copy_abs() > _LARGEST_BIGNUMERIC:
        raise BadValue(f"is too large for {before} digits before the point", declare=wider)
    return f"{'-' if number < 0 else ''}{whole or 0}{'.' if fraction else ''}{fraction}"


def _exact(value: object, spelling: Spelling, expected: str) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise BadValue(f"is not {expected}")
    if isinstance(value, str):
        return _parse(value, spelling, expected)
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite():
        raise BadValue(f"is not {expected}", declare="FLOAT64")
    return number


def _parse(text: str, spelling: Spelling, expected: str) -> Decimal:
    found = readings(text)
    if not found:
        hint = "" if re.search(r"\d", text) else "list it in load.null_values if it means no value"
        raise BadValue(f"is not {expected}", declare="" if hint else "STRING", setting=hint)
    mark = "." if isinstance(text, Number) else spelling.decimal_mark
    if mark is None:
        mark = next(iter(found)) if len(set(found.values())) == 1 else spelling.find_decimal_mark()
    if mark is None:
        raise BadValue(
            "is ambiguous: its separator may be a decimal mark or may group thousands, "
            "and the file's other numbers do not settle which",
            setting='set load.decimal_mark to "," or "."',
        )
    if mark not in found:
        raise BadValue(
            f'is not {expected} with "{mark}" as its decimal mark',
            setting=f'set load.decimal_mark to "{next(iter(found))}"',
        )
    return found[mark]
