"""Compares a derived day's inputs with those that it was built from."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from tabflow_assets.core.partitions import (
    FIRST_KEY,
    LAST_KEY,
    WHOLE,
    KeyRange,
    PartitionKey,
    Period,
    describe_keys,
    in_order,
    key_at,
    named,
)
from tabflow_assets.core.project import Project
from tabflow_assets.core.reads import Read
from tabflow_assets.core.records import (
    RECORD_FORMAT,
    BuildRecord,
    InputVersion,
    Records,
    digest_of,
    version_of,
    version_text,
)
from tabflow_assets.core.status import Caveat, InputStatus, State
from tabflow_assets.core.table import Reach, SqlSource, Table
from tabflow_assets.engine.asset import PlanContext

PLANNED_VERSION = "planned"
"""Of a day whose build is only foreseen."""
# Up to this many days are looked up one by one, so that a few days cost no pass over history.
_FEW_DAYS = 40


class InputDays:
    def __init__(
        self,
        table: Table,
        stored: Records,
        caveats: Mapping[PartitionKey, Caveat],
        now: datetime,
        expired: Iterable[PartitionKey],
    ) -> None:
        self.table, self.stored, self.caveats = table, stored, caveats
        self._lost = {
            *expired,
            *(day for day, record in stored.items() if record.gone),
            *(day for day, caveat in caveats.items() if caveat.state is State.EXPIRED),
        }
        self.lost = in_order(self._lost)
        """The days that have expired or are gone, or were never built since their inputs are."""
        self.begun = table.partitioning.begun(now) if table.partitioning else None
        self._changes: dict[datetime, list[PartitionKey]] = {}

    @cached_property
    def whole(self) -> InputVersion:
        return InputVersion(version_of(self.stored))

    def version(self, days: KeyRange, others: Sequence[PartitionKey] = ()) -> str:
        """The digest of the versions of these days."""
        if others:
            return version_of(self.stored, sorted({*self.stored_in(days), *others}))
        if len(days) <= _FEW_DAYS:
            return version_of(self.stored, days)
        return digest_of(self._versions[_slice_of(self._days, days)])

    def stored_in(self, days: KeyRange) -> list[PartitionKey]:
        if len(days) <= _FEW_DAYS:
            return [day for day in days if day in self.stored]
        return self._days[_slice_of(self._days, days)]

    def unsettled_in(self, days: KeyRange) -> Iterable[PartitionKey]:
        """Those of the table's own days that are not built, are not complete or have a caveat."""
        assert self.table.partitioning
        days = days.clipped(self.table.partitioning.start, self.table.partitioning.end)
        if len(days) <= _FEW_DAYS:
            return filter(self._is_unsettled, days)
        assert self.begun is not None
        ahead = days.clipped(self.begun.last.shifted(1), None)
        return [
            *self._unsettled[_slice_of(self._unsettled, days)],
            *filter(self._is_unsettled, ahead),
        ]

    def lost_in(self, days: KeyRange) -> list[PartitionKey]:
        return self.lost[_slice_of(self.lost, days)]

    def is_lost(self, day: PartitionKey) -> bool:
        return day in self._lost

    def loss(self, days: Sequence[PartitionKey]) -> str:
        """Names these lost days, and says what became of them."""
        last = self.stored.get(days[-1])
        return (
            f"{named(self.table.name, days)} {last.gone if last and last.gone else 'has expired'}"
        )

    @cached_property
    def whole_loss(self) -> str:
        return self.loss(self.lost)

    def changed_since(self, time: datetime) -> list[PartitionKey]:
        if time not in self._changes:
            self._changes[time] = [day for day in self._days if self.stored[day].changed_at >= time]
        return self._changes[time]

    def holders(
        self, read: Read, days: Sequence[PartitionKey]
    ) -> dict[PartitionKey, set[PartitionKey]]:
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
    def gaps(self) -> list[PartitionKey]:
        """The days that failed, that keep old rows while they wait, or that a later one passed."""
        last_built = self._days[-1] if self._days else WHOLE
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
    def outdated(self) -> list[PartitionKey]:
        return [day for day, caveat in self.caveats.items() if caveat.state is State.OUTDATED]

    @cached_property
    def failed(self) -> list[PartitionKey]:
        return [day for day, caveat in self.caveats.items() if caveat.failed]

    @cached_property
    def in_doubt(self) -> list[PartitionKey]:
        """The days that a change upstream may turn out to touch."""
        return [day for day, caveat in self.caveats.items() if caveat.state is State.PROVISIONAL]

    @cached_property
    def unloaded(self) -> list[PartitionKey]:
        """The days whose rows, and so whose spans, are about to change or may be."""
        planned = (day for day in self._days if self.stored[day].version == PLANNED_VERSION)
        return [*planned, *self.in_doubt]

    @cached_property
    def left_out(self) -> list[PartitionKey]:
        """The stored days that a written `start` or `end` leaves out, and queries still see."""
        return [
            day
            for day in self._days
            if not self.table.partitioning.has(day) and self.stored[day].rows
        ]

    @cached_property
    def _days(self) -> list[PartitionKey]:
        return in_order(filter(None, self.stored))

    @cached_property
    def _versions(self) -> list[str]:
        return [version_text(self.stored[day]) for day in self._days]

    @cached_property
    def _unsettled(self) -> list[PartitionKey]:
        return list(filter(self._is_unsettled, self.begun or ()))

    def _is_unsettled(self, day: PartitionKey) -> bool:
        if day in self._lost:
            return False
        return day in self.caveats or day not in self.stored or not self.stored[day].complete


