"""An environment's tables in BigQuery."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import cache, cached_property

from tabflow_assets.core.errors import DataError, TransientError, UsageError
from tabflow_assets.core.migration import OutsideUse, StoredTable
from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Measures, Records
from tabflow_assets.core.schema_changes import require_safe
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.sql.expressions import no_rows, on_days, on_every_day
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore
from tabflow_assets.state.spending import Spending
from tabflow_assets.storage.root import Storage
from tabflow_assets.warehouse.bigquery.connection import (
    Connection,
    Role,
    in_parallel,
    ledger_id,
    names_with_ledgers,
    records_dataset,
)
from tabflow_assets.warehouse.bigquery.definition import changes_to, new_table, schema_of
from tabflow_assets.warehouse.bigquery.erased import add_entries, list_id, read_entries
from tabflow_assets.warehouse.bigquery.estimates import writing_bytes
from tabflow_assets.warehouse.bigquery.expiry import (
    expiry_differs,
    inherited_expiry,
    with_expired_days,
)
from tabflow_assets.warehouse.bigquery.external import Observer
from tabflow_assets.warehouse.bigquery.failures import AccessDenied, Rejected
from tabflow_assets.warehouse.bigquery.job_log import outside_use
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ledger import Ledger, first_ledger
from tabflow_assets.warehouse.bigquery.ownership import (
    Ownership,
    Writer,
    bears_our_label,
    owner_label,
    ownership_of,
    require_distinct_places,
)
from tabflow_assets.warehouse.bigquery.queries import Queries, relation
from tabflow_assets.warehouse.bigquery.results import (
    dicts_of,
    measures_of,
    measuring_query,
    rows_of,
)
from tabflow_assets.warehouse.bigquery.stage import BigQueryStage
from tabflow_assets.warehouse.bigquery.views import (
    drop_functions,
    functions_of,
    is_view,
    store_view,
)
from tabflow_assets.warehouse.deferral import Deferral
from tabflow_assets.warehouse.interface import Parameters, Rows, Stage, Warehouse


class BigQueryWarehouse(Warehouse):
    rebuilds_outdated = False
    connection_type = Connection

    def __init__(
        self,
        project: Project,
        state: StateStore,
        storage: Storage,
        clock: Callable[[], datetime],
        deferral: Deferral | None = None,
    ) -> None:
        self._clock = clock
        self._project = project
        self._storage = storage
        self._cache = Cache(state, "bigquery")
        self._observing: dict[str, threading.Lock] = {}
        self._spending = Spending(state)
        self.connection = self.connection_type(project, self._note_bill)
        self.writer = Writer(self.connection, project, state)
        self.deferral = deferral
        if deferral:
            assert isinstance(deferral.base, BigQueryWarehouse)
            self.connection.base = deferral.base.connection
            self.connection.rows_elsewhere = self._rows_elsewhere
            # Its tables are there to try changes in, so they never keep an earlier definition.
            self.rebuilds_outdated = True

    def _rows_elsewhere(self, table: Table) -> str | None:
        if not (self.deferral and self.connection.base and self.defers(table.name)):
            return None
        return relation(self.connection.base, self.deferral.in_base(table))

    def _note_bill(self, name: str, step: str, billed: int) -> None:
        # The job has run, and its outcome must not be lost over the state's outage.
        with suppress(TransientError):
            self._spending.add(
                self._clock().astimezone(self._project.zone).date(), name, step, billed
            )

    def outside_use(self, since: datetime) -> dict[str, OutsideUse]:
        return outside_use(self.connection, self._project, since)

    def ledger(self, name: str, role: Role = Role.LIVE) -> Ledger:
        return Ledger(self.connection, self._cache, ledger_id(self.connection.settings, name, role))

    def ownership(self, table: Table) -> Ownership:
        return ownership_of(self.connection, self.ledger(table.name), table)

    @contextmanager
    def holding(self, table: Table) -> Iterator[None]:
        place = self.connection.place_of(table)
        with self.connection.memo.keeping(place), self.ledger(table.name).held():
            yield

    def now(self) -> datetime:
        return self._clock()

    def records(self, tables: Sequence[Table]) -> dict[str, Records]:
        now = self._clock()

        def of(table: Table) -> tuple[str, Records]:
            if self.deferral and self.defers(table.name):
                self.deferral.base.is_unattended = self.is_unattended
                return table.name, self.deferral.records(table)
            if self._project.is_external(table):
                observer = Observer(self.connection, self._cache, table, now, self.is_unattended)
                # Of the readers that are built at once, only one pays for the look.
                with self._observing.setdefault(table.name, threading.Lock()):
                    return table.name, observer.records()
            ownership = self.ownership(table)
            return table.name, with_expired_days(ownership.records, ownership.stored, now)

        return dict(in_parallel(of, tables))

    def measure(
        self, table: Table, days: Sequence[PartitionKey], *, content: bool
    ) -> dict[PartitionKey, Measures]:
        sql = measuring_query(table, relation(self.connection, table), days, content=content)
        job = Jobs(self.connection, table).query("measure", sql)
        return measures_of(table, days, dicts_of(self.connection, job))

    def require_ownership(self, tables: Sequence[Table]) -> dict[str, StoredTable]:
        require_distinct_places(self._project, self.connection)
        self.writer.require()
        return self.layouts(tables)

    def layouts(self, tables: Sequence[Table]) -> dict[str, StoredTable]:
        own = [table for table in tables if not self._project.is_external(table)]
        ownerships = in_parallel(self.ownership, own)
        # A second look, since another run may just have been creating or swapping the table.
        ownerships = [self.ownership(h.table) if h.conflict else h for h in ownerships]
        dataset_of = cache(self.connection.dataset)
        found = (
            h.conflict or inherited_expiry(h.table, h.place, h.stored, dataset_of)
            for h in ownerships
        )
        if conflicts := list(filter(None, found)):
            raise UsageError("\n".join([*conflicts, "Nothing was written."]))
        return {h.table.name: layout for h in ownerships if (layout := _layout(h))}

    def prepare(self, table: Table) -> None:
        ownership = self._writable(table)
        jobs, ledger = Jobs(self.connection, table), self.ledger(table.name)
        if ownership.stored and not ownership.entries:
            # Its first build was killed, and that build's job may yet create the ledger.
            ledger.create(jobs, first_ledger(self.connection, table, ownership.stored))
            ownership = self.ownership(table)
        if layout := _layout(ownership):
            # A migration may have run since this process read the project.
            require_safe(table, layout)
        if table.is_view:
            self.define_view(table)
            return
        labels = owner_label(self.connection.settings)
        try:
            if ownership.stored is None:
                if self._would_a_new_ledger_expire:
                    ledger.start(jobs, table)  # Its expiry is lifted before it holds anything.
                elif ownership.entries:
                    ledger.delete()
                if not self.connection.create_table(ownership.place, new_table(table, labels)):
                    self.ownership(table).require_ours()
            elif changes_to(ownership.stored, table, labels):
                if expiry_differs(table, ownership.stored):
                    # A longer expiry brings no day back, so the records must say which are gone.
                    marked = with_expired_days(ownership.records, ownership.stored, self._clock())
                    if gone := [r for day, r in marked.items() if r != ownership.records[day]]:
                        ledger.commit(jobs, gone)
                self.connection.patch_table(ownership.place, lambda s: changes_to(s, table, labels))
        except Rejected as error:
            raise Rejected(
                f"BigQuery refuses the definition of {ownership.place}: {error} "
                f"Correct {table.schema_file} or {table.file('.yaml')}."
            ) from None

    @cached_property
    def _would_a_new_ledger_expire(self) -> bool:
        records = self.connection.dataset(*records_dataset(self.connection.settings))
        return bool(records and records.default_table_expiration_ms)

    def define_view(self, table: Table) -> None:
        ownership, jobs = self._writable(table), Jobs(self.connection, table)
        query = Queries(self.connection, self._project, jobs).of_table(table).text()
        if ownership.stored is None:
            self.ledger(table.name).start(jobs, table)
        labels = owner_label(self.connection.settings)
        try:
            store_view(self.connection, ownership.place, table, query, labels)
        except Rejected as error:
            raise DataError(f"{table.file('.sql')}: BigQuery refuses the view: {error}") from None

    def publish_view(self, table: Table, record: BuildRecord) -> None:
        self.prepare(table)
        self.ledger(table.name).commit(Jobs(self.connection, table), [record])

    def update_records(self, table: Table, records: Sequence[BuildRecord]) -> None:
        if records:
            self._writable(table)
            self.ledger(table.name).commit(Jobs(self.connection, table), records)

    def stage(self, table: Table, run_id: str) -> AbstractContextManager[Stage]:
        ledger = self.ledger(table.name)
        stage = BigQueryStage(self.connection, self._project, self._storage, ledger, table, run_id)
        return stage.opened()

    def query(self, sql: str, parameters: Parameters | None = None) -> AbstractContextManager[Rows]:
        return Queries(self.connection, self._project, Jobs(self.connection)).run(sql, parameters)

    @contextmanager
    def read(self, table: Table, days: KeyRange | None) -> Iterator[Rows]:
        if table.is_view:
            with self.query(f"SELECT * FROM {table.name}") as rows:
                yield Rows(table.schema, rows.batches)
            return
        condition = on_every_day(table) if days is None else on_days(table, days)
        sql = f"SELECT * FROM {relation(self.connection, table)} WHERE {condition}"
        rows = rows_of(self.connection, Jobs(self.connection, table).query("read", sql))
        yield Rows(table.schema, rows.batches)

    def estimate_bytes(self, table: Table, days: KeyRange | None) -> int | None:
        if not isinstance(table.source, SqlSource):
            return None
        jobs = Jobs(self.connection, table)
        sql = Queries(self.connection, self._project, jobs).of_table(table).text()
        parameters = table.partitioning.parameters(days) if table.partitioning and days else {}
        try:
            return jobs.dry_run(sql, parameters)
        except Rejected:
            return None

    def estimate_writing(
        self, table: Table, days: Sequence[PartitionKey], source_bytes: Callable[[], int]
    ) -> tuple[int, int]:
        return writing_bytes(self.ownership(table), days, source_bytes)

    def estimate_check(self, table: Table, sql: str, days: KeyRange | None) -> int:
        jobs, unread = Jobs(self.connection, table), {table.name: (table, no_rows(table.schema))}
        query = Queries(self.connection, self._project, jobs, unread).of_text(sql)
        try:
            return jobs.dry_run(query.text(), table.partitioning.parameters(days) if days else {})
        except Rejected:
            return 0

    @property
    def erasure_list_place(self) -> str:
        return str(list_id(self.connection))

    def erasure_entries(self) -> list[str]:
        return read_entries(self.connection, self._cache)

    def add_erasure_entries(self, entries: Sequence[str]) -> None:
        self.writer.claim()
        add_entries(self.connection, self._cache, entries)

    def stored_tables(self) -> list[str]:
        return names_with_ledgers(self.connection.internal_tables())

    def drop(self, name: str) -> None:
        self.writer.require()
        ledger = self.ledger(name)
        if entries := ledger.read():
            stored = self.connection.table(entries.head.place)
            if stored and bears_our_label(stored, self.connection.settings):
                drop_functions(Jobs(self.connection), functions_of(entries.head.place, stored))
                self.connection.delete_table(entries.head.place)
        ledger.delete()

    def remove_if_empty(self) -> None:
        connection = self.connection
        self.writer.require()
        if not self.stored_tables():
            connection.delete_table(connection.settings.internal_id("writer"))
        for dataset in connection.settings.own_datasets:
            if not connection.tables_in(*dataset):
                # One that was made for this account may not be its own to remove.
                with suppress(AccessDenied):
                    connection.delete_dataset(*dataset)

    def _writable(self, table: Table) -> Ownership:
        ownership = self.ownership(table)
        ownership.require_ours()
        self.writer.claim()
        return ownership


def _layout(ownership: Ownership) -> StoredTable | None:
    """Our records give the day column, since an adopted table may be partitioned in any way."""
    table, entries, stored = ownership.table, ownership.entries, ownership.stored
    if not (stored and entries):
        return None
    differs = expiry_differs(table, stored)
    return StoredTable(
        table.name,
        schema_of(stored),
        entries.head.day_column,
        every=entries.head.every,
        is_view=is_view(stored),
        expiry_differs=differs,
    )
