"""Plans a table that reads its own earlier days: oldest first, each after those before it."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from typing import Any

from tabflow_assets.assets.table.staleness import DayDecision, TablePlan
from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey, describe_keys, in_order
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import InputVersion, digest_of, version_text
from tabflow_assets.core.status import Caveat, InputStatus, State
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Action, PlanContext


class EarlierDays:
    """Decides the days of one plan, which it must be given in order.

    A day reads up to the one before it. So of each thing that can be amiss with a day, it is
    enough to know the last day that it is amiss with.
    """

    def __init__(self, project: Project, table: Table, context: PlanContext[Any]) -> None:
        assert table.partitioning
        self._table, self._start = table, table.partitioning.start
        self._stored = context.records[table.name]
        self._caveats = context.caveats.get(table.name, {})
        self._days = in_order(filter(None, self._stored))
        self._versions = [version_text(self._stored[day]) for day in self._days]
        self._expired = project.expired_days(table, context.now)
        self._last_plan: TablePlan | None = None
        self._holding: tuple[PartitionKey, str, Caveat] | None = None
        self._rebuilt = self._incomplete = self._outdated = self._in_doubt = self._lost = WHOLE
        self._lacking = WHOLE, ""

    def decide(self, decision: DayDecision) -> TablePlan:
        day, name, record = decision.day, self._table.name, decision.record
        self._pass_days_before(day)
        window = self._table.own_days(day, min([self._start, *self._days[:1]]))
        status = decision.inputs
        status.inputs = {**status.inputs, name: InputVersion(self._version(window), window)}
        self._heed(status, window)
        seen = record.inputs.get(name) if record else None
        if seen and seen.days and seen.digest != self._version(seen.days):
            status.change = status.change or f"its own rows of {seen.days} changed"
        plan = decision.decide()
        if self._rebuilt >= window.first and plan.action is not Action.RUN and (seen or not record):
            change = f"it follows {self._rebuilt}, whose rows may change"
            following = replace(decision, inputs=replace(status, change=change), failure=None)
            if (rebuild := following.decide()).action is Action.RUN:
                plan = replace(rebuild, only_follows=True)
        self._last_plan = plan
        return plan

    def _pass_days_before(self, day: PartitionKey) -> None:
        """Takes note of the day that was last planned, and of those since that are not planned."""
        first = self._start
        if plan := self._last_plan:
            first = plan.key.shifted(1)
            is_built = plan.action is Action.RUN
            self._rebuilt = plan.key if is_built else self._rebuilt
            self._note(plan.key, plan, None if is_built else plan.caveat)
        for other in KeyRange(first, day.shifted(-1)):
            self._note(other, None, self._caveats.get(other))

    def _note(self, day: PartitionKey, plan: TablePlan | None, caveat: Caveat | None) -> None:
        record = (plan.next_record if plan else None) or self._stored.get(day)
        if (
            day in self._expired
            or (record and record.gone)
            or (caveat and caveat.state is State.EXPIRED)
        ):
            self._lost = day
            return
        if record is None or (caveat and caveat.holds):
            cause = caveat or Caveat(State.WAITING, frozenset([self._table.name]))
            why = "is waiting" if record else "is not built yet"
            held = Caveat(State.WAITING, cause.causes, cause.failed)
            self._holding = day, "failed" if cause.state is State.FAILED else why, held
            return
        if not record.complete:
            self._incomplete = day
        if record.lacks:
            self._lacking = day, record.lacks
        if caveat and caveat.state is State.OUTDATED:
            self._outdated = day
        elif caveat:
            self._in_doubt = day

    def _heed(self, status: InputStatus, window: KeyRange) -> None:
        name = self._table.name
        if self._holding and self._holding[0] in window:
            day, why, held = self._holding
            if status.held_by:
                causes, failed = held.causes | status.held_by.causes, status.held_by.failed
                held = Caveat(State.WAITING, causes, failed or held.failed)
            status.missing = status.missing or f"{name} {day} {why}"
            status.complete, status.awaits_input, status.held_by = False, True, held
        if self._lost in window:
            loss = f"{name} {self._lost} has expired"
            status.lost = f"{status.lost}, and {loss}" if status.lost else loss
            status.needs_lost = True
        if self._incomplete in window:
            status.complete = False
        if self._lacking[0] in window:
            status.lacks = status.lacks or self._lacking[1]
        if self._outdated in window:
            status.outdated_input = status.outdated_input or f"{name} {self._outdated}"
        if self._in_doubt in window:
            status.unloaded = status.unloaded or f"{name} {self._in_doubt}"
        if seeds := self._days[self._within(window.clipped(None, self._start.shifted(-1)))]:
            status.exception = (
                f"it builds on its own rows of {describe_keys(seeds)}, which the `start` in "
                f"{self._table.file('.yaml')} leaves out, and which are no longer kept up to date"
            )

    def _version(self, days: KeyRange) -> str:
        return digest_of(self._versions[self._within(days)])

    def _within(self, days: KeyRange) -> slice:
        return slice(bisect_left(self._days, days.first), bisect_right(self._days, days.last))
