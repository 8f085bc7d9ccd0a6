"""Which rows of an input one day of a partitioned table's query is proved to need."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from tabflow_assets.model.steps import EARLIEST, LATEST, Side, Steps, bound_at, plain_shift

_EPOCH = EARLIEST.replace(1970)
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class Read:
    """One way in which a query reads an input.

    Deleting rows that are outside these bounds, or NULL in a bounded column, cannot change what
    it gives. Each bound is the steps that lead to it from the day being built, and never falls
    as that day rises. A first bound that is past the last means that no row is read.
    """

    first_day: Steps | None = None
    last_day: Steps | None = None
    event_column: str | None = None
    """Another DATE, DATETIME or TIMESTAMP column that is bounded on both sides. A field of a
    RECORD has a dotted path."""
    first_event: Steps = ()
    last_event: Steps = ()
    has_unknown_filter: bool = False
    """Whether a condition that proves nothing involves the partition column."""

    def days(self, day: date) -> tuple[date | None, date | None]:
        """The first and last value of the input's partition column; None where not proved."""
        if self._shifts:
            return day + self._shifts[0], day + self._shifts[1]
        return _day(self.first_day, day, Side.LOWER), _day(self.last_day, day, Side.UPPER)

    def events(self, day: date) -> tuple[int, int]:
        """The first and last second of `event_column`, from 1970. A local time counts as UTC."""
        midnight = datetime.fromordinal(day.toordinal())
        first = bound_at(self.first_event, midnight, Side.LOWER)
        last = bound_at(self.last_event, midnight, Side.UPPER)
        return (first - _EPOCH) // _SECOND, (last - _EPOCH) // _SECOND

    @cached_property
    def _shifts(self) -> tuple[timedelta, timedelta] | None:
        if self.first_day is None or self.last_day is None:
            return None
        first, last = plain_shift(self.first_day), plain_shift(self.last_day)
        if first is None or last is None or max(abs(first), abs(last)).days > 100_000:
            return None  # The slow path copes with the ends of the calendar.
        return first, last


def _day(steps: Steps | None, day: date, side: Side) -> date | None:
    if steps is None:
        return None
    bound = bound_at(steps, datetime.fromordinal(day.toordinal()), side).date()
    return None if bound == (EARLIEST if side is Side.LOWER else LATEST).date() else bound
