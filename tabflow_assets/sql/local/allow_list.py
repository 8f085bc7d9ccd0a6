"""The functions that have been checked against the reference, and the choice of a rule."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pkgutil import iter_modules

from tabflow_assets.core.errors import did_you_mean
from tabflow_assets.sql.local import rules, types
from tabflow_assets.sql.local.advice import conversion_advice
from tabflow_assets.sql.local.errors import BadValue, invalid, not_supported
from tabflow_assets.sql.local.refused import REFUSED_FUNCTIONS, REFUSED_PREFIXES
from tabflow_assets.sql.local.rules.registry import FUNCTIONS, Folds, Function
from tabflow_assets.sql.local.signatures import Match
from tabflow_assets.sql.local.templates import apply
from tabflow_assets.sql.local.values import Value, null
from tabflow_assets.sql.script import SqlError

for _family in iter_modules(rules.__path__):
    import_module(f"{rules.__name__}.{_family.name}")

ALLOWED: Mapping[str, Function] = {name: each for name, each in FUNCTIONS.items() if each.checked}

# BigQuery has overloads for these that the rules lack, so a mismatch proves no mistake.
_PARTLY_COVERED = (types.BIGNUMERIC, types.BYTES, types.GEOGRAPHY, types.INTERVAL)
_ALWAYS_SAFE = {"SAFE_ADD", "SAFE_SUBTRACT", "SAFE_MULTIPLY", "SAFE_DIVIDE", "SAFE_NEGATE"}


def find_function(name: str, own_names: Sequence[str], allow_unchecked: bool) -> Function:
    if name in (FUNCTIONS if allow_unchecked else ALLOWED):
        return FUNCTIONS[name]
    if name in REFUSED_FUNCTIONS or name.startswith(REFUSED_PREFIXES) or "." in name:
        raise not_supported(f"The function {name}")
    known = [*filter(str.isidentifier, ALLOWED), *REFUSED_FUNCTIONS, *own_names]
    raise invalid(f"There is no function {name}.{did_you_mean(name, known)}")


def choose(function: Function, arguments: Sequence[Value], named: Mapping[str, Value]) -> Match:
    matches = [m for signature in function.overloads if (m := signature.match(arguments, named))]
    if not matches:
        raise _mismatch(function, arguments, named)
    return min(matches, key=lambda match: match.cost)


def call_scalar(
    name: str, arguments: Sequence[Value], named: Mapping[str, Value] = {}, safe: bool = False
) -> Value:
    function, safe = ALLOWED[name], safe or name in _ALWAYS_SAFE
    match = choose(function, arguments, named)
    rule, converted = function.overloads[match.signature], match.converted()
    try:
        written = rule(*converted) if callable(rule) else rule
    except BadValue as error:
        if safe:
            return null(match.result)
        raise invalid(f"{name} cannot succeed: {error}.") from None
    assert not isinstance(written, Folds)
    if isinstance(written, Value):
        return written
    return apply(written, match.result, *converted, safe=safe)


def _mismatch(
    function: Function, arguments: Sequence[Value], named: Mapping[str, Value]
) -> SqlError:
    given = [str(a.type.settled) for a in arguments] + [f"{name} => ..." for name in named]
    call = f"({', '.join(given)})"
    if named or any(argument.type.holds(*_PARTLY_COVERED) for argument in arguments):
        return not_supported(f"{function.name} of {call}")
    forms = " or ".join(f"({s.text.partition('->')[0].strip()})" for s in function.overloads)
    takes = f"It takes {forms}." if len(function.overloads) <= 4 and "T," not in forms else ""
    advice = conversion_advice([argument.type for argument in arguments]) or takes or "Add a CAST."
    return invalid(f"{function.name} does not take {call}. {advice}")
