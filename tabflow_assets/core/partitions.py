"""Partitions: their keys, labels and windows of time. Only this knows how long one is."""

from __future__ import annotations

from calendar import monthrange
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from functools import cache
from operator import attrgetter
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo

from tabflow_assets.core.schema import ColumnType

ONE_DAY = timedelta(days=1)
PARTITION_TYPES = (ColumnType.DATE, ColumnType.DATETIME, ColumnType.TIMESTAMP)
_FURTHEST_AHEAD = 731
_WHOLE_LABEL = "all"
_LAST_NUMBER = date.max.toordinal()


class Period(StrEnum):
    """How long a partition is. A week starts on Monday."""

    DAY = "day"
    WEEK = "week"
    MONTH = "month"


class PartitionKey:
    """Names one partition, by its first day. Keys are ordered, and only `WHOLE` is false.

    There is one object for each day, so hashing and comparing for equality cost nothing.
    """

    __slots__ = ("_last", "_number", "label")
    every = Period.DAY

    def __init__(self, number: int) -> None:
        self._number = self._last = number
        self.label = date.fromordinal(number).isoformat() if number else _WHOLE_LABEL

    @staticmethod
    def of(day: date | None) -> PartitionKey:
        """The day of a date, or of a time as it is written. An unpartitioned table's is NULL."""
        return _key(day.toordinal() if day else 0)

    @staticmethod
    def parse(text: str) -> PartitionKey:
        """Of a `label`, which gives a day, or of a `full_label`."""
        if text == _WHOLE_LABEL:
            return WHOLE
        label, _, every = text.partition("/")
        day = PartitionKey.of(date.fromisoformat(label))
        return day.within(Period(every)) if every else day

    @property
    def full_label(self) -> str:
        """The label with a week's or a month's period, as in `2026-03-01/month`."""
        return self.label if self.every is Period.DAY else f"{self.label}/{self.every}"

    @property
    def value(self) -> date:
        """Its first day, for SQL and for files. `WHOLE` has none."""
        return date.fromordinal(self._number)

    @property
    def value_or_none(self) -> date | None:
        """As users' functions get it: None for `WHOLE`."""
        return self.value if self else None

    @property
    def first_day(self) -> PartitionKey:
        return _key(self._number)

    @property
    def last_day(self) -> PartitionKey:
        return _key(self._last)

    def within(self, every: Period) -> PartitionKey:
        """The day, week or month in which it starts."""
        if every is self.every or not self._number:
            return self
        return self.first_day if every is Period.DAY else _long_key(every, self._number)

    def shifted(self, partitions: int) -> PartitionKey:
        return _key(self._number + partitions)

    def __sub__(self, other: PartitionKey) -> int:
        """How many partitions it comes after the other."""
        return self._number - other._number

    def __lt__(self, other: PartitionKey) -> bool:
        return self._number < other._number

    def __le__(self, other: PartitionKey) -> bool:
        return self._number <= other._number

    def __bool__(self) -> bool:
        return self is not WHOLE

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if "%" in spec else format(self.label, spec)

    def __repr__(self) -> str:
        return self.label

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return PartitionKey.parse, (self.full_label,)


