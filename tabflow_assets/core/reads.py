"""Which rows of an input one day of a query is proved to need, as steps from the day.

A DATE is its midnight and a TIMESTAMP is its time in UTC, so one naive datetime serves all types.
Two chains of steps are compared by running them on every day of the table, which gets daylight
saving and month ends right without a rule for each.
"""

import calendar
from bisect import bisect_left
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from tabflow_assets.core.partitions import ONE_DAY, PartitionKey

TICK = timedelta.resolution
MONTHS_IN = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
CLOCK_PERIODS = {"SECOND": ONE_DAY / 86_400, "MINUTE": ONE_DAY / 1440, "HOUR": ONE_DAY / 24}
WEEKDAYS = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
PERIODS = {"DAY", *MONTHS_IN, *WEEKDAYS}
"""A week goes by the name of its first day."""
EARLIEST, LATEST = datetime.min, datetime.max  # noqa: DTZ901


class Side(Enum):
    LOWER = 1
    UPPER = -1

    @property
    def opposite(self) -> "Side":
        return Side(-self.value)


@dataclass(frozen=True)
class TimeTransform:
    def __call__(self, value: datetime) -> datetime:
        raise NotImplementedError

    def undone(self) -> "TimeTransform | None":
        """The step that gives the least input whose result reaches a value, if there is one."""
        return None

    def result_bound(self, value: datetime, side: Side) -> datetime:
        """The bound on the result, given this bound on the input."""
        return self(value)

    def input_bound(self, value: datetime, side: Side) -> datetime:
        """The bound on the input, given this bound on the result."""
        raise NotImplementedError


Steps = tuple[TimeTransform, ...]


@dataclass(frozen=True)
class Shift(TimeTransform):
    by: timedelta

    def __call__(self, value: datetime) -> datetime:
        return value + self.by

    def undone(self) -> TimeTransform:
        return Shift(-self.by)

    def input_bound(self, value: datetime, side: Side) -> datetime:
        return value - self.by


@dataclass(frozen=True)
class AddMonths(TimeTransform):
    """Of a DATE only: late on the 30th can land after early on the 31st."""

    count: int

    def __call__(self, value: datetime) -> datetime:
        year, month = divmod(value.year * 12 + value.month - 1 + self.count, 12)
        return value.replace(
            year, month + 1, min(value.day, calendar.monthrange(year, month + 1)[1])
        )

    def result_bound(self, value: datetime, side: Side) -> datetime:
        return self(WholeDays().result_bound(value, side))

    def input_bound(self, value: datetime, side: Side) -> datetime:
        if side is Side.UPPER:
            return self.input_bound(value + TICK, Side.LOWER) - ONE_DAY
        guess = AddMonths(-self.count)(Ceiling()(value))
        return guess if self(guess) >= value else guess + ONE_DAY


@dataclass(frozen=True)
class Floor(TimeTransform):
    period: str = "DAY"

    def __call__(self, value: datetime) -> datetime:
        day = datetime.fromordinal(value.toordinal())
        if months := MONTHS_IN.get(self.period):
            return day.replace(month=day.month - (day.month - 1) % months, day=1)
        if self.period in WEEKDAYS:
            return day - (day.weekday() - WEEKDAYS.index(self.period)) % 7 * ONE_DAY
        if length := CLOCK_PERIODS.get(self.period):
            return value - (value - day) % length
        return day

    def undone(self) -> TimeTransform:
        return Ceiling(self.period)

    def input_bound(self, value: datetime, side: Side) -> datetime:
        ceiling = Ceiling(self.period)
        return ceiling(value) if side is Side.LOWER else ceiling(value + TICK) - TICK


@dataclass(frozen=True)
class Ceiling(TimeTransform):
    period: str = "DAY"

    def __call__(self, value: datetime) -> datetime:
        start = Floor(self.period)(value)
        return value if start == value else add_periods(self.period, 1)(start)


def add_periods(period: str, count: int) -> TimeTransform:
    if months := MONTHS_IN.get(period):
        return AddMonths(months * count)
    return Shift(count * CLOCK_PERIODS.get(period, (7 if period in WEEKDAYS else 1) * ONE_DAY))


