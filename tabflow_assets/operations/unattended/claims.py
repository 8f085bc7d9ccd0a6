"""What the runs that are queued or under way will do, so that no second run is started for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum

from tabflow_assets.core.partitions import DayKey, DayRange

FEW_DAYS = 31
"""More old days than this are a backfill."""

# New data waits this long for a run that would get to it anyway.
_PATIENCE = timedelta(minutes=1)


class Lane(StrEnum):
    """Each has its own limit in the queue, so that none can hold up another."""

    BUILD = "build"
    BACKFILL = "backfill"
    REFRESH = "refresh"


@dataclass(frozen=True)
class ActiveRun:
    pending: frozenset[str]
    """What it has yet to finish."""
    days: DayRange | None = None
    lane: Lane | None = None
    """None if a person started it."""
    age: timedelta = timedelta(0)
    refreshing: bool = False
    """Whether it has reached its datasources."""
    queued: bool = False

    @property
    def gives_way(self) -> bool:
        """Whether recent days go ahead in a run of their own."""
        is_long = self.days is not None and len(self.days) > FEW_DAYS
        # A person's run may be queued behind a backfill of hours.
        is_slow = is_long or (self.queued and self.lane is None)
        return self.lane is Lane.BACKFILL or (is_slow and self.age > _PATIENCE)


class Claims:
    """Claimed work is only put off: what its run missed is still stale on a later tick."""

    def __init__(self, runs: Sequence[ActiveRun], first_recent_day: date) -> None:
        self._runs = runs
        self.first_recent_day = first_recent_day
        self.pending = {name for run in runs for name in run.pending}
        self.soon = {name for run in runs if not run.gives_way for name in run.pending}

    def free_days(self, table: str, days: Sequence[DayKey]) -> Sequence[DayKey]:
        if table in self.soon:
            return []
        ranges = [run.days for run in self._runs if table in run.pending and run.days]
        taken = {day for span in ranges for day in span if day < self.first_recent_day}
        return [day for day in days if day not in taken] if taken else days

    def holds_datasource(self, name: str) -> bool:
        """Not where its run may go on building for hours."""
        return any(
            run.refreshing or run.lane is Lane.REFRESH or run.age <= _PATIENCE
            for run in self._runs
            if name in run.pending
        )

    def backfills_of(self, names: Collection[str]) -> list[ActiveRun]:
        return [run for run in self._runs if run.gives_way and not run.pending.isdisjoint(names)]
