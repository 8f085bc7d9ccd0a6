"""Operators and functions on INT64 and FLOAT64. DuckDB itself fails when an INT64 overflows."""

from collections.abc import Sequence

from tabflow_assets.sql.local.coercion import coerce
from tabflow_assets.sql.local.rules.registry import Family
from tabflow_assets.sql.local.runtime import bits
from tabflow_assets.sql.local.runtime.floats import round_float
from tabflow_assets.sql.local.runtime.registry import call
from tabflow_assets.sql.local.templates import apply, unless
from tabflow_assets.sql.local.types import FLOAT64
from tabflow_assets.sql.local.values import Value, make_array

family = Family("Numbers")

BY_ZERO = "division by zero"


def finite(result: str, *arguments: str) -> str:
    """BigQuery makes an infinity or a NaN only out of one."""
    given = " AND ".join(f"isfinite({argument})" for argument in arguments or ["$1"])
    return unless(
        f"NOT isfinite({result}) AND {given}", "a FLOAT64 result is undefined or too large", result
    )


def float_sum(terms: Sequence[tuple[str, Value]]) -> Value:
    """Signed terms, added from the left in one loop. DuckDB is slow to bind nested checks."""
    floats = [(sign, coerce(term, FLOAT64, "A term of the sum").sql) for sign, term in terms]
    signed = [Value(sql if sign == "+" else f"(-1 * {sql})", FLOAT64) for sign, sql in floats]
    step = finite("(total + item)", "total", "item").replace("$*", "false")
    return apply(
        f"list_reduce($1, lambda total, item: {step})", FLOAT64, make_array(signed, FLOAT64)
    )


def _quiet(result: str) -> str:
    """For the functions that DuckDB refuses to take an infinity to."""
    return f"CASE WHEN NOT isfinite($1) THEN CAST('nan' AS DOUBLE) ELSE {result} END"


_DIVISION = unless("$2 = 0", BY_ZERO, finite("$1 / $2", "$1", "$2"))

for _operator, _safe_name in {"+": "SAFE_ADD", "-": "SAFE_SUBTRACT", "*": "SAFE_MULTIPLY"}.items():
    _names, _result = f"{_operator}, {_safe_name}", f"$1 {_operator} $2"
    family.add(_names, "INT64, INT64 -> INT64", _result)
    family.add(_names, "FLOAT64, FLOAT64 -> FLOAT64", finite(_result, "$1", "$2"))
family.add("/, SAFE_DIVIDE", "INT64, INT64 -> FLOAT64", unless("$2 = 0", BY_ZERO, "$1 / $2"))
family.add("/, SAFE_DIVIDE", "FLOAT64, FLOAT64 -> FLOAT64", _DIVISION)
family.add("IEEE_DIVIDE", "FLOAT64, FLOAT64 -> FLOAT64", "$1 / $2")
family.add("DIV", "INT64, INT64 -> INT64", unless("$2 = 0", BY_ZERO, "$1 // $2"))
family.add(
    "MOD",
    "INT64, INT64 -> INT64",
    unless("$2 = 0", BY_ZERO, "$1 % CASE WHEN $2 = -1 THEN 1 ELSE $2 END"),
)
for _type in ("INT64", "FLOAT64"):
    family.add("unary +", f"{_type} -> {_type}", "$1")
    family.add("unary -, SAFE_NEGATE", f"{_type} -> {_type}", "-1 * $1")
    family.add("ABS", f"{_type} -> {_type}", "abs($1)")
family.add("SIGN", "INT64 -> INT64", "CAST(sign($1) AS BIGINT)")
family.add("SIGN", "FLOAT64 -> FLOAT64", "CASE WHEN isnan($1) THEN $1 ELSE sign($1) END")
family.add("IS_NAN", "FLOAT64 -> BOOL", "isnan($1)")
family.add("IS_INF", "FLOAT64 -> BOOL", "isinf($1)")
family.add("RAND", " -> FLOAT64", "random()")

family.add("ROUND", "FLOAT64 -> FLOAT64", "round($1)")
family.add("TRUNC", "FLOAT64 -> FLOAT64", "trunc($1)")


