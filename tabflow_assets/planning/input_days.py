"""One input of a derived table as it stands, indexed for the questions that each day asks."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property

from tabflow_assets.model.days import DayKey, DayRange
from tabflow_assets.model.reads import Read
from tabflow_assets.model.records import InputVersion, Records, digest_of, version_of
from tabflow_assets.model.table import Table
from tabflow_assets.planning.verdict import Caveat, DayState

PLANNED_VERSION = "planned"
"""Of a day whose build is only foreseen."""
# Up to this many days are looked up one by one, so that a few days cost no pass over history.
_FEW_DAYS = 40


class InputDays:
    def __init__(
        self, table: Table, stored: Records, caveats: Mapping[DayKey, Caveat], now: datetime
    ) -> None:
        self.table, self.stored, self.caveats = table, stored, caveats
        self.begun = table.partition.begun(now) if table.partition else None
        self._changes: dict[datetime, list[date]] = {}

    @cached_property
    def whole(self) -> InputVersion:
        return InputVersion(version_of(self.stored))

    def version(self, days: DayRange, others: Sequence[date] = ()) -> str:
        """The digest of the versions of these days."""
        if others:
            return version_of(self.stored, sorted({*self.stored_in(days), *others}))
        if len(days) <= _FEW_DAYS:
            return version_of(self.stored, days)
        return digest_of(self._versions[_slice_of(self._days, days)])

    def stored_in(self, days: DayRange) -> list[date]:
        if len(days) <= _FEW_DAYS:
            return [day for day in days if day in self.stored]
        return self._days[_slice_of(self._days, days)]

    def unsettled_in(self, days: DayRange) -> Iterable[date]:
        """Those of the table's own days that are not built, are not complete or have a caveat."""
        assert self.table.partition is not None
        days = days.clipped(self.table.partition.start, self.table.partition.end)
        if len(days) <= _FEW_DAYS:
            return filter(self._is_unsettled, days)
        assert self.begun is not None
        ahead = days.clipped(date.fromordinal(self.begun.last.toordinal() + 1), None)
        return [
            *self._unsettled[_slice_of(self._unsettled, days)],
            *filter(self._is_unsettled, ahead),
        ]

    def changed_since(self, time: datetime) -> list[date]:
        if time not in self._changes:
            self._changes[time] = [day for day in self._days if self.stored[day].changed_at >= time]
        return self._changes[time]

    def holders(self, read: Read, days: Sequence[date]) -> dict[date, set[date]]:
        """For each of a reader's days, in order, the stored days that hold its events."""
        assert read.event_column is not None
        windows = [read.events(day) for day in days]
        firsts, lasts = [first for first, _ in windows], [last for _, last in windows]
        found = defaultdict(set)
        for holder in self._days:
            for first, last in self.stored[holder].spans.get(read.event_column, ()):
                for day in days[bisect_left(lasts, first) : bisect_right(firsts, last)]:
                    found[day].add(holder)
        return found

    @cached_property
    def gaps(self) -> list[date]:
        """The days that failed, that keep old rows while they wait, or that a later one passed."""
        last_built = self._days[-1] if self._days else date.min
        return [
            day
            for day in self._unsettled
            if (
                (caveat := self.caveats.get(day))
                and caveat.holds
                and (caveat.failed or day in self.stored)
            )
            or (day not in self.stored and day < last_built)
        ]

    @cached_property
    def inherited_gap(self) -> str:
        return next((record.lacks for record in self.stored.values() if record.lacks), "")

    @cached_property
    def outdated(self) -> list[DayKey]:
        return [day for day, caveat in self.caveats.items() if caveat.state is DayState.OUTDATED]

    @cached_property
    def in_doubt(self) -> list[DayKey]:
        """The days that a change upstream may turn out to touch."""
        return [day for day, caveat in self.caveats.items() if caveat.state is DayState.PROVISIONAL]

    @cached_property
    def unloaded(self) -> list[DayKey]:
        """The days whose rows, and so whose spans, are about to change or may be."""
        planned = (day for day in self._days if self.stored[day].version == PLANNED_VERSION)
        return [*planned, *self.in_doubt]

    @cached_property
    def left_out(self) -> list[date]:
        """The stored days that a written `start` or `end` leaves out, and queries still see."""
        return [day for day in self._days if not self.table.has_day(day) and self.stored[day].rows]

    @cached_property
    def _days(self) -> list[date]:
        return sorted(filter(None, self.stored))

    @cached_property
    def _versions(self) -> list[str]:
        return [f"{day}:{self.stored[day].version}" for day in self._days]

    @cached_property
    def _unsettled(self) -> list[date]:
        return list(filter(self._is_unsettled, self.begun or ()))

    def _is_unsettled(self, day: date) -> bool:
        return day in self.caveats or day not in self.stored or not self.stored[day].complete


def _slice_of(ordered: Sequence[date], days: DayRange) -> slice:
    return slice(bisect_left(ordered, days.first), bisect_right(ordered, days.last))
