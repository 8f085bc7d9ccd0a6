"""Runs BigQuery SQL on the local tables."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError, TransientError, UsageError
from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Column, ColumnType, Schema, walk_columns
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import relaxed
from tabflow_assets.sql.local.engine import connect, explain_failure, prepare
from tabflow_assets.sql.local.translate import LocalQuery, translate
from tabflow_assets.sql.table_names import referenced_tables
from tabflow_assets.sql.views import expand_views, views_in
from tabflow_assets.storage.scratch_folder import scratch_folder
from tabflow_assets.warehouse.interface import STORED_DAYS, Parameters, Rows
from tabflow_assets.warehouse.local.folder import Layout
from tabflow_assets.warehouse.local.store import TableStore, declared_layout

_BATCH_ROWS = 30_000
_AS_TEXT = [ColumnType.GEOGRAPHY]
_FILE_COLUMN = "_tabflow_file"
_DAMAGE_MARK = "tabflow damage: "


class OutOfMemory(TransientError):
    pass


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Snapshot:
    """DuckDB opens a file more than once, so it is given hard links that no publish replaces."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.connection = connect(folder / "spill")
        self.connection.execute("SET enable_external_file_cache = false")
        self._result: pa.RecordBatchReader | None = None
        self._views: dict[str, tuple[Layout, Path, Sequence[str]]] = {}
        self._barred: dict[str, dict[str, str]] = {}

    def bar(self, name: str, damage: Mapping[str, str]) -> None:
        """Makes a query fail if it would read one of these days, which are given by label."""
        if not damage:
            return
        self._barred.setdefault(name, {}).update(damage)
        for label in damage:
            (self._folder / name / f"{label}.parquet").unlink(missing_ok=True)
        if name in self._views:
            self.create_view(name, *self._views[name])

    def link(self, name: str, source: Path, labels: Sequence[str]) -> Path:
        """Returns a folder that keeps these days' files as they were when first linked."""
        links = self._folder / name
        links.mkdir(exist_ok=True)
        for label in set(labels).difference(self._barred.get(name, ())):
            original, link = f"{source}/{label}.parquet", f"{links}/{label}.parquet"
            try:
                os.link(original, link)
            except FileNotFoundError:
                raise TransientError(f"{name} was removed while it was being read.") from None
            except OSError:
                if not Path(link).exists():
                    shutil.copyfile(original, link)
        return links

    def create_view(self, name: str, layout: Layout, links: Path, labels: Sequence[str]) -> None:
        self._views[name] = layout, links, labels
        barred = sorted(self._barred.get(name, {}).items())
        if layout.mixed or barred or not labels:
            # A file with no rows supplies the columns that no stored day has.
            pq.ParquetWriter(links / "0001-01-01.parquet", arrow_schema(layout.schema)).close()
        folder = "".join(f"[{c}]" if c in "*?[" else c for c in str(links))
        columns = ", ".join(
            f"{_expression(column, layout)} AS {quoted(column.name)}" for column in layout.schema
        )
        traps = "".join(f"{_trap(name, layout, *day)} UNION ALL " for day in barred)
        layer, _, table = name.partition(".")
        with plain_errors():
            self.connection.execute(
                f"CREATE SCHEMA IF NOT EXISTS {quoted(layer)};"
                f"CREATE OR REPLACE VIEW {quoted(layer)}.{quoted(table)} AS {traps}"
                f"SELECT {columns} "
                f"FROM read_parquet({_literal(folder + '/*.parquet')}, hive_partitioning = false, "
                f"union_by_name = {layout.mixed}, filename = '{_FILE_COLUMN}')"
            )

    def stream(
        self, sql: str, parameters: Mapping[str, object], schema: pa.Schema
    ) -> Iterator[pa.RecordBatch]:
        with plain_errors():
            self._end_result()
            self._result = self.connection.sql(sql, params=parameters or None).to_arrow_reader(
                _BATCH_ROWS
            )
            for batch in self._result:
                yield batch.rename_columns(schema.names).cast(schema)

    def keep_small(self) -> None:
        """Makes DuckDB spill to disk early, so that any backfill takes little memory."""
        self.connection.execute("SET memory_limit = '200MB'")

    def allow_all_memory(self) -> None:
        self._end_result()
        self.connection.execute("RESET memory_limit")

    def _end_result(self) -> None:
        """One that was given up half-way would keep the connection busy."""
        if self._result is not None:
            self._result.close()

    def close(self) -> None:
        self.connection.close()


