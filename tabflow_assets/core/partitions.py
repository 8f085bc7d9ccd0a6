"""Partitions: their keys, labels and windows of time. Only this knows that a key is a day."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo

ONE_DAY = timedelta(days=1)
_FURTHEST_AHEAD = 731
_WHOLE_LABEL = "all"


class PartitionKey:
    """Names one partition. Keys are ordered, and `WHOLE` is the only one that is false.

    There is one object for each key, so hashing and comparing for equality cost nothing.
    """

    __slots__ = ("_number", "label")

    def __init__(self, number: int) -> None:
        self._number = number
        self.label = date.fromordinal(number).isoformat() if number else _WHOLE_LABEL

    @staticmethod
    def of(day: date | None) -> PartitionKey:
        """The key for a value of a partition column. An unpartitioned table's is NULL."""
        return _key(day.toordinal() if day else 0)

    @staticmethod
    def parse(label: str) -> PartitionKey:
        return WHOLE if label == _WHOLE_LABEL else PartitionKey.of(date.fromisoformat(label))

    @property
    def value(self) -> date:
        """What the partition column holds, for SQL and for files. `WHOLE` has none."""
        return date.fromordinal(self._number)

    @property
    def value_or_none(self) -> date | None:
        """As users' functions get it: None for `WHOLE`."""
        return self.value if self else None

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

    def __reduce__(self) -> tuple[object, tuple[int]]:
        return _key, (self._number,)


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
        return map(_key, range(self.first._number, self.last._number + 1))

    def __len__(self) -> int:
        return max(0, self.last._number - self.first._number + 1)

    def __contains__(self, key: object) -> bool:
        return (
            isinstance(key, PartitionKey) and self.first._number <= key._number <= self.last._number
        )

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    def clipped(self, first: PartitionKey | None, last: PartitionKey | None) -> KeyRange:
        return KeyRange(max(self.first, first or self.first), min(self.last, last or self.last))


@dataclass(frozen=True)
class Daily:
    """Partitions that run from midnight to midnight in one zone."""

    column: str
    zone: ZoneInfo
    start: PartitionKey
    end: PartitionKey | None = None

    def __bool__(self) -> Literal[True]:
        return True

    def keys(self, now: datetime) -> KeyRange:
        """Up to `end`, so that a budget's days can be loaded ahead; with none, up to today."""
        if self.end is None:
            return self.begun(now)
        return KeyRange(self.start, min(self.end, self.key_at(now).shifted(_FURTHEST_AHEAD)))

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

    def key_at(self, instant: datetime) -> PartitionKey:
        return key_at(instant, self.zone)

    def start_of(self, key: PartitionKey) -> datetime:
        return start_of(key, self.zone)

    def end_of(self, key: PartitionKey) -> datetime:
        return start_of(key.shifted(1), self.zone)

    def overlapping(self, keys: KeyRange, theirs: Daily) -> KeyRange:
        """Our partitions that share time with those of another partitioning."""
        if self.zone is theirs.zone:
            return keys
        last_instant = theirs.end_of(keys.last) - timedelta.resolution
        return KeyRange(self.key_at(theirs.start_of(keys.first)), self.key_at(last_instant))

    def in_both_seasons(self) -> list[PartitionKey]:
        """A winter's day and a summer's, since the offset between two zones may differ."""
        return [PartitionKey.of(date(self.start.value.year, month, 15)) for month in (1, 7)]

    def around(self, key: PartitionKey, back: timedelta, ahead: timedelta) -> KeyRange:
        return KeyRange(key.shifted(-back.days), key.shifted(ahead.days))

    def parameters(self, keys: KeyRange) -> dict[str, date | datetime]:
        """The value of each query parameter, for one run over these partitions."""
        return {
            "start_date": keys.first.value,
            "end_date": keys.last.value,
            "partition_date": keys.first.value,
            "start_time": self.start_of(keys.first),
            "end_time": self.end_of(keys.last),
        }


@dataclass(frozen=True)
class Unpartitioned:
    """One partition, `WHOLE`, which has always begun and ended."""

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

    def parameters(self, keys: KeyRange) -> dict[str, date | datetime]:
        return {}


Partitioning: TypeAlias = Daily | Unpartitioned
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
    """From the first of these to the last; None if there is only `WHOLE`, or nothing."""
    numbers = [key._number for key in keys if key is not WHOLE]
    return KeyRange(_key(min(numbers)), _key(max(numbers))) if numbers else None


def in_order(keys: Iterable[PartitionKey]) -> list[PartitionKey]:
    return list(map(_key, sorted({key._number for key in keys})))


def consecutive_ranges(keys: Iterable[PartitionKey]) -> list[KeyRange]:
    """The keys as ranges, in order. `WHOLE` is left out."""
    ends: list[list[int]] = []
    for number in sorted({key._number for key in keys} - {0}):
        if ends and ends[-1][1] + 1 == number:
            ends[-1][1] = number
        else:
            ends.append([number, number])
    return [KeyRange(_key(first), _key(last)) for first, last in ends]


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
