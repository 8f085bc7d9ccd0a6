"""A table, with every default resolved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tabflow_assets.core.partitions import (
    UNPARTITIONED,
    WHOLE,
    KeyRange,
    Partitioning,
    PartitionKey,
    consecutive_batches,
    joined_ranges,
)
from tabflow_assets.core.reads import Read
from tabflow_assets.core.records import BuildRecord, digest_of
from tabflow_assets.core.schema import Column, ColumnType, Schema, find_column
from tabflow_assets.core.table_settings import TableSettings

LAYERS = ("lake", "warehouse", "mart")
SCHEMA_SUFFIX = ".schema.json"
DELETED, FEED_DAY = "_tabflow_deleted", "_tabflow_day"
"""The columns that a `latest` table's changes are kept with, besides their own."""
_REJECTED_ROWS = (
    Column("day", ColumnType.DATE, description="NULL for an unpartitioned table"),
    Column("file", ColumnType.STRING),
    Column("line", ColumnType.INT64),
    Column("reason", ColumnType.STRING),
    Column("text", ColumnType.STRING, description="The row as it came"),
)


@dataclass(frozen=True)
class Input:
    """How a derived table reads one other table."""

    back: timedelta = timedelta(0)
    ahead: timedelta = timedelta(0)
    optional: bool = False
    declared: bool = False
    """Whether the settings give the window, which is then trusted where the SQL proves none."""


class Reach(NamedTuple):
    """The days of one input that one day reads, as far as the definitions tell."""

    awaited: list[KeyRange]
    """In order and apart. They hold those that it overlaps by the calendar."""
    everything: bool = False
    """Whether it may read any other day too."""
    trusted: bool = False
    """Whether only the settings say that it reads no other day."""


