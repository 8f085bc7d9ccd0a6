"""Stages a table's days from its files or its SQL."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.assets.table.checks import withheld_text
from tabflow_assets.assets.table.splitting import SplitDelivery, Splitter, without_theirs
from tabflow_assets.assets.table.staleness import TablePlan
from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.erasure import Mentions
from tabflow_assets.core.errors import DataError, TabflowError, UsageError, as_failure
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.manifest import WRONG_CHECKSUM, ListedFile
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import BuildRecord, Records, version_of
from tabflow_assets.core.schema import Column
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.engine.results import Notice, Reporter
from tabflow_assets.engine.session import Session
from tabflow_assets.ingest.delivery import Delivery, Lack
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.sql.expressions import on_days
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.storage.deliveries import DeliveryNotes, files_to_read, key_of
from tabflow_assets.storage.handoff import EXPORT_AGAIN
from tabflow_assets.storage.root import Storage
from tabflow_assets.warehouse.interface import Stage

# Each holds a block of rows in memory.
_MOST_THREADS = 4
_BLOCK_BYTES = 8 * 1024**2


@dataclass
class Staging:
    session: Session
    table: Table
    stage: Stage
    reporter: Reporter
    plans: dict[PartitionKey, TablePlan]
    records: dict[PartitionKey, BuildRecord]
    errors: dict[PartitionKey, TabflowError] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    rejected: dict[PartitionKey, list[dict[str, object]]] = field(default_factory=dict)
    decoded: bool = True
    """Whether every row went through our readers, which enforce the schema."""
    postponed: set[PartitionKey] = field(default_factory=set)
    """The days that are neither published nor failed, and must be planned again."""

    def __post_init__(self) -> None:
        self.splitter = (
            Splitter(self.session, self.table) if self.table.has_many_day_files else None
        )

    def advance(self, days: int = 1) -> None:
        self.reporter.advanced(self.table.name, days)


def stage_sql(staging: Staging, source: SqlSource) -> None:
    staging.decoded = False
    if source.own_reads:
        _stage_in_order(staging)
    else:
        for days in source.batches(list(staging.records)):
            _stage_range(staging, days)
    failed = [day for day, error in staging.errors.items() if isinstance(error, DataError)]
    if failed and (withheld := withheld_failure(staging.session, staging.table)):
        staging.errors.update(dict.fromkeys(failed, withheld))


def withheld_failure(session: Session, table: Table) -> DataError | None:
    """What to say in place of its query's failure on the rows. None if that may be shown."""
    assert isinstance(table.source, SqlSource)
    project = session.personal_values().for_messages(table.inputs)
    said = withheld_text(project, table.source.text, table.source.functions.values())
    return DataError(f"{table.file('.sql')}: {said}") if said else None


def _stage_in_order(staging: Staging) -> None:
    """Each day of a cumulative table reads those staged before it, so a failure holds the rest."""
    name, stage = staging.table.name, staging.stage
    own = dict(staging.session.catalog.records(name))
    for day, record in sorted(staging.records.items()):
        plan, planned = staging.plans[day], record.inputs[name]
        seen = planned._replace(digest=version_of(own, planned.days))
        if staging.errors or (plan.only_follows and seen == planned):
            staging.postponed.add(day)
            continue
        record = staging.records[day] = replace(record, inputs={**record.inputs, name: seen})
        plan.now_reads(staging.table, record.inputs)
        _stage_range(staging, [day])
        if day in stage.replaces and day not in staging.errors:
            record = record.with_rows(stage.measures()[day], stage.replaces[day])
        own[day] = record


