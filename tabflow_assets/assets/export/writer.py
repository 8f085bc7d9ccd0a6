"""Brings one export's days up to date: new files, then the manifest, then the old files go."""

import base64
import hashlib
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tabflow_assets.assets.export.rules import (
    ExportPlan,
    ExportTask,
    restatement_digests,
    superseded_files,
)
from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError, TabflowError, TransientError
from tabflow_assets.core.export import Export
from tabflow_assets.core.manifest import MANIFEST_FORMAT, ExportedDay, Manifest, ManifestFile
from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey, consecutive_batches
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.schema import ColumnType, schema_to_json
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import Step
from tabflow_assets.engine.results import PartitionResult
from tabflow_assets.engine.session import Session
from tabflow_assets.sql.expressions import day_of_row, on_days
from tabflow_assets.sql.quoting import quote_name

_UNORDERED = (ColumnType.RECORD, ColumnType.JSON, ColumnType.GEOGRAPHY)
_BLOCK_BYTES = 1024**2
_DAYS_PER_QUERY = 128


def day_files(
    session: Session, export: Export, days: Sequence[PartitionKey], scratch: Path
) -> Iterator[tuple[PartitionKey, ManifestFile]]:
    """One query serves these consecutive days. Each day overwrites the file `scratch`."""
    table, schema = session.project.tables[export.settings.table], arrow_schema(export.schema)
    first, last = days[0], days[-1]
    span = KeyRange(first, last) if first and last else None
    empty = dict.fromkeys(days)
    with session.warehouse.query(export_query(export, table, span)) as rows:
        for day, pieces in groupby(_by_day(rows.batches, schema), key=itemgetter(0)):
            del empty[day]
            yield day, _write(scratch, schema, map(itemgetter(1), pieces))
    for day in empty:
        yield day, _write(scratch, schema, ())


def same_rows(file: Path, delivered: BinaryIO) -> bool:
    """Whether two Parquet files have the same rows, in any order, in the columns that both have."""
    ours, theirs = pq.read_table(file), pq.read_table(pa.BufferReader(delivered.read()))
    shared = [name for name in ours.column_names if name in theirs.column_names]
    ours, theirs = ours.select(shared), theirs.select(shared)
    # A migration may have given the same figures another type. If they do not fit, they differ.
    with suppress(pa.ArrowException, ValueError):
        ours = ours.cast(theirs.schema)
    # By their text, since a NaN is not equal to itself and a list cannot be counted.
    counts = [Counter(map(repr, table.to_pylist())) for table in (ours, theirs)]
    return len(ours) == len(theirs) and counts[0] == counts[1]


def export_query(export: Export, table: Table, days: KeyRange | None) -> str:
    """The warehouse does the filtering, so what is withheld is never even fetched."""
    day, conditions = day_of_row(table), [on_days(table, days or [WHOLE])]
    if group := export.settings.min_group:
        conditions.append(f"t.{quote_name(group.column)} >= {group.at_least}")
    values = [day, *(f"t.{quote_name(column.name)}" for column in export.schema)]
    # Sorted, so that equal rows give equal bytes, and their order tells nothing of other columns.
    sortable = [True, *(not c.repeated and c.type not in _UNORDERED for c in export.schema)]
    return (
        f"SELECT {', '.join(f'{value} AS _{n}' for n, value in enumerate(values))} "
        f"FROM {table.name} AS t WHERE {' AND '.join(conditions)} "
        f"ORDER BY {', '.join(f'_{n}' for n, can in enumerate(sortable) if can)}"
    )


def _by_day(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema
) -> Iterator[tuple[PartitionKey, pa.RecordBatch]]:
    for batch in batches:
        days, *columns = batch.columns
        rows = pa.RecordBatch.from_arrays(columns, names=schema.names).cast(schema)
        for day in pc.unique(days):
            yield (
                PartitionKey.of(day.as_py()),
                rows.filter(pc.equal(days, day)) if day.is_valid else rows,
            )