def _slice_of(ordered: Sequence[PartitionKey], days: KeyRange) -> slice:
    return slice(bisect_left(ordered, days.first), bisect_right(ordered, days.last))


class InputComparison:
    """Serves these days of one table, so that what they share is worked out once."""

    def __init__(self, project: Project, table: Table, context: PlanContext[Any]) -> None:
        self._table, self._now = table, context.now
        source = table.source if isinstance(table.source, SqlSource) else None
        zones = source.clock_zones if source else ()
        self._clock_zones = [ZoneInfo(zone) if zone else project.zone for zone in zones]
        self._inputs = [
            _Input(project, table, name, list(filter(None, context.keys)), context)
            for name in table.inputs
        ]

    def compare(self, day: PartitionKey, record: BuildRecord | None) -> InputStatus:
        table, now = self._table, self._now
        ended = table.partitioning.has_ended(day, now)
        ahead_of_time = not (ended or table.partitioning.has_begun(day, now))
        inputs: dict[str, InputVersion] = {}
        status = InputStatus(ended, inputs=inputs)
        for each in self._inputs:
            inputs[each.name] = each.compare(status, day, record, ahead_of_time)
        if status.lacks:
            status.complete = False
        for zone in self._clock_zones if record and not status.change else ():
            if record and key_at(record.built_at, zone) != key_at(now, zone):
                status.change = "its query computes with the clock, and a new day has begun"
        return status


