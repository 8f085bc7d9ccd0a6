"""A table as an asset: what it observes, how it is planned, and how its days are built."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from tabflow_assets.assets.table import budget, explain, preflight
from tabflow_assets.assets.table.check_waits import CheckedTables
from tabflow_assets.assets.table.cumulative import EarlierDays
from tabflow_assets.assets.table.many_day_files import ManyDayFiles, discard_split_rows
from tabflow_assets.assets.table.merged_days import Feed
from tabflow_assets.assets.table.profiles import Profiles
from tabflow_assets.assets.table.staleness import (
    DayDecision,
    Decide,
    TablePlan,
    limits_of,
    plan_table,
)
from tabflow_assets.assets.table.stored_checks import check_stored
from tabflow_assets.assets.table.watch import run_watches, watch_stamps
from tabflow_assets.core.errors import DataError, Refusal, TabflowError, Unobservable, as_failure
from tabflow_assets.core.export import handoff_folder
from tabflow_assets.core.files import Arrival
from tabflow_assets.core.incidents import Issue, IssueKind, Subject
from tabflow_assets.core.partitions import (
    WHOLE,
    KeyRange,
    Partitioning,
    PartitionKey,
    named,
)
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Failure, Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import InputStatus, State
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.engine.asset import (
    Action,
    AnyAsset,
    Asset,
    Attention,
    Command,
    PlanContext,
    Presentation,
    Step,
)
from tabflow_assets.engine.results import Notice, PartitionResult, Staged
from tabflow_assets.engine.scheduler import FEW_PARTITIONS
from tabflow_assets.engine.session import Session
from tabflow_assets.project.personal import PersonalValues
from tabflow_assets.state.spending import Hold
from tabflow_assets.storage.arrivals import find_arrivals
from tabflow_assets.storage.deliveries import possible_origins
from tabflow_assets.storage.handoff import look_in_folder, receive
from tabflow_assets.storage.root import FileChanged

# A file that was replaced while we read it is read again, but one that keeps changing fails.
_MOST_LOOKS = 3
_SLOW_DAYS_PER_STAGE = 32


class ObservedDay(NamedTuple):
    """What is observed of one day, besides its record."""

    arrival: Arrival | None = None
    watched: str | None = None
    """The stamp of the build that the table's watches last saw."""
    stored_as: str | None = None
    """The table's former name, if its rows have yet to be moved from there."""
    hold: Hold | None = None
    deferred_to: str | None = None
    """The environment that the table is read from, unless that is this one."""