def _write(file: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> ManifestFile:
    rows = 0
    with pq.ParquetWriter(file, schema, compression="snappy") as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += batch.num_rows
    sha256, md5 = hashlib.sha256(), hashlib.md5(usedforsecurity=False)
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            sha256.update(block)
            md5.update(block)
    return ManifestFile(
        name=f"part-{uuid.uuid4().hex}.parquet",
        size=file.stat().st_size,
        rows=rows,
        sha256=sha256.hexdigest(),
        md5=base64.b64encode(md5.digest()).decode(),
    )


class _FiguresDiffer(DataError):
    """Trying again changes nothing until the day is restated."""


class ExportWriter:
    """Puts new files, then the manifest, and then removes the old files."""

    def __init__(self, step: Step, export: Export) -> None:
        self._step, self._session, self._export = step, step.session, export
        self._table = step.session.project.tables[export.settings.table]

    def write(self, plans: Sequence[ExportPlan]) -> Iterator[PartitionResult]:
        """Never raises for a bad day, so that the others still leave."""
        to_send = {}
        for plan in plans:
            assert plan.found is not None
            if plan.task is ExportTask.REFUSE:
                yield _failed(plan.key, TransientError(plan.reason))
            elif plan.task is ExportTask.CLEAN_UP:
                try:
                    self._clean_up(plan.key, plan.found)
                except TabflowError as error:
                    yield _failed(plan.key, error)
            else:
                to_send[plan.key] = plan
        for days in consecutive_batches(to_send, _DAYS_PER_QUERY):
            left = {day: to_send[day] for day in days}
            try:
                yield from self._send(left)
            except OSError as error:
                cause = TransientError(f"A temporary file cannot be written: {error}.")
                yield from (_failed(day, cause) for day in left)
            except TabflowError as error:
                yield from (_failed(day, error) for day in left)

    def _send(self, left: dict[PartitionKey, ExportPlan]) -> Iterator[PartitionResult]:
        """Removes each day from `left` as it is dealt with."""
        with TemporaryDirectory(prefix="tabflow-") as folder:
            scratch, latest = Path(folder, "outgoing"), None
            for day, file in day_files(self._session, self._export, list(left), scratch):
                # Once the query has begun, so that the rows are those of the build that was judged.
                latest = latest or self._session.catalog.records(self._table.name)
                plan = left[day]
                assert plan.record is not None
                assert plan.found is not None
                try:
                    if day not in latest or latest[day].version != plan.record.version:
                        self._step.result.waiting[day] = (
                            f"{self._table.name} has just published it again"
                        )
                    elif plan.task is ExportTask.COMPARE and self._is_delivered(
                        day, plan.found, file, scratch
                    ):
                        assert plan.found.manifest is not None
                        self._put_manifest(
                            plan.record, plan.found, plan.found.manifest.files[0], scratch
                        )
                    else:
                        yield self._hand_over(plan.record, plan.found, file, scratch)
                except TabflowError as error:
                    yield _failed(day, error)
                del left[day]

    def _is_delivered(
        self, day: PartitionKey, found: ExportedDay, file: ManifestFile, scratch: Path
    ) -> bool:
        """Whether a frozen day's delivered file can stay. Raises if its figures would change."""
        assert found.manifest is not None
        delivered, name = found.manifest.files[0], self._table.name
        same = delivered.sha256 == file.sha256
        if not (same or found.damage):
            with self._session.storage.open(found.files[delivered.name]) as stream:
                same = same_rows(scratch, stream)
        if not same:
            raise _FiguresDiffer(
                f"{name} is frozen on this day, and its rows are not those that were delivered to "
                f"{found.folder}/, as happens when a lost table is built again. The delivered "
                f"files were kept. Check the day's inputs, then run `tabflow restate {name} "
                f"--from {day} --to {day} --reason TEXT` to deliver its rows."
            )
        is_forced = self._step.request.forces(self._export.name, day)
        return not (
            is_forced or found.damage or found.manifest.definition != self._export.fingerprint
        )

    def _hand_over(
        self, record: BuildRecord, found: ExportedDay, file: ManifestFile, scratch: Path
    ) -> PartitionResult:
        root = self._session.storage.root_of(found.folder)
        root.put(scratch, f"{found.folder}/{file.name}")
        self._put_manifest(record, found, file, scratch)
        metadata = {
            "rows": file.rows,
            # Only the owner is told.
            "rows withheld": max(0, record.rows - file.rows),
            "manifest": root.locate(found.manifest_path),
        }
        return PartitionResult(record.day, file.rows, metadata)

    def _put_manifest(
        self, record: BuildRecord, found: ExportedDay, file: ManifestFile, scratch: Path
    ) -> None:
        project, days, now = self._session.project, self._table.partitioning, self._session.now()
        previous = found.manifest
        manifest = Manifest(
            format=MANIFEST_FORMAT,
            project=project.name,
            environment=project.env_name,
            export=self._export.name,
            day=record.day.value_or_none,
            every=days.every,
            timezone=days.zone.key if days else None,
            exported_at=max(now, previous.exported_at + timedelta.resolution) if previous else now,
            source_version=record.version,
            definition=self._export.fingerprint,
            restatements=restatement_digests(record),
            schema=schema_to_json(self._export.schema),
            files=[file],
        )
        scratch.write_text(manifest.to_json(), encoding="utf-8")
        self._session.storage.root_of(found.folder).put(scratch, found.manifest_path)
        self._clean_up(record.day, replace(found, manifest=manifest))

    def _clean_up(self, day: PartitionKey, found: ExportedDay) -> None:
        for path in superseded_files(found):
            self._session.storage.root_of(path).delete(path)
        self._session.failures.clear(self._export.name, [day])


def _failed(day: PartitionKey, error: TabflowError) -> PartitionResult:
    """Mostly worth another try: the rows have passed their checks, so the cause is outside."""
    is_lasting = isinstance(error, _FiguresDiffer)
    return PartitionResult(day, error=error if is_lasting else TransientError(str(error)))
