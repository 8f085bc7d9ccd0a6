"""Shows what restating days would do to their figures, and says what must run around that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import date
from typing import cast

from tabflow_assets.assets.table.migrate import tables_to_change
from tabflow_assets.assets.table.preflight import require_safe_schemas
from tabflow_assets.assets.table.staleness import TablePlan
from tabflow_assets.core.errors import DataError, UsageError
from tabflow_assets.core.partitions import KeyRange, PartitionKey, describe_keys
from tabflow_assets.core.request import Request
from tabflow_assets.core.schema import ColumnType, Schema, find_column
from tabflow_assets.engine.asset import Action, Step
from tabflow_assets.engine.plan import observe_and_plan, select
from tabflow_assets.engine.results import Reporter
from tabflow_assets.engine.session import Session
from tabflow_assets.sql.expressions import day_of_row, on_days
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.warehouse.interface import Rows

ROWS = "rows"
_SUMMED = {
    # A sum of INT64 can overflow.
    ColumnType.INT64: "SUM(CAST({} AS NUMERIC))",
    ColumnType.NUMERIC: "SUM({})",
    ColumnType.BIGNUMERIC: "SUM({})",
    ColumnType.FLOAT64: "SUM({})",
}

Figures = Mapping[str, object]
"""The number of rows, and the sum of each numeric column that is not personal."""


@dataclass(frozen=True)
class Preview:
    before: Mapping[PartitionKey, Figures]
    after: Mapping[PartitionKey, Figures]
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
        if not table.partitioning:
            raise UsageError(
                f"{table.name} is not partitioned, so it is never frozen. "
                f"`tabflow run {table.name} --force` rebuilds it."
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

    def preview(self, reporter: Reporter) -> Preview:
        """Stages the days, measures them and discards them. Raises if one fails."""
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
            after = self._figures(stage.query, table.schema, days)
        layout = session.warehouse.layouts([table]).get(table.name)
        columns = layout.schema if layout else ()
        # A damaged day cannot be read, so only its record says what it held.
        damaged = {v.key: v.record for v in due if v.record and v.record.damage}
        before: dict[PartitionKey, Figures] = {
            day: {ROWS: old.rows} for day, old in damaged.items()
        }
        warnings += [f"The sums before are not known, since {r.damage}." for r in damaged.values()]
        if readable := [day for day in days if day not in damaged]:
            before |= self._figures(session.warehouse.query, columns, readable)
        return Preview(before, after, warnings)

    def follow_up(self) -> Request | None:
        """The run in which all that depends on these days follows."""
        names = self._session.project.downstream_of(self._table.name)
        names += [self._table.name] * self._table.is_cumulative
        # With no range, since late events and long windows carry a change to any day.
        return Request(tuple(names)) if names else None

    def _figures(
        self,
        query: Callable[[str], AbstractContextManager[Rows]],
        present: Schema,
        days: Sequence[PartitionKey],
    ) -> dict[PartitionKey, Figures]:
        name = self._table.name
        table = self._session.personal_values().for_messages([name]).tables[name]
        assert table.partitioning
        summed = [
            column
            for column in table.schema
            if column.sql_type in _SUMMED
            and column.name not in table.personal
            and find_column(present, column.name)
        ]
        day = day_of_row(table)
        sums = "".join(
            f", {_SUMMED[column.type].format('t.' + quote_name(column.name))} AS sum{index}"
            for index, column in enumerate(summed)
        )
        sql = (
            f"SELECT {day}, COUNT(*) AS total{sums} FROM {table.name} AS t "
            f"WHERE {on_days(table, days)} GROUP BY 1"
        )
        labels = [ROWS, *(f"sum of {column.name}" for column in summed)]
        figures: dict[PartitionKey, Figures] = {day: {ROWS: 0} for day in days}
        with query(sql) as result:
            for found, *values in map(dict.values, result.as_dicts()):
                figures[PartitionKey.of(cast(date, found))] = dict(zip(labels, values, strict=True))
        return figures


def _left_out(plans: Sequence[TablePlan]) -> Iterator[str]:
    for plan in plans:
        if not plan.is_tried:
            yield f"{plan.key} cannot be rebuilt: {plan.reason}."
