"""Staged days, as Parquet files in a scratch folder, measured as they are written."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import (
    BuildRecord,
    Measures,
)
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.sql.local.translate import LocalQuery
from tabflow_assets.sql.script import SqlError
from tabflow_assets.warehouse.interface import STORED_DAYS, Parameters, Rows, Stage, stray_row
from tabflow_assets.warehouse.local.folder import RECORD_KEY, TableFolder
from tabflow_assets.warehouse.local.integrity import BLANK_CHECKSUM, CHECKSUM_KEY, seal
from tabflow_assets.warehouse.local.measurer import Measurer
from tabflow_assets.warehouse.local.reader import (
    OutOfMemory,
    Reader,
    open_reader,
    quoted,
)
from tabflow_assets.warehouse.local.store import TableStore, writing
from tabflow_assets.warehouse.sieve import sifted

_GROUP_ROWS = 120_000
_GROUP_BYTES = 32 << 20


def write_day(
    file: Path,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    record_of_rows: Callable[[], BuildRecord],
) -> BuildRecord:
    """Returns the record as the footer holds it, with the rows counted."""
    try:
        with file.open("w+b") as sink:
            with _writer(sink, schema) as writer:
                rows = _write_groups(writer, schema, batches)
                record = replace(record_of_rows(), rows=rows)
                writer.add_key_value_metadata(
                    {
                        RECORD_KEY.decode(): record.to_json(),
                        CHECKSUM_KEY.decode(): BLANK_CHECKSUM.decode(),
                    }
                )
            seal(sink)
            sink.flush()
            # Or a power cut could leave the new name on an empty file.
            os.fsync(sink.fileno())
    except BaseException:
        file.unlink(missing_ok=True)
        raise
    return record


def _writer(sink: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    """Half the cost of the defaults: texts get a small dictionary, and the rest min and max."""
    texts = [field.name for field in schema if field.type == pa.string()]
    return pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=texts,  # type: ignore[arg-type]
        dictionary_pagesize_limit=64 << 10,
        write_statistics=[name for name in schema.names if name not in texts],
    )


def _write_groups(
    writer: pq.ParquetWriter, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> int:
    """Returns the number of rows. Each group is written on a thread while the next is decoded."""
    rows, under_way = 0, None
    with ThreadPoolExecutor(1) as thread:
        for group in _row_groups(batches):
            if under_way:
                under_way.result()
            under_way = thread.submit(writer.write_table, pa.Table.from_batches(group, schema))
            rows += sum(batch.num_rows for batch in group)
        if under_way:
            under_way.result()
    return rows


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
    group: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        group.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if rows:
        yield group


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
        self._staged: dict[PartitionKey, BuildRecord] = {}
        self._with_nulls: set[str] = set()
        self._key = table.settings.checks.unique
        self._key_may_repeat = False
        self._own_days_seen: set[PartitionKey] = set()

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

    def row_counts(self) -> dict[PartitionKey, int]:
        return {day: record.rows for day, record in self._staged.items()}

    def measures(self, broken_when: str = "FALSE") -> dict[PartitionKey, Measures]:
        return {day: Measures(r.rows, r.content, r.spans) for day, r in self._staged.items()}

    def may_hold_null(self, column: str) -> bool:
        return column in self._with_nulls

    def may_repeat(self, key: Sequence[str]) -> bool:
        return self._key_may_repeat or tuple(key) != self._key

    @contextmanager
    def query(self, sql: str, parameters: Parameters | None = None) -> Iterator[Rows]:
        with open_reader(self._project, self._store) as reader:
            reader.snapshot.keep_small()
            reader.substitute(self._table, self._folder, list(map(str, self._staged)))
            if STORED_DAYS in sql:
                self._see_stored(reader)
            yield reader.query(sql, parameters or {})

    def publish(self, records: Sequence[BuildRecord]) -> None:
        days = {r.day: (self._file(r.day), self._staged[r.day]) for r in records}
        with writing(self._table.name):
            self._store.publish(self._table.name, days)
            # The footer was written before the caller knew everything, such as rejected rows.
            for record in records:
                if record != self._staged[record.day]:
                    self._store.folder(self._table.name).update_record(record)

    @cached_property
    def _reader(self) -> Reader:
        reader = self._cleanup.enter_context(open_reader(self._project, self._store))
        reader.snapshot.keep_small()
        return reader

    @cached_property
    def _query(self) -> LocalQuery:
        assert isinstance(self._table.source, SqlSource)
        return self._reader.translate(self._table.source.text, into=self._table)

    def _run_query(self, records: Sequence[BuildRecord]) -> dict[PartitionKey, BuildRecord]:
        first, last = records[0].day, records[-1].day
        # So that one more day costs no more after years of history.
        for name, read in self._table.days_to_open(records).items():
            self._reader.see_days(self._project.tables[name], read)
        if self._table.is_cumulative and (own := records[0].inputs.get(self._table.name)):
            self._see_own_days(set(own.days or ()) - self._own_days_seen)
        partition, query = self._table.partitioning, self._query
        if not partition:
            batches = self._reader.snapshot.stream(query.sql, {}, self._schema)
            return {WHOLE: self._write(records[0], batches)}

        days = KeyRange(first, last)
        values = {name: partition.parameters(days)[name] for name in query.parameters}
        order = f" ORDER BY {quoted(partition.column)}" if len(days) > 1 else ""
        sql = f"SELECT * FROM (\n{query.sql}\n){order}"
        pieces = _split_by_day(self._reader.snapshot.stream(sql, values, self._schema), self._table)
        by_day, written = {record.day: record for record in records}, {}
        for day, run in groupby(pieces, key=itemgetter(0)):
            if day is WHOLE or day not in days:
                raise stray_row(self._table, str(day or "NULL"), days)
            written[day] = self._write(by_day[day], map(itemgetter(1), run))
        return {day: written.get(day) or self._write(by_day[day], ()) for day in days}

    def _see_stored(self, reader: Reader) -> None:
        reader.see_stored(self._table, STORED_DAYS)

    def _see_own_days(self, days: set[PartitionKey]) -> None:
        """Days are staged in order, so one that is read as stored is never staged later."""
        self._reader.see_own_days(self._table, self._as_stored(days - self._staged.keys()))
        staged = [day.label for day in days & self._staged.keys()]
        self._reader.snapshot.link(self._table.name, self._folder, staged)
        self._own_days_seen |= days

    def _as_stored(self, days: set[PartitionKey]) -> set[PartitionKey]:
        return days

    def _write(self, record: BuildRecord, batches: Iterable[pa.RecordBatch]) -> BuildRecord:
        measurer = Measurer(self._table.schema, self._table.event_columns, self._key)
        with writing(self._table.name):
            written = write_day(
                self._file(record.day),
                self._schema,
                map(measurer.add, map(self._note_nulls, sifted(self.erased, batches))),
                lambda: record.with_rows(measurer.measures(), self.replaces.get(record.day)),
            )
        if measurer.key_may_repeat():
            self._key_may_repeat = True
        return written

    def _note_nulls(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = zip(self._schema.names, batch.columns, strict=True)
        self._with_nulls.update([name for name, values in columns if values.null_count])
        return batch

    def _file(self, day: PartitionKey) -> Path:
        return self._folder / f"{day.label}.parquet"


def _split_by_day(
    batches: Iterable[pa.RecordBatch], table: Table
) -> Iterator[tuple[PartitionKey, pa.RecordBatch]]:
    """Cuts the batches wherever the partition changes."""
    assert table.partitioning
    for batch in batches:
        column = batch.column(table.partitioning.column).cast(pa.date32())
        start = 0
        for end in pc.call_function("run_end_encode", [column]).run_ends.to_pylist():
            yield table.partitioning.key_of(column[start].as_py()), batch.slice(start, end - start)
            start = end


class ReplacementStage(LocalStage):
    def __init__(
        self,
        project: Project,
        store: TableStore,
        table: Table,
        folder: Path,
        cleanup: ExitStack,
        target: TableFolder,
    ) -> None:
        super().__init__(project, store, table, folder, cleanup)
        self._target = target
        if table.is_cumulative:
            self._reader.substitute(table, folder, [])

    def _see_stored(self, reader: Reader) -> None:
        reader.substitute(replace(self._table, name=STORED_DAYS), self._folder, [])

    def _as_stored(self, days: set[PartitionKey]) -> set[PartitionKey]:
        """None, since all that is stored is being replaced."""
        return set()

    def publish(self, records: Sequence[BuildRecord]) -> None:
        for record in records:
            self._target.replace_day(record.day, self._file(record.day))
            if record != self._staged[record.day]:
                self._target.update_record(record)
