"""Stages new days of one table in BigQuery, and publishes them in one transaction."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from tabflow_assets.model.days import DayKey, DayRange
from tabflow_assets.model.errors import DataError, InvalidCall, TabflowError, as_failure
from tabflow_assets.model.files import StoredFile
from tabflow_assets.model.project import Project
from tabflow_assets.model.records import BuildRecord, Measures
from tabflow_assets.model.schema import ColumnType, Schema, walk_columns
from tabflow_assets.model.table import Table
from tabflow_assets.sql.expressions import relaxed
from tabflow_assets.storage.root import FileChanged
from tabflow_assets.storage.roots import Storage
from tabflow_assets.warehouse.bigquery.connection import Connection, in_parallel
from tabflow_assets.warehouse.bigquery.counts import rows_by_day
from tabflow_assets.warehouse.bigquery.direct_load import are_unchanged, direct_load, repeats_query
from tabflow_assets.warehouse.bigquery.failures import AccessDenied, Rejected, StrayRow, UnfitColumn
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ledger import Ledger
from tabflow_assets.warehouse.bigquery.measuring import measures_of, measuring_query
from tabflow_assets.warehouse.bigquery.queries import Queries, withheld
from tabflow_assets.warehouse.bigquery.results import dicts_of
from tabflow_assets.warehouse.bigquery.spool import Spool
from tabflow_assets.warehouse.bigquery.staging import Staging, temporary_table
from tabflow_assets.warehouse.bigquery.statements import UserSql
from tabflow_assets.warehouse.interface import Parameters, Rows, Stage, stray_row

SPOOLED_BYTES_PER_LOAD = 512 * 1024**2


class _MayRepeat(Exception):
    """Files that were loaded directly may repeat each other's rows."""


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
        self._counts: dict[DayKey, int | None] = {}
        self._loading = threading.Lock()
        self._lost_rows: TabflowError | None = None
        self._unrunnable: DataError | None = None
        self._result: Schema = ()

    @contextmanager
    def opened(self) -> Iterator["BigQueryStage"]:
        with ExitStack() as stack:
            staged = temporary_table(self._connection, self._table, relaxed(self._table.schema))
            place = stack.enter_context(staged)
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="tabflow-")))
            self._staging = Staging(self._connection, self._jobs, self._table, place)
            self._spool = Spool(folder, self._table.schema)
            yield self

    def add_rows(self, record: BuildRecord, batches: Iterable[pa.RecordBatch]) -> None:
        day, rows = self._spool.write(batches)
        if rows and any(
            c.type is ColumnType.GEOGRAPHY for _, c in walk_columns(self._table.schema)
        ):
            # Only BigQuery can tell a valid shape, and a bad day must fail alone.
            self._load([day])
        elif rows and self._spool.keep(day) >= SPOOLED_BYTES_PER_LOAD:
            self._load_spooled()
        self._counts[record.day] = rows

    def add_files(self, days: Sequence[tuple[BuildRecord, Sequence[StoredFile]]]) -> set[DayKey]:
        in_parallel(lambda day: self._try_direct_load(*day), days)
        return {record.day for record, _ in days if record.day in self._counts}

    def _try_direct_load(self, record: BuildRecord, files: Sequence[StoredFile]) -> None:
        with suppress(Rejected, AccessDenied, FileChanged, _MayRepeat):
            if load := direct_load(self._table, files, self._storage):
                with self._staging.loading(load, record.day) as (loaded, rows):
                    if not are_unchanged(files, self._storage):
                        raise FileChanged(files[0].path)
                    if sql := repeats_query(self._table, files, loaded.sql):
                        (found,) = dicts_of(self._connection, self._jobs.query("compare", sql))
                        if found["suspect"]:
                            raise _MayRepeat
                self._counts[record.day] = rows

    def add_query(self, records: Sequence[BuildRecord]) -> None:
        if self._unrunnable:
            # Spares a job for each half of a range that is being split to no purpose.
            raise self._unrunnable
        partition, first, last = self._table.partition, records[0].day, records[-1].day
        days = DayRange(first, last) if first and last else None
        parameters = partition.parameters(days) if partition and days else {}
        query = self._inputs.of_table(
            self._table, self._table.days_to_open(records, by_events=True)
        )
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
            if isinstance(cause, InvalidCall):
                cause = self._unrunnable = DataError(str(cause))
            raise cause from None
        rows = job.num_dml_affected_rows if len(records) == 1 else None
        self._counts |= {record.day: rows for record in records}

    def _learn_result(self, query: UserSql, parameters: Parameters) -> bool:
        """Whether the query's own types have only now become known."""
        if self._result:
            return False
        with suppress(Rejected):
            self._result = self._jobs.result_columns(query.text(), parameters)
        return bool(self._result)

    def row_counts(self) -> dict[DayKey, int]:
        self._load_spooled()
        if None in self._counts.values():
            place = self._staging.place
            found = rows_by_day(self._connection, self._jobs, "count", self._table, place)
            self._counts = {day: found.get(day, 0) for day in self._counts}
        return {day: rows or 0 for day, rows in self._counts.items()}

    def measures(self, broken_when: str = "FALSE") -> dict[DayKey, Measures]:
        self._load_spooled()
        table, days = self._table, list(self._counts)
        if all(rows == 0 for rows in self._counts.values()):
            return measures_of(table, days, ())
        sql = measuring_query(table, self._staging.place.sql, days, broken_when, content=True)
        groups = dicts_of(self._connection, self._jobs.query("check", sql))
        self.rows_pass = not any(group["broken"] for group in groups)
        return measures_of(table, days, groups)

    def query(self, sql: str, parameters: Parameters | None = None) -> AbstractContextManager[Rows]:
        self._load_spooled()
        stand_ins = {self._table.name: (self._table, self._staging.place.sql)}
        return Queries(self._connection, self._project, self._jobs, stand_ins).run(sql, parameters)

    def publish(self, records: Sequence[BuildRecord]) -> None:
        if not records:
            return
        self._load_spooled()
        target = self._connection.place_of(self._table)

        def statements(batch: Sequence[BuildRecord]) -> str:
            return self._staging.replacing(target, [record.day for record in batch])

        try:
            self._ledger.commit(self._jobs, records, statements)
        except Rejected as error:
            raise self._refusal(f"{target} cannot be written", error) from None

    def facts(self) -> dict[str, str | int]:
        return self._jobs.facts()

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
