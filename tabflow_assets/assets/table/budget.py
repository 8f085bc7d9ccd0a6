"""Keeps what rebuilds bill in a day within `bigquery.daily_rebuild_budget`.

A step finds out what fits, and notes a hold on the rest. Plans only read those holds.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import takewhile
from typing import TypeGuard

from tabflow_assets.assets.table.staleness import DayDecision, Decide, TablePlan
from tabflow_assets.core.bigquery import LEAST_BILLED, format_size
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.partitions import WHOLE, PartitionKey, key_at, named, start_of
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Action, PartitionPlan, Step
from tabflow_assets.engine.plan import observe_and_plan, select
from tabflow_assets.engine.session import Session
from tabflow_assets.state.spending import Hold, Spending

_HOUR = timedelta(hours=1)
_LONGEST_HOLD = timedelta(hours=26)
# Later than this, a partition is provisional over a gap, and not because it is still filling.
_STILL_FILLING = timedelta(days=2)
# A rebuild under the first share of what is left needs no dry run. One over the second is
# weighed against those of other tables.
_SLIGHT, _LARGE = 0.01, 0.1


def budget_of(project: Project) -> int | None:
    settings = project.environment.bigquery
    return settings.daily_rebuild_budget if settings else None


def stored_holds(session: Session, name: str) -> Mapping[PartitionKey, Hold]:
    budget = budget_of(session.project)
    return {} if budget is None else Spending(session.state).holds(name, budget)


def is_budgeted(request: Request) -> bool:
    """Whoever names the days to rebuild has decided to pay for them."""
    is_deliberate = request.force or request.outdated or request.restatement is not None
    return not is_deliberate and (request.mode is not Mode.MANUAL or request.first is None)


def heeding(project: Project, holds: Mapping[PartitionKey, Hold], decide: Decide) -> Decide:
    """A decider that takes back each rebuild whose hold still stands."""

    def decide_within_budget(decision: DayDecision) -> TablePlan:
        plan, hold, now = decide(decision), holds.get(decision.day), decision.now
        if not (hold and now < hold.until < now + _LONGEST_HOLD and is_budgeted(decision.request)):
            return plan
        if _is_rebuild(plan) and not _completes(plan):
            pace = ", so it is rebuilt only hourly" if hold.is_hourly else ""
            plan.reason = f"{plan.reason.removesuffix('.')}, but it is over {_named(project)}{pace}"
            plan.action, plan.hold = Action.NONE, hold
        return plan

    return decide_within_budget


def over_budget(project: Project, name: str, plans: Sequence[TablePlan]) -> str | None:
    """What to tell people of the partitions that wait for another day's budget."""
    if not (held := [plan.key for plan in plans if plan.hold and not plan.hold.is_hourly]):
        return None
    return (
        f"{named(name, held)} stays stale, since its rebuild is over {_named(project)}. Each day "
        f"rebuilds the newest that fit. To pay for all now, run `tabflow run {name} "
        f"{flags_to_pay_now(held)}`, or raise the budget."
    )


def flags_to_pay_now(held: Sequence[PartitionKey]) -> str:
    return f"--from {min(held)} --to {max(held)}" if any(held) else "--force"


def _named(project: Project) -> str:
    return f"today's bigquery.daily_rebuild_budget of {format_size(budget_of(project) or 0)}"


def _is_rebuild(plan: PartitionPlan) -> TypeGuard[TablePlan]:
    return isinstance(plan, TablePlan) and plan.action is Action.RUN and plan.record is not None


def _completes(plan: TablePlan) -> bool:
    return plan.record is not None and not plan.record.complete and plan.inputs.complete