class _Input:
    """Notes in a day's `InputStatus` how one input stands."""

    def __init__(
        self,
        project: Project,
        table: Table,
        name: str,
        days: Sequence[PartitionKey],
        context: PlanContext[Any],
    ) -> None:
        self.name, upstream = name, project.tables[name]
        self._is_external = project.is_external(upstream)
        self._is_unobservable = name in context.unobservable
        self._table, self._upstream, self._now = table, upstream, context.now
        self._optional = table.inputs[name].optional
        self._stored = context.records[name]
        self._days = InputDays(
            upstream,
            self._stored,
            context.caveats.get(name, {}),
            context.now,
            project.expired_days(upstream, context.now),
        )
        self._late: dict[PartitionKey, set[PartitionKey]] = defaultdict(set)
        self._filtered_out: dict[PartitionKey, set[PartitionKey]] = defaultdict(set)
        self._finds_by_value = False
        reads = table.source.reads.get(name, ()) if isinstance(table.source, SqlSource) else ()
        for read in (read for read in reads if read.event_column and days):
            self._finds_by_value |= not all(read.days(days[0]))
            for day, holders in self._days.holders(read, days).items():
                first, last = read.days(day)
                for holder in holders:
                    passes = holder in KeyRange(first or FIRST_KEY, last or LAST_KEY)
                    (self._late if passes else self._filtered_out)[day].add(holder)

    def compare(
        self,
        status: InputStatus,
        day: PartitionKey,
        record: BuildRecord | None,
        ahead_of_time: bool,
    ) -> InputVersion:
        """Returns the input as a build would see it now."""
        if self._is_unobservable:
            status.missing, status.awaits_input = f"{self.name} cannot be observed", True
            self._hold(status, WHOLE, None)
            return InputVersion("")
        reach = self._table.reach(day, self._upstream)
        so_far = self._running_days(day)
        for days in reach.awaited:
            for other in self._days.unsettled_in(days):
                if other in so_far and not (other in self._stored or self._has_failed(other)):
                    self._go_without(status, other)
                else:
                    self._await(status, other, ahead_of_time)
        if day is WHOLE or reach.everything:
            version = self._whole(status, reach)
        else:
            version = self._some_days(status, day, reach)
        seen = record.inputs.get(self.name) if record else None
        if record and seen:
            if seen.digest != version.digest:
                self._note_difference(status, record, seen, version)
            self._note_exception(status, record, reach, version)
        if self._days.lost:
            self._note_loss(status, reach, version)
        elif self._upstream.is_view and (view := self._stored.get(WHOLE)) and view.without:
            # Python cannot see through a view, to the days that were lost behind it.
            status.lost = f"{status.lost}, and {view.without}" if status.lost else view.without
        return version

    def _note_loss(self, status: InputStatus, reach: Reach, version: InputVersion) -> None:
        days = self._days
        awaited = [day for span in reach.awaited for day in days.lost_in(span)]
        if version.days is None:
            loss = days.whole_loss
        elif read := in_order([*awaited, *filter(days.is_lost, version.late_days)]):
            loss = days.loss(read)
        else:
            return
        status.lost = f"{status.lost}, and {loss}" if status.lost else loss
        if not self._optional:
            status.needs_lost |= bool(awaited)
        if awaited and len(awaited) == sum(map(len, self._own_days(reach))):
            status.has_only_lost = True

    def _own_days(self, reach: Reach) -> Iterable[KeyRange]:
        own = self._upstream.partitioning
        assert own
        return (span.clipped(own.start, own.end) for span in reach.awaited)

    def _running_days(self, day: PartitionKey) -> Container[PartitionKey]:
        """The input's days in a week or a month that is under way, once any of them is built."""
        own = self._table.partitioning
        if not own or own.every is Period.DAY or own.key_at(self._now) != day:
            return ()
        if not (theirs := self._upstream.partitioning):
            return ()
        days = theirs.overlapping(KeyRange(day, day).days, own)
        return days if self._days.stored_in(days) else ()

    def _go_without(self, status: InputStatus, day: PartitionKey) -> None:
        status.complete = False
        if day in self._days.gaps and not self._optional:
            status.lacks = status.lacks or self._named([day])

    def _whole(self, status: InputStatus, reach: Reach) -> InputVersion:
        days = self._days
        if not self._upstream.partitioning:
            self._await(status, WHOLE, ahead_of_time=False)
            return days.whole
        if not (reach.awaited or self._stored or self._optional):
            self._hold(status, WHOLE, _together(self.name, days.caveats.values()))
        gaps = [day for day in days.gaps if not self._optional or self._has_failed(day)]
        lacks = f"{self.name} {describe_keys(gaps)}" if gaps else days.inherited_gap
        status.lacks = status.lacks or lacks
        if days.outdated:
            status.outdated_input = self._named(days.outdated)
        if days.in_doubt:
            status.unloaded = self._named(days.in_doubt)
        return days.whole

    def _some_days(self, status: InputStatus, day: PartitionKey, reach: Reach) -> InputVersion:
        declared = self._table.days_declared(day, self._upstream)
        assert declared is not None
        window = next(days for days in reach.awaited if declared.first in days)
        others = {
            d for days in reach.awaited if days is not window for d in self._days.stored_in(days)
        }
        late = [d for d in self._late.get(day, ()) if not (d in window or d in others)]
        for other in late:
            self._heed(status, other)
        if self._finds_by_value and self._days.unloaded:
            status.unloaded = self._named(self._days.unloaded)
        if self._finds_by_value and self._days.outdated:
            # Built anew, any of them might hold its events.
            status.outdated_input = self._named(self._days.outdated)
        if self._finds_by_value and self._days.failed:
            failed = self._named(self._days.failed)
            status.exception = f"it lacks any of its events that are in {failed}, which failed"
        late_days = tuple(sorted([*others, *late]))
        return InputVersion(self._days.version(window, late_days), window, late_days)

    def _await(self, status: InputStatus, day: PartitionKey, ahead_of_time: bool) -> None:
        """A day that has not begun is built only from whole inputs."""
        has_begun = self._days.begun is None or day in self._days.begun
        if day in self._stored:
            status.complete &= self._stored[day].complete
            self._heed(status, day)
        elif (ahead_of_time and day) or (has_begun and not self._optional):
            self._hold(status, day, self._days.caveats.get(day))
        elif not has_begun:
            status.complete = False
        elif self._has_failed(day):
            status.lacks = status.lacks or self._named([day])

    def _heed(self, status: InputStatus, day: PartitionKey) -> None:
        """Passes on what is amiss with a stored day that is read."""
        status.lacks = status.lacks or self._stored[day].lacks
        if (caveat := self._days.caveats.get(day)) is None:
            return
        if caveat.state is State.OUTDATED:
            status.outdated_input = self._named([day])
        elif not caveat.holds:
            status.unloaded = self._named([day])
        elif self._optional:
            status.lacks = status.lacks or self._named([day])
        else:
            self._hold(status, day, caveat)

    def _hold(self, status: InputStatus, day: PartitionKey, caveat: Caveat | None) -> None:
        if not status.awaits_input:
            why = "is not built yet"
            if caveat and caveat.state is State.FAILED:
                why = "failed"
            elif caveat and day in self._stored:
                why = "is waiting"
            status.missing = f"{self._named([day])} {why}"
        status.complete, status.awaits_input = False, True
        status.held_by = _together(self.name, filter(None, [status.held_by, caveat]))

    def _has_failed(self, day: PartitionKey) -> bool:
        return (caveat := self._days.caveats.get(day)) is not None and caveat.failed

    def _note_difference(
        self, status: InputStatus, record: BuildRecord, seen: InputVersion, version: InputVersion
    ) -> None:
        if not self._upstream.partitioning:
            change = self._change_of_dimension(status, record)
        else:
            change = self._change_of_days(status, record, seen, version)
        if change:
            status.change = status.change or change
            status.changed_inputs |= {self.name}

    def _change_of_days(
        self, status: InputStatus, record: BuildRecord, seen: InputVersion, version: InputVersion
    ) -> str | None:
        table, days = self._table, self._days
        newer = [day for day in days.changed_since(record.built_at) if _reads(version, day)]
        if newer:
            return f"{self.name} changed on {describe_keys(newer)}"
        as_read = days.version(seen.days, seen.late_days) if seen.days else days.whole.digest
        if as_read != seen.digest:
            if gone := self._gone_unseen(record, seen):
                status.lost = f"{self._named(gone)} is gone"
                status.has_only_lost = len(gone) == len(seen.days or ())
                return None
            return f"{self.name} changed"
        # What it read is as it was, and what more it reads now was there when it was built.
        if record.definition != table.fingerprint or not isinstance(table.source, SqlSource):
            status.redefined = True
        elif record.format == RECORD_FORMAT:
            return f"{self.name} changed"
        else:
            status.renoted = {**status.renoted, self.name: version}
        return None

    def _gone_unseen(self, record: BuildRecord, seen: InputVersion) -> list[PartitionKey]:
        """An external table's days that it must have read, and that went while nobody looked.

        None of the days that it read is newer than it, so only a removal can have changed them.
        """
        if not (
            self._is_external
            and seen.days
            and self._upstream.is_over(seen.days.last, record.built_at)
        ):
            return []
        filled = [day for day in self._days.stored_in(seen.days) if self._stored[day].rows]
        if version_of(self._stored, filled) == seen.digest:
            return []
        return [
            day for day in seen.days if day not in filled and self._upstream.partitioning.has(day)
        ]

    def _change_of_dimension(self, status: InputStatus, record: BuildRecord) -> str | None:
        table, latest = self._table, self._stored.get(WHOLE)
        if latest is None:
            return None
        settle = None if self.name in table.settings.follows else table.settings.settle
        if settle is not None and record.day and table.partitioning:
            missed = (time for time in latest.earlier_builds if time > record.built_at)
            # From the first change that the day missed, so that downtime cannot let it slip out.
            changed_at = min(missed, default=latest.changed_at)
            if changed_at > table.partitioning.end_of(record.day) + settle:
                status.exception = (
                    f"{self.name} has changed since it was built, but `settle` in "
                    f"{table.file('.yaml')} keeps it as it was"
                )
                return None
        return f"{self.name} changed"

    def _note_exception(
        self, status: InputStatus, record: BuildRecord, reach: Reach, version: InputVersion
    ) -> None:
        upstream, days = self._upstream, self._days
        written = upstream.settings.partition
        if written is None or status.change:
            return
        window = version.days
        reaches_out = (
            window is None
            or version.late_days
            or not (
                upstream.partitioning.has(window.first) and upstream.partitioning.has(window.last)
            )
        )
        if reaches_out and (left_out := [day for day in days.left_out if _reads(version, day)]):
            status.exception = (
                f"it holds {self._named(left_out)}, which the `start` or `end` in "
                f"{upstream.file('.yaml')} leaves out, and which is no longer kept up to date"
            )
        elif reach.trusted and (newer := days.changed_since(record.built_at)):
            status.exception = (
                f"{self._named(newer)} changed since it was built, but {self._table.file('.yaml')} "
                "declares a window of days that leaves that out"
            )
        elif record.day and (dropped := self._filtered_out.get(record.day)):
            assert upstream.partitioning
            status.exception = (
                f"{self._named(dropped)} holds events of this day, which its query's filter on "
                f"{upstream.partitioning.column} leaves out. Remove that filter to take them in"
            )

    def _named(self, days: Iterable[PartitionKey]) -> str:
        return named(self.name, days)


def _reads(version: InputVersion, day: PartitionKey) -> bool:
    return version.days is None or day in version.days or day in version.late_days


def _together(name: str, caveats: Iterable[Caveat]) -> Caveat:
    """The caveat of a day that waits for all of these, or else for the table of this name."""
    holding = [caveat for caveat in caveats if caveat.holds]
    causes = frozenset[str]().union(*(caveat.causes for caveat in holding)) or frozenset([name])
    return Caveat(State.WAITING, causes, failed=any(caveat.failed for caveat in holding))
