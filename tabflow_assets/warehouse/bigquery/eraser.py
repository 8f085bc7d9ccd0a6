"""Deletes people's rows from tables in BigQuery and their backups, each day with its record."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.erasure import Erased
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.partitions import FIRST_KEY, UNPARTITIONED, PartitionKey, Periodic
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.schema import find_column
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.sql.expressions import day_of_row, on_days
from tabflow_assets.warehouse.bigquery.connection import Role, beside, staging_prefix
from tabflow_assets.warehouse.bigquery.definition import on_every_row
from tabflow_assets.warehouse.bigquery.erased import DIGESTS, load_condition
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ledger import Ledger
from tabflow_assets.warehouse.bigquery.migrator import BigQueryMigrator
from tabflow_assets.warehouse.bigquery.results import dicts_of
from tabflow_assets.warehouse.bigquery.stage import temporary_table
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse
from tabflow_assets.warehouse.interface import Eraser, StoredCopy

_OWNER_OF_DIGESTS = Table("erased.people", DIGESTS, TableSettings())


class _Target(NamedTuple):
    table: Table
    """With the columns and the days that are stored."""
    place: TableId
    ledger: Ledger
    every_row: str
    jobs: Jobs


class BigQueryEraser(Eraser):
    def __init__(
        self, warehouse: BigQueryWarehouse, migrator: BigQueryMigrator, cleanup: ExitStack
    ) -> None:
        """`cleanup` removes the temporary tables of digests."""
        self._warehouse, self._migrator, self._cleanup = warehouse, migrator, cleanup
        self._connection = warehouse.connection
        self._conditions: dict[tuple[object, ...], str] = {}

    def clear_away(self, name: str) -> None:
        self._migrator.claim(name)
        for table in self._connection.internal_tables():
            if table.startswith(staging_prefix(name)):
                self._connection.delete_table(self._connection.settings.internal_id(table))

    def count(
        self, copy: StoredCopy, erased: Erased, days: Collection[PartitionKey] | None = None
    ) -> dict[PartitionKey, int]:
        table, place, _, every_row, jobs = self._target(copy)
        within = every_row if days is None or not all(days) else on_days(table, days)
        theirs = f"FROM {place.sql} AS t WHERE {within} AND {self._condition(erased)}"
        rows = f"SELECT {day_of_row(table)} AS day {theirs}"
        job = jobs.query("erase", f"SELECT day, COUNT(*) AS total FROM ({rows}) GROUP BY day")
        found = dicts_of(self._connection, job)
        return {table.partitioning.key_of(row["day"]): row["total"] for row in found}

    def texts(self, copy: StoredCopy, column: str) -> Iterator[str]:
        # Listed, since BigQuery would keep a query's result for a day.
        rows = self._connection.text_rows(self._target(copy).place, [column]) or ()
        return (text for (text,) in rows if text)

    def remove(self, copy: StoredCopy, erased: Erased, records: Sequence[BuildRecord]) -> None:
        table, place, ledger, _, jobs = self._target(copy)
        theirs = self._condition(erased)

        def deleting(batch: Sequence[BuildRecord]) -> str:
            days = on_days(table, [record.day for record in batch])
            return f"DELETE FROM {place.sql} AS t WHERE {days} AND {theirs};"

        ledger.commit(jobs, records, deleting)

    def remove_unrecorded(self, copy: StoredCopy, erased: Erased) -> None:
        _, place, _, every_row, jobs = self._target(copy)
        theirs = self._condition(erased)
        jobs.query("erase", f"DELETE FROM {place.sql} AS t WHERE {every_row} AND {theirs}")

    def _condition(self, erased: Erased) -> str:
        if (key := tuple(erased)) not in self._conditions:
            digests = temporary_table(self._connection, _OWNER_OF_DIGESTS, DIGESTS, {})
            place = self._cleanup.enter_context(digests)
            self._conditions[key] = load_condition(Jobs(self._connection), erased, place)
        return self._conditions[key]

    def _target(self, copy: StoredCopy) -> _Target:
        stored, role = copy.stored, Role.BACKUP if copy.is_backup else Role.LIVE
        ledger = self._warehouse.ledger(stored.name, role)
        entries = ledger.read()
        place = entries and beside(entries.head.place, role)
        if not (place and (resource := self._connection.table(place))):
            raise TransientError(f"{stored.name} was moved while it was being searched.")
        column = find_column(stored.schema, stored.partition_column or "")
        start = FIRST_KEY.within(stored.every)
        days = column and Periodic(
            column.name, ZoneInfo("UTC"), start, every=stored.every, type=column.type
        )
        table = Table(stored.name, stored.schema, TableSettings(), days or UNPARTITIONED)
        return _Target(table, place, ledger, on_every_row(resource), Jobs(self._connection, table))
