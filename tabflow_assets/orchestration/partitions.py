"""Days as Dagster partitions.

Dagster cannot map between daily partitions in different zones, so every table's days are labels
in the project's zone. The offsets here only draw the graph: the planner works out true windows.
"""

import warnings
from datetime import date, datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from tabflow_assets.core.partitions import ONE_DAY, DayRange
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import Partition, Table

RANGE_START_TAG = "dagster/asset_partition_range_start"
RANGE_END_TAG = "dagster/asset_partition_range_end"


class _Days(dg.DailyPartitionsDefinition):
    def get_partition_keys(
        self, current_time: datetime | None = None, dynamic_partitions_store: Any = None
    ) -> list[str]:
        """Dagster would work out each day from a cron schedule, at every step of a run."""
        with dg.partition_loading_context(current_time, dynamic_partitions_store):
            last = self.get_last_partition_key()
        days = DayRange(self.start.date(), date.fromisoformat(last)) if last else ()
        return list(map(str, days))

    def get_partition_keys_in_range(self, partition_key_range: dg.PartitionKeyRange) -> list[str]:
        """Only our own: a run has one range, but its tables may start and end on other days."""
        own = DayRange(self.start.date(), self.end.date() - ONE_DAY if self.end else date.max)
        return list(map(str, own.clipped(*map(date.fromisoformat, partition_key_range))))


def range_tags(days: DayRange | None) -> dict[str, str]:
    return {RANGE_START_TAG: str(days.first), RANGE_END_TAG: str(days.last)} if days else {}


def partitions_of(project: Project, table: Table) -> dg.DailyPartitionsDefinition | None:
    return _daily(table.partition, project.zone) if table.partition else None


def dependency(
    project: Project, table: Table, input_name: str
) -> dg.TimeWindowPartitionMapping | None:
    """How a day maps to those of an input, where both are partitioned."""
    offsets = [
        ((window.first - day).days, (window.last - day).days)
        for day in _both_seasons(table.partition.start if table.partition else date.min)
        if (window := table.days_declared(day, project.tables[input_name]))
    ]
    if not offsets:
        return None
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.TimeWindowPartitionMapping(
            start_offset=min(first for first, _ in offsets),
            end_offset=max(last for _, last in offsets),
            allow_nonexistent_upstream_partitions=True,
        )


def _daily(partition: Partition, zone: ZoneInfo) -> dg.DailyPartitionsDefinition:
    noons = [
        datetime(d.year, d.month, d.day, 12, tzinfo=zone) for d in _both_seasons(partition.start)
    ]
    begins_earlier = any(noon.replace(tzinfo=partition.zone) < noon for noon in noons)
    # A table with no days still needs a valid definition.
    end = max(partition.end, partition.start) + ONE_DAY if partition.end else None
    return _shared_definition(partition.start, end, zone.key, 2 if begins_earlier else 1)


@cache
def _shared_definition(
    start: date, end: date | None, zone: str, days_under_way: int
) -> dg.DailyPartitionsDefinition:
    return _Days(
        start_date=start.isoformat(),
        end_date=end.isoformat() if end else None,
        timezone=zone,
        end_offset=days_under_way,
    )


def _both_seasons(day: date) -> list[date]:
    return [date(day.year, 1, 15), date(day.year, 7, 15)]
