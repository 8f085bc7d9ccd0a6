"""Days, weeks and months as Dagster partitions.

Dagster cannot map between daily partitions in different zones, so every table's days are labels
in the project's zone. The offsets here only draw the graph: the planner works out true windows.
"""

import warnings
from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Any, cast
from zoneinfo import ZoneInfo

import dagster as dg

from tabflow_assets.core.partitions import (
    LAST_KEY,
    KeyRange,
    Partitioning,
    PartitionKey,
    Period,
    start_of,
)
from tabflow_assets.engine.asset import AnyAsset

RANGE_START_TAG = "dagster/asset_partition_range_start"
RANGE_END_TAG = "dagster/asset_partition_range_end"


_SCHEDULES = {Period.DAY: "0 0 * * *", Period.WEEK: "0 0 * * 1", Period.MONTH: "0 0 1 * *"}


class _Keys(dg.TimeWindowPartitionsDefinition):
    def get_partition_keys(
        self, current_time: datetime | None = None, dynamic_partitions_store: Any = None
    ) -> list[str]:
        """Dagster would work out each key from a cron schedule, at every step of a run."""
        with dg.partition_loading_context(current_time, dynamic_partitions_store):
            last = self.get_last_partition_key()
        return list(map(str, self._up_to(PartitionKey.parse(last)))) if last else []

    def get_partition_keys_in_range(self, partition_key_range: dg.PartitionKeyRange) -> list[str]:
        """Only our own: a run has one range of days, but its tables have other ends and periods."""
        own = self._up_to(PartitionKey.of(self.end).shifted(-1) if self.end else LAST_KEY)
        return list(map(str, own.clipped(*map(PartitionKey.parse, partition_key_range))))

    def _up_to(self, last: PartitionKey) -> KeyRange:
        every = next(period for period, cron in _SCHEDULES.items() if cron == self.cron_schedule)
        return KeyRange(PartitionKey.of(self.start), last).within(every)


class _Days(_Keys, dg.DailyPartitionsDefinition):
    pass


class _Weeks(_Keys, dg.WeeklyPartitionsDefinition):
    pass


class _Months(_Keys, dg.MonthlyPartitionsDefinition):
    pass


def range_tags(days: KeyRange | None) -> dict[str, str]:
    return {RANGE_START_TAG: str(days.first), RANGE_END_TAG: str(days.last)} if days else {}


def partitions_of(partitioning: Partitioning, zone: ZoneInfo) -> dg.PartitionsDefinition | None:
    if not partitioning:
        return None
    begins_earlier = any(
        partitioning.start_of(key) < start_of(key, zone) for key in partitioning.in_both_seasons()
    )
    # An asset with no partitions still needs a valid definition.
    end = max(partitioning.end, partitioning.start).shifted(1) if partitioning.end else None
    return _shared_definition(
        partitioning.every, partitioning.start, end, zone.key, 2 if begins_earlier else 1
    )


def partition_mapping(asset: AnyAsset, dep: AnyAsset) -> dg.TimeWindowPartitionMapping | None:
    """How a partition maps to those of a dependency, where both are partitioned."""
    offsets = [
        (window.first - key, window.last - key) if window.first.every is key.every else (0, 0)
        for key in (asset.partitioning.in_both_seasons() if asset.partitioning else ())
        if (window := asset.overlaps(dep, key))
    ]
    if not offsets:
        return None
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return dg.TimeWindowPartitionMapping(
            start_offset=min(first for first, _ in offsets),
            end_offset=max(last for _, last in offsets),
            allow_nonexistent_upstream_partitions=True,
        )


@cache
def _shared_definition(
    every: Period, start: PartitionKey, end: PartitionKey | None, zone: str, under_way: int
) -> dg.TimeWindowPartitionsDefinition:
    kinds = {Period.DAY: _Days, Period.WEEK: partial(_Weeks, day_offset=1), Period.MONTH: _Months}
    define = cast(Callable[..., dg.TimeWindowPartitionsDefinition], kinds[every])
    return define(
        start_date=start.label,
        end_date=end.label if end else None,
        timezone=zone,
        end_offset=under_way,
    )
