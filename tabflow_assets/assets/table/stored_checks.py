"""Runs a table's checks on the rows that it has stored, for someone who asks. Nothing is built."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager

from tabflow_assets.assets.table.checks import checked_as, run_checks
from tabflow_assets.assets.table.key_checks import missing_references, repeated_ever
from tabflow_assets.assets.table.watch import run_watches
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Step
from tabflow_assets.engine.results import CheckResult
from tabflow_assets.sql.expressions import on_days, on_every_day
from tabflow_assets.sql.table_names import replace_table_names
from tabflow_assets.warehouse.interface import STORED_DAYS, Parameters, Rows, Warehouse


class _StoredRows:
    """Stands where a stage does, with the stored rows of some days for the staged ones."""

    rows_pass = False

    def __init__(self, warehouse: Warehouse, table: Table, days: Collection[PartitionKey]) -> None:
        self._warehouse, rows = warehouse, f"SELECT * FROM {table.name} AS t WHERE"
        self._names = {
            table.name: f"({rows} {on_days(table, days)})",
            STORED_DAYS: f"({rows} {on_every_day(table)})",
        }

    def may_hold_null(self, column: str) -> bool:
        return True

    def may_repeat(self, key: Sequence[str]) -> bool:
        return True

    def query(self, sql: str, parameters: Parameters | None = None) -> AbstractContextManager[Rows]:
        return self._warehouse.query(replace_table_names(sql, self._names), parameters)


def check_stored(step: Step, table: Table, keys: Sequence[PartitionKey]) -> None:
    session = step.session
    stored = session.catalog.records(table.name)
    records = {
        k: stored[k] for k in keys if k in stored and not (stored[k].gone or stored[k].damage)
    }
    # A view's record counts no rows, and it can have no checks.
    if records and not table.is_view:
        project, checked = checked_as(session, table, records)
        rows = _StoredRows(session.warehouse, checked, records)
        found = run_checks(project, rows, checked, records, decoded=False)
        found["references"] = list(missing_references(project, rows, checked, records, stored))
        found["unique_ever"] = repeated_ever(rows, checked, records, stored)
        step.result.checks.update({name: CheckResult(notices) for name, notices in found.items()})
    run_watches(step, table)