class RebuildBudget:
    """For one step of one table, under its lock."""

    def __init__(self, step: Step, table: Table) -> None:
        self._step, self._session, self._table = step, step.session, table
        self._spending = Spending(step.session.state)
        self._now = step.session.now()
        self._today = key_at(self._now, step.session.project.zone)

    @contextmanager
    def admitting(self, due: Sequence[TablePlan]) -> Iterator[list[TablePlan]]:
        """Gives those that may be built now, and afterwards counts what their rebuilds billed."""
        budget, name, day = budget_of(self._session.project), self._table.name, self._today.value
        rebuilds = list(filter(_is_rebuild, due))
        if not self._table.is_cumulative:
            rebuilds.reverse()
        if (
            budget is None
            or self._table.is_view
            or not (rebuilds and is_budgeted(self._step.request))
        ):
            yield list(due)
            return
        # Tables that build side by side must not each take all that is left.
        with self._session.state.lock("rebuild budget"):
            fitting, reserved = self._fitting(rebuilds, budget - self._spending.on_rebuilds(day))
            holds = {plan.key: hold for plan in rebuilds[fitting:] if (hold := self._hold(plan))}
            self._spending.hold(name, budget, holds, self._now)
            self._spending.add_rebuilds(day, name, reserved, 0)
        keep = takewhile if self._table.is_cumulative else filter
        admitted, before = list(keep(lambda plan: plan.key not in holds, due)), self._billed()
        try:
            yield admitted
        finally:
            count = sum(map(_is_rebuild, admitted))
            billed = (self._billed() - before) * count // max(len(admitted), 1)
            self._spending.add_rebuilds(day, name, billed - reserved, count)

    def _fitting(self, rebuilds: Sequence[TablePlan], left: int) -> tuple[int, int]:
        """How many of them fit, from the first, and what those should cost."""
        name = self._table.name
        usual = self._spending.bytes_a_rebuild(name) * len(rebuilds)
        if 0 < usual < left * _SLIGHT:
            return len(rebuilds), usual
        if left <= 0:
            return 0, 0
        cost = self._estimate(name, rebuilds)
        if cost <= left * _LARGE:
            return len(rebuilds), cost
        most = self._share(rebuilds, cost, left)
        if most == len(rebuilds) and cost <= left:
            return most, cost
        counts = range(1, most + 1)
        count = bisect_right(counts, left, key=lambda n: self._estimate(name, rebuilds[:n]))
        return count, self._estimate(name, rebuilds[:count]) if count else 0

    def _share(self, rebuilds: Sequence[TablePlan], cost: int, left: int) -> int:
        """How many are this table's, where all tables' newest partitions come first."""
        session, request = self._session, self._step.request
        wanted = [(plan.key, cost // len(rebuilds), True) for plan in rebuilds]
        for name, own in observe_and_plan(
            session, select(session, request), request
        ).assets.items():
            if name != self._table.name and (others := list(filter(_is_rebuild, own.unsettled))):
                each = self._estimate(name, others) // len(others)
                wanted += [(plan.key, each, False) for plan in others]
        share = 0
        for key, each, is_own in sorted(wanted, key=self._priority, reverse=True):
            if each <= left:
                left, share = left - each, share + is_own
            elif is_own and key:
                break
        # An average says little of a single partition, whose own estimate then decides.
        return max(share, 1)

    def _priority(self, entry: tuple[PartitionKey, int, bool]) -> tuple[PartitionKey, bool]:
        return entry[0] or self._today, entry[2]

    def _estimate(self, name: str, plans: Sequence[TablePlan]) -> int:
        keys = sorted(plan.key for plan in plans)
        try:
            if billed := self._session.graph[name].estimate_bytes(self._session, keys):
                return billed
        except TabflowError:
            pass  # The build meets the same fault, and reports it.
        loaded = sum(file.size for plan in plans for file in plan.inputs.files)
        return max(self._spending.bytes_a_rebuild(name) * len(keys), loaded, LEAST_BILLED)

    def _hold(self, plan: TablePlan) -> Hold | None:
        """For a rebuild that does not fit. None where it goes ahead all the same."""
        assert plan.record is not None
        if _completes(plan):
            return None
        is_old = plan.key is not WHOLE and self._table.is_over(plan.key, self._now - _STILL_FILLING)
        if plan.record.complete or is_old:
            return Hold(start_of(self._today.shifted(1), self._session.project.zone), False)
        turn = plan.record.built_at + _HOUR
        return Hold(turn, True) if self._now < turn <= self._now + _HOUR else None

    def _billed(self) -> int:
        spent = self._spending.since(self._today.value)
        return sum(each.bytes for each in spent if each.name == self._table.name)