def _stage_range(staging: Staging, days: list[PartitionKey]) -> None:
    try:
        staging.stage.add_query([staging.records[day] for day in days])
    except TabflowError as error:
        if isinstance(error, DataError) and len(days) > 1:
            # Halving finds one bad day in a few queries, and lets the others publish.
            _stage_range(staging, days[: len(days) // 2])
            _stage_range(staging, days[len(days) // 2 :])
            return
        staging.errors.update(dict.fromkeys(days, error))
    staging.advance(len(days))


def stage_files(staging: Staging) -> None:
    table = staging.table
    files = {day: files_to_read(table, v.inputs.files) for day, v in staging.plans.items()}
    whole_days = [] if staging.splitter else [(staging.records[day], files[day]) for day in files]
    direct = staging.stage.add_files(whole_days)
    staging.decoded = not direct
    # Once an allocation this large has been freed, glibc reuses the memory of smaller ones. Until
    # then it returns each block of text to the system, and page faults take a tenth of a load.
    np.empty(2 * _BLOCK_BYTES, np.uint8)
    pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
    try:
        found = pool.map(lambda day: _stage_day(staging, day, files[day], day in direct), files)
        lacks = dict(zip(files, found, strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    history = _ColumnHistory(staging)
    for day in sorted(lacks):
        try:
            history.refuse_vanished(day, lacks[day])
        except Exception as error:
            staging.errors[day] = as_failure(error)
    # The engine that builds the next table has an allocator of its own.
    pa.default_memory_pool().release_unused()


def _stage_day(
    staging: Staging, day: PartitionKey, files: list[StoredFile], direct: bool
) -> list[Lack]:
    """Returns the columns that its files lack. With `direct`, the engine has staged the rows."""
    session, notes = staging.session, dict[str, Any]()
    record = staging.records[day] = replace(staging.records[day], delivery=notes)
    mentions = Mentions.of(staging.stage.erased)
    delivery = Delivery(staging.table, day, files, session.storage.open)
    if staging.splitter:
        status = staging.plans[day].inputs
        pieces = DeliveryNotes.of(replace(record, delivery=status.delivery)).pieces
        delivery = SplitDelivery(staging.splitter, day, status.files, pieces)

    def batches() -> Iterator[pa.RecordBatch]:
        yield from delivery.batches()
        # In place, so that a stage that stores the record with the rows has it whole.
        notes.update(_notes(staging, day, delivery))

    try:
        if direct:
            delivery = _glance(staging, day, files)
            notes.update(_notes(staging, day, delivery))
            if not delivery.sources:
                del notes["columns"]
        else:
            verify_listed(session.storage, files)
            staging.stage.add_rows(record, batches())
            staging.warnings += [Notice(day, mentions.scrubbed(text)) for text in delivery.warnings]
            staging.rejected[day] = [
                {"day": day.value_or_none, **asdict(row)}
                for row in without_theirs(delivery.rejected, mentions)
            ]
    except Exception as error:
        failure = staging.errors[day] = as_failure(error)
        if (clean := mentions.scrubbed(str(failure))) != str(failure):
            staging.errors[day] = (DataError if isinstance(failure, DataError) else TabflowError)(
                clean
            )
    staging.advance()
    return [] if day in staging.errors else delivery.lacks


def _glance(staging: Staging, day: PartitionKey, files: Sequence[StoredFile]) -> Delivery:
    """Reads the first rows of directly loaded Parquet for its columns, which all files share."""
    record, load = staging.plans[day].record, staging.table.settings.load
    loaded = {file.digest for file in record.files} if record else set()
    file = next((file for file in files if file.digest not in loaded), files[0])
    is_parquet = (load and load.format == "parquet") or file.path.lower().endswith(".parquet")
    delivery = Delivery(staging.table, day, [file] * is_parquet, staging.session.storage.open)
    with closing(delivery.batches()) as batches:
        next(batches, None)
    return delivery


def _notes(staging: Staging, day: PartitionKey, delivery: Delivery) -> dict[str, Any]:
    load, plan = staging.table.settings.load, staging.plans[day]
    assert load is not None
    planned = DeliveryNotes.of(replace(staging.records[day], delivery=plan.inputs.delivery))
    columns = tuple(sorted(delivery.columns))
    if not columns:
        # With no rows there is nothing to learn, and what earlier files had still holds.
        columns = DeliveryNotes.of(plan.record).columns or ()
    has_several = len(plan.inputs.files) > 1 or delivery.sources > 1
    # Without copies, a day that loads under the default has the same rows with `keep`.
    depends = has_several if load.duplicates == "keep" else delivery.has_copies
    notes = replace(
        planned,
        columns=columns,
        duplicates=load.duplicates if depends else None,
        copies={key_of(copy): key_of(twin) for copy, twin in delivery.copied_files.items()},
        superseded=planned.superseded or (),
    )
    return notes.to_json()


class _ColumnHistory:
    """Which columns the table's files have had, by the stored days and those being staged."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._table = staging.table
        self._filled: dict[tuple[PartitionKey, str], bool] = {}

    def refuse_vanished(self, day: PartitionKey, lacks: Sequence[Lack]) -> None:
        """A column that stops coming would be NULL from then on, and every sum of it too low."""
        record = self._staging.plans[day].record
        loaded = {file.digest for file in record.files} if record else set()
        for lack in lacks:
            evidence = self._earlier_evidence(day, lack.column)
            if not evidence and lack.file.digest not in loaded and day in self._stored:
                evidence = self._evidence(day, lack.column, self._stored, "its last load")
            if evidence:
                raise self._refusal(lack, evidence)

    @cached_property
    def _stored(self) -> Records:
        return self._staging.session.catalog.records(self._table.name)

    @cached_property
    def _days(self) -> Records:
        """In order. A staged day stands in for the stored one."""
        staging = self._staging
        staged = {day: r for day, r in staging.records.items() if day not in staging.errors}
        days = {**self._stored, **staged}
        return {day: days[day] for day in sorted(days)}

    @cached_property
    def _first_had(self) -> dict[str, PartitionKey]:
        first: dict[str, PartitionKey] = {}
        for day, record in self._days.items():
            for name in DeliveryNotes.of(record).columns or ():
                first.setdefault(name, day)
        return first

    @cached_property
    def _unnoted(self) -> list[PartitionKey]:
        """Stored days whose files' columns are not known."""
        return [
            day
            for day, record in self._days.items()
            if day and record.rows and DeliveryNotes.of(record).columns is None
        ]

    def _earlier_evidence(self, day: PartitionKey, column: Column) -> str | None:
        if day is WHOLE:
            return None
        firsts = [first for name in self._names(column) if (first := self._first_had.get(name))]
        if firsts and min(firsts) < day:
            return f"the files of {min(firsts)} had it"
        last = next((known for known in reversed(self._unnoted) if known < day), None)
        return self._evidence(last, column, self._days, str(last)) if last else None

    def _evidence(
        self, day: PartitionKey, column: Column, records: Records, label: str
    ) -> str | None:
        columns = DeliveryNotes.of(records[day]).columns
        if columns is not None:
            had_it = not self._names(column).isdisjoint(columns)
            return f"the files of {label} had it" if had_it else None
        is_filled = records[day].rows and self._has_values(day, column)
        return f"the rows of {label} have values in it" if is_filled else None

    def _names(self, column: Column) -> set[str]:
        settings = self._table.settings.columns.get(column.name)
        earlier = settings.renamed_from if settings else None
        return {name.lower() for name in (column.name, earlier) if name}

    def _has_values(self, day: PartitionKey, column: Column) -> bool:
        key, name = (day, column.name), f"t.{quote_name(column.name)}"
        if key not in self._filled:
            self._filled[key] = False
            test = f"ARRAY_LENGTH({name}) > 0" if column.repeated else f"{name} IS NOT NULL"
            where = f"{on_days(self._table, [day])} AND {test}"
            sql = f"SELECT 1 AS found FROM {self._table.name} AS t WHERE {where} LIMIT 1"
            # During a migration, the stored table may not have the column as it is declared.
            with (
                suppress(DataError, UsageError),
                self._staging.session.warehouse.query(sql) as rows,
            ):
                self._filled[key] = bool(rows.as_dicts())
        return self._filled[key]

    def _refusal(self, lack: Lack, evidence: str) -> DataError:
        fault = Fault(
            f"The file lacks this column, although {evidence}.",
            "Deliver the file with it, or map its new header in load.columns. If it may be absent, "
            f"and then NULL, list it in load.may_lack in {self._table.file('.yaml')}.",
            column=lack.column.name,
        )
        return fault.as_error(lack.source)


def verify_listed(storage: Storage, files: Iterable[StoredFile]) -> None:
    """A file only ever opens as it was listed, so what is read later is what was verified."""
    for file in files:
        if isinstance(file, ListedFile):
            with storage.open(file) as stream:
                broken = _broken_promise(file, stream)
            if broken:
                raise DataError(f"{file.path} {broken}. {EXPORT_AGAIN}")


def _broken_promise(file: ListedFile, stream: BinaryIO) -> str | None:
    checksum = hashlib.sha256()
    while block := stream.read(_BLOCK_BYTES):
        checksum.update(block)
    if checksum.hexdigest() != file.promise.sha256:
        return WRONG_CHECKSUM
    try:
        parquet = pq.ParquetFile(stream)
    except (pa.ArrowException, OSError):
        return "is not a Parquet file"
    if not parquet.schema_arrow.equals(arrow_schema(file.schema)):
        return "does not have the columns that its manifest gives"
    if (rows := parquet.metadata.num_rows) != file.promise.rows:
        return f"has {rows} rows, where its manifest says {file.promise.rows}"
    return None
