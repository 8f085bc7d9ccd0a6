"""Staged days, as files in a scratch folder."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tabflow_assets.model.arrow import arrow_schema
from tabflow_assets.model.days import DayKey, DayRange, day_label
from tabflow_assets.model.errors import DataError
from tabflow_assets.model.project import Project
from tabflow_assets.model.records import BuildRecord, Measures
from tabflow_assets.model.table import SqlSource, Table
from tabflow_assets.sql.local.translate import LocalQuery
from tabflow_assets.sql.script import SqlError
from tabflow_assets.warehouse.interface import Parameters, Rows, Stage, stray_row
from tabflow_assets.warehouse.local.day_writer import write_day
from tabflow_assets.warehouse.local.measuring import Measurer
from tabflow_assets.warehouse.local.reader import Reader, open_reader
from tabflow_assets.warehouse.local.snapshot import OutOfMemory, quoted
from tabflow_assets.warehouse.local.store import TableStore, writing


class LocalStage(Stage):
    def __init__(
        self, project: Project, store: TableStore, table: Table, folder: Path, cleanup: ExitStack
    ) -> None:
        self._project = project
        self._store = store
        self._table = table
        self._schema = arrow_schema(table.schema)
        self._folder = folder
        self._cleanup = cleanup
        self._staged: dict[DayKey, BuildRecord] = {}
        self._with_nulls: set[str] = set()

    def add_rows(self, record: BuildRecord, batches: Iterable[pa.RecordBatch]) -> None:
        self._staged[record.day] = self._write(record, batches)

    def add_query(self, records: Sequence[BuildRecord]) -> None:
        try:
            try:
                written = self._run_query(records)
            except OutOfMemory:
                # Some operators cannot spill.
                self._reader.snapshot.allow_all_memory()
                written = self._run_query(records)
        except SqlError as error:
            place = error.file or self._table.file(".sql")
            raise DataError(f"{place}, line {error.line}: {error.message}") from None
        except DataError as error:
            raise DataError(f"{self._table.file('.sql')}: {error}") from None
        self._staged.update(written)

    def row_counts(self) -> dict[DayKey, int]:
        return {day: record.rows for day, record in self._staged.items()}

    def measures(self, broken_when: str = "FALSE") -> dict[DayKey, Measures]:
        return {day: Measures(r.rows, r.content, r.spans) for day, r in self._staged.items()}

    def may_hold_null(self, column: str) -> bool:
        return column in self._with_nulls

    @contextmanager
    def query(self, sql: str, parameters: Parameters | None = None) -> Iterator[Rows]:
        with open_reader(self._project, self._store) as reader:
            reader.snapshot.keep_small()
            reader.substitute(self._table, self._folder, list(map(day_label, self._staged)))
            yield reader.query(sql, parameters or {})

    def publish(self, records: Sequence[BuildRecord]) -> None:
        days = {r.day: (self._file(r.day), self._staged[r.day]) for r in records}
        with writing(self._table.name):
            self._store.publish(self._table.name, days)
            # The footer was written before the caller knew everything, such as rejected rows.
            for record in records:
                if record != self._staged[record.day]:
                    self._store.folder(self._table.name).amend(record)

    @cached_property
    def _reader(self) -> Reader:
        reader = self._cleanup.enter_context(open_reader(self._project, self._store))
        reader.snapshot.keep_small()
        return reader

    @cached_property
    def _query(self) -> LocalQuery:
        assert isinstance(self._table.source, SqlSource)
        return self._reader.translate(self._table.source.text, into=self._table)

    def _run_query(self, records: Sequence[BuildRecord]) -> dict[DayKey, BuildRecord]:
        first, last = records[0].day, records[-1].day
        # So that one more day costs no more after years of history.
        for name, read in self._table.days_to_open(records).items():
            self._reader.see_days(self._project.tables[name], read)
        partition, query = self._table.partition, self._query
        if partition is None or first is None or last is None:
            batches = self._reader.snapshot.stream(query.sql, {}, self._schema)
            return {None: self._write(records[0], batches)}

        days = DayRange(first, last)
        values = {name: partition.parameters(days)[name] for name in query.parameters}
        order = f" ORDER BY {quoted(partition.column)}" if len(days) > 1 else ""
        sql = f"SELECT * FROM (\n{query.sql}\n){order}"
        pieces = _split_by_day(self._reader.snapshot.stream(sql, values, self._schema), self._table)
        by_day, written = {record.day: record for record in records}, {}
        for day, run in groupby(pieces, key=itemgetter(0)):
            if day is None or day not in days:
                raise stray_row(self._table, str(day or "NULL"), days)
            written[day] = self._write(by_day[day], map(itemgetter(1), run))
        return {day: written.get(day) or self._write(by_day[day], ()) for day in days}

    def _write(self, record: BuildRecord, batches: Iterable[pa.RecordBatch]) -> BuildRecord:
        measurer = Measurer(self._table.schema, self._table.event_columns)
        with writing(self._table.name):
            return write_day(
                self._file(record.day),
                self._schema,
                map(measurer.add, map(self._note_nulls, batches)),
                lambda: record.with_rows(measurer.measures(), self.replaces.get(record.day)),
            )

    def _note_nulls(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = zip(self._schema.names, batch.columns, strict=True)
        self._with_nulls.update([name for name, values in columns if values.null_count])
        return batch

    def _file(self, day: DayKey) -> Path:
        return self._folder / f"{day_label(day)}.parquet"


def _split_by_day(
    batches: Iterable[pa.RecordBatch], table: Table
) -> Iterator[tuple[DayKey, pa.RecordBatch]]:
    """Cuts the batches wherever the day changes."""
    assert table.partition is not None
    for batch in batches:
        column = batch.column(table.partition.column)
        start = 0
        for end in pc.call_function("run_end_encode", [column]).run_ends.to_pylist():
            yield column[start].as_py(), batch.slice(start, end - start)
            start = end