def _trap(name: str, layout: Layout, label: str, damage: str) -> str:
    """A query that stands for a damaged day. It fails, unless a filter on the day rules it out."""
    whole = label == WHOLE.label
    message = (
        f"{name if whole else f'{name} {label}'} cannot be read, since {damage}. "
        "Put the file back from a backup, or `tabflow run` builds it again if it may."
    )
    failure = f"error({_literal(_DAMAGE_MARK + message)})"
    day_column = None if whole else layout.day_column
    # No other column is a constant, or a filter on that one could rule the day out too.
    columns = ", ".join(
        f"{f'DATE {_literal(label)}' if column.name.lower() == day_column else failure} "
        f"AS {quoted(column.name)}"
        for column in layout.schema
    )
    return f"SELECT {columns} FROM range(1) WHERE {failure}"


def _expression(column: Column, layout: Layout) -> str:
    if column.name.lower() == layout.day_column:
        # Taken from the file's name, so that DuckDB skips other days' files without opening them.
        return f"CAST(left(right({_FILE_COLUMN}, 18), 10) AS DATE)"
    return _with_empty_arrays(quoted(column.name), column) if layout.mixed else quoted(column.name)


def _with_empty_arrays(value: str, column: Column, depth: int = 0) -> str:
    """An array that was added after a day was written is empty there, as in BigQuery."""
    if any(field.repeated for _, field in walk_columns(column.fields)):
        record = f"_tabflow_{depth}" if column.repeated else value
        fields = ", ".join(
            f"{_literal(f.name)}: {_with_empty_arrays(f'{record}.{quoted(f.name)}', f, depth + 1)}"
            for f in column.fields
        )
        filled = f"CASE WHEN {record} IS NOT NULL THEN {{{fields}}} END"
        value = f"list_transform({value}, lambda {record}: {filled})" if column.repeated else filled
    return f"coalesce({value}, [])" if column.repeated else value


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        if damage := re.search(f"Invalid Input Error: {_DAMAGE_MARK}(.*)", str(error)):
            raise TransientError(damage[1]) from None
        # Once rows are streaming, DuckDB's errors come wrapped in Arrow's.
        failure = error if isinstance(error, duckdb.Error) else duckdb.Error(str(error))
        if "Out of Memory Error" in str(error):
            raise OutOfMemory("the query needs more memory than this machine has") from None
        if isinstance(error, duckdb.InterruptException):
            raise KeyboardInterrupt from None
        kind = TransientError if str(error).startswith("IO Error") else DataError
        raise kind(explain_failure(failure)) from None


