"""Replaces, restores and renames local tables by moving their folders."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tabflow_assets.model.migration import StoredTable
from tabflow_assets.model.project import Project
from tabflow_assets.model.table import Table
from tabflow_assets.state.database import StateDatabase
from tabflow_assets.warehouse.interface import Stage
from tabflow_assets.warehouse.local.folder import TableFolder
from tabflow_assets.warehouse.local.store import TableStore, declared_layout, writing
from tabflow_assets.warehouse.migrator import Migrator


class LocalMigrator(Migrator):
    def __init__(self, project: Project, state: StateDatabase) -> None:
        self._project = project
        self._store = TableStore(project.home, state)

    def stored(self, name: str) -> StoredTable | None:
        if (layout := self._store.layout(name)) is None:
            return None
        return StoredTable(name, layout.schema, layout.partition_column, self._store.records(name))

    def backup(self, name: str) -> StoredTable | None:
        folder = self._store.backup(name)
        with self._store.steady(name):
            if (layout := folder.layout()) is None:
                return None
            records = filter(None, map(folder.read_record, folder.labels()))
            by_day = {record.day: record for record in records}
        return StoredTable(name, layout.schema, layout.partition_column, by_day)

    @contextmanager
    def replacing(self, table: Table) -> Iterator[Stage]:
        from tabflow_assets.warehouse.local.replacement import ReplacementStage
        from tabflow_assets.warehouse.local.scratch import scratch_folder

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
        with writing(name), self._store.steady(name):
            self._store.discard(self._store.backup(name).path)

    def rename(self, old: str, table: Table) -> bool:
        store = self._store
        if store.layout(old) is None:
            return False
        with writing(old), store.steady(old), store.steady(table.name):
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
