"""Decides which days of a table are stale, and what to do about each. It is pure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from tabflow_assets.assets.table.inputs import PLANNED_VERSION, InputComparison
from tabflow_assets.core.files import Arrival
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Failure, InputVersion, digest_of
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Caveat, InputStatus, State
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Action, PartitionPlan, PlanContext
from tabflow_assets.state.spending import Hold
from tabflow_assets.storage.deliveries import FileComparison
from tabflow_assets.storage.many_days import ManyDayArrival, ManyDayComparison

UNCHANGED = "nothing has changed since it was built"
_BUILDS_REMEMBERED = 100


@dataclass(slots=True, kw_only=True)
class TablePlan(PartitionPlan):
    inputs: InputStatus = field(default_factory=lambda: InputStatus(complete=False))
    record: BuildRecord | None = None
    """What is stored."""
    hold: Hold | None = None
    """Why it is not rebuilt now, although it is stale."""
    only_follows: bool = False
    """Whether it is to be built only if an earlier day of its own table turns out to change."""

    @property
    def is_outdated(self) -> bool:
        """Whether its own definition changed, so that building it again would mend that."""
        inputs = self.inputs
        return self.state is State.OUTDATED and not (inputs.vanished or inputs.outdated_input)

    @property
    def has_lost_a_file(self) -> bool:
        """Whether one that it was loaded from no longer counts, whether or not it is there."""
        paths = {file.path for file in self.inputs.files}
        return self.record is not None and any(f.path not in paths for f in self.record.files)

    def now_reads(self, table: Table, inputs: Mapping[str, InputVersion]) -> None:
        """Follows a change in its inputs since it was planned, so that a failure of it stands."""
        self.inputs.inputs = inputs
        self.attempt = attempt_at(table, self.key, self.inputs, self.record)

    def with_caveat(self, name: str) -> Self:
        """Fills in what the engine and the day's readers must know. `name` is its table's."""
        inputs, state = self.inputs, self.state
        self.takes_in = inputs.changed_inputs if self.record else frozenset(inputs.inputs)
        self.unforeseen = inputs.unloaded is not None
        self.remarkable = bool(inputs.warning or inputs.vanished or inputs.exception)
        if state is State.EXPIRED:
            self.caveat = Caveat(state)
        elif state is State.FAILED:
            self.caveat = Caveat(state, frozenset([name]), failed=True, missed=self.takes_in)
        elif state is State.WAITING:
            self.caveat = inputs.held_by or Caveat(state, frozenset([name]))
        elif self.hold or (inputs.unloaded and state is not State.FROZEN):
            self.caveat = Caveat(State.PROVISIONAL)
        elif state is State.OUTDATED and not inputs.vanished:
            self.caveat = Caveat(state)
        return self


def plan_table(
    project: Project,
    table: Table,
    context: PlanContext[Any],
    arrivals: Mapping[PartitionKey, Arrival],
    decide: "Decide | None" = None,
) -> list[TablePlan]:
    """The plan of each of the context's days. `arrivals` has a lake table's files.

    `decide` is for a kind of table that has more to consider. It is given the days in order.
    """
    records, request, now = context.records[table.name], context.request, context.now
    files: FileComparison | ManyDayComparison
    if isinstance(shared := arrivals.get(WHOLE), ManyDayArrival):
        files = ManyDayComparison(table, shared, records, request, now)
    else:
        files = FileComparison(table, arrivals, records, request, now)
    inputs = InputComparison(project, table, context)
    plans, expired, limits = [], project.expired_days(table, now), limits_of(project)
    for day in context.keys:
        record = records.get(day)
        if day in expired:
            reason = f"it is past `expire_after` in {table.file('.yaml')}, so BigQuery deletes it"
            plans.append(TablePlan(day, State.EXPIRED, Action.NONE, reason, record=record))
            continue
        status = inputs.compare(day, record) if table.source else files.compare(day)
        failure = context.failures.get(day)
        decision = DayDecision(table, day, status, record, failure, request, now, limits)
        plan = (decide or DayDecision.decide)(decision).with_caveat(table.name)
        if plan.action is Action.RUN:
            planned = new_record(table, plan, request, PLANNED_VERSION, now)
            plan.next_record = replace(planned, spans=record.spans) if record else planned
        elif plan.state is State.WAITING and day in arrivals:
            plan.lost = arrivals[day].is_lost
        plans.append(plan)
    return plans


def limits_of(project: Project) -> str:
    """A digest of the settings under which the warehouse may refuse work."""
    return digest_of([bigquery.limits]) if (bigquery := project.environment.bigquery) else ""


def new_record(
    table: Table, plan: TablePlan, request: Request, version: str, now: datetime
) -> BuildRecord:
    """The record under which a day that is about to be built will be published."""
    restatements = plan.record.restatements if plan.record else ()
    if request.restatement and request.restates(table.name, plan.key):
        restatements = (*restatements, request.restatement)
    last = plan.record if plan.key is WHOLE else None
    return BuildRecord(
        day=plan.key,
        version=version,
        definition=table.fingerprint,
        built_at=now,
        complete=plan.inputs.complete,
        files=plan.inputs.loaded_files,
        inputs=plan.inputs.inputs,
        lacks=plan.inputs.lacks,
        without=plan.inputs.lost,
        restatements=restatements,
        erasures=plan.record.erasures if plan.record else (),
        earlier_builds=(*last.earlier_builds, last.changed_at)[-_BUILDS_REMEMBERED:]
        if last
        else (),
    )


def attempt_at(
    table: Table, day: PartitionKey, inputs: InputStatus, record: BuildRecord | None
) -> str:
    """A digest of all that building the day depends on."""
    return digest_of(
        [
            day.label,
            table.fingerprint,
            repr((table.schema, table.settings.checks, table.settings.load)),
            record.version if record else "",
            str(inputs.complete),
            *(file.digest for file in inputs.files),
            *(seen.digest for seen in inputs.inputs.values()),
        ]
    )


@dataclass(slots=True)
class DayDecision:
    """Decides what to do with one day, once it is known how its files or inputs stand."""

    table: Table
    day: PartitionKey
    inputs: InputStatus
    record: BuildRecord | None
    failure: Failure | None
    request: Request
    now: datetime
    limits: str = ""
    """Follows the attempt of a refusal, which stands only while these settings do."""

    def decide(self) -> TablePlan:
        record, inputs = self.record, self.inputs
        if inputs.lost:
            self._heed_loss()
        if record is None and inputs.vanished:
            return self._plan(State.EXPIRED, Action.NONE, f"{inputs.vanished}, so it is not built")
        if record is None or not record.gone:
            return self._decide()
        # It has expired, and is built again only where `expire_after` would now keep it.
        if self.table.settings.bigquery.expire_after is not None:
            plan = self._decide()
            if plan.action is Action.RUN or plan.state is State.FAILED:
                return plan
        self.inputs = InputStatus(complete=False)
        return self._plan(State.EXPIRED, Action.NONE, f"it {record.gone} in BigQuery")

    def _heed_loss(self) -> None:
        """Nothing is built from days that are gone, unless that is accepted."""
        record, inputs = self.record, self.inputs
        is_allowed = self.table.settings.bigquery.allow_expired_inputs and not inputs.has_only_lost
        if is_allowed or (record.without == inputs.lost if record else not inputs.needs_lost):
            inputs.exception = inputs.exception or f"{inputs.lost}, and each build goes without"
        elif self.request.gives_up(self.table.name, self.day):
            inputs.change = inputs.change or f"{inputs.lost}, and that loss is accepted"
        else:
            inputs.vanished = inputs.lost
            if record and inputs.change:
                inputs.complete = record.complete

    def _decide(self) -> TablePlan:
        record, inputs, failure = self.record, self.inputs, self.failure
        if failure and failure.attempt not in (own := self._attempt(), own + self.limits):
            failure = None
        cause = self._cause(failure)
        if record is not None and record.damage and (kept := self._why_it_is_kept(record)):
            inputs.fault = cause = f"{record.damage}, and {kept}"
        elif record is not None and self._is_frozen(record):
            return self._frozen(cause)
        elif record is not None and inputs.held_by and inputs.missing and not record.adopted:
            return self._plan(State.WAITING, Action.NONE, inputs.missing)
        elif cause is None or inputs.vanished:
            return self._unchanged()
        if failure and inputs.being_written:
            # The file may yet grow, but as it stands it has been tried.
            return self._plan(State.FAILED, Action.NONE, failure.message)
        if inputs.missing and not inputs.fault:
            return self._plan(State.WAITING, Action.NONE, inputs.missing)
        if inputs.fault:
            silent = failure is not None and self.request.is_automatic
            action = Action.NONE if silent else Action.REFUSE
            return self._plan(State.FAILED, action, inputs.fault)
        if failure is not None:
            action = Action.RUN if self.request.retries(failure, self.now) else Action.NONE
            return self._plan(State.FAILED, action, failure.message)
        only_outdated = self._is_outdated() and not inputs.change
        state = State.OUTDATED if only_outdated else State.STALE
        return self._plan(state, Action.RUN, cause)

    def _cause(self, failure: Failure | None) -> str | None:
        """Why the day should be built, if it should."""
        table, record, request = self.table, self.record, self.request
        if record is None:
            return "it was never built"
        if record.gone:
            return f"it {record.gone}, and `expire_after` would keep it now"
        if record.damage or self.inputs.change:
            return record.damage or self.inputs.change
        if request.restates(table.name, self.day):
            return "it is being restated"
        if request.forces(table.name, self.day):
            return "it was forced"
        if self._is_outdated() and (request.outdated or self.day is WHOLE):
            return "its definition changed"
        if self.inputs.complete and not record.complete and record.rows < table.min_rows:
            return "it is complete now, so min_rows applies"
        return "its last build failed" if failure and not self.inputs.missing else None

    def _why_it_is_kept(self, record: BuildRecord) -> str | None:
        """Why a damaged day is not simply built again."""
        name, day = self.table.name, self.day
        if self._is_frozen(record):
            return (
                "the day is frozen, so a new build might give other figures. Put the file back "
                f"from a backup, or run `tabflow restate {name} --from {day} --to {day} "
                "--reason TEXT`."
            )
        if lost := self.inputs.vanished or (self.table.source is None and self.inputs.missing):
            days = f" --from {day} --to {day}" if day else ""
            return (
                f"it cannot be loaded again: {lost}. Put either back from a backup, or give up "
                f"those rows with `tabflow run {name}{days} --accept-loss`."
            )
        return None

    def _is_outdated(self) -> bool:
        if self.record is None:
            return False
        return self.inputs.redefined or self.record.definition != self.table.fingerprint

    def _is_frozen(self, record: BuildRecord) -> bool:
        return (
            (record.complete or record.adopted)
            and self.table.is_past_freeze(self.day, self.now)
            and not self.request.restates(self.table.name, self.day)
        )

    def _frozen(self, cause: str | None) -> TablePlan:
        if cause and not self.inputs.vanished:
            return self._plan(State.FROZEN, Action.HOLD, cause)
        return replace(self._unchanged(frozen=True), state=State.FROZEN)

    def _unchanged(self, *, frozen: bool = False) -> TablePlan:
        assert self.record is not None
        record, inputs = self._updated(self.record, frozen), self.inputs
        if self._is_outdated():
            state, reason = State.OUTDATED, "its definition changed"
        elif inputs.outdated_input and not frozen:
            state, reason = (
                State.OUTDATED,
                f"it reads {inputs.outdated_input}, which is outdated",
            )
        elif inputs.lacks and not frozen:
            state, reason = State.PROVISIONAL, f"it goes on without {inputs.lacks}"
        elif inputs.unloaded and not frozen:
            state = State.PROVISIONAL
            reason = f"it may change, once the change to {inputs.unloaded} is built"
        elif record.complete:
            state, reason = State.CURRENT, inputs.exception or UNCHANGED
        else:
            state, reason = State.PROVISIONAL, inputs.missing or "more data may still come"
        if inputs.vanished:
            reason = f"{inputs.vanished}, so it keeps its rows"
        action = Action.NONE if record is self.record else Action.UPDATE
        if action is Action.NONE and self.failure and state is State.CURRENT:
            action = Action.UPDATE  # What it failed on has been put back as it was.
        updated = None if record is self.record else record
        return TablePlan(
            self.day, state, action, reason, next_record=updated, inputs=inputs, record=self.record
        )

    def _updated(self, record: BuildRecord, frozen: bool) -> BuildRecord:
        inputs = self.inputs
        if record.adopted and not inputs.awaits_input:
            files = inputs.loaded_files
            record = replace(record, adopted=False, files=files, inputs=inputs.inputs)
        if inputs.renamed:
            record = replace(record, files=inputs.loaded_files, delivery=inputs.delivery)
        if inputs.renoted:
            record = replace(record, inputs={**record.inputs, **inputs.renoted})
        # A clock that ran ahead may have called it complete too early.
        was_complete = record.complete and self.table.is_over(self.day, self.now)
        complete = inputs.complete or (was_complete and not inputs.lacks)
        lacks = inputs.lacks
        if frozen:
            complete, lacks = record.complete or inputs.complete, record.lacks
        if (complete, lacks) != (record.complete, record.lacks):
            record = replace(record, complete=complete, lacks=lacks)
        return record

    def _attempt(self) -> str:
        return attempt_at(self.table, self.day, self.inputs, self.record)

    def _plan(self, state: State, action: Action, reason: str) -> TablePlan:
        attempt = self._attempt() if action in (Action.RUN, Action.REFUSE) else ""
        return TablePlan(
            self.day, state, action, reason, attempt, inputs=self.inputs, record=self.record
        )


Decide = Callable[[DayDecision], TablePlan]
