"""The embedded warehouse. Reading records imports no engine, which keeps an idle run quick."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Measures, Records
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.schema_changes import require_safe
from tabflow_assets.core.stored import write_atomically
from tabflow_assets.core.table import Table
from tabflow_assets.state.database import StateStore
from tabflow_assets.storage.scratch_folder import scratch_folder
from tabflow_assets.warehouse.deferral import Deferral
from tabflow_assets.warehouse.interface import Migrator, Parameters, Rows, Stage, Warehouse
from tabflow_assets.warehouse.local.folder import TableFolder
from tabflow_assets.warehouse.local.store import (
    DeferringStore,
    ForeignStore,
    TableStore,
    declared_layout,
    writing,
)


def _store_of(project: Project, state: StateStore, deferral: Deferral | None) -> TableStore:
    if deferral is None:
        return TableStore(project.home, state)
    assert isinstance(deferral.base, LocalWarehouse)
    return DeferringStore(project.home, state, deferral.base._store, deferral.defers)


class LocalMigrator(Migrator):
    def __init__(
        self, project: Project, state: StateStore, deferral: Deferral | None = None
    ) -> None:
        self._project = project
        self._store = _store_of(project, state, deferral)

    def stored(self, name: str) -> StoredTable | None:
        if (layout := self._store.layout(name)) is None:
            return None
        return layout.as_stored(name, self._store.records(name))

    def backup(self, name: str) -> StoredTable | None:
        folder = self._store.backup(name)
        with self._store.file_lock(name):
            if (layout := folder.layout()) is None:
                return None
            records = filter(None, map(folder.read_record, folder.labels()))
            by_day = {record.day: record for record in records}
        return layout.as_stored(name, by_day)

    @contextmanager
    def replacing(self, table: Table) -> Iterator[Stage]:
        from tabflow_assets.warehouse.local.stage import ReplacementStage

        with writing(table.name), scratch_folder(self._store.scratch) as scratch:
            new = TableFolder(scratch, table.name)
            new.write_layout(declared_layout(table))
            with ExitStack() as cleanup:
                yield ReplacementStage(self._project, self._store, table, scratch, cleanup, new)
            self._store.swap_in(table.name, new.path)

    def restore(self, name: str) -> None:
        with writing(name):
            self._store.swap_in(name, self._store.backup(name).path)

    def drop_backup(self, name: str) -> None:
        with writing(name), self._store.file_lock(name):
            self._store.discard(self._store.backup(name).path)

    def rename(self, old: str, table: Table) -> bool:
        store = self._store
        if store.layout(old) is None:
            return False
        with writing(old), store.file_lock(old), store.file_lock(table.name):
            new = store.folder(table.name)
            if new.labels():
                return False
            store.forget(old)
            store.forget(table.name)
            store.discard(new.path)
            new.path.parent.mkdir(exist_ok=True)
            store.folder(old).path.rename(new.path)
        return True

    def damage(self, table: Table) -> list[str]:
        records = self._store.records(table.name).values()
        return sorted(f"{record.damage}." for record in records if record.damage)


class LocalWarehouse(Warehouse):
    rebuilds_outdated = True
    days_per_stage = 128

    def __init__(
        self, project: Project, state: StateStore, deferral: Deferral | None = None
    ) -> None:
        self._project, self.deferral = project, deferral
        self._store = _store_of(project, state, deferral)

    def records(self, tables: Sequence[Table]) -> dict[str, Records]:
        return {t.name: self._store.holder(t.name).records(t.name) for t in tables}

    def measure(
        self, table: Table, days: Sequence[PartitionKey], *, content: bool
    ) -> dict[PartitionKey, Measures]:
        from tabflow_assets.warehouse.local.measurer import measure_file

        file = self._store.holder(table.name).folder(table.name).day_file
        return {day: measure_file(file(day), table.schema, table.event_columns) for day in days}

    def update_records(self, table: Table, records: Sequence[BuildRecord]) -> None:
        self._store.update_records(table.name, records)

    def layouts(self, tables: Sequence[Table]) -> dict[str, StoredTable]:
        return {
            table.name: layout.as_stored(table.name)
            for table in tables
            if (layout := self._store.layout(table.name))
        }

    def prepare(self, table: Table) -> None:
        folder = self._store.folder(table.name)
        folder.remove_drafts()
        if stored := self._store.layout(table.name):
            # A migration may have run since this process read the project.
            require_safe(table, stored.as_stored(table.name))
            if stored.schema == table.schema:
                return
        same_columns = stored is not None and _shape(stored.schema) == _shape(table.schema)
        mixed = stored.mixed if stored and same_columns else bool(folder.labels())
        with writing(table.name), self._store.file_lock(table.name):
            folder.write_layout(declared_layout(table, mixed=mixed))

    def define_view(self, table: Table) -> None:
        with writing(table.name), self._store.file_lock(table.name):
            self._store.folder(table.name).write_layout(declared_layout(table))

    def publish_view(self, table: Table, record: BuildRecord) -> None:
        """Its record needs a file, which has no rows and which no query reads."""
        from tabflow_assets.core.arrow import arrow_schema
        from tabflow_assets.warehouse.local.stage import write_day

        self.prepare(table)
        with writing(table.name), scratch_folder(self._store.scratch) as folder:
            write_day(folder / "view", arrow_schema(table.schema), (), lambda: record)
            self._store.publish(table.name, {record.day: (folder / "view", record)})

    @contextmanager
    def stage(self, table: Table, run_id: str) -> Iterator[Stage]:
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
    def read(self, table: Table, days: KeyRange | None) -> Iterator[Rows]:
        from tabflow_assets.warehouse.local.reader import open_reader

        with open_reader(self._project, self._store) as reader:
            yield reader.read(table, days)

    @property
    def erasure_list_place(self) -> str:
        return str(self._erasure_list)

    def erasure_entries(self) -> list[str]:
        try:
            # A file that was emptied is damaged, and no empty list.
            return self._erasure_list.read_text("utf-8", "replace").splitlines() or [""]
        except FileNotFoundError:
            return []

    def add_erasure_entries(self, entries: Sequence[str]) -> None:
        lines = (f"{entry}\n" for entry in (*self.erasure_entries(), *entries))
        with writing(self.erasure_list_place):
            write_atomically(self._erasure_list, "".join(lines))

    @property
    def _erasure_list(self) -> Path:
        return self._project.home / "warehouse" / "erased.jsonl"

    def stored_tables(self) -> list[str]:
        return self._store.names()

    def drop(self, name: str) -> None:
        with self._store.file_lock(name):
            self._store.forget(name)
            self._store.discard(self._store.folder(name).path)


class ForeignWarehouse(LocalWarehouse):
    """The environment that another defers to, opened with that one's state."""

    def __init__(self, project: Project, state: StateStore) -> None:
        self._project, self._store = project, ForeignStore(project.home, state)


def _shape(schema: Schema) -> list[tuple[str, str]]:
    return [(column.name, column.sql_type) for column in schema]
