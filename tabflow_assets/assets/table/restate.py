"""Shows what restating days would do to their figures, and says what must run around that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from tabflow_assets.assets.table.comparison import Comparison, compare
from tabflow_assets.assets.table.migrate import tables_to_change
from tabflow_assets.assets.table.preflight import require_safe_schemas
from tabflow_assets.assets.table.staleness import TablePlan
from tabflow_assets.core.errors import DataError, UsageError
from tabflow_assets.core.partitions import KeyRange, describe_keys
from tabflow_assets.core.request import Request
from tabflow_assets.engine.asset import Action, Step
from tabflow_assets.engine.plan import observe_and_plan, select
from tabflow_assets.engine.results import Reporter
from tabflow_assets.engine.session import Session


@dataclass(frozen=True)
class Preview:
    comparison: Comparison
    """Has each day that would be restated."""
    warnings: Sequence[str]


class Restating:
    def __init__(self, session: Session, request: Request) -> None:
        assert request.first is not None
        assert request.last is not None
        self._session = session
        self._request = request
        (named,) = tables_to_change(session, request.names)
        self._selection = select(session, request)
        self._table = session.project.tables[named.name]
        self._asked = KeyRange(request.first, request.last)
        table, self._days = self._table, self._selection[self._table.name]
        if base := session.catalog.deferred_to(table.name):
            raise UsageError(f"{table.name} is read from {base}. Restate it there.")
        if not table.partitioning:
            raise UsageError(
                f"{table.name} is not partitioned, so it is never frozen. "
                f"`tabflow run {table.name} --force` rebuilds it, and "
                f"`tabflow diff {table.name}` shows first what that would change."
            )
        if not self._days:
            raise UsageError(
                f"{table.name} has no day from {self._asked.first} to {self._asked.last}. "
                f"Its days are {table.partitioning.keys(session.now())}."
            )
        old = table.settings.renamed_from
        if old and old in session.warehouse.stored_tables():
            raise UsageError(f"{table.name} is still stored as {old}. `tabflow run` renames it.")
        require_safe_schemas([table], session.warehouse.require_ownership([table]))

    def inputs_behind(self) -> tuple[list[Request], list[str]]:
        """The runs that the preview must wait for, and the inputs that no run would change."""
        session, name = self._session, self._table.name
        request = replace(self._request, outdated=True)
        assets = observe_and_plan(session, self._selection, request).assets
        behind = {other for other, own in assets.items() if own.keys_to(Action.RUN, Action.REFUSE)}
        runs = []
        for upstream in self._table.inputs:
            if any(table.name in behind for table in session.project.upstream_of([upstream])):
                days = self._selection[upstream]
                first, last = days[0] or self._asked.first, days[-1] or self._asked.last
                runs.append(Request((upstream,), first, last, accept_loss=request.accept_loss))
        warnings = [
            f"{other} is frozen on {describe_keys(held)}, and has not taken in its own changes. "
            "Restate it first if they should count."
            for other, own in assets.items()
            if other != name and (held := own.keys_to(Action.HOLD))
        ]
        return runs, warnings

    def preview(self, reporter: Reporter, by: str | None = None) -> Preview:
        """Stages the days, compares them and discards them. Raises if one fails."""
        from tabflow_assets.assets.table.materialization import staged_materialization

        session, table = self._session, self._table
        stored = observe_and_plan(session, self._selection, self._request, foresee=False)
        plans = cast(list[TablePlan], stored.assets[table.name].partitions)
        due = [plan for plan in plans if plan.action is Action.RUN]
        errors = {v.key: v.reason for v in plans if v.action is Action.REFUSE}
        warnings = list(_left_out(plans))
        if not (due or errors):
            cause = stored.state.errors.get(table.name) or "\n".join(warnings)
            raise DataError(f"No day of {table.name} can be restated.\n{cause}")
        reporter.started(table.name, len(due))
        path = staged_materialization(
            Step.aside(session, self._request, reporter, table.name), table
        )
        with session.warehouse.stage(table, "") as stage:
            staging, passed = path.stage_and_check(stage, due)
            errors |= {day: str(error) for day, error in staging.errors.items()}
            days = [record.day for record in passed]
            if errors:
                lines = [f"{table.name} {day}: {error}" for day, error in errors.items()]
                raise DataError("\n".join([*lines[:20], "Nothing was restated."]))
            layout = session.warehouse.layouts([table]).get(table.name)
            before = layout and replace(layout, records=stored.state.records[table.name])
            hiding = session.personal_values().for_messages([table.name]).tables[table.name]
            hiding = session.personal_values().as_noted(hiding, passed)
            comparison = compare(stage.query, hiding, before, days, by)
        return Preview(comparison, [*warnings, *comparison.notes])

    def follow_up(self) -> Request | None:
        """The run in which all that depends on these days follows."""
        names = self._session.project.downstream_of(self._table.name)
        names += [self._table.name] * self._table.is_cumulative
        # With no range, since late events and long windows carry a change to any day.
        return Request(tuple(names)) if names else None


def _left_out(plans: Sequence[TablePlan]) -> Iterator[str]:
    for plan in plans:
        if not plan.is_tried:
            yield f"{plan.key} cannot be rebuilt: {plan.reason}."
