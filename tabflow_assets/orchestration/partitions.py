"""Days as Dagster partitions.

Dagster cannot map between daily partitions in different zones, so every table's days are labels
in the project's zone. The offsets here only draw the graph: the planner works out true windows.
"""

import warnings
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from tabflow_assets.core.partitions import LAST_KEY, KeyRange, Partitioning, PartitionKey, start_of
from tabflow_assets.engine.asset import AnyAsset

RANGE_START_TAG = "dagster/asset_partition_range_start"
RANGE_END_TAG = "dagster/asset_partition_range_end"


class _Days(dg.DailyPartitionsDefinition):
    def get_partition_keys(
        self, current_time: datetime | None = None, dynamic_partitions_store: Any = None
    ) -> list[str]:
        """Dagster would work out each day from a cron schedule, at every step of a run."""
        with dg.partition_loading_context(current_time, dynamic_partitions_store):
            last = self.get_last_partition_key()
        days = KeyRange(PartitionKey.of(self.start), PartitionKey.parse(last)) if last else ()
        return list(map(str, days))

    def get_partition_keys_in_range(self, partition_key_range: dg.PartitionKeyRange) -> list[str]:
        """Only our own: a run has one range, but its tables may start and end on other days."""
        last = PartitionKey.of(self.end).shifted(-1) if self.end else LAST_KEY
        own = KeyRange(PartitionKey.of(self.start), last)
        return list(map(str, own.clipped(*map(PartitionKey.parse, partition_key_range))))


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
    return _shared_definition(partitioning.start, end, zone.key, 2 if begins_earlier else 1)


def partition_mapping(asset: AnyAsset, dep: AnyAsset) -> dg.TimeWindowPartitionMapping | None:
    """How a partition maps to those of a dependency, where both are partitioned."""
    offsets = [
        (window.first - key, window.last - key)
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
    start: PartitionKey, end: PartitionKey | None, zone: str, days_under_way: int
) -> dg.DailyPartitionsDefinition:
    return _Days(
        start_date=start.label,
        end_date=end.label if end else None,
        timezone=zone,
        end_offset=days_under_way,
    )
