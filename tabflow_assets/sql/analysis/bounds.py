"""The least and greatest values that an expression can take, given the day being built."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tabflow_assets.core.partitions import ONE_DAY, Period, Periodic
from tabflow_assets.core.reads import (
    TICK,
    Ceiling,
    Floor,
    Shift,
    Side,
    Steps,
    ToInstant,
    add_periods,
    greatest_lead,
)
from tabflow_assets.sql.analysis.date_math import unwind
from tabflow_assets.sql.analysis.shapes import DATE
from tabflow_assets.sql.analysis.terms import Term

_YEARS_AHEAD = 2


@dataclass(frozen=True)
class Bound:
    """`subject` is at least, or at most, what these steps make of the day."""

    subject: Term
    side: Side
    steps: Steps = ()

    def unwound(self) -> "Bound":
        """The same condition, on the value that the subject's date arithmetic starts from."""
        base, applied = unwind(self.subject, undoable=True)
        bound = self
        if base is not self.subject:
            undone = tuple(filter(None, (step.undone() for step in reversed(applied))))
            if undone and self.side is Side.UPPER:
                undone = (Shift(TICK), *undone, Shift(-TICK))
            bound = Bound(base, self.side, self.steps + undone)
        return bound.in_whole_days() if base.shape == DATE else bound

    def in_whole_days(self) -> "Bound":
        rounding = Ceiling() if self.side is Side.LOWER else Floor()
        return self if self.steps[-1:] == (rounding,) else self.then(rounding)

    def then(self, *steps: "Shift | Floor | Ceiling") -> "Bound":
        return Bound(self.subject, self.side, self.steps + steps)

    def excess(self, other: "Bound", years: range) -> timedelta | None:
        """How much further out than the other it lies, on its worst day."""
        pair = (other.steps, self.steps) if self.side is Side.LOWER else (self.steps, other.steps)
        return greatest_lead(*pair, years)

    def implies(self, other: "Bound", years: range) -> bool:
        ours, theirs = self.unwound(), other.unwound()
        if (ours.subject, ours.side) != (theirs.subject, theirs.side):
            return False
        excess = ours.excess(theirs, years)
        return excess is not None and excess <= timedelta(0)


@dataclass(frozen=True)
class Comparison:
    """One reading of a condition: `limit` bounds `subject` on that side."""

    subject: Term
    side: Side
    limit: Term
    is_strict: bool

    def bound(self, steps_to_limit: Steps) -> Bound:
        bound = Bound(self.subject, self.side, steps_to_limit)
        return bound.then(Shift(TICK * self.side.value)) if self.is_strict else bound


def comparisons(condition: Term) -> Iterator[Comparison]:
    if condition.op in ("eq", "gt", "gte", "lt", "lte"):
        left, right = condition.all_in("this") + condition.all_in("expression")
        is_strict = condition.op in ("gt", "lt")
        orders = {"e": [(left, right), (right, left)], "g": [(left, right)], "l": [(right, left)]}
        for greater, lesser in orders[condition.op[0]]:
            yield Comparison(greater, Side.LOWER, lesser, is_strict)
            yield Comparison(lesser, Side.UPPER, greater, is_strict)


def partition_steps(side: Side, partition: Periodic) -> Steps:
    """From a day to the first or the last day of its partition."""
    if partition.every is Period.DAY:
        return ()
    period = "MONTH" if partition.every is Period.MONTH else "MONDAY"
    to_last = (add_periods(period, 1), Shift(-ONE_DAY)) if side is Side.UPPER else ()
    return Floor(period), *to_last


def parameter_steps(name: str, partition: Periodic) -> Steps:
    """From a day to the parameter's value in a run of that day's partition alone."""
    day = partition_steps(Side.UPPER if name.startswith("end_") else Side.LOWER, partition)
    if name == "start_time":
        return *day, ToInstant(partition.zone)
    return (*day, Shift(ONE_DAY), ToInstant(partition.zone)) if name == "end_time" else day


def range_bound(condition: Term, partition: Periodic) -> Bound | None:
    """The condition, if it is a lower bound from the range's start or an upper one from its end."""
    if condition.op == "eq":
        return None
    for each in comparisons(condition):
        base, steps = unwind(each.limit)
        end = "start_" if each.side is Side.LOWER else "end_"
        if base.op == "parameter" and base.value.startswith(end) and each.subject.is_stable:
            return each.bound(parameter_steps(base.value, partition) + steps)
    return None


def years_of(partition: Periodic) -> range:
    """Those in which the table may have days, as far ahead as a time zone's rules are known."""
    horizon = max(datetime.now(UTC).year, partition.start.value.year) + _YEARS_AHEAD
    last = min(horizon, partition.end.value.year) if partition.end else horizon
    return range(partition.start.value.year, max(last, partition.start.value.year) + 1)
