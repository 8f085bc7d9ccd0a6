"""Plans around the other tables that a table's checks read."""

from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

from tabflow_assets.assets.table.staleness import DayDecision, Decide, TablePlan
from tabflow_assets.core.records import Failure
from tabflow_assets.core.request import Mode
from tabflow_assets.core.status import Caveat, State
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Action, PlanContext


class CheckedTables:
    """A day waits until they exist, and one that failed on their rows is retried as they change."""

    def __init__(self, table: Table, context: PlanContext[Any], decide: Decide) -> None:
        self._table, self._context, self._decide = table, context, decide
        self._changed_at = cache(self._last_change)
        self._blocking = {k: own for k, own in table.check_reads.items() if k.startswith("checks.")}
        needed = {name for own in self._blocking.values() for name in own}
        unbuilt = (n for n in table.checked_against if n in needed and not context.records[n])
        self._unbuilt = next(unbuilt, None)

    def decide(self, decision: DayDecision) -> TablePlan:
        if decision.failure and self._may_pass_now(decision.failure):
            decision = replace(decision, request=replace(decision.request, mode=Mode.REPAIR))
        if self._unbuilt and decision.decide().action is Action.RUN:
            self._hold(decision, self._unbuilt)
        return self._decide(decision)

    def _hold(self, decision: DayDecision, name: str) -> None:
        status, caveats = decision.inputs, self._context.caveats.get(name, {}).values()
        causes = frozenset([name]).union(*(caveat.causes for caveat in caveats))
        status.missing = f"{name}, which its checks read, is not built yet"
        status.complete, status.awaits_input = False, True
        status.held_by = Caveat(State.WAITING, causes, any(caveat.failed for caveat in caveats))

    def _may_pass_now(self, failure: Failure) -> bool:
        read = (
            name for key, own in self._blocking.items() if key in failure.message for name in own
        )
        return any((at := self._changed_at(name)) and at > failure.at for name in read)

    def _last_change(self, name: str) -> datetime | None:
        records = self._context.records.get(name, {}).values()
        return max((record.changed_at for record in records), default=None)
