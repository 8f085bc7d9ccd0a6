"""Decides which days of a lake table to fetch from its source, and why."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tabflow_assets.assets.extraction.state import Receipt
from tabflow_assets.core.backoff import Backoff, is_ahead
from tabflow_assets.core.extract import Extract, FileSource, extraction_name
from tabflow_assets.core.files import Arrival, StoredFile
from tabflow_assets.core.partitions import ONE_DAY, WHOLE, PartitionKey, key_at, start_of
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Failure, digest_of
from tabflow_assets.core.request import Request
from tabflow_assets.core.table import Table
from tabflow_assets.storage.deliveries import DeliveryNotes, compare_files

_FIRST_RETRY = timedelta(minutes=1)
_CLOCK_WAS_AHEAD = "it was last fetched while the clock was ahead"


@dataclass(frozen=True, slots=True)
class ObservedExtraction:
    receipt: Receipt | None = None
    """Of what has landed, or else of what the table was built from."""
    foreign: str | None = None
    """A file that something else delivered, where extraction has landed none."""
    offered: tuple[StoredFile, ...] = ()
    """What a `files` source holds."""
    superseded: tuple[str, ...] | None = None
    """What the receipt for those files is to remember."""
    being_written: bool = False

    def fetched_between(self, start: datetime, end: datetime) -> bool:
        # A receipt with no content was only inferred, from a time on another clock.
        return bool(
            self.receipt and self.receipt.content and start < self.receipt.fetched_at <= end
        )

    def fetched_ahead_of(self, now: datetime) -> bool:
        """Whether the clock was set back since, so that the day may not have been over at all."""
        receipt = self.receipt
        return bool(receipt and receipt.content and is_ahead(receipt.fetched_at, now))


@dataclass(frozen=True, slots=True)
class Need:
    reason: str
    routine: bool = False
    """What has landed may be out of date, but is not known to be lacking."""
    fault: str | None = None
    """Why the fetch must fail instead."""


@dataclass(frozen=True)
class ExtractionRules:
    table: Table
    extract: Extract
    zone: ZoneInfo
    """The table's, or else the project's."""

    @classmethod
    def of(cls, project: Project, table: Table) -> "ExtractionRules":
        assert table.settings.extract is not None
        zone = table.partitioning.zone if table.partitioning else project.zone
        return cls(table, table.settings.extract, zone)

    @property
    def attempt(self) -> str:
        """A failure stands while this is the same. Secrets are masked in it."""
        return digest_of([self.extract.model_dump_json(exclude_defaults=True)])

    def need(
        self, day: PartitionKey, facts: ObservedExtraction, request: Request, now: datetime
    ) -> Need | None:
        """Why a person's run would fetch the day. Automation also asks `is_held_back`."""
        if not self._can_be_fetched(day, now):
            return None
        name = extraction_name(self.table.name)
        forced = name in request.names and request.forces(name, day)
        if self.extract.files and not facts.offered:
            return None
        if facts.foreign:
            return self._need_beside_foreign(day, facts.foreign, forced, now)
        if facts.receipt is None:
            return Need("it has not been fetched yet")
        if self.extract.files and facts.receipt.sources:
            changed = self._copy_need(
                self.extract.files, day, facts, replace(request, names=(), force=forced), now
            )
            return changed or (Need("it was asked for with --force") if forced else None)
        if forced:
            return Need("it was asked for with --force")
        if self.extract.files:
            newest = max(facts.offered, key=lambda file: file.modified)
            is_new = newest.modified > facts.receipt.fetched_at
            return Need(f"{newest.path} came", routine=True) if is_new else None
        if day is WHOLE or self.extract.snapshot:
            return Need("the source may have changed", routine=True)
        if facts.fetched_ahead_of(now):
            return Need(_CLOCK_WAS_AHEAD)
        return self._need_by_clock(day, facts.receipt, now)

    def is_held_back(
        self,
        day: PartitionKey,
        need: Need,
        facts: ObservedExtraction,
        failure: Failure | None,
        now: datetime,
    ) -> bool:
        """Whether automation should leave a needed day for later."""
        if facts.being_written:
            return True
        if failure and failure.attempt == self.attempt:
            return not self._backoff(failure).is_over(failure.count, failure.at, now)
        if not need.routine or facts.receipt is None or facts.receipt.fetched_at > now:
            return False
        then, every = facts.receipt.fetched_at, self._cadence(day, now)
        today = key_at(now, self.zone)
        if every >= ONE_DAY:
            return today - key_at(then, self.zone) < every / ONE_DAY
        # Counted from midnight, so that fetches keep their times and do not drift.
        midnight = start_of(today, self.zone)
        return (then - midnight) // every >= (now - midnight) // every

    def is_final(self, day: PartitionKey, fetched_at: datetime) -> bool:
        return day is not WHOLE and fetched_at >= self._milestones(day)[-1]

    def unfinished(self, day: PartitionKey, facts: ObservedExtraction, now: datetime) -> str | None:
        """Why a day that the clock calls complete may still lack part of what its source has."""
        if day is WHOLE or self.extract.snapshot or facts.foreign:
            return None
        if not self.table.is_over(day, now):
            return None
        if facts.receipt is None:
            return "it has not been fetched yet"
        if facts.fetched_ahead_of(now) and not self.extract.files:
            return _CLOCK_WAS_AHEAD
        if facts.receipt.final or self.table.is_over(day, facts.receipt.fetched_at):
            return None
        return "it was last fetched before it was complete"

    def missed_snapshot(
        self, day: PartitionKey, facts: ObservedExtraction, now: datetime
    ) -> str | None:
        is_past = day is not WHOLE and day.last_day < key_at(now, self.zone)
        if not (self.extract.snapshot and is_past) or facts.receipt or facts.foreign:
            return None
        return (
            f"no snapshot was taken on {day}, and a later one cannot stand in for it. Deliver its "
            "file from a backup, set load.if_missing: empty, or move partition.start"
        )

    def _can_be_fetched(self, day: PartitionKey, now: datetime) -> bool:
        if self.extract.snapshot:
            return day == key_at(now, self.zone).within(day.every)
        return not self.extract.complete_only or self.table.is_over(day, now)

    def _need_beside_foreign(
        self, day: PartitionKey, path: str, forced: bool, now: datetime
    ) -> Need | None:
        is_delivered = day is not WHOLE and (
            self.extract.snapshot or now >= start_of(day.shifted(1), self.zone)
        )
        if is_delivered and not forced:
            return None
        return Need(
            "it has not been fetched yet",
            fault=f"{path} was not landed by this extraction, and a file beside it would double "
            "the rows. Move it away and run with --accept-loss, or set `extract: false` for this "
            "environment in tabflow.yaml to load the files as they are.",
        )

    def _copy_need(
        self,
        source: FileSource,
        day: PartitionKey,
        facts: ObservedExtraction,
        request: Request,
        now: datetime,
    ) -> Need | None:
        """The lake's rules for late and vanished files, applied to the source's."""
        assert facts.receipt is not None
        own = self.table.settings.load
        rules = {"wait_for": None, "duplicates": own.duplicates if own else "refuse"}
        load = source.as_load().model_copy(update=rules)
        settings = self.table.settings.model_copy(update={"load": load})
        day = WHOLE if self.extract.snapshot else day
        copied = BuildRecord(day, "", "", now, complete=True, files=facts.receipt.sources)
        arrival = Arrival(source.path, facts.offered)
        if source.keep == "latest":
            notes = DeliveryNotes(superseded=facts.receipt.superseded)
            copied = replace(copied, delivery=notes.to_json())
            arrival = replace(arrival, deliveries=(facts.offered,), by_folder=source.spans_folders)
        seen = compare_files(
            replace(self.table, settings=settings), day, arrival, copied, request, now
        )
        if seen.change:
            return Need(seen.change, routine=not request.force, fault=seen.fault)
        if seen.vanished and request.force:
            fault = f"{seen.vanished}. Run with --accept-loss to copy what is there."
            return Need("it was asked for with --force", fault=fault)
        return None

    def _need_by_clock(self, day: PartitionKey, receipt: Receipt, now: datetime) -> Need | None:
        ended, complete, closed = self._milestones(day)
        passed = {
            closed: "the time in which the source restates it has passed",
            complete: "it was last fetched before it was complete",
            ended: "it was last fetched before it ended",
        }
        for moment in () if receipt.final else (ended, complete, closed):
            if receipt.fetched_at < moment <= now:
                return Need(passed[moment])
        if now < complete:
            return Need("the day is not complete yet", routine=True)
        return Need("the source may still restate it", routine=True) if now < closed else None

    def _milestones(self, day: PartitionKey) -> tuple[datetime, datetime, datetime]:
        """When the day ends, when it is complete, and when its source stops restating it."""
        ended, load = start_of(day.shifted(1), self.zone), self.table.settings.load
        complete = ended + load.complete_after if load else ended
        return ended, complete, max(complete, ended + self.extract.refetch)

    def _cadence(self, day: PartitionKey, now: datetime) -> timedelta:
        every = self.extract.every
        if self.extract.files:
            # New files are known to be there, so only a setting makes them wait.
            return every or timedelta(seconds=1)
        if day is WHOLE or self.extract.snapshot:
            return every or ONE_DAY
        if self.table.is_over(day, now):
            return max(every or ONE_DAY, ONE_DAY)
        return every or timedelta(hours=1)

    def _backoff(self, failure: Failure) -> Backoff:
        longest = timedelta(hours=1 if failure.outage else 6)
        if self.extract.snapshot:  # At midnight it is lost for good.
            longest = timedelta(minutes=15)
        return Backoff(_FIRST_RETRY, longest)
