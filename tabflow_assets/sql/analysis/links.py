"""Reads a condition as the bounds that its dates and times put on each other."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tabflow_assets.core.reads import (
    MONTHS_IN,
    PERIODS,
    TICK,
    Floor,
    Shift,
    Side,
    Steps,
    add_periods,
)
from tabflow_assets.sql.analysis.bounds import Comparison, comparisons
from tabflow_assets.sql.analysis.date_math import FIXED_UNITS, period_named, text_of, whole_number
from tabflow_assets.sql.analysis.shapes import DATE, TIMESTAMP, Shape
from tabflow_assets.sql.analysis.terms import Term, comparison, conjuncts

_NEGATIONS = {"lt": "gte", "lte": "gt", "gt": "lte", "gte": "lt", "neq": "eq"}
_DIFFERENCES = ("datediff", "datetimediff", "timestampdiff")
_PERIOD_FORMATS = {"Y": "YEAR", "QY": "QUARTER", "Ym": "MONTH", "Ydm": "DAY", "F": "DAY"}
_TIME_LITERAL = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d(:\d\d)?)?)?")


class Link(NamedTuple):
    """Neither term is NULL, and `limit` bounds `subject` on that side, each after its steps."""

    subject: Term
    subject_steps: Steps
    side: Side
    limit: Term
    limit_steps: Steps


def plain_conjuncts(condition: Term) -> list[Term]:
    """The parts that must each hold, with NOT taken inside where it can be."""
    if condition.op in ("and", "between"):
        return [part for each in conjuncts(condition) for part in plain_conjuncts(each)]
    if condition.op != "not":
        return [condition]
    (inner,) = condition.args
    if inner.op == "not":
        return plain_conjuncts(inner.args[0])
    if inner.op == "or":
        return [part for arg in inner.args for part in plain_conjuncts(Term("not", (arg,)))]
    if inner.op in _NEGATIONS:
        return [
            comparison(_NEGATIONS[inner.op], *inner.all_in("this"), *inner.all_in("expression"))
        ]
    return [condition]


def links_of(condition: Term, others: Sequence[Term]) -> Iterator[Link]:
    """`others` hold too, which tells the month of the year from any month of that name."""
    for each in comparisons(condition):
        subject, side, limit = each.subject, each.side, each.limit
        strictness = (Shift(TICK * side.value),) if each.is_strict else ()
        if subject.shape.is_temporal:
            yield Link(subject, (), side, limit, strictness)
        elif subject.op in _DIFFERENCES:
            yield from _difference_links(each)
        elif same := _period_compared(subject, limit, condition, others):
            ours, theirs, floor = same
            yield Link(ours, (floor,), side, theirs, (floor, *strictness))


def constant_of(term: Term, shape: Shape) -> datetime | None:
    """The value of a literal, where a value of this shape is wanted."""
    try:
        if term.op == "datefromparts":
            parts = (text_of(term.arg(role)) for role in ("year", "month", "day"))
            return datetime(*map(int, parts))  # type: ignore[arg-type]  # noqa: DTZ001
        if term.op in ("cast", "date", "datetime", "timestamp") and term.shape.is_temporal:
            inner = [arg for role, arg in zip(term.roles, term.args, strict=True) if role != "to"]
            is_literal = len(inner) == 1 and inner[0].op == "literal"
            return constant_of(inner[0], term.shape) if is_literal else None
        if term.op != "literal" or not (found := _TIME_LITERAL.fullmatch(term.value[0])):
            return None
        value = datetime.fromisoformat(found[0])
        if value.tzinfo:
            return value.astimezone(UTC).replace(tzinfo=None) if shape == TIMESTAMP else None
    except (ValueError, OverflowError):
        return None
    return value if shape.is_temporal and not (shape == DATE and found[1]) else None


def _difference_links(each: Comparison) -> Iterator[Link]:
    """DATE_DIFF(later, earlier, unit) against a number."""
    side, count = each.side, whole_number(each.limit)
    later, earlier, unit = (each.subject.arg(role) for role in ("this", "expression", "unit"))
    if count is None or abs(count) > 10**6 or later is None or earlier is None or unit is None:
        return
    count += side.value if each.is_strict else 0
    name = text_of(unit).upper()
    floor: Steps = ()
    if later.shape == earlier.shape == DATE and (period := period_named(name)) in PERIODS:
        floor = () if period == "DAY" else (Floor(period),)
        ahead, back = add_periods(period, count), add_periods(period, -count)
    elif name in FIXED_UNITS and name != "WEEK":
        # Whether whole units are counted or the boundaries between them, it is out by under one.
        gap = timedelta(**{f"{name.lower()}s": count - side.value}) + TICK * side.value
        ahead, back = Shift(gap), Shift(-gap)
    else:
        return
    yield Link(later, floor, side, earlier, (*floor, ahead))
    yield Link(earlier, floor, side.opposite, later, (*floor, back))


def _period_compared(
    one: Term, other: Term, condition: Term, others: Sequence[Term]
) -> tuple[Term, Term, Floor] | None:
    """For two dates that are compared by a name or number of their period: both, and the period."""
    if one.op != other.op or one.op not in ("extract", "timetostr"):
        return None
    roles = ("expression", "this") if one.op == "extract" else ("this", "format")
    (ours, part), (theirs, their_part) = ([t.arg(role) for role in roles] for t in (one, other))
    if ours is None or theirs is None or part != their_part or one.arg("zone") or other.arg("zone"):
        return None
    name = text_of(part)
    if one.op == "timetostr":
        # Text keeps the order of dates only from the year 1000 on, so it must be equal.
        is_plain = condition.op == "eq" and re.fullmatch(r"(%[YQmdF]|[-/_. Q])+", name)
        period = (
            _PERIOD_FORMATS.get("".join(sorted(re.findall("%(.)", name)))) if is_plain else None
        )
    elif name == "YEAR" or (
        name in MONTHS_IN and condition.op == "eq" and _in_same_year(ours, theirs, others)
    ):
        period = name
    else:
        period = None
    return (_formatted(ours), _formatted(theirs), Floor(period)) if period else None


def _formatted(term: Term) -> Term:
    """sqlglot wraps what FORMAT_DATE and its kin are given."""
    return term.args[0] if term.op.startswith("tsordsto") and len(term.args) == 1 else term


def _in_same_year(one: Term, other: Term, conditions: Sequence[Term]) -> bool:
    return any(
        all(arg.op == "extract" and text_of(arg.arg("this")) == "YEAR" for arg in each.args)
        and {arg.arg("expression") for arg in each.args} == {one, other}
        for each in conditions
        if each.op == "eq"
    )
