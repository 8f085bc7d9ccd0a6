"""Calendar days, and the instants that they span in a time zone."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

ONE_DAY = timedelta(days=1)

DayKey: TypeAlias = date | None
"""A day of a partitioned table, or None for the whole of an unpartitioned one."""


def day_label(day: DayKey) -> str:
    return "all" if day is None else day.isoformat()


def parse_day_label(label: str) -> DayKey:
    return None if label == "all" else date.fromisoformat(label)


def day_start(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time.min, zone).astimezone(UTC)


def day_end(day: date, zone: ZoneInfo) -> datetime:
    return day_start(day + ONE_DAY, zone)


def day_at(instant: datetime, zone: ZoneInfo) -> date:
    return instant.astimezone(zone).date()


@dataclass(frozen=True)
class DayRange:
    """Consecutive days, both ends included. Empty when `last` is before `first`."""

    first: date
    last: date

    def __iter__(self) -> Iterator[date]:
        return map(date.fromordinal, range(self.first.toordinal(), self.last.toordinal() + 1))

    def __len__(self) -> int:
        return max(0, (self.last - self.first).days + 1)

    def __contains__(self, day: object) -> bool:
        return isinstance(day, date) and self.first <= day <= self.last

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    def clipped(self, first: date | None, last: date | None) -> "DayRange":
        return DayRange(max(self.first, first or self.first), min(self.last, last or self.last))

    def in_zone(self, own: ZoneInfo, other: ZoneInfo) -> "DayRange":
        """The days of the other zone that overlap these."""
        if own is other:
            return self
        last_instant = day_end(self.last, own) - timedelta.resolution
        return DayRange(day_at(day_start(self.first, own), other), day_at(last_instant, other))


def consecutive_ranges(days: Iterable[date]) -> list[DayRange]:
    ranges: list[DayRange] = []
    for day in sorted(set(days)):
        if ranges and ranges[-1].last + ONE_DAY == day:
            ranges[-1] = DayRange(ranges[-1].first, day)
        else:
            ranges.append(DayRange(day, day))
    return ranges


def joined_ranges(ranges: Iterable[DayRange]) -> list[DayRange]:
    """The same days as ranges that are in order, and neither overlap nor touch."""
    joined: list[DayRange] = []
    for days in sorted(filter(None, ranges), key=lambda days: days.first):
        if joined and (days.first - joined[-1].last).days <= 1:
            joined[-1] = DayRange(joined[-1].first, max(days.last, joined[-1].last))
        else:
            joined.append(days)
    return joined


def consecutive_batches(days: Collection[DayKey], most: int | None = None) -> list[list[DayKey]]:
    """Runs of consecutive days, each of at most this many."""
    if None in days:
        return [[None]]
    runs: list[list[DayKey]] = [list(run) for run in consecutive_ranges(filter(None, days))]
    size = most or len(days)
    return [run[start : start + size] for run in runs for start in range(0, len(run), size)]


def describe_days(days: Iterable[DayKey], most: int = 4) -> str:
    ranges = consecutive_ranges(day for day in days if day is not None)
    shown = ", ".join(map(str, ranges[:most])) or "the whole table"
    hidden = sum(map(len, ranges[most:]))
    return f"{shown} and {hidden} more" if hidden else shown
