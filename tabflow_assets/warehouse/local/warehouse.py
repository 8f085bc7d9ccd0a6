"""The embedded warehouse. Reading records imports no engine, which keeps an idle run quick."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tabflow_assets.model.days import DayKey, DayRange
from tabflow_assets.model.migration import StoredTable
from tabflow_assets.model.project import Project
from tabflow_assets.model.records import BuildRecord, Measures, Records
from tabflow_assets.model.schema import Schema
from tabflow_assets.model.table import Table
from tabflow_assets.planning.schema_changes import require_safe
from tabflow_assets.state.database import StateDatabase
from tabflow_assets.warehouse.interface import Parameters, Rows, Stage, Warehouse
from tabflow_assets.warehouse.local.store import TableStore, declared_layout, writing


class LocalWarehouse(Warehouse):
    rebuilds_outdated = True
    days_per_stage = 128

    def __init__(self, project: Project, state: StateDatabase) -> None:
        self._project = project
        self._store = TableStore(project.home, state)

    def records(self, tables: Sequence[Table]) -> dict[str, Records]:
        return {table.name: self._store.records(table.name) for table in tables}

    def measure(
        self, table: Table, days: Sequence[DayKey], *, content: bool
    ) -> dict[DayKey, Measures]:
        from tabflow_assets.warehouse.local.measuring import measure_file

        file = self._store.folder(table.name).day_file
        return {day: measure_file(file(day), table.schema, table.event_columns) for day in days}

    def amend(self, table: Table, records: Sequence[BuildRecord]) -> None:
        self._store.amend(table.name, records)

    def layouts(self, tables: Sequence[Table]) -> dict[str, StoredTable]:
        return {
            table.name: StoredTable(table.name, layout.schema, layout.partition_column)
            for table in tables
            if (layout := self._store.layout(table.name))
        }

    def prepare(self, table: Table) -> None:
        folder = self._store.folder(table.name)
        folder.remove_drafts()
        if stored := self._store.layout(table.name):
            # A migration may have run since this process read the project.
            require_safe(table, StoredTable(table.name, stored.schema, stored.partition_column))
            if stored.schema == table.schema:
                return
        same_columns = stored is not None and _shape(stored.schema) == _shape(table.schema)
        mixed = stored.mixed if stored and same_columns else bool(folder.labels())
        with writing(table.name), self._store.steady(table.name):
            folder.write_layout(declared_layout(table, mixed=mixed))

    @contextmanager
    def stage(self, table: Table, run_id: str) -> Iterator[Stage]:
        from tabflow_assets.warehouse.local.scratch import scratch_folder
        from tabflow_assets.warehouse.local.stage import LocalStage

        with scratch_folder(self._store.scratch) as folder, ExitStack() as cleanup:
            yield LocalStage(self._project, self._store, table, folder, cleanup)

    @contextmanager
    def query(self, sql: str, parameters: Parameters | None = None) -> Iterator[Rows]:
        from tabflow_assets.warehouse.local.reader import open_reader

        with open_reader(self._project, self._store) as reader:
            yield reader.query(sql, parameters or {})

    @contextmanager
    def query_as(self, table: Table, sql: str, parameters: Parameters) -> Iterator[Rows]:
        from tabflow_assets.warehouse.local.reader import open_reader

        with open_reader(self._project, self._store) as reader:
            yield reader.query(sql, parameters, into=table)

    @contextmanager
    def read(self, table: Table, days: DayRange | None) -> Iterator[Rows]:
        from tabflow_assets.warehouse.local.reader import open_reader

        with open_reader(self._project, self._store) as reader:
            yield reader.read(table, days)

    def stored_tables(self) -> list[str]:
        return self._store.names()

    def drop(self, name: str) -> None:
        with self._store.steady(name):
            self._store.forget(name)
            self._store.discard(self._store.folder(name).path)


def _shape(schema: Schema) -> list[tuple[str, str]]:
    return [(column.name, column.sql_type) for column in schema]