class _Jump(NamedTuple):
    """A conversion near a change of the clocks: it adds one amount before `at`, another after."""

    at: datetime
    before: timedelta
    after: timedelta


@dataclass(frozen=True)
class _Conversion(TimeTransform):
    """Between instants and a zone's clocks, which run backwards once a year in many zones."""

    zone: tzinfo

    def _jump(self, near: datetime) -> _Jump:
        raise NotImplementedError

    def result_bound(self, value: datetime, side: Side) -> datetime:
        at, before, after = self._jump(value)
        if side is Side.LOWER:
            return value + after if value >= at else min(value + before, at + after)
        return value + before if value < at else max(value + after, at - TICK + before)

    def input_bound(self, value: datetime, side: Side) -> datetime:
        at, before, after = self._jump(value)
        if side is Side.LOWER:
            return value - before if value - before < at else max(at, value - after)
        return value - after if value - after >= at else min(at - TICK, value - before)


@dataclass(frozen=True)
class ToClock(_Conversion):
    """From an instant to the time on a zone's clocks."""

    def __call__(self, value: datetime) -> datetime:
        return value.replace(tzinfo=UTC).astimezone(self.zone).replace(tzinfo=None, fold=0)

    def undone(self) -> TimeTransform:
        return _FirstInstant(self.zone)

    def _jump(self, near: datetime) -> _Jump:
        return _clock_change(self.zone, near.toordinal())


@dataclass(frozen=True)
class ToInstant(_Conversion):
    """A time that the clocks skip or repeat takes the earlier offset, as on BigQuery."""

    def __call__(self, value: datetime) -> datetime:
        return value - (self.zone.utcoffset(value) or timedelta(0))

    def undone(self) -> TimeTransform:
        return _FirstClockTime(self.zone)

    def _jump(self, near: datetime) -> _Jump:
        at, before, after = _clock_change(self.zone, near.toordinal())
        return _Jump(at + max(before, after), -before, -after)


@lru_cache(maxsize=1 << 15)
def _clock_change(zone: tzinfo, ordinal: int) -> _Jump:
    """The zone's change of offset within two days of this one; the offsets are equal if none."""
    start, seconds = datetime.fromordinal(ordinal - 2), range(5 * 86_400)

    def offset(second: int) -> timedelta:
        instant = start + timedelta(seconds=second)
        return ToClock(zone)(instant) - instant

    before, after = offset(0), offset(len(seconds))
    first = 0 if before == after else bisect_left(seconds, True, key=lambda s: offset(s) != before)
    return _Jump(start + timedelta(seconds=first), before, after)


class _FirstInstant(ToInstant):
    def __call__(self, value: datetime) -> datetime:
        _require_steady(self.zone, value - TICK, value)
        return super().__call__(value)


class _FirstClockTime(ToClock):
    def __call__(self, value: datetime) -> datetime:
        clock = super().__call__(value)
        if self.zone.utcoffset(clock - _NEAR) != self.zone.utcoffset(clock + _NEAR):
            raise ValueError("the clocks change near this time")
        return clock


_NEAR = timedelta(hours=2)


def _require_steady(zone: tzinfo, *times: datetime) -> None:
    """Inside an hour that the clocks skip or repeat, no one instant parts before from after."""
    if all(zone.utcoffset(time) != zone.utcoffset(time.replace(fold=1)) for time in times):
        raise ValueError("the clocks change at this time")


@dataclass(frozen=True)
class Constant(TimeTransform):
    value: datetime

    def __call__(self, value: datetime) -> datetime:
        return self.value


@dataclass(frozen=True)
class WholeDays(TimeTransform):
    """Narrows a bound on a DATE to a midnight."""

    def result_bound(self, value: datetime, side: Side) -> datetime:
        return Ceiling()(value) if side is Side.LOWER else Floor()(value)


@dataclass(frozen=True)
class Undo(TimeTransform):
    """From a bound on a step's result to the bound on its input."""

    step: TimeTransform

    def result_bound(self, value: datetime, side: Side) -> datetime:
        return self.step.input_bound(value, side)


