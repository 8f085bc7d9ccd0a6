"""A table, with every default resolved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from tabflow_assets.model.days import (
    DayKey,
    DayRange,
    consecutive_batches,
    day_at,
    day_end,
    day_start,
)
from tabflow_assets.model.reads import Read
from tabflow_assets.model.schema import Column, Schema, find_column
from tabflow_assets.model.table_settings import TableSettings

LAYERS = ("lake", "warehouse", "mart")
READ_MARGIN = timedelta(days=1)
"""How far past its declared days a narrow read may go, as it does up to `DATE(@end_time)`."""
_FURTHEST_AHEAD = timedelta(days=731)


@dataclass(frozen=True)
class Partition:
    column: str
    zone: ZoneInfo
    start: date
    end: date | None = None

    def days(self, now: datetime) -> DayRange:
        """Up to `end`, so that a budget's days can be loaded ahead; with none, up to today."""
        horizon = day_at(now, self.zone) + _FURTHEST_AHEAD
        return DayRange(self.start, min(self.end, horizon)) if self.end else self.begun(now)

    def begun(self, now: datetime) -> DayRange:
        return DayRange(self.start, day_at(now, self.zone)).clipped(None, self.end)

    def has(self, day: date) -> bool:
        return self.start <= day and (self.end is None or day <= self.end)

    def parameters(self, days: DayRange) -> dict[str, date | datetime]:
        """The value of each query parameter, for one run over these days."""
        return {
            "start_date": days.first,
            "end_date": days.last,
            "partition_date": days.first,
            "start_time": day_start(days.first, self.zone),
            "end_time": day_end(days.last, self.zone),
        }


@dataclass(frozen=True)
class Input:
    """How a derived table reads one other table."""

    back: timedelta = timedelta(0)
    ahead: timedelta = timedelta(0)
    optional: bool = False


@dataclass(frozen=True)
class SqlSource:
    text: str
    functions: Mapping[str, str] = field(default_factory=dict)
    """The shared function files that it needs, by path in the project, with their text."""
    per_day_reason: str | None = None
    """Why it must run once for each day; None if one run can serve a range."""
    narrow_inputs: tuple[str, ...] = ()
    """Those of which it provably uses only the days that it declares, within `READ_MARGIN`."""
    reads: Mapping[str, tuple[Read, ...]] = field(default_factory=dict)
    """Each way in which a day reads each partitioned input. One that is absent is read whole."""
    clock_zones: tuple[str, ...] = ()
    """The zones in which a new day can change its rows, as it computes with the clock.
    "" stands for the project's."""

    def batches(self, days: Sequence[DayKey]) -> list[list[DayKey]]:
        """The days of each run of the query."""
        return consecutive_batches(days, 1 if self.per_day_reason else None)


@dataclass(frozen=True)
class PythonSource:
    path: Path
    text: str
    """As it was when the project was read, so that what runs is what was fingerprinted."""


@dataclass(frozen=True)
class Table:
    name: str
    """`LAYER.NAME`."""
    schema: Schema
    settings: TableSettings
    partition: Partition | None = None
    source: SqlSource | PythonSource | None = None
    """None in the lake."""
    inputs: Mapping[str, Input] = field(default_factory=dict)
    fingerprint: str = ""
    """Changes when, and only when, the definition could give other rows."""
    naive_zone: ZoneInfo | None = None
    """The zone of timestamps in files that carry no offset; None if they must be refused."""
    personal: frozenset[str] = frozenset()
    """Columns, declared or inherited, whose values never appear in messages or leave."""

    @property
    def layer(self) -> str:
        return self.name.partition(".")[0]

    @property
    def day_column(self) -> str | None:
        return self.partition.column if self.partition else None

    @property
    def schema_file(self) -> str:
        return self.file(".schema.json")

    @property
    def min_rows(self) -> int:
        declared = self.settings.checks.min_rows
        if declared is not None:
            return declared
        # An empty snapshot is far more often a broken export than an empty table.
        return 1 if self.source is None and self.partition is None else 0

    def file(self, suffix: str) -> str:
        """The path, in the project, of one of its files."""
        return self.name.replace(".", "/", 1) + suffix

    def column(self, name: str) -> Column:
        """For a name that validation has found in the schema."""
        column = find_column(self.schema, name)
        assert column is not None
        return column

    def day_keys(self, now: datetime) -> list[DayKey]:
        return [None] if self.partition is None else list(self.partition.days(now))

    def has_begun(self, day: DayKey, now: datetime) -> bool:
        return day is None or self.partition is None or day <= day_at(now, self.partition.zone)

    def has_day(self, day: DayKey) -> bool:
        if self.partition is None or day is None:
            return self.partition is None and day is None
        return self.partition.has(day)

    def is_over(self, day: DayKey, now: datetime) -> bool:
        """Whether the day has ended, and the time for its files to come has passed."""
        if day is None or self.partition is None:
            return True
        ended, load = day_end(day, self.partition.zone), self.settings.load
        return now >= (ended + load.complete_after if load else ended)

    def is_past_freeze(self, day: DayKey, now: datetime) -> bool:
        if day is None or self.partition is None:
            return False
        after, through = self.settings.freeze_after, self.settings.frozen_through
        if through is not None and day <= through:
            return True
        return after is not None and now >= day_end(day, self.partition.zone) + after

    def days_read(self, day: DayKey, upstream: "Table") -> DayRange | None:
        """The upstream days that one of ours overlaps, lookback included; None means all."""
        if day is None or self.partition is None or upstream.partition is None:
            return None
        window = self.inputs[upstream.name]
        own = DayRange(day - window.back, day + window.ahead)
        return own.in_zone(self.partition.zone, upstream.partition.zone)
