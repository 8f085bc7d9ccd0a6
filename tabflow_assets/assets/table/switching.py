"""Makes breaking changes unasked on a laptop, where nothing can be lost by them.

That is what lets a person switch between branches whose tables have different columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tabflow_assets.assets.table.migrate import (
    Migration,
    TableConversion,
    TableRebuild,
    ViewChange,
    carry_out,
)
from tabflow_assets.core.errors import DataError, InvalidProject
from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.request import Request
from tabflow_assets.core.schema_changes import breaking_problems, keeps_its_days, table_changes
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Action
from tabflow_assets.engine.plan import make_plan, observe, select
from tabflow_assets.engine.results import Reporter
from tabflow_assets.engine.session import Session
from tabflow_assets.state.history import History


def needs_no_consent(session: Session, table: Table) -> bool:
    """Whether a run may make the table's breaking changes by itself. It only reads."""
    environment = session.project.environment
    if environment.bigquery or (stored := session.migrator().stored(table.name)) is None:
        return False
    if not (stored.records or stored.is_view):
        return True
    # With either, the tables have readers other than the person who runs this.
    if environment.tableau or environment.state:
        return False
    if stored.is_view or table.is_view:
        return not ViewChange(session, stored, table).check()
    if any(table.is_past_freeze(day, session.now()) for day in stored.records):
        return False
    if table.name.startswith("lake."):
        # Whether new types convert the rows or read the files again is the user's to choose.
        built = (entry.details.get("definition") for entry in History(session.state).of(table.name))
        is_in_use = any(each.definition == table.fingerprint for each in stored.records.values())
        goes_back = table.fingerprint in built and not is_in_use
        return goes_back and not TableRebuild(session, stored, table, ()).check()
    return _would_be_built_again(session, stored, table)


def _would_be_built_again(session: Session, stored: StoredTable, table: Table) -> bool:
    """Judged as after a run of its inputs, which another branch may not have had."""
    same_days, name = keeps_its_days(stored, table), table.name
    if same_days and not all(map(table.partitioning.has, stored.records)):
        return False
    request = Request((name,), force=True)
    selection = select(session, request)
    state = observe(session, selection)
    if not same_days:
        state = replace(state, records={**state.records, name: {}})
    plans = make_plan(session.graph, selection, state, request).assets[name].partitions
    built = {plan.key for plan in plans if plan.action is Action.RUN}
    return built.issuperset(stored.records) if same_days else bool(built)


def make_changes(session: Session, tables: Sequence[Table]) -> Iterator[tuple[str, str]]:
    """For tables that need no consent, in build order. Yields a warning about each."""
    for table in tables:
        stored = session.migrator().stored(table.name)
        if stored is None:
            continue
        try:
            carry_out(session, table, _migration(session, stored, table), False, Reporter())
        except DataError:
            raise InvalidProject(breaking_problems(stored, table)) from None
        if stored.records:
            changes = "; ".join(str(c) for c in table_changes(stored, table) if c.breaking)
            yield (
                table.name,
                f"{changes}. Here it can be built again with no loss, so the run made this "
                "change. Where a table has other readers, it takes `schema apply --breaking`.",
            )


class _Emptying(TableRebuild):
    """Leaves the building to the run, which first brings the table's inputs up to date."""

    def carry_out(self, reporter: Reporter) -> None:
        with self._session.migrator().replacing(self._table):
            pass


def _migration(session: Session, stored: StoredTable, table: Table) -> Migration:
    if stored.is_view or table.is_view:
        return ViewChange(session, stored, table)
    if stored.records and table.name.startswith("lake."):
        return TableRebuild(session, stored, table, ())
    if stored.records and keeps_its_days(stored, table):
        conversion = TableConversion(session, stored, table)
        if not (conversion.obstacles or conversion.check()):
            return conversion
    return _Emptying(session, stored, table, ())
