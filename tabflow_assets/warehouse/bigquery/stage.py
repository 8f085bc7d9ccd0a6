"""Stages new days of one table in BigQuery, and publishes them in one transaction."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.erasure import Erased
from tabflow_assets.core.errors import (
    DataError,
    TabflowError,
    UsageError,
    as_failure,
)
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import KeyRange, PartitionKey, Periodic
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord, Measures
from tabflow_assets.core.schema import (
    Column,
    ColumnType,
    Schema,
    find_column,
    schema_to_json,
    walk_columns,
)
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import (
    column_list,
    date_of,
    lies_in,
    on_days,
    relaxed,
    select_list,
    start_literal,
)
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.storage.root import FileChanged, Storage
from tabflow_assets.warehouse.bigquery.connection import (
    Connection,
    Resource,
    in_parallel,
    new_staging_id,
)
from tabflow_assets.warehouse.bigquery.definition import is_empty, schema_of, time_partitioning
from tabflow_assets.warehouse.bigquery.direct_load import (
    DirectLoad,
    are_unchanged,
    direct_load,
    doubts_query,
)
from tabflow_assets.warehouse.bigquery.erased import DIGESTS, load_condition
from tabflow_assets.warehouse.bigquery.failures import (
    STRAY_ROW,
    AccessDenied,
    Rejected,
    StrayRow,
    UnfitColumn,
)
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ledger import Entries, Ledger, first_ledger
from tabflow_assets.warehouse.bigquery.queries import Queries, UserSql, relation, withheld
from tabflow_assets.warehouse.bigquery.results import (
    dicts_of,
    measures_of,
    measuring_query,
    rows_by_day,
)
from tabflow_assets.warehouse.bigquery.retyping import retyped_columns
from tabflow_assets.warehouse.bigquery.spool import Spool, spooled_schema
from tabflow_assets.warehouse.interface import STORED_DAYS, Parameters, Rows, Stage, stray_row
from tabflow_assets.warehouse.sieve import sifted

_LIFE = timedelta(days=1)
_FROM_TEXT = {
    ColumnType.BIGNUMERIC: "CAST({0} AS BIGNUMERIC)",
    ColumnType.BYTES: "FROM_BASE64({0})",
    ColumnType.GEOGRAPHY: "ST_GEOGFROMTEXT({0})",
    ColumnType.JSON: "PARSE_JSON({0}, wide_number_mode => 'round')",
    ColumnType.TIMESTAMP: (
        r"IF(NOT REGEXP_CONTAINS({0}, r':\d\d(\.\d\d?\d?\d?\d?\d?)? ?(Z|UTC|[+-]\d\d:\d\d)$'), "
        "ERROR('A timestamp has no offset'), CAST({0} AS TIMESTAMP))"
    ),
}
SPOOLED_BYTES_PER_LOAD = 512 * 1024**2
# A query may name 1,000 tables and hold 1 MB of text, and a check may name the staged rows twice.
MOST_DAYS_LEFT_IN_PLACE = 100
_MOST_TEXT_FOR_THEM = 250_000


@contextmanager
def temporary_table(
    connection: Connection, table: Table, schema: Schema, options: Resource
) -> Iterator[TableId]:
    """It is removed when the block ends, and expires if we are killed first."""
    place = new_staging_id(connection.settings, table.name)
    expires = time.time() + (_LIFE + connection.settings.job_timeout).total_seconds()
    resource = options | {
        "schema": {"fields": schema_to_json(schema)},
        "expirationTime": str(int(expires * 1000)),
    }
    try:
        connection.create_table(place, resource)
        yield place
    finally:
        with suppress(TabflowError):
            connection.delete_table(place)


class StagingTable:
    """The staged rows: one table, and beside it a table for each day that BigQuery loaded itself.

    Nothing in it is REQUIRED, so that a check can name the days that lack a value. It is
    partitioned, so that a check of one day is billed for that day.
    """

    def __init__(
        self, connection: Connection, jobs: Jobs, table: Table, target: Resource, cleanup: ExitStack
    ) -> None:
        """`target` is the table that the rows are for, as it is stored."""
        self._connection = connection
        self._jobs = jobs
        self._table = table
        self._target = target
        self._cleanup = cleanup
        self._result: Schema = ()
        self._guard = threading.Lock()
        self._in_place: dict[PartitionKey, str] = {}
        self.left_out = ""
        """SQL that is true of a row `t` that is in these tables, and does not count as staged."""
        self.place = cleanup.enter_context(
            self._temporary(relaxed(table.schema), time_partitioning(table))
        )

    def leave_out(self, erased: Erased) -> None:
        """For rows that never pass through us. No job deletes them: they are just not read."""
        if erased and not self.left_out:
            digests = self._cleanup.enter_context(self._temporary(DIGESTS, {}))
            self.left_out = load_condition(self._jobs, erased, digests)

    def relation(self, days: Collection[PartitionKey]) -> str:
        """SQL for staged rows that include all of these days."""
        rows = self._as_loaded(days)
        return f"(SELECT * FROM {rows} AS t WHERE NOT {self.left_out})" if self.left_out else rows

    def _as_loaded(self, days: Collection[PartitionKey]) -> str:
        selects = [select for day, select in self._in_place.items() if day in days]
        if not selects:
            return self.place.sql
        if len(selects) < len(days):
            selects.append(f"SELECT {column_list(self._table.schema)} FROM {self.place.sql}")
        return f"({' UNION ALL '.join(selects)})"

    def load_parquet(self, path: Path) -> None:
        """Of a file that the spool wrote."""
        schema = spooled_schema(self._table.schema)
        if schema == relaxed(self._table.schema):
            self._jobs.load(path, "PARQUET", schema, self.place)
            return
        with self._temporary(schema, {}) as loaded:
            self._jobs.load(path, "PARQUET", schema, loaded)
            self._copy(loaded, schema, {})

    def load_directly(
        self, load: DirectLoad, day: PartitionKey, vet: Callable[[TableId], None]
    ) -> int:
        """Stages a day from the bucket unless `vet` raises, and returns its number of rows."""
        with ExitStack() as own:
            loaded = own.enter_context(self._temporary(load.schema, {}))
            rows = self._jobs.load(load.uris, load.kind, load.schema, loaded)
            vet(loaded)
            given = {}
            if by := self._table.partitioning:
                given[by.column] = start = start_literal(day, by)
                if not by.is_one_value and find_column(load.schema, by.column):
                    given[by.column] = f"COALESCE({quote_name(by.column)}, {start})"
            columns = select_list(self._table.schema, load.schema, given=given)
            if columns == select_list(self._table.schema, load.schema, _from_text, given):
                with self._guard:
                    size = sum(map(len, [columns, *self._in_place.values()]))
                    if len(self._in_place) < MOST_DAYS_LEFT_IN_PLACE and size < _MOST_TEXT_FOR_THEM:
                        self._in_place[day] = f"SELECT {columns} FROM {loaded.sql}"
                        self._cleanup.push(own.pop_all())
                        return rows
            self._copy(loaded, load.schema, given)
        return rows

    def inserting(self, query: UserSql, days: KeyRange | None, result: Schema) -> str:
        """The statement that stages a query's rows, matching its columns by name.

        `result` holds the query's columns, if their types have to be adjusted.
        """
        schema, partition = self._table.schema, self._table.partitioning
        given = retyped_columns(schema, result or self._result_with_records(query, days))
        if partition and days:
            day = given.get(partition.column, quote_name(partition.column))
            given[partition.column] = _only_within(day, days, partition)
        return query.inserted(self._insert(), select_list(schema, schema, given=given))

    def _result_with_records(self, query: UserSql, days: KeyRange | None) -> Schema:
        """The query's columns, if BigQuery could put a field in another's place without a word."""
        if not self._result and any(column.fields for column in self._table.schema):
            partition = self._table.partitioning
            parameters = partition.parameters(days) if partition and days else {}
            with suppress(Rejected):  # The build is then rejected too, and says why.
                self._result = self._jobs.result_columns(query.text(), parameters)
        return self._result

    def replacing(self, target: TableId, days: Sequence[PartitionKey]) -> str:
        """The statements that replace these days of the target with the staged ones."""
        condition, schema = on_days(self._table, days), self._table.schema
        columns = select_list(self._with_stored_fields(), schema)
        return (
            f"DELETE FROM {target.sql} WHERE {condition};\n"
            f"INSERT INTO {target.sql} ({column_list(schema)})\n"
            f"SELECT {columns} FROM {self.relation(days)} WHERE {condition};"
        )

    def _with_stored_fields(self) -> Schema:
        """BigQuery fills a RECORD by position, and keeps its fields in the order they came in."""
        schema = self._table.schema
        if not any(column.fields for column in schema):
            return schema
        stored = schema_of(self._target)
        return tuple(find_column(stored, column.name) or column for column in schema)

    def _temporary(self, schema: Schema, options: Resource) -> AbstractContextManager[TableId]:
        """The rows rest under the key of the table that they are for."""
        if key := self._target.get("encryptionConfiguration"):
            options = options | {"encryptionConfiguration": key}
        return temporary_table(self._connection, self._table, schema, options)

    def _copy(self, source: TableId, schema: Schema, given: dict[str, str]) -> None:
        columns = select_list(self._table.schema, schema, _from_text, given)
        self._jobs.query("convert", f"{self._insert()} SELECT {columns} FROM {source.sql}")

    def _insert(self) -> str:
        return f"INSERT INTO {self.place.sql} ({column_list(self._table.schema)})"


def _from_text(value: str, column: Column) -> str:
    return _FROM_TEXT[column.type].format(value)


def _only_within(day: str, days: KeyRange, partitioning: Periodic) -> str:
    within, shown = lies_in(day, days, partitioning), date_of(day, partitioning)
    stray = f"CONCAT('{STRAY_ROW} ', COALESCE(CAST({shown} AS STRING), 'NULL'))"
    return f"IF({within}, {day}, ERROR({stray}))"


class _InDoubt(Exception):
    """Only the readers can settle whether files that were loaded directly are sound."""


class BigQueryStage(Stage):
    def __init__(
        self,
        connection: Connection,
        project: Project,
        storage: Storage,
        ledger: Ledger,
        table: Table,
        run_id: str,
    ) -> None:
        self._connection = connection
        self._project = project
        self._storage = storage
        self._ledger = ledger
        self._table = table
        self._jobs = Jobs(connection, table, run_id)
        self._inputs = Queries(connection, project, self._jobs)
        self._counts: dict[PartitionKey, int | None] = {}
        self._loading = threading.Lock()
        self._lost_rows: TabflowError | None = None
        self._unrunnable: DataError | None = None
        self._result: Schema = ()
        self._first_ledger: Entries | None = None
        self._days_loaded_directly = 0

    @contextmanager
    def opened(self) -> Iterator["BigQueryStage"]:
        with ExitStack() as stack:
            target = self._connection.table(self._connection.place_of(self._table)) or {}
            if is_empty(target):
                self._first_ledger = first_ledger(self._connection, self._table, target)
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="tabflow-")))
            self._staging = StagingTable(self._connection, self._jobs, self._table, target, stack)
            self._spool = Spool(folder, self._table.schema)
            try:
                yield self
            finally:
                # A table's first publish creates its ledger, by which the table is known.
                with suppress(TabflowError):
                    if self._first_ledger and not self._ledger.read():
                        self._ledger.create(self._jobs, self._first_ledger)

    def mark_as_backfill(self) -> None:
        self._jobs.is_backfill = True

    def add_rows(self, record: BuildRecord, batches: Iterable[pa.RecordBatch]) -> None:
        day, rows = self._spool.write(sifted(self.erased, batches))
        if rows and any(
            c.type is ColumnType.GEOGRAPHY for _, c in walk_columns(self._table.schema)
        ):
            # Only BigQuery can tell a valid shape, and a bad day must fail alone.
            self._load([day])
        elif rows and self._spool.keep(day) >= SPOOLED_BYTES_PER_LOAD:
            self._load_spooled()
        self._counts[record.day] = rows

    def add_files(
        self, days: Sequence[tuple[BuildRecord, Sequence[StoredFile]]]
    ) -> set[PartitionKey]:
        in_parallel(lambda day: self._try_direct_load(*day), days)
        loaded = {record.day for record, _ in days if record.day in self._counts}
        self._days_loaded_directly += len(loaded)
        if loaded and self.erased:
            self._staging.leave_out(self.erased)
            self._counts |= dict.fromkeys(loaded)
        return loaded

    def _try_direct_load(self, record: BuildRecord, files: Sequence[StoredFile]) -> None:
        with suppress(Rejected, AccessDenied, FileChanged, _InDoubt):
            if load := direct_load(self._table, files, self._storage):
                vet = partial(self._vet, load, record.day, files)
                self._counts[record.day] = self._staging.load_directly(load, record.day, vet)

    def _vet(
        self, load: DirectLoad, day: PartitionKey, files: Sequence[StoredFile], loaded: TableId
    ) -> None:
        if not are_unchanged(files, self._storage):
            raise FileChanged(files[0].path)
        if sql := doubts_query(self._table, load, day, files, loaded.sql):
            (found,) = dicts_of(self._connection, self._jobs.query("compare", sql))
            if found["suspect"]:
                raise _InDoubt

    def add_query(self, records: Sequence[BuildRecord]) -> None:
        if self._unrunnable:
            # Spares a job for each half of a range that is being split to no purpose.
            raise self._unrunnable
        partition, first, last = self._table.partitioning, records[0].day, records[-1].day
        days = KeyRange(first, last) if first and last else None
        parameters = partition.parameters(days) if partition and days else {}
        self._staging.leave_out(self.erased)
        opened = self._table.days_to_open(records, by_events=True)
        query = self._inputs.of_table(self._table, opened, self._own_days(records[0]))
        sql = self._staging.inserting(query, days, self._result)
        try:
            job = self._jobs.query("build", sql, parameters)
        except Rejected as error:
            if isinstance(error, UnfitColumn) and self._learn_result(query, parameters):
                self.add_query(records)
                return
            if isinstance(error, StrayRow):
                stray = stray_row(self._table, error.day, days)
                raise DataError(f"{self._table.file('.sql')}: {stray}") from None
            cause = self._inputs.explained(error, query, sql, parameters)
            if isinstance(cause, UsageError):
                cause = self._unrunnable = DataError(str(cause))
            raise cause from None
        rows = job.num_dml_affected_rows if len(records) == 1 and not self.erased else None
        self._counts |= {record.day: rows for record in records}

    def _own_days(self, record: BuildRecord) -> str | None:
        """SQL for the earlier days that a cumulative table reads: as staged, or else as stored."""
        table, seen = self._table, record.inputs.get(self._table.name)
        if not (table.is_cumulative and seen):
            return None
        days = set(seen.days or ())
        sides = [
            (self._staging.relation(()), days & self._counts.keys()),
            (self._stored, days - self._counts.keys()),
        ]
        selects = (
            f"SELECT {column_list(table.schema)} FROM {rows} AS _own WHERE {on_days(table, own)}"
            for rows, own in sides
            if own
        )
        return f"({' UNION ALL '.join(selects)})"

    @cached_property
    def _stored(self) -> str:
        return relation(self._connection, self._table)

    def _learn_result(self, query: UserSql, parameters: Parameters) -> bool:
        """Whether the query's own types have only now become known."""
        if self._result:
            return False
        with suppress(Rejected):
            self._result = self._jobs.result_columns(query.text(), parameters)
        return bool(self._result)

    def row_counts(self) -> dict[PartitionKey, int]:
        self._load_spooled()
        if None in self._counts.values():
            staged = self._staging.relation(self._counts)
            found = rows_by_day(self._connection, self._jobs, "count", self._table, staged)
            self._counts = {day: found.get(day, 0) for day in self._counts}
        return {day: rows or 0 for day, rows in self._counts.items()}

    def measures(self, broken_when: str = "FALSE") -> dict[PartitionKey, Measures]:
        self._load_spooled()
        table, days = self._table, list(self._counts)
        if all(rows == 0 for rows in self._counts.values()):
            return measures_of(table, days, ())
        sql = measuring_query(
            table, self._staging.relation(self._counts), days, broken_when, content=True
        )
        groups = dicts_of(self._connection, self._jobs.query("check", sql))
        self.rows_pass = not any(group["broken"] for group in groups)
        return measures_of(table, days, groups)

    def query(self, sql: str, parameters: Parameters | None = None) -> AbstractContextManager[Rows]:
        self._load_spooled()
        days = set(self._counts)
        if parameters:
            first, last = parameters["start_date"], parameters["end_date"]
            days = {day for day in days if first <= day.value <= last}
        stand_ins = {self._table.name: (self._table, self._staging.relation(days))}
        if STORED_DAYS in sql:
            stand_ins[STORED_DAYS] = replace(self._table, name=STORED_DAYS), self._stored
        return Queries(self._connection, self._project, self._jobs, stand_ins).run(sql, parameters)

    def publish(self, records: Sequence[BuildRecord]) -> None:
        if not records:
            return
        self._load_spooled()
        target = self._connection.place_of(self._table)

        def statements(batch: Sequence[BuildRecord]) -> str:
            return self._staging.replacing(target, [record.day for record in batch])

        try:
            self._ledger.commit(self._jobs, records, statements, if_absent=self._first_ledger)
        except Rejected as error:
            raise self._refusal(f"{target} cannot be written", error) from None
        self._first_ledger = None

    def facts(self) -> dict[str, str | int]:
        direct = self._days_loaded_directly
        return self._jobs.facts() | ({"days_loaded_directly": direct} if direct else {})

    def _load_spooled(self) -> None:
        with self._loading:
            if not self._lost_rows and (days := self._spool.take()):
                try:
                    self._load(days)
                except Exception as error:
                    # These days count as staged, so from here on nothing may be published.
                    self._lost_rows = as_failure(error)
            if self._lost_rows:
                raise self._lost_rows

    def _load(self, days: list[Path]) -> None:
        try:
            with self._spool.as_parquet(days) as path:
                self._staging.load_parquet(path)
        except Rejected as error:
            raise self._refusal(f"The rows of {self._table.name} cannot be loaded", error) from None

    def _refusal(self, what: str, error: Rejected) -> DataError:
        return DataError(f"{what}: {withheld(error, bool(self._table.personal))}")