@dataclass(frozen=True)
class AllOf(TimeTransform):
    """The narrowest of several bounds that all hold."""

    options: tuple[Steps, ...]

    def result_bound(self, value: datetime, side: Side) -> datetime:
        narrowest = max if side is Side.LOWER else min
        return narrowest(bound_at(option, value, side) for option in self.options)


@dataclass(frozen=True)
class AnyOf(TimeTransform):
    """The widest of several bounds, of which one holds."""

    options: tuple[Steps, ...]

    def result_bound(self, value: datetime, side: Side) -> datetime:
        widest = min if side is Side.LOWER else max
        return widest(bound_at(option, value, side) for option in self.options)


def bound_at(steps: Steps, day: datetime, side: Side) -> datetime:
    """The bound that these steps make of a day. One that leaves the calendar bounds nothing."""
    try:
        for step in steps:
            day = step.result_bound(day, side)
    except (ValueError, OverflowError):
        return EARLIEST if side is Side.LOWER else LATEST
    return day


def plain_shift(steps: Steps) -> timedelta | None:
    """What the steps add, if that is all they do."""
    match steps:
        case ():
            return timedelta(0)
        case (Shift(by),):
            return by
    return None


@lru_cache(maxsize=4096)
def greatest_lead(one: Steps, other: Steps, years: range) -> timedelta | None:
    """How far `one` gets past `other` on any day of these years; None if we cannot tell."""
    if one == other:
        return timedelta(0)
    try:
        return max(a - b for a, b in zip(_run(one, years), _run(other, years), strict=True))
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=128)
def _run(steps: Steps, years: range) -> list[datetime]:
    if steps:
        return list(map(steps[-1], _run(steps[:-1], years)))
    first, last = (EARLIEST.replace(year).toordinal() for year in (years.start, years.stop))
    return list(map(datetime.fromordinal, range(first, last)))


_STORED_STEPS = Shift, AddMonths, Floor, ToClock, ToInstant, Constant, WholeDays, Undo, AllOf, AnyOf
_DECODERS: dict[str, Any] = {
    **{kind.__name__: kind for kind in _STORED_STEPS},
    "tuple": lambda *parts: parts,
    "timedelta": lambda ticks: ticks * TICK,
    "datetime": datetime.fromisoformat,
    "timezone": timezone,
    "ZoneInfo": ZoneInfo,
}


def to_json(value: object) -> object:
    """Steps, or plain values that hold them, as lists that start with the name of a type."""
    parts: list[object]
    match value:
        case TimeTransform():
            parts = [getattr(value, each.name) for each in fields(value)]
        case tuple():
            parts = list(value)
        case timedelta():
            parts = [value // TICK]
        case timezone():
            parts = [value.utcoffset(None)]
        case datetime() | ZoneInfo():
            parts = [str(value)]
        case _:
            return value
    return [type(value).__name__, *map(to_json, parts)]


def from_json(stored: Any) -> Any:
    if isinstance(stored, list):
        return _DECODERS[stored[0]](*map(from_json, stored[1:]))
    return stored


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

    def days(self, day: PartitionKey) -> tuple[PartitionKey | None, PartitionKey | None]:
        """The first and last day in the input's partition column; None where not proved."""
        if self._shifts:
            day = day.first_day
            return day.shifted(self._shifts[0].days), day.shifted(self._shifts[1].days)
        return _day(self.first_day, day, Side.LOWER), _day(self.last_day, day, Side.UPPER)

    def events(self, day: PartitionKey) -> tuple[int, int]:
        """The first and last second of `event_column`, from 1970. A local time counts as UTC."""
        midnight = datetime.fromordinal(day.value.toordinal())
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


def _day(steps: Steps | None, day: PartitionKey, side: Side) -> PartitionKey | None:
    if steps is None:
        return None
    bound = bound_at(steps, datetime.fromordinal(day.value.toordinal()), side).date()
    is_open = bound == (EARLIEST if side is Side.LOWER else LATEST).date()
    return None if is_open else PartitionKey.of(bound)