class _LongKey(PartitionKey):
    """Equals the key of its first day, so that a stored label or a query's date finds it."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PartitionKey) and self._number == other._number

    def __hash__(self) -> int:
        return hash(self.first_day)


class _Week(_LongKey):
    __slots__ = ()
    every = Period.WEEK

    def __init__(self, inside: int) -> None:
        super().__init__(inside - date.fromordinal(inside).weekday())
        self._last = min(self._number + 6, _LAST_NUMBER)

    def shifted(self, partitions: int) -> PartitionKey:
        return _long_key(self.every, self._number + 7 * partitions)

    def __sub__(self, other: PartitionKey) -> int:
        return (self._number - other.within(self.every)._number) // 7


class _Month(_LongKey):
    __slots__ = ()
    every = Period.MONTH

    def __init__(self, inside: int) -> None:
        day = date.fromordinal(inside)
        super().__init__(inside - day.day + 1)
        self._last = self._number + monthrange(day.year, day.month)[1] - 1

    def shifted(self, partitions: int) -> PartitionKey:
        year, month = divmod(self.value.year * 12 + self.value.month - 1 + partitions, 12)
        return _long_key(self.every, date(year, month + 1, 1).toordinal())

    def __sub__(self, other: PartitionKey) -> int:
        ours, theirs = self.value, other.value
        return (ours.year - theirs.year) * 12 + ours.month - theirs.month


@cache
def _long_key(every: Period, inside: int) -> PartitionKey:
    return _Week(inside) if every is Period.WEEK else _Month(inside)


_keys: dict[int, PartitionKey] = {}


def _key(number: int) -> PartitionKey:
    # Threads that race for a new key all get the first one that was stored.
    found = _keys.get(number)
    return _keys.setdefault(number, PartitionKey(number)) if found is None else found


WHOLE = _key(0)
"""The one partition of whatever is not partitioned."""
FIRST_KEY, LAST_KEY = PartitionKey.of(date.min), PartitionKey.of(date.max)


@dataclass(frozen=True)
class KeyRange:
    """Consecutive partitions, both ends included. Empty when `last` is before `first`."""

    first: PartitionKey
    last: PartitionKey

    def __iter__(self) -> Iterator[PartitionKey]:
        if self.first.every is Period.DAY:
            return map(_key, range(self.first._number, self.last._last + 1))
        return map(self.first.shifted, range(len(self)))

    def __len__(self) -> int:
        if self.first.every is Period.DAY:
            return max(0, self.last._last - self.first._number + 1)
        return max(0, self.last.last_day.within(self.first.every) - self.first + 1)

    def __contains__(self, key: object) -> bool:
        """Also of a day, week or month that only shares a day with them."""
        return (
            isinstance(key, PartitionKey)
            and self.first._number <= key._last
            and key._number <= self.last._last
        )

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    @property
    def days(self) -> KeyRange:
        return KeyRange(self.first.first_day, self.last.last_day)

    def within(self, every: Period) -> KeyRange:
        """The days, weeks or months that share a day with them."""
        if every is self.first.every is self.last.every:
            return self
        return KeyRange(self.first.within(every), self.last.last_day.within(every))

    def clipped(self, first: PartitionKey | None, last: PartitionKey | None) -> KeyRange:
        """Those that share a day with the time from `first` to `last`, whatever their period."""
        bounds = KeyRange(first or self.first, last or self.last).within(self.first.every)
        return KeyRange(max(self.first, bounds.first), min(self.last, bounds.last))


@dataclass(frozen=True)
class Periodic:
    """Days, weeks or months, which run from midnight to midnight in one zone."""

    column: str
    zone: ZoneInfo
    start: PartitionKey
    end: PartitionKey | None = None
    every: Period = Period.DAY
    """Also the period of `start` and `end`."""
    type: ColumnType = ColumnType.DATE
    """Of the column, which may hold any day or time within its row's partition."""

    def __bool__(self) -> Literal[True]:
        return True

    @property
    def is_one_value(self) -> bool:
        """Whether the column has the same value throughout a partition."""
        return self.every is Period.DAY and self.type is ColumnType.DATE

    def keys(self, now: datetime) -> KeyRange:
        """Up to `end`, so that a budget's days can be loaded ahead; with none, up to today."""
        if self.end is None:
            return self.begun(now)
        furthest = key_at(now, self.zone).shifted(_FURTHEST_AHEAD)
        return KeyRange(self.start, self.end).clipped(None, furthest)

    def begun(self, now: datetime) -> KeyRange:
        return KeyRange(self.start, self.key_at(now)).clipped(None, self.end)

    def since(self, instant: datetime, now: datetime) -> KeyRange:
        """Those that have begun, from the one in which the instant lies."""
        return self.begun(now).clipped(self.key_at(instant), None)

    def has(self, key: PartitionKey) -> bool:
        return self.start <= key and (self.end is None or key <= self.end)

    def has_begun(self, key: PartitionKey, now: datetime) -> bool:
        return key <= self.key_at(now)

    def has_ended(self, key: PartitionKey, now: datetime) -> bool:
        return not key or self.end_of(key) <= now

    def key_of(self, value: date | None) -> PartitionKey:
        """The partition that a value of the column lies in."""
        return PartitionKey.of(value).within(self.every)

    def key_at(self, instant: datetime) -> PartitionKey:
        return key_at(instant, self.zone).within(self.every)

    def start_of(self, key: PartitionKey) -> datetime:
        return start_of(key, self.zone)

    def end_of(self, key: PartitionKey) -> datetime:
        return start_of(key.within(self.every).shifted(1), self.zone)

    def overlapping(self, days: KeyRange, theirs: Periodic) -> KeyRange:
        """Our partitions that share time with these days, which are in another's zone."""
        if self.zone is theirs.zone:
            return days.within(self.every)
        last_instant = start_of(days.last.shifted(1), theirs.zone) - timedelta.resolution
        return KeyRange(self.key_at(theirs.start_of(days.first)), self.key_at(last_instant))

    def in_both_seasons(self) -> list[PartitionKey]:
        """One in winter and one in summer, since the offset between two zones may differ."""
        return [self.key_of(date(self.start.value.year, month, 15)) for month in (1, 7)]

    def around(self, key: PartitionKey, back: timedelta, ahead: timedelta) -> KeyRange:
        """Its days, and this many more on either side."""
        return KeyRange(key.first_day.shifted(-back.days), key.last_day.shifted(ahead.days))

    def parameters(self, keys: KeyRange) -> dict[str, date | datetime]:
        """The value of each query parameter, for one run over these partitions."""
        keys = keys.within(self.every)
        return {
            "start_date": keys.first.value,
            "end_date": keys.last.last_day.value,
            "partition_date": keys.first.value,
            "start_time": self.start_of(keys.first),
            "end_time": self.end_of(keys.last),
        }


