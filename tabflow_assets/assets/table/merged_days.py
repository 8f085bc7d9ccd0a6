"""Which days of its feed a `latest` or `history` table has taken in, and which it has yet to."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from tabflow_assets.assets.table.staleness import DayDecision, TablePlan
from tabflow_assets.core.partitions import PartitionKey, in_order, named
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Records

Merged = Mapping[str, str]
"""The version of each day that went into the rows, by its label."""
ADOPTED = "adopted"
"""Stands among those labels for the rows that another tool made, from days that are unknown."""
_NO_FILE = " without a file"


def merged_into(record: BuildRecord | None) -> Merged:
    if record is None:
        return {}
    return {ADOPTED: ""} if record.adopted else record.merged


class Feed:
    """The days of the feed that can be read now."""

    def __init__(self, project: Project, name: str, records: Records, now: datetime) -> None:
        self.table = project.tables[name]
        expired = project.expired_days(self.table, now)
        self.days = in_order(d for d, r in records.items() if d and not (r.gone or d in expired))
        self.versions = {day.label: self._version(records[day]) for day in self.days}

    def _version(self, record: BuildRecord) -> str:
        is_absent = self.table.source is None and not (record.rows or record.files)
        return record.version + _NO_FILE * is_absent

    def snapshots(self, since: PartitionKey | None) -> list[PartitionKey]:
        """An empty file says that every key has ended. A day for which none came says nothing."""
        days = (day for day in self.days if since is None or since <= day)
        return [day for day in days if not self.versions[day.label].endswith(_NO_FILE)]

    def changed(self, merged: Merged) -> list[PartitionKey]:
        """The days that are new, or other than they were."""
        return [day for day in self.days if merged.get(day.label) != self.versions[day.label]]

    def gone(self, merged: Merged) -> list[PartitionKey]:
        labels = merged.keys() - self.versions.keys() - {ADOPTED}
        days = (PartitionKey.parse(n) for n in labels if not merged[n].endswith(_NO_FILE))
        return in_order(day for day in days if not self.has(day))

    def has(self, day: PartitionKey) -> bool:
        """Also of a day that has since become part of a week or a month."""
        return day.within(self.table.partitioning.every).label in self.versions

    def decide(self, decision: DayDecision) -> TablePlan:
        """Plans the table that is made from this feed."""
        record, status = decision.record, decision.inputs
        # Only the build can tell whether it needs the days that are gone, and then it asks.
        merged, status.lost = merged_into(record), ""
        if gone := self.gone(merged):
            status.exception = (
                f"it keeps what it took from {named(self.table.name, gone)}, now expired or gone"
            )
        if merged.keys() - {ADOPTED} and (changed := self.changed(merged)):
            status.change = status.change or f"{named(self.table.name, changed)} changed"
        plan = decision.decide()
        if record and record.adopted and plan.next_record:
            plan.next_record = replace(plan.next_record, merged=merged)
        return plan
