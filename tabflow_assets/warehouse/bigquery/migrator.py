"""Replaces, restores and renames tables in BigQuery."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from google.cloud.bigquery import SchemaField

from tabflow_assets.model.bigquery import TableId
from tabflow_assets.model.errors import InvalidCall, TabflowError
from tabflow_assets.model.migration import OutsideReader, StoredTable
from tabflow_assets.model.project import Project
from tabflow_assets.model.table import Table
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.storage.roots import Storage
from tabflow_assets.warehouse.bigquery.connection import Resource, reference
from tabflow_assets.warehouse.bigquery.definition import schema_of, stored_fields
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ledger import Head
from tabflow_assets.warehouse.bigquery.names import Role, beside, names_with_markers
from tabflow_assets.warehouse.bigquery.outside_readers import recent_readers
from tabflow_assets.warehouse.bigquery.ownership import bears_our_label
from tabflow_assets.warehouse.bigquery.stage import BigQueryStage
from tabflow_assets.warehouse.bigquery.successor import (
    create_successor,
    migrated_definition,
    same_definition,
)
from tabflow_assets.warehouse.bigquery.swap import Swap, renaming, require_renamable
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse
from tabflow_assets.warehouse.interface import Stage
from tabflow_assets.warehouse.migrator import Migrator


class BigQueryMigrator(Migrator):
    def __init__(self, project: Project, warehouse: BigQueryWarehouse, storage: Storage) -> None:
        self._project = project
        self._warehouse = warehouse
        self._storage = storage
        self._connection = warehouse.connection

    def stored(self, name: str) -> StoredTable | None:
        return self._described(name, Role.LIVE)

    def backup(self, name: str) -> StoredTable | None:
        return self._described(name, Role.BACKUP)

    @contextmanager
    def replacing(self, table: Table) -> Iterator[Stage]:
        connection, name = self._connection, table.name
        self._claim(name)
        holding = self._warehouse.holding(table)
        holding.require_ours()
        assert holding.stored is not None
        require_renamable(connection, holding.place, holding.stored)
        incoming = beside(holding.place, Role.INCOMING)
        ledger = self._warehouse.ledger(name, Role.INCOMING)
        aside = replace(table, settings=table.settings.model_copy(update={"table": str(incoming)}))
        try:
            ledger.start(Jobs(connection, table), table)
            resource = migrated_definition(connection, holding.stored, table)
            create_successor(connection, holding.place, incoming, resource)
            stage = BigQueryStage(connection, self._project, self._storage, ledger, aside, "")
            with stage.opened():
                yield stage
        except Exception:
            with suppress(TabflowError):
                self._discard(name, Role.INCOMING)
            raise
        self._discard(name, Role.BACKUP)
        Swap(self._connection, name).bring_in(holding.place)

    def restore(self, name: str) -> None:
        self._claim(name)
        if entries := self._warehouse.ledger(name, Role.BACKUP).read():
            require_renamable(self._connection, entries.head.place, {})
            Swap(self._connection, name).bring_back(entries.head.place)

    def drop_backup(self, name: str) -> None:
        self._claim(name)
        self._discard(name, Role.BACKUP)

    def interrupted(self) -> list[str]:
        return names_with_markers(self._connection.internal_tables())

    def finish(self, name: str) -> None:
        self._warehouse.writer.require()
        Swap(self._connection, name).finish()

    def rename(self, old: str, table: Table) -> bool:
        """The records go first, since they count for nothing until their table is there."""
        warehouse, place = self._warehouse, self._connection.place_of(table)
        if (entries := warehouse.ledger(old).read()) is None:
            return False
        source, new = self._ours(entries.head.place), warehouse.ledger(table.name)
        taken = self._connection.table(place) is not None
        if source and (place == entries.head.place or not taken):
            if place != entries.head.place:
                require_renamable(self._connection, place, source)
            warehouse.writer.claim()
            jobs = Jobs(self._connection, table)
            new.start(jobs, table)
            head = Head(place, entries.head.day_column)
            new.commit(jobs, list(entries.records.values()), new_head=head)
            self._move(jobs, source, entries.head.place, place)
        elif not (taken and (moved := new.read()) and moved.records == entries.records):
            return False
        if source and place != entries.head.place:
            self._connection.delete_table(entries.head.place)
        warehouse.ledger(old).delete()
        return True

    def damage(self, table: Table) -> list[str]:
        holding = self._warehouse.holding(table)
        if holding.objection:
            return [holding.objection]
        if holding.stored is None:
            gone = holding.entries is not None and holding.entries.records
            return [f"{holding.place} was deleted, so it will be built again."] if gone else []
        found = self._rows_in(holding.place, holding.stored)
        # Rows and records change in one transaction, so the same revision means the same rows.
        if self._warehouse.ledger(table.name).read() != holding.entries:
            return []
        written = sum(record.rows for record in holding.records.values())
        expires = holding.stored.get("timePartitioning", {}).get("expirationMs")
        if found == written or (expires and found < written):
            return []
        return [f"The row count of {holding.place} is {found:,}, and Tabflow wrote {written:,}."]

    def outside_readers(self, name: str) -> Sequence[OutsideReader]:
        entries = self._warehouse.ledger(name).read()
        return recent_readers(self._connection, entries.head.place) if entries else ()

    def _described(self, name: str, role: Role) -> StoredTable | None:
        entries = self._warehouse.ledger(name, role).read()
        if entries is None:
            return None
        place = beside(entries.head.place, role)
        if (stored := self._ours(place)) is None:
            return None
        return StoredTable(name, schema_of(stored), entries.head.day_column, entries.records)

    def _rows_in(self, place: TableId, stored: Resource) -> int:
        """Starts no job, and fetches no row."""

        def count(**request: Any) -> int:
            fields = [SchemaField.from_api_repr(stored_fields(stored)[0])]
            rows = self._connection.client.list_rows(reference(place), fields, 0, **request)
            next(rows.pages)
            return int(rows.total_rows or 0)

        return self._connection.call(count)

    def _ours(self, place: TableId) -> Resource | None:
        stored = self._connection.table(place)
        return stored if stored and bears_our_label(stored, self._connection.settings) else None

    def _claim(self, name: str) -> None:
        """Also clears away what a killed migration left."""
        self._warehouse.writer.claim()
        self.finish(name)
        self._discard(name, Role.INCOMING)

    def _discard(self, name: str, role: Role) -> None:
        ledger = self._warehouse.ledger(name, role)
        if entries := ledger.read() or self._warehouse.ledger(name).read():
            self._delete_own(beside(entries.head.place, role))
        ledger.delete()

    def _delete_own(self, place: TableId) -> None:
        if self._ours(place):
            self._connection.delete_table(place)
        elif self._connection.table(place):
            raise InvalidCall(f"{place} is not Tabflow's, and it needs that name. Rename it.")

    def _move(self, jobs: Jobs, stored: Resource, old: TableId, new: TableId) -> None:
        if old == new:
            return
        if old[:2] == new[:2]:
            jobs.query("rename", renaming(old, new))
            return
        copy = beside(new, Role.INCOMING)
        self._delete_own(copy)
        create_successor(self._connection, old, copy, same_definition(stored))
        rows = f"SELECT * FROM {old.sql}"
        if field := stored.get("timePartitioning", {}).get("field"):
            # It may require a filter on its partitions.
            rows += f" WHERE {quote_name(field)} IS NULL OR {quote_name(field)} >= '0001-01-01'"
        jobs.query("rename", f"INSERT INTO {copy.sql} {rows}")
        jobs.query("rename", renaming(copy, new))
