"""Runs BigQuery SQL on the local tables."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date
from itertools import chain
from pathlib import Path

import pyarrow as pa

from tabflow_assets.model.arrow import arrow_schema
from tabflow_assets.model.days import DayRange
from tabflow_assets.model.errors import InvalidCall
from tabflow_assets.model.project import Project
from tabflow_assets.model.schema import Schema
from tabflow_assets.model.table import Table
from tabflow_assets.sql.local.engine import prepare
from tabflow_assets.sql.local.translate import LocalQuery, translate
from tabflow_assets.sql.table_names import referenced_tables
from tabflow_assets.warehouse.interface import Parameters, Rows
from tabflow_assets.warehouse.local.folder import Layout
from tabflow_assets.warehouse.local.scratch import scratch_folder
from tabflow_assets.warehouse.local.snapshot import Snapshot, quoted
from tabflow_assets.warehouse.local.store import TableStore, declared_layout


class Reader:
    """Sees each table as it was when first read."""

    def __init__(self, project: Project, store: TableStore, snapshot: Snapshot) -> None:
        self._project = project
        self._store = store
        self._layouts: dict[str, Layout] = {}
        self.snapshot = snapshot

    def substitute(self, table: Table, folder: Path, labels: list[str]) -> None:
        """Lets these files stand for the table."""
        layout = self._layouts[table.name] = declared_layout(table)
        links = self.snapshot.link(table.name, folder, labels)
        self.snapshot.create_view(table.name, layout, links, labels)

    def see_days(self, table: Table, days: Collection[date]) -> None:
        """Opens only these days of the table, or adds them to those that were opened so."""
        if table.name not in self._layouts:
            stored = self._store.layout(table.name)
            by_day = stored is not None and stored.partition_column == table.day_column
            self._open(table.name, days if by_day else None)
            return
        folder = self._store.folder(table.name)
        self._bar_damaged_days(table.name, days)
        with self._store.steady(table.name):
            self.snapshot.link(table.name, folder.path, _within(folder.labels(), days))

    def translate(self, sql: str, into: Table | None = None) -> LocalQuery:
        """Also opens the tables that the query reads, whose stored columns are what it sees."""
        catalog = dict(self._project.catalog)
        for reference in referenced_tables(sql):
            if layout := self._open(reference.name):
                catalog[reference.name] = layout.schema
        query = translate(
            sql,
            catalog,
            functions=self._project.functions,
            allow_unchecked=into is not None and into.settings.allow_unchecked_sql,
            into=into.schema if into else None,
        )
        for name in query.tables:
            self._open(name)
        prepare(self.snapshot.connection, query)
        return query

    def query(self, sql: str, parameters: Parameters, into: Table | None = None) -> Rows:
        query = self.translate(sql, into)
        assert query.schema is not None
        if unknown := sorted(query.parameters - parameters.keys()):
            raise InvalidCall(f"@{unknown[0]} has no value here. Write a date in its place.")
        values = {name: parameters[name] for name in query.parameters}
        return self._rows(query.sql, values, query.schema)

    def read(self, table: Table, days: DayRange | None) -> Rows:
        self._open(table.name, days, declared=table.schema)
        name = ".".join(map(quoted, table.name.split(".", 1)))
        return self._rows(f"SELECT * FROM {name}", {}, table.schema)

    def _rows(self, sql: str, values: Mapping[str, object], schema: Schema) -> Rows:
        batches = self.snapshot.stream(sql, values, arrow_schema(schema))
        # Started here, so that a query that fails at once does so before anything is shown.
        first: pa.RecordBatch | None = next(batches, None)
        return Rows(schema, chain([] if first is None else [first], batches))

    def _open(
        self, name: str, days: Collection[date] | None = None, declared: Schema | None = None
    ) -> Layout | None:
        if name in self._layouts:
            return self._layouts[name]
        table = self._project.stored_tables.get(name)
        if table is None and name not in self._store.names():
            return None
        folder = self._store.folder(name)
        self._bar_damaged_days(name, days)
        with self._store.steady(name):
            labels = folder.labels() if days is None else _within(folder.labels(), days)
            links = self.snapshot.link(name, folder.path, labels)
            layout = folder.layout() or (declared_layout(table, mixed=True) if table else None)
        if layout is None:
            return None
        if declared is not None and declared != layout.schema:
            layout = Layout(declared, layout.partition_column, mixed=True)
        self.snapshot.create_view(name, layout, links, labels)
        self._layouts[name] = layout
        return layout

    def _bar_damaged_days(self, name: str, days: Collection[date] | None) -> None:
        damage = self._store.unreadable(name)
        labels = list(damage) if days is None else _within(list(damage), days)
        self.snapshot.bar(name, {label: damage[label] for label in labels})


def _within(labels: list[str], days: Collection[date]) -> list[str]:
    wanted = set(map(str, days))
    return [label for label in labels if label in wanted]


@contextmanager
def open_reader(project: Project, store: TableStore) -> Iterator[Reader]:
    with scratch_folder(store.scratch) as folder, closing(Snapshot(folder)) as snapshot:
        yield Reader(project, store, snapshot)