class TableAsset(Asset[ObservedDay, TablePlan]):
    section = "tables"
    is_loadable = True

    def __init__(self, project: Project, table: Table, lander: AnyAsset | None = None) -> None:
        """`lander` is the asset that lands a lake table's files, if one does."""
        self.project, self.table, self._lander = project, table, lander
        self.name, self.partitioning = table.name, table.partitioning
        self.deps = [*([lander.name] if lander else table.upstream), *table.checked_against]
        self.is_sequential = table.is_cumulative
        self.due, self.sla = table.settings.due, table.settings.sla
        self.is_polled = table.source is None
        if table.settings.load and not self.is_external:
            self.lists, self.awaits_files = [table.settings.load.path], lander is None
        self._many_day_files = ManyDayFiles(table)
        self.follows_clock = isinstance(table.source, SqlSource) and bool(table.source.clock_zones)

    @classmethod
    def of_project(cls, project: Project, earlier: Mapping[str, AnyAsset]) -> Iterable[AnyAsset]:
        landers = {name: asset for asset in earlier.values() for name in asset.brings}
        for table in project.tables.values():
            kind = ExternalTable if project.is_external(table) else TableAsset
            yield kind(project, table, landers.get(table.name))

    @cached_property
    def compares(self) -> Sequence[str]:
        checked = (name for own in self.table.check_reads.values() for name in own)
        return [*self.deps, *filter(self.project.tables.__contains__, checked)]

    def records(self, session: Session) -> Records:
        if self.project.environment.bigquery and (cause := preflight.held_up(session, self.name)):
            raise Unobservable(cause)
        return session.catalog.records_with_spans(self.name)

    def observe(
        self, session: Session, keys: Sequence[PartitionKey], stored: Records
    ) -> Mapping[PartitionKey, ObservedDay]:
        table, old_name = self.table, self.table.settings.renamed_from
        if not self.is_external and (base := session.catalog.deferred_to(self.name)):
            return dict.fromkeys(keys, ObservedDay(deferred_to=base))
        if old_name and not stored:
            names = session.warehouse.stored_tables()
            # A table that exists under the new name too, even an empty one, may not be replaced.
            if old_name in names and self.name not in names:
                return dict.fromkeys(keys, ObservedDay(stored_as=old_name))
        arrivals: dict[PartitionKey, Arrival] = {}
        if table.has_many_day_files and not self.is_external:
            listing = self._arrivals(session, [WHOLE])[WHOLE]
            arrivals[WHOLE] = self._many_day_files.with_days(session, listing)
        elif table.settings.load and not self.is_external:
            arrivals = self._arrivals(session, keys)
            if origins := possible_origins(table, arrivals, stored):
                arrivals |= self._arrivals(session, origins)
        holds = budget.stored_holds(session, self.name)
        # An empty answer would leave standing an earlier one, such as that it was deferred.
        if not (arrivals or holds or old_name or table.settings.watch.names or self.project.base):
            return {}
        watched = Profiles(session.state).stamps(self.name) if table.settings.watch.names else {}
        return {
            key: ObservedDay(arrivals.get(key), watched.get(key), hold=holds.get(key))
            for key in (*keys, *arrivals)
        }

    def plan(self, context: PlanContext[ObservedDay]) -> list[TablePlan]:
        facts = context.observed.items()
        if base := next((seen.deferred_to for _, seen in facts), None):
            return self._as_stored_in(
                base, f"it is read from {base}, where it is the same", context
            )
        if old_name := next((seen.stored_as for _, seen in facts), None):
            # The run that this asks for renames it before its first step.
            reason, last = f"it is still stored as {old_name}", context.keys[-1:]
            return [
                TablePlan(key, State.STALE, Action.UPDATE if key in last else Action.NONE, reason)
                for key in context.keys
            ]
        arrivals = {key: seen.arrival for key, seen in facts if seen.arrival}
        plans = plan_table(self.project, self.table, context, arrivals, self._decider(context))
        if self._lander and (fetches := context.caveats.get(self._lander.name)):
            # A day that waits for its file waits for a fetch that failed.
            for plan in plans:
                if plan.state is State.WAITING and plan.caveat and plan.key in fetches:
                    causes = plan.caveat.causes | fetches[plan.key].causes
                    plan.caveat = plan.caveat._replace(causes=causes)
        return self._with_watches(context, plans)

    def _as_stored_in(
        self, source: str, reason: str, context: PlanContext[ObservedDay]
    ) -> list[TablePlan]:
        """The plans of a table that something else writes."""
        records, plans = context.records[self.name], []
        for key in context.keys:
            record = records.get(key)
            if record and record.gone:
                why = f"it {record.gone} in {source}. What was built from it keeps its rows"
                plans.append(TablePlan(key, State.EXPIRED, Action.NONE, why, record=record))
                continue
            state, why = State.WAITING, f"{source} does not have it yet"
            if record:
                state, why = State.CURRENT if record.complete else State.PROVISIONAL, reason
            inputs = InputStatus(complete=state is State.CURRENT)
            plan = TablePlan(key, state, Action.NONE, why, inputs=inputs, record=record)
            plans.append(plan.with_caveat(self.name))
        return plans

    def _decider(self, context: PlanContext[ObservedDay]) -> Decide:
        table = self.table
        decide: Decide = DayDecision.decide
        if table.is_cumulative:
            decide = EarlierDays(self.project, table, context).decide
        elif merge := table.settings.merge:
            decide = Feed(self.project, merge.of, context.records[merge.of], context.now).decide
        elif table.is_view:
            decide = _decide_view
        if table.check_reads:
            decide = CheckedTables(table, context, decide).decide
        holds = {key: seen.hold for key, seen in context.observed.items() if seen.hold}
        return budget.heeding(self.project, holds, decide) if holds else decide

    def execute(self, step: Step, plans: Sequence[TablePlan]) -> Iterator[PartitionResult | Staged]:
        session = step.session
        if updated := [p.next_record for p in plans if p.next_record and not p.is_tried]:
            session.warehouse.update_records(self.table, updated)
        for plan in (plan for plan in plans if plan.action is Action.REFUSE):
            yield _failed(plan, DataError(plan.reason))
        due = [plan for plan in plans if plan.action is Action.RUN]
        with budget.RebuildBudget(step, self.table).admitting(due) as admitted:
            is_done = yield from self._build_in_batches(step, admitted)
        # Planned again, they are found to be held.
        if held := {plan.key for plan in due} - {plan.key for plan in admitted}:
            yield from (PartitionResult(key, postponed=True) for key in sorted(held))
            is_done = False
        if step.result.done and not self.table.is_view:
            stored = session.catalog.records(self.name)
            step.result.metadata["dagster/row_count"] = sum(
                r.rows for r in stored.values() if not r.gone
            )
            if advice := explain.monthly_rows(self.table, stored):
                step.result.warn([Notice(WHOLE, advice)])
        # A backfill that automation runs in chunks comes back for the same files.
        is_chunk = step.request.is_automatic and len(step.result.done) > FEW_PARTITIONS
        if is_done and self.table.has_many_day_files and not is_chunk:
            discard_split_rows(session, self.name)
        if is_done:
            run_watches(step, self.table)

    def _build_in_batches(
        self, step: Step, due: Sequence[TablePlan]
    ) -> Generator[PartitionResult | Staged, None, bool]:
        """Returns whether none was postponed."""
        size, is_done = self._batch(step.session), True
        while due:
            batch, due = due[:size], due[size:]
            results = yield from self._build(step, batch)
            # What follows a failed or unchanged day is planned again, and a long backfill lets
            # today's build go first.
            is_broken_off = self.is_sequential and any(r.error or r.postponed for r in results)
            if due and (is_broken_off or step.session.locks.is_awaited(self.name)):
                results += [PartitionResult(plan.key, postponed=True) for plan in due]
                due = []
            is_done = is_done and not any(result.postponed for result in results)
            yield from results
        return is_done

    def held(self, session: Session) -> AbstractContextManager[None]:
        return nullcontext() if self.is_external else session.warehouse.holding(self.table)

    def check_stored(self, step: Step, keys: Sequence[PartitionKey]) -> None:
        check_stored(step, self.table, keys)

    def _arrivals(
        self, session: Session, keys: Sequence[PartitionKey]
    ) -> dict[PartitionKey, Arrival]:
        load = self.table.settings.load
        assert load is not None
        if load.handoff:
            folders = look_in_folder(
                session.storage, session.state, handoff_folder(load.path), keys
            )
            return {key: receive(self.table, key, found) for key, found in folders.items()}
        # Before the listing, or a last fetch in between would pass half a day off as complete.
        outlook = self._lander.outlook(session, keys) if self._lander else {}
        arrivals = find_arrivals(session.storage, load, keys, session.now())
        for key, (unfinished, why) in outlook.items():
            arrivals[key] = replace(
                arrivals[key], unfinished=unfinished, missing_reason=why, is_lost=bool(why)
            )
        return arrivals

    def _with_watches(
        self, context: PlanContext[ObservedDay], plans: list[TablePlan]
    ) -> list[TablePlan]:
        """Asks for a step on the complete days that the watches have not seen."""
        if self.table.settings.watch.names and context.observed:
            updated = {p.key: p.next_record for p in plans if p.next_record and not p.is_tried}
            personal = PersonalValues(self.project, lambda name: context.records.get(name, {}))
            stamps = watch_stamps(personal, self.table, {**context.records[self.name], **updated})
            for plan in plans:
                seen = context.observed.get(plan.key, ObservedDay()).watched
                if (
                    plan.action in (Action.NONE, Action.UPDATE)
                    and plan.state is not State.EXPIRED
                    and stamps.get(plan.key, seen) != seen
                ):
                    plan.action = Action.CHECK
        return plans

    def _batch(self, session: Session) -> int:
        source = self.table.source
        in_bulk = source is None or (isinstance(source, SqlSource) and not source.per_day_reason)
        return session.warehouse.days_per_stage if in_bulk else _SLOW_DAYS_PER_STAGE

    def _build(
        self, step: Step, plans: Sequence[TablePlan]
    ) -> Generator[Staged, None, list[PartitionResult]]:
        # Only now, since a run with nothing to build never pays for Arrow.
        from tabflow_assets.assets.table.materialization import materialization_of

        try:
            results = yield from materialization_of(step, self.table).write(plans)
        except Exception as error:
            results = {
                plan.key: PartitionResult(plan.key, error=as_failure(error)) for plan in plans
            }
        for plan in plans:
            result = results[plan.key]
            step.tries[plan.key] += isinstance(result.error, FileChanged)
            if isinstance(result.error, FileChanged) and step.tries[plan.key] < _MOST_LOOKS:
                results[plan.key] = PartitionResult(plan.key, postponed=True)
            elif result.error:
                if isinstance(result.error, Refusal):
                    plan.attempt += limits_of(self.project)
                results[plan.key] = _failed(plan, result.error)
        return [results[plan.key] for plan in plans]

    def widened(self, session: Session) -> Partitioning | None:
        own, written = self.table.partitioning, self.table.settings.partition
        if not (self.table.source and own and written):
            return None
        if not (
            stored := [day.within(own.every) for day in session.catalog.records(self.name) if day]
        ):
            return None
        start = own.start if written.start else min(own.start, *stored)
        end = own.end if written.end or own.end is None else max(own.end, *stored)
        return None if (start, end) == (own.start, own.end) else replace(own, start=start, end=end)

    def reads(self, dep: AnyAsset, key: PartitionKey) -> KeyRange | None:
        if dep is self._lander:
            return super().reads(dep, key)
        if dep.name not in self.table.inputs:
            return None
        return self.table.days_read(key, self.project.tables[dep.name])

    def overlaps(self, dep: AnyAsset, key: PartitionKey) -> KeyRange | None:
        if dep.name not in self.table.inputs:
            return None
        return self.table.days_declared(key, self.project.tables[dep.name])

    def lacks(
        self, dep: AnyAsset, key: PartitionKey, stored: Records, now: datetime
    ) -> Iterable[PartitionKey]:
        if dep.name not in self.table.inputs or self.table.inputs[dep.name].optional:
            return ()
        begun = dep.partitioning.begun(now)
        if not (awaited := self.table.reach(key, self.project.tables[dep.name]).awaited):
            return () if stored else begun
        needed = (day for days in awaited for day in days.clipped(begun.first, begun.last))
        return (day for day in needed if day not in stored)

    def must_observe_all(self, plans: Sequence[TablePlan]) -> bool:
        """A listing of only a few days could miss where a loaded file is now."""
        return any(plan.has_lost_a_file for plan in plans)

    @classmethod
    def prepare(cls, session: Session, assets: Sequence[Self]) -> Iterable[tuple[str, str]]:
        tables = [asset.table for asset in assets if not session.warehouse.defers(asset.name)]
        return () if cls.is_external else preflight.prepare_to_write(session, tables)

    @classmethod
    def refusals(cls, session: Session, assets: Sequence[Self], *, here: bool) -> Mapping[str, str]:
        tables = [asset.table for asset in assets if not session.warehouse.defers(asset.name)]
        return {} if cls.is_external else preflight.refusals(session, tables, here=here)

    @classmethod
    def leftovers(cls, session: Session) -> Iterable[tuple[str, str]]:
        return preflight.leftover_warnings(session)

    def estimate_bytes(self, session: Session, keys: Sequence[PartitionKey]) -> int | None:
        if not self.project.environment.bigquery:
            return None
        from tabflow_assets.assets.table.estimate import build_bytes

        def size_of_files() -> int:
            arrivals = self._arrivals(session, keys).values() if self.table.settings.load else ()
            return sum(file.size for arrival in arrivals for file in arrival.files)

        return build_bytes(session, self.table, keys, size_of_files)

    def presentation(self) -> Presentation:
        return explain.presentation(self.project, self.table)

    def warnings(self, plans: Sequence[TablePlan], request: Request) -> Iterable[Notice]:
        yield from explain.warnings(self.table, plans, request)
        if cause := budget.over_budget(self.project, self.name, plans):
            yield Notice(WHOLE, cause)
        yield from (Notice(p.key, f"{p.reason}.") for p in plans if p.hold and p.hold.is_hourly)

    def notifications(self, plans: Sequence[TablePlan]) -> Mapping[str, Notice]:
        return explain.notifications(self.table, plans)

    def issues(
        self, plans: Sequence[TablePlan], failures: Mapping[PartitionKey, Failure], now: datetime
    ) -> Iterator[Issue]:
        yield from super().issues(plans, failures, now)
        if cause := budget.over_budget(self.project, self.name, plans):
            kind = IssueKind.OVER_BUDGET
            yield Issue(Subject(self.name, WHOLE, kind), kind, cause, group="budget")

    def attention(
        self, session: Session, plans: Sequence[TablePlan], stored: Records
    ) -> Iterable[Attention]:
        yield from explain.unsettled_days(self.table, plans, stored)
        if not (self.is_external or session.warehouse.defers(self.name)):
            yield from explain.outside_the_range(session.storage, self.table, stored)
            yield from explain.rows_outside_the_range(self.table, self._many_day_files.days())

    def blocked_by(self, error: str) -> str:
        load = self.table.settings.load
        return load.path.partition("/")[0] if load else ""

    def advice(
        self,
        plans: Sequence[TablePlan],
        failures: Mapping[PartitionKey, Failure],
        command: Command,
        asked_about: str,
    ) -> Iterator[str]:
        yield from super().advice(plans, failures, command, asked_about)
        # Files that another asset lands are not for a person to deliver, unless it never can.
        own = [p for p in plans if not (self._lander and p.state is State.WAITING) or p.lost]
        yield from explain.advice(self.project, self.table, own, command)
        if held := [plan.key for plan in plans if plan.hold]:
            run = command("run", self.name, budget.flags_to_pay_now(held))
            yield f"To rebuild {named(self.name, held)} now, whatever it bills, run {run}."

    @property
    def what_to_correct(self) -> str:
        if self.table.source is None:
            return f"the files, or {self.table.file('.yaml')} and its schema,"
        return "the query or its inputs"


class ExternalTable(TableAsset):
    """A table that another tool writes. Its step only runs its watches."""

    is_external = True

    def plan(self, context: PlanContext[ObservedDay]) -> list[TablePlan]:
        source = str(self.table.settings.external)
        plans = self._as_stored_in(source, f"another tool writes it, as {source}", context)
        return self._with_watches(context, plans)


def _decide_view(decision: DayDecision) -> TablePlan:
    """A view has no rows to keep: when days behind it are lost, what it shows has changed."""
    status, record = decision.inputs, decision.record
    lost, status.lost = status.lost, ""
    if record and record.without != lost:
        status.change = status.change or lost or "the days that it went without are back"
    plan = decision.decide()
    status.lost = lost
    return plan


def _failed(plan: TablePlan, error: TabflowError) -> PartitionResult:
    subject = "The day" if plan.key else "The table"
    has_rows = plan.record and not plan.record.damage
    message = (
        f"{error}\n{subject} {'keeps its last good rows' if has_rows else 'was not published'}."
    )
    # Automation would pay for the build again each time that a refusal was put to the test.
    kind = DataError if isinstance(error, DataError | Refusal) else TabflowError
    return PartitionResult(plan.key, error=kind(message))