@dataclass(frozen=True)
class Unpartitioned:
    """One partition, `WHOLE`, which has always begun and ended."""

    every = Period.DAY

    def __bool__(self) -> Literal[False]:
        return False

    def keys(self, now: datetime) -> KeyRange:
        return _ONLY_WHOLE

    def begun(self, now: datetime) -> KeyRange:
        return _ONLY_WHOLE

    def since(self, instant: datetime, now: datetime) -> KeyRange:
        return _ONLY_WHOLE

    def has(self, key: PartitionKey) -> bool:
        return key is WHOLE

    def has_begun(self, key: PartitionKey, now: datetime) -> bool:
        return True

    def has_ended(self, key: PartitionKey, now: datetime) -> bool:
        return True

    def key_of(self, value: date | None) -> PartitionKey:
        return WHOLE

    def parameters(self, keys: KeyRange) -> dict[str, date | datetime]:
        return {}


Partitioning: TypeAlias = Periodic | Unpartitioned
"""False where there is only one partition."""
UNPARTITIONED = Unpartitioned()
_ONLY_WHOLE = KeyRange(WHOLE, WHOLE)


def key_at(instant: datetime, zone: ZoneInfo) -> PartitionKey:
    """The day on which the instant lies in that zone."""
    return _key(instant.astimezone(zone).toordinal())


@cache
def start_of(key: PartitionKey, zone: ZoneInfo) -> datetime:
    return datetime.combine(key.value, time.min, zone).astimezone(UTC)


def hull(keys: Iterable[PartitionKey]) -> KeyRange | None:
    """The days from the first of these to the first day of the last. `WHOLE` is left out."""
    numbers = [key._number for key in keys if key is not WHOLE]
    return KeyRange(_key(min(numbers)), _key(max(numbers))) if numbers else None


def in_order(keys: Iterable[PartitionKey]) -> list[PartitionKey]:
    return sorted(set(keys), key=attrgetter("_number"))


def consecutive_ranges(keys: Iterable[PartitionKey]) -> list[KeyRange]:
    """The keys as ranges, in order. `WHOLE` is left out."""
    ends: list[list[PartitionKey]] = []
    for key in filter(None, in_order(keys)):
        if ends and ends[-1][1]._last + 1 == key._number and ends[-1][1].every is key.every:
            ends[-1][1] = key
        else:
            ends.append([key, key])
    return [KeyRange(first, last) for first, last in ends]


def joined_ranges(ranges: Iterable[KeyRange]) -> list[KeyRange]:
    """The same partitions as ranges that are in order, and neither overlap nor touch."""
    joined: list[KeyRange] = []
    for keys in sorted(filter(None, ranges), key=lambda keys: keys.first):
        if joined and keys.first - joined[-1].last <= 1:
            joined[-1] = KeyRange(joined[-1].first, max(keys.last, joined[-1].last))
        else:
            joined.append(keys)
    return joined


def consecutive_batches(
    keys: Collection[PartitionKey], most: int | None = None
) -> list[list[PartitionKey]]:
    """Runs of consecutive keys, each of at most this many."""
    if WHOLE in keys:
        return [[WHOLE]]
    runs, size = map(list, consecutive_ranges(keys)), most or len(keys)
    return [run[start : start + size] for run in runs for start in range(0, len(run), size)]


def describe_keys(keys: Iterable[PartitionKey], most: int = 4) -> str:
    ranges = consecutive_ranges(keys)
    shown = ", ".join(map(str, ranges[:most])) or "the whole table"
    hidden = sum(map(len, ranges[most:]))
    return f"{shown} and {hidden} more" if hidden else shown


def named(name: str, keys: Iterable[PartitionKey]) -> str:
    """Such as `lake.ads 2026-03-01 to 2026-03-04`, or the name alone for `WHOLE`."""
    dated = list(filter(None, keys))
    return f"{name} {describe_keys(dated)}" if dated else name