@dataclass(frozen=True)
class SqlSource:
    text: str
    functions: Mapping[str, str] = field(default_factory=dict)
    """The shared function files that it needs, by path in the project, with their text."""
    per_day_reason: str | None = None
    """Why it must run once for each day; None if one run can serve a range."""
    reads: Mapping[str, tuple[Read, ...]] = field(default_factory=dict)
    """Each way in which a day reads each partitioned input. One that is absent is read whole."""
    clock_zones: tuple[str, ...] = ()
    """The zones in which a new day can change its rows, as it computes with the clock.
    "" stands for the project's."""
    own_reads: tuple[Read, ...] = ()
    """Each way in which a day reads the earlier days of its own table."""
    only: Mapping[str, frozenset[PartitionKey]] = field(default_factory=dict)
    """For a query that names the days that it reads, those of each input."""
    written: str = ""
    """The file's text, where `text` has views expanded."""
    definition: str = ""
    """What its fingerprint is taken of, where that is not the text of a file."""

    def batches(self, days: Sequence[PartitionKey]) -> list[list[PartitionKey]]:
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
    partitioning: Partitioning = UNPARTITIONED
    source: SqlSource | PythonSource | None = None
    """None in the lake."""
    inputs: Mapping[str, Input] = field(default_factory=dict)
    fingerprint: str = ""
    """Changes when, and only when, the definition could give other rows."""
    naive_zone: ZoneInfo | None = None
    """The zone of timestamps in files that carry no offset; None if they must be refused."""
    personal: frozenset[str] = frozenset()
    """Columns, declared or inherited, whose values never appear in messages or leave."""
    event_columns: tuple[str, ...] = ()
    """Those by which other tables pick their events from it, so that its records note spans."""
    subfolder: str = ""
    """Where in its layer's folder its files are, such as finance/daily."""
    columns_from: str = SCHEMA_SUFFIX
    """The suffix of the file that gives its columns: its query's or settings', if it pins none."""
    views: tuple[str, ...] = ()
    """Those that its SQL names. The tables behind them are among its `inputs`."""
    check_reads: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The tables whose stored rows each check or watch reads, by its key in the settings."""
    checked_against: tuple[str, ...] = ()
    """Those of them that are built before it only for that reason."""

    @property
    def upstream(self) -> tuple[str, ...]:
        """The tables and views that its rows come from."""
        return *self.inputs, *self.views

    @property
    def is_view(self) -> bool:
        return self.settings.view and isinstance(self.source, SqlSource)

    @property
    def is_cumulative(self) -> bool:
        return isinstance(self.source, SqlSource) and bool(self.source.own_reads)

    @property
    def layer(self) -> str:
        return self.name.partition(".")[0]

    @property
    def day_column(self) -> str | None:
        return self.partitioning.column if self.partitioning else None

    @property
    def has_many_day_files(self) -> bool:
        """Whether each row's day comes from its partition column, and not from its file's path."""
        load = self.settings.load
        return bool(self.partitioning and load and "{date" not in load.path)

    @property
    def schema_file(self) -> str:
        return self.file(self.columns_from)

    @property
    def has_schema_file(self) -> bool:
        return self.columns_from == SCHEMA_SUFFIX

    @property
    def min_rows(self) -> int:
        declared = self.settings.checks.min_rows
        if declared is not None:
            return declared
        # An empty snapshot is far more often a broken export than an empty table.
        return 1 if self.source is None and not self.partitioning else 0

    def file(self, suffix: str) -> str:
        """The path, in the project, of one of its files."""
        is_generated = suffix == ".sql" and self.settings.merge
        return table_file(self.name, self.subfolder, ".yaml" if is_generated else suffix)

    def column(self, name: str) -> Column:
        """For a name that validation has found in the schema."""
        column = find_column(self.schema, name)
        assert column is not None
        return column

    def is_personal(self, column: str) -> bool:
        return column.lower() in map(str.lower, self.personal)

    def is_over(self, day: PartitionKey, now: datetime) -> bool:
        """Whether the day has ended, and the time for its files to come has passed."""
        if day is WHOLE or not self.partitioning:
            return True
        ended, load = self.partitioning.end_of(day), self.settings.load
        return now >= (ended + load.complete_after if load else ended)

    def is_past_freeze(self, day: PartitionKey, now: datetime) -> bool:
        if day is WHOLE or not self.partitioning:
            return False
        after, through = self.settings.freeze_after, self.settings.frozen_through
        if through is not None and day <= PartitionKey.of(through):
            return True
        return after is not None and now >= self.partitioning.end_of(day) + after

    def days_declared(self, day: PartitionKey, upstream: "Table") -> KeyRange | None:
        """The upstream days that one of ours overlaps, lookback included; None means all."""
        if day is WHOLE or not self.partitioning or not upstream.partitioning:
            return None
        window = self.inputs[upstream.name]
        own = self.partitioning.around(day, window.back, window.ahead)
        return upstream.partitioning.overlapping(own, self.partitioning)

    def reach(self, day: PartitionKey, upstream: "Table") -> Reach:
        """The days that it reads, besides those that turn out to hold its late events."""
        declared = self.days_declared(day, upstream)
        if day is WHOLE or declared is None or not upstream.partitioning:
            return Reach([], everything=True)
        if not isinstance(self.source, SqlSource):
            return Reach([declared])
        is_declared = self.inputs[upstream.name].declared
        if (reads := self.source.reads.get(upstream.name)) is None:
            return Reach([declared], everything=not is_declared, trusted=is_declared)
        awaited, everything, trusted = [declared], False, False
        every = upstream.partitioning.every
        for read in reads:
            first, last = read.days(day)
            if first and last:
                awaited.append(KeyRange(first, last))
            elif read.event_column:
                continue
            elif is_declared and (read.has_unknown_filter or not (first or last)):
                awaited.append(KeyRange(first or declared.first, last or declared.last))
                trusted = True
            elif last and not read.has_unknown_filter:
                awaited.append(KeyRange(upstream.partitioning.start, last))
            else:
                everything = True
        return Reach(joined_ranges(days.within(every) for days in awaited), everything, trusted)

    def days_read(self, day: PartitionKey, upstream: "Table") -> KeyRange | None:
        """From the first upstream day that one of ours waits for to the last; None means all."""
        awaited = self.reach(day, upstream).awaited
        return KeyRange(awaited[0].first, awaited[-1].last) if awaited else None

    def own_days(self, day: PartitionKey, earliest: PartitionKey) -> KeyRange:
        """From the first of its own days that a cumulative day reads, to the one before it."""
        assert isinstance(self.source, SqlSource)
        every, before = self.partitioning.every, day.shifted(-1)
        firsts = (read.days(day)[0] or earliest for read in self.source.own_reads)
        return KeyRange(min([before, *firsts]).within(every), before)

    def days_to_open(
        self, records: Sequence[BuildRecord], *, by_events: bool = False
    ) -> dict[str, set[PartitionKey]]:
        """For some inputs, the days outside which a build of these records can use no row.

        With `by_events`, only for inputs whose days the query does not bound by itself.
        """
        proved = self.source.reads if isinstance(self.source, SqlSource) else {}
        named = self.source.only if isinstance(self.source, SqlSource) and not by_events else {}
        opened = {name: set(days) for name, days in named.items()}
        for name, reads in proved.items():
            seen = [record.inputs.get(name) for record in records]
            bounds = [(read.days(r.day), read) for read in reads for r in records if r.day]
            if not all(all(ends) or read.event_column for ends, read in bounds):
                continue
            windows = [(*each.days, *each.late_days) for each in seen if each and each.days]
            is_needed = not (by_events and all(all(ends) for ends, _ in bounds))
            if is_needed and len(windows) == len(records):
                opened[name] = set().union(*windows)
        return opened


def table_file(name: str, subfolder: str, suffix: str) -> str:
    return name.replace(".", f"/{subfolder}/" if subfolder else "/", 1) + suffix


def is_table_name(name: str) -> bool:
    """Whether it is in a layer, unlike a datasource's, or that of a table's rejected rows."""
    return name.partition(".")[0] in LAYERS


def rejected_name(lake_table: str) -> str:
    return f"rejected.{lake_table.partition('.')[2]}"


def rejected_rows_table(table: Table) -> Table | None:
    """None unless the table allows rejected rows."""
    if table.settings.load is None or not table.settings.load.max_rejected_rows:
        return None
    return Table(
        name=rejected_name(table.name),
        schema=_REJECTED_ROWS,
        settings=TableSettings(description=f"Rows that {table.name} left out."),
        partitioning=table.partitioning
        and replace(table.partitioning, column="day", type=ColumnType.DATE),
        personal=frozenset({"text"} if table.personal else ()),
    )


def newest_changes_name(latest_table: str) -> str:
    return f"latest.{latest_table.replace('.', '_')}"


def newest_changes_table(table: Table, feed: Table) -> Table:
    """Where a `latest` table keeps the newest change of each key, be it a delete."""
    latest = table.settings.latest
    assert latest is not None
    order = latest.order or (feed.day_column or "",)
    names = {name.lower() for name in (*(c.name for c in table.schema), *latest.key, *order)}
    kept = tuple(column for column in feed.schema if column.name.lower() in names)
    shape = sorted(f"{column.name.lower()} {column.sql_type}" for column in kept)
    days = feed.day_column or "", feed.partitioning.every
    return Table(
        name=newest_changes_name(table.name),
        schema=(*kept, Column(DELETED, ColumnType.BOOL), Column(FEED_DAY, ColumnType.DATE)),
        settings=TableSettings(
            description=f"The newest change of each key of {table.name}.",
            allow_unchecked_sql=table.settings.allow_unchecked_sql,
        ),
        fingerprint=digest_of([table.fingerprint, *days, *shape]),
        personal=feed.personal & {column.name for column in kept},
    )
