"""Local scratch space. A shared day is a hard link, which a build replaces and never changes."""

from collections.abc import Iterator
from contextlib import contextmanager

from tabflow_assets.core.table import Table
from tabflow_assets.warehouse.interface import STORED_DAYS, Rows
from tabflow_assets.warehouse.local.store import DeferringStore, writing
from tabflow_assets.warehouse.local.warehouse import LocalWarehouse
from tabflow_assets.warehouse.scratch import Scratch


class LocalScratch(LocalWarehouse, Scratch):
    _store: DeferringStore

    def share(self, table: Table) -> None:
        with writing(table.name):
            self._store.link_from_base(table)

    @contextmanager
    def query_against(self, stored: Table, sql: str) -> Iterator[Rows]:
        from tabflow_assets.warehouse.local.reader import open_reader

        with open_reader(self._project, self._store) as reader:
            reader.see_stored(stored, STORED_DAYS, self._store.base)
            yield reader.query(sql, {})