@family.rule("ROUND", "FLOAT64, INT64 -> FLOAT64")
def _round(value: Value, digits: Value) -> str:
    if not isinstance(digits.constant, int) or digits.constant not in range(-15, 16):
        return call(round_float, "$1", "$2", "false")
    # Beyond this a double has no such digit, and DuckDB's scaling would disturb its last.
    limit = 2**53 / 10**digits.constant
    return f"CASE WHEN abs($1) < {limit:e} THEN round($1, {digits.constant}) ELSE $1 END"


@family.rule("TRUNC", "FLOAT64, INT64 -> FLOAT64")
def _truncate(value: Value, digits: Value) -> str:
    """Cuts the exact binary value, as BigQuery does: 0.7 is just under, and so gives 0.69."""
    if not isinstance(digits.constant, int) or digits.constant not in range(16):
        return call(round_float, "$1", "$2", "true")
    cut = f"CAST(left(printf('%.{digits.constant + 40}f', $1), -40) AS DOUBLE)"
    return f"CASE WHEN isfinite($1) THEN {cut} ELSE $1 END"


_ONE_ARGUMENT = {
    "CEIL, CEILING": "ceil($1)",
    "FLOOR": "floor($1)",
    "CBRT": "cbrt($1)",
    "SQRT": unless("$1 < 0", "SQRT of a negative number", "sqrt($1)"),
    "TANH": "tanh($1)",
    "ATAN": "atan($1)",
    "ASINH": "asinh($1)",
    "SECH": "1 / cosh($1)",
    **{name: finite(f"{name}($1)") for name in ("EXP", "LN", "LOG10", "SINH", "COSH", "ACOSH")},
    **{name: _quiet(f"{name}($1)") for name in ("SIN", "COS", "TAN")},
    **{name: _quiet(finite(f"{name}($1)")) for name in ("ASIN", "ACOS", "ATANH")},
    "LOG": finite("ln($1)"),
    "COT": _quiet(finite("1 / tan($1)")),
    "SEC": _quiet("1 / cos($1)"),
    "CSC": _quiet(finite("1 / sin($1)")),
    "COTH": finite("1 / tanh($1)"),
    "CSCH": finite("1 / sinh($1)"),
}
for _names, _template in _ONE_ARGUMENT.items():
    family.add(_names, "FLOAT64 -> FLOAT64", _template)
family.add("POW, POWER", "FLOAT64, FLOAT64 -> FLOAT64", finite("pow($1, $2)", "$1", "$2"))
family.add("ATAN2", "FLOAT64, FLOAT64 -> FLOAT64", "atan2($1, $2)")
family.add(
    "LOG",
    "FLOAT64, FLOAT64 -> FLOAT64",
    unless("$2 = 0 AND isfinite($1)", "LOG to the base 0", finite("ln($1) / ln($2)", "$1", "$2")),
)


def _wrapped(unsigned: str) -> str:
    """The INT64 with the low 64 bits of a HUGEINT."""
    return f"CAST((({unsigned}) + {2**63}) % {2**64} - {2**63} AS BIGINT)"


_UNSIGNED = f"(CAST($1 AS HUGEINT) & {2**64 - 1})"
for _operator, _shifted in {"<<": f"{_UNSIGNED} << $2", ">>": f"{_UNSIGNED} >> $2"}.items():
    _template = f"CASE WHEN $2 > 63 THEN $1 * 0 ELSE {_wrapped(_shifted)} END"
    family.add(
        _operator, "INT64, INT64 -> INT64", unless("$2 < 0", "a shift is negative", _template)
    )
family.add("&", "INT64, INT64 -> INT64", "$1 & $2")
family.add("|", "INT64, INT64 -> INT64", "$1 | $2")
family.add("^", "INT64, INT64 -> INT64", "xor($1, $2)")
family.add("unary ~", "INT64 -> INT64", "~ $1")
family.add("BIT_COUNT", "INT64 -> INT64", "CAST(bit_count($1) AS BIGINT)")

for _operator in ("&", "|", "^"):
    family.add(
        _operator, "BYTES, BYTES -> BYTES", call(bits.combine_bits, f"'{_operator}'", "$1", "$2")
    )
for _operator in ("<<", ">>"):
    family.add(
        _operator, "BYTES, INT64 -> BYTES", call(bits.shift_bits, f"'{_operator}'", "$1", "$2")
    )
family.add("unary ~", "BYTES -> BYTES", call(bits.invert_bits))
family.add("BIT_COUNT", "BYTES -> INT64", call(bits.count_bits))
