"""Decides what to do with a day, once it is known how its sources stand."""

from dataclasses import dataclass, replace
from datetime import datetime

from tabflow_assets.model.days import DayKey, day_label
from tabflow_assets.model.records import BuildRecord, Failure, digest_of
from tabflow_assets.model.table import Table
from tabflow_assets.planning.request import Request
from tabflow_assets.planning.verdict import Action, DayState, Sources, Verdict

UNCHANGED = "nothing has changed since it was built"


@dataclass(slots=True)
class DayUnderReview:
    table: Table
    day: DayKey
    sources: Sources
    record: BuildRecord | None
    failure: Failure | None
    request: Request
    now: datetime

    def decide(self) -> Verdict:
        record, sources = self.record, self.sources
        failure = self.failure if self.failure and self.failure.attempt == self._attempt() else None
        cause = self._cause(failure)
        if record is not None and record.damage and (kept := self._why_it_is_kept(record)):
            sources.fault = cause = f"{record.damage}, and {kept}"
        elif record is not None and self._is_frozen(record):
            return self._frozen(cause)
        elif record is not None and sources.held_by and sources.missing and not record.adopted:
            return self._verdict(DayState.WAITING, Action.NONE, sources.missing)
        elif cause is None or sources.vanished:
            return self._unchanged()
        if sources.missing and not sources.fault:
            return self._verdict(DayState.WAITING, Action.NONE, sources.missing)
        if sources.fault:
            silent = failure is not None and self.request.automatic
            action = Action.NONE if silent else Action.REFUSE
            return self._verdict(DayState.FAILED, action, sources.fault)
        if failure is not None:
            action = Action.BUILD if self.request.retries(failure, self.now) else Action.NONE
            return self._verdict(DayState.FAILED, action, failure.message)
        only_outdated = self._is_outdated() and not sources.change
        state = DayState.OUTDATED if only_outdated else DayState.STALE
        return self._verdict(state, Action.BUILD, cause)

    def _cause(self, failure: Failure | None) -> str | None:
        """Why the day should be built, if it should."""
        table, record, request = self.table, self.record, self.request
        if record is None:
            return "it was never built"
        if record.damage or self.sources.change:
            return record.damage or self.sources.change
        if request.restates(table.name, self.day):
            return "it is being restated"
        if request.forces(table.name, self.day):
            return "it was forced"
        if self._is_outdated() and (request.outdated or self.day is None):
            return "its definition changed"
        if self.sources.complete and not record.complete and record.rows < table.min_rows:
            return "it is complete now, so min_rows applies"
        return "its last build failed" if failure and not self.sources.missing else None

    def _why_it_is_kept(self, record: BuildRecord) -> str | None:
        """Why a damaged day is not simply built again."""
        name, day = self.table.name, self.day
        if self._is_frozen(record):
            return (
                "the day is frozen, so a new build might give other figures. Put the file back "
                f"from a backup, or run `tabflow restate {name} --from {day} --to {day} "
                "--reason TEXT`."
            )
        if lost := self.sources.vanished or (self.table.source is None and self.sources.missing):
            days = f" --from {day} --to {day}" if day else ""
            return (
                f"it cannot be loaded again: {lost}. Put either back from a backup, or give up "
                f"those rows with `tabflow run {name}{days} --accept-loss`."
            )
        return None

    def _is_outdated(self) -> bool:
        if self.record is None:
            return False
        return self.sources.redefined or self.record.definition != self.table.fingerprint

    def _is_frozen(self, record: BuildRecord) -> bool:
        return (
            (record.complete or record.adopted)
            and self.table.is_past_freeze(self.day, self.now)
            and not self.request.restates(self.table.name, self.day)
        )

    def _frozen(self, cause: str | None) -> Verdict:
        if cause and not self.sources.vanished:
            return self._verdict(DayState.FROZEN, Action.HOLD, cause)
        return replace(self._unchanged(frozen=True), state=DayState.FROZEN)

    def _unchanged(self, *, frozen: bool = False) -> Verdict:
        assert self.record is not None
        record, sources = self._amended(self.record, frozen), self.sources
        if self._is_outdated():
            state, reason = DayState.OUTDATED, "its definition changed"
        elif sources.outdated_input and not frozen:
            state, reason = (
                DayState.OUTDATED,
                f"it reads {sources.outdated_input}, which is outdated",
            )
        elif sources.lacks and not frozen:
            state, reason = DayState.PROVISIONAL, f"it went ahead without {sources.lacks}"
        elif sources.unloaded and not frozen:
            state = DayState.PROVISIONAL
            reason = f"it may change, once the change to {sources.unloaded} is built"
        elif record.complete:
            state, reason = DayState.CURRENT, sources.exception or UNCHANGED
        else:
            state, reason = DayState.PROVISIONAL, sources.missing or "more data may still come"
        if sources.vanished:
            reason = f"{sources.vanished}, so it keeps its rows"
        action = Action.NONE if record is self.record else Action.AMEND
        return Verdict(self.day, state, action, reason, sources, record)

    def _amended(self, record: BuildRecord, frozen: bool) -> BuildRecord:
        sources = self.sources
        if record.adopted and not sources.awaits_input:
            files = sources.loaded_files
            record = replace(record, adopted=False, files=files, inputs=sources.inputs)
        if sources.renamed:
            record = replace(record, files=sources.loaded_files, delivery=sources.delivery)
        if sources.renoted:
            record = replace(record, inputs={**record.inputs, **sources.renoted})
        # A clock that ran ahead may have called it complete too early.
        was_complete = record.complete and self.table.is_over(self.day, self.now)
        complete = sources.complete or (was_complete and not sources.lacks)
        lacks = sources.lacks
        if frozen:
            complete, lacks = record.complete or sources.complete, record.lacks
        if (complete, lacks) != (record.complete, record.lacks):
            record = replace(record, complete=complete, lacks=lacks)
        return record

    def _attempt(self) -> str:
        table, sources = self.table, self.sources
        return digest_of(
            [
                day_label(self.day),
                table.fingerprint,
                repr((table.schema, table.settings.checks, table.settings.load)),
                self.record.version if self.record else "",
                str(sources.complete),
                *(file.digest for file in sources.files),
                *(seen.digest for seen in sources.inputs.values()),
            ]
        )

    def _verdict(self, state: DayState, action: Action, reason: str) -> Verdict:
        attempt = self._attempt() if action in (Action.BUILD, Action.REFUSE) else ""
        return Verdict(self.day, state, action, reason, self.sources, self.record, attempt)
