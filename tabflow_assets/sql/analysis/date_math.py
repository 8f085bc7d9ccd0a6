"""Reads an expression as a plain value and then steps of date arithmetic."""

import re
from collections.abc import Callable
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from tabflow_assets.core.partitions import ONE_DAY
from tabflow_assets.core.reads import (
    CLOCK_PERIODS,
    MONTHS_IN,
    PERIODS,
    AddMonths,
    Floor,
    Shift,
    Steps,
    ToClock,
    ToInstant,
    add_periods,
)
from tabflow_assets.sql.analysis.shapes import DATE, TIMESTAMP
from tabflow_assets.sql.analysis.terms import Term

FIXED_UNITS = {"MICROSECOND", "MILLISECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK"}
_WEEK_STARTS = {"WEEK": "SUNDAY", "ISOWEEK": "MONDAY"}


class _NotArithmetic(Exception):
    pass


def unwind(term: Term, undoable: bool = False) -> tuple[Term, Steps]:
    """With `undoable`, it stops at the first step that cannot be undone."""
    steps: Steps = ()
    while True:
        inner, outermost = outermost_steps(term)
        if inner is term or (undoable and not all(step.undone() for step in outermost)):
            return term, steps
        term, steps = inner, outermost + steps


def outermost_steps(term: Term) -> tuple[Term, Steps]:
    """The argument of a call and what the call does to it; the term itself if we cannot tell."""
    read = _READERS.get(term.op)
    if read is None or not (inner := term.arg("expression" if term.op == "extract" else "this")):
        return term, ()
    try:
        zone_shift: Steps = ()
        if inner.op == "attimezone":
            inner, zone_shift = inner.all_in("this")[0], _to_clock(inner.arg("zone"))
        steps = zone_shift + read(term, inner)
    except (_NotArithmetic, OverflowError):
        return term, ()
    # A zone is given only with a TIMESTAMP. Otherwise the value might be text, which has no order.
    is_temporal = inner.shape.is_temporal or (steps and isinstance(steps[0], ToClock))
    return (inner, steps) if is_temporal else (term, ())


def text_of(term: Term | None) -> str:
    """A literal or a keyword as it is written, without quotes; empty for anything else."""
    if term and term.op == "neg":
        return "-" + text_of(term.args[0])
    if term is None or term.op not in ("literal", "word"):
        return ""
    return str(term.value[0] if term.op == "literal" else term.value)


def whole_number(term: Term | None) -> int | None:
    return int(text) if re.fullmatch(r"-?\d{1,15}", text := text_of(term)) else None


def period_named(unit: str) -> str:
    return _WEEK_STARTS.get(unit, unit.removeprefix("WEEK(").removesuffix(")"))


def zone_named(name: str) -> tzinfo | None:
    if offset := re.fullmatch(r"(?:UTC)?([+-])(\d\d?)(?::(\d\d))?", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size) if size < ONE_DAY else None
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _zone(term: Term) -> tzinfo:
    if (zone := zone_named(text_of(term))) is None:
        raise _NotArithmetic
    return zone


def _to_clock(zone: Term | None) -> Steps:
    return (ToClock(_zone(zone)),) if zone else ()


def _to_instant(zone: Term | None) -> Steps:
    return (ToInstant(_zone(zone)),) if zone else ()


def _date(term: Term, inner: Term) -> Steps:
    if term.arg("expressions"):
        raise _NotArithmetic
    return (*_to_clock(term.arg("zone")), Floor())


def _conversion(term: Term, inner: Term) -> Steps:
    """CAST, and EXTRACT(DATE FROM ...)."""
    if not term.shape.is_temporal or term.arg("format"):
        raise _NotArithmetic
    return (Floor(),) if term.shape == DATE else ()


def _addition(term: Term, inner: Term) -> Steps:
    amount, unit = term.arg("expression"), term.arg("unit")
    if amount and amount.op == "interval":
        amount, unit = amount.all_in("this")[0], amount.arg("unit")
    if (count := whole_number(amount)) is None:
        raise _NotArithmetic
    count *= -1 if term.op.endswith("sub") else 1
    name = text_of(unit).upper() if unit else "DAY"
    if name in FIXED_UNITS:
        return (Shift(timedelta(**{f"{name.lower()}s": count})),)
    # Later in the day on the 30th can land after earlier in the day on the 31st.
    if name in MONTHS_IN and inner.shape == DATE:
        return (AddMonths(count * MONTHS_IN[name]),)
    raise _NotArithmetic


def _truncation(term: Term, inner: Term) -> Steps:
    period, zone = period_named(text_of(term.arg("unit")).upper()), term.arg("zone")
    if period in CLOCK_PERIODS and not zone:
        return (Floor(period),)
    if period not in PERIODS or (zone and inner.shape != TIMESTAMP):
        raise _NotArithmetic
    return (*_to_clock(zone), Floor(period), *_to_instant(zone))


def _last_day(term: Term, inner: Term) -> Steps:
    period = period_named(text_of(unit).upper()) if (unit := term.arg("unit")) else "MONTH"
    if period not in PERIODS:
        raise _NotArithmetic
    return Floor(period), add_periods(period, 1), Shift(-ONE_DAY)


_TIME_TYPES = ("date", "datetime", "timestamp")
_READERS: dict[str, Callable[[Term, Term], Steps]] = {
    "date": _date,
    "datetime": lambda term, _: _to_clock(term.arg("expression")),
    "timestamp": lambda term, _: _to_instant(term.arg("zone")),
    "tsordstodatetime": lambda *_: (),
    "lastday": _last_day,
    **dict.fromkeys(["cast", "trycast", "extract"], _conversion),
    **{kind + verb: _addition for kind in ("", *_TIME_TYPES) for verb in ("add", "sub")},
    **{kind + "trunc": _truncation for kind in _TIME_TYPES},
}