class Reader:
    """Sees each table as it was when first read."""

    def __init__(self, project: Project, store: TableStore, snapshot: Snapshot) -> None:
        self._project = project
        self._store = store
        self._layouts: dict[str, Layout] = {}
        self.snapshot = snapshot

    def substitute(
        self, table: Table, folder: Path, labels: list[str], *, mixed: bool = False
    ) -> None:
        """Lets these files stand for the table."""
        layout = self._layouts[table.name] = declared_layout(table, mixed=mixed)
        links = self.snapshot.link(table.name, folder, labels)
        self.snapshot.create_view(table.name, layout, links, labels)

    def see_stored(self, table: Table, name: str, store: TableStore | None = None) -> None:
        """Opens the table's sound days under another name, with its declared columns."""
        store = (store or self._store).holder(table.name)
        folder, damaged = store.folder(table.name), store.unreadable(table.name)
        with store.file_lock(table.name):
            labels = [label for label in folder.labels() if label not in damaged]
            self.substitute(replace(table, name=name), folder.path, labels, mixed=True)

    def see_own_days(self, table: Table, days: Collection[PartitionKey]) -> None:
        """As `see_days`, with the declared columns, so that staged days can be linked in too."""
        if table.name not in self._layouts:
            self._open(table.name, days, declared=table.schema)
        elif days:
            self.see_days(table, days)

    def see_days(self, table: Table, days: Collection[PartitionKey]) -> None:
        """Opens only these days of the table, or adds them to those that were opened so."""
        store = self._store.holder(table.name)
        if table.name not in self._layouts:
            stored = store.layout(table.name)
            declared = table.day_column, table.partitioning.every
            by_day = stored is not None and (stored.partition_column, stored.every) == declared
            self._open(table.name, days if by_day else None)
            return
        folder = store.folder(table.name)
        self._bar_damaged_days(table.name, days)
        with store.file_lock(table.name):
            self.snapshot.link(table.name, folder.path, _within(folder.labels(), days))

    def translate(self, sql: str, into: Table | None = None) -> LocalQuery:
        """Also opens the tables that the query reads, whose stored columns are what it sees."""
        catalog, tables = dict(self._project.schemas), self._project.tables
        owners = [*views_in(sql, tables), *([into] if into else [])]
        sql = expand_views(sql, tables)
        for reference in referenced_tables(sql):
            if layout := self._open(reference.name):
                catalog[reference.name] = layout.schema
        if STORED_DAYS in catalog:
            # Only our own comparisons name it, and here shapes can be compared only as their text.
            catalog |= {n: relaxed(own.schema, _AS_TEXT) for n, own in self._layouts.items()}
        query = translate(
            sql,
            catalog,
            functions=self._project.functions,
            allow_unchecked=any(owner.settings.allow_unchecked_sql for owner in owners),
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
            raise UsageError(f"@{unknown[0]} has no value here. Write a date in its place.")
        values = {name: parameters[name] for name in query.parameters}
        return self._rows(query.sql, values, query.schema)

    def read(self, table: Table, days: KeyRange | None) -> Rows:
        if table.is_view:
            return self.query(f"SELECT * FROM {table.name}", {}, into=table)
        self._open(table.name, days, declared=table.schema)
        name = ".".join(map(quoted, table.name.split(".", 1)))
        return self._rows(f"SELECT * FROM {name}", {}, table.schema)

    def _rows(self, sql: str, values: Mapping[str, object], schema: Schema) -> Rows:
        batches = self.snapshot.stream(sql, values, arrow_schema(schema))
        # Started here, so that a query that fails at once does so before anything is shown.
        first: pa.RecordBatch | None = next(batches, None)
        return Rows(schema, chain([] if first is None else [first], batches))

    def _open(
        self,
        name: str,
        days: Collection[PartitionKey] | None = None,
        declared: Schema | None = None,
    ) -> Layout | None:
        if name in self._layouts:
            return self._layouts[name]
        table = self._project.stored_tables.get(name)
        if table is None and name not in self._store.names():
            return None
        store = self._store.holder(name)
        folder = store.folder(name)
        self._bar_damaged_days(name, days)
        with store.file_lock(name):
            labels = folder.labels() if days is None else _within(folder.labels(), days)
            links = self.snapshot.link(name, folder.path, labels)
            layout = folder.layout() or (declared_layout(table, mixed=True) if table else None)
        if layout is None:
            return None
        if declared is not None and declared != layout.schema:
            layout = replace(layout, schema=declared, mixed=True)
        self.snapshot.create_view(name, layout, links, labels)
        self._layouts[name] = layout
        return layout

    def _bar_damaged_days(self, name: str, days: Collection[PartitionKey] | None) -> None:
        damage = self._store.holder(name).unreadable(name)
        labels = list(damage) if days is None else _within(list(damage), days)
        self.snapshot.bar(name, {label: damage[label] for label in labels})


def _within(labels: list[str], days: Collection[PartitionKey]) -> list[str]:
    wanted = set(map(str, days))
    return [label for label in labels if label in wanted]


@contextmanager
def open_reader(project: Project, store: TableStore) -> Iterator[Reader]:
    with scratch_folder(store.scratch) as folder, closing(Snapshot(folder)) as snapshot:
        yield Reader(project, store, snapshot)
