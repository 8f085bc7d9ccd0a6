"""Brings one export's days up to date: new files, then the manifest, then the old files go."""

import base64
import hashlib
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tabflow_assets.assets.export.rules import Step, restatement_digests, superseded_files
from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import Outage, TabflowError
from tabflow_assets.core.export import Export
from tabflow_assets.core.manifest import MANIFEST_FORMAT, ExportedDay, Manifest, ManifestFile
from tabflow_assets.core.partitions import DayKey, DayRange, consecutive_batches
from tabflow_assets.core.records import Failure, Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.schema import ColumnType, schema_to_json
from tabflow_assets.core.status import Caveats
from tabflow_assets.core.table import Table
from tabflow_assets.operations.handoff.export_survey import ExportPlan, plan_export
from tabflow_assets.operations.outcome import Outcome
from tabflow_assets.operations.session import Session
from tabflow_assets.sql.expressions import day_of_row, on_days
from tabflow_assets.sql.quoting import quote_name

_UNORDERED = (ColumnType.RECORD, ColumnType.JSON, ColumnType.GEOGRAPHY)
_BLOCK_BYTES = 1024**2
_DAYS_PER_QUERY = 128


def day_files(
    session: Session, export: Export, days: Sequence[DayKey], scratch: Path
) -> Iterator[tuple[DayKey, ManifestFile]]:
    """One query serves these consecutive days. Each day overwrites the file `scratch`."""
    table, schema = session.project.tables[export.settings.table], arrow_schema(export.schema)
    first, last = days[0], days[-1]
    span = DayRange(first, last) if first and last else None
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
    # By their text, since a NaN is not equal to itself and a list cannot be counted.
    counts = [Counter(map(repr, table.select(shared).to_pylist())) for table in (ours, theirs)]
    return len(ours) == len(theirs) and counts[0] == counts[1]


def export_query(export: Export, table: Table, days: DayRange | None) -> str:
    """The warehouse does the filtering, so what is withheld is never even fetched."""
    day, conditions = day_of_row(table), [on_days(table, days or [None])]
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
) -> Iterator[tuple[DayKey, pa.RecordBatch]]:
    for batch in batches:
        days, *columns = batch.columns
        rows = pa.RecordBatch.from_arrays(columns, names=schema.names).cast(schema)
        for day in pc.unique(days):
            yield day.as_py(), rows.filter(pc.equal(days, day)) if day.is_valid else rows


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


class _FiguresDiffer(TabflowError):
    """Trying again changes nothing until the day is restated."""


@dataclass
class ExportOutcome(Outcome):
    manifests: dict[DayKey, str] = field(default_factory=dict)
    withheld: dict[DayKey, int] = field(default_factory=dict)
    """The rows that `min_group` kept back. Only the owner is told."""


class ExportRun:
    def __init__(
        self, session: Session, export: Export, request: Request, run_id: str, caveats: Caveats
    ) -> None:
        self._session = session
        self._export = export
        self._request = request
        self._run_id = run_id
        self._caveats = caveats
        self._table = session.project.tables[export.settings.table]
        self._outcome = ExportOutcome(export.name)
        self._plan = ExportPlan(self._outcome)
        self._records: Records = {}
        self._finished: set[DayKey] = set()

    def run(self, days: Sequence[DayKey]) -> ExportOutcome:
        """Never raises for a bad day, so that the others still leave."""
        try:
            with self._session.state.lock(f"export:{self._export.name}"):
                self._replan(days)
                self._carry_out()
        except TabflowError as error:
            self._outcome.error = str(error)
        return self._outcome

    def _replan(self, days: Sequence[DayKey]) -> None:
        session, export = self._session, self._export
        self._records = session.warehouse.records([self._table])[self._table.name]
        failures = session.failures.of(export.name)
        self._plan = plan_export(
            session, export, days, self._request, self._records, failures, self._caveats
        )
        self._outcome = ExportOutcome(**vars(self._plan.outcome))

    def _carry_out(self) -> None:
        for day in self._days_to(Step.REFUSE):
            self._fail([day], Outage(self._plan.verdicts[day].reason))
        for day in self._days_to(Step.TIDY):
            try:
                self._finish(day, self._plan.folders[day])
            except TabflowError as error:
                self._fail([day], error)
        for days in consecutive_batches(self._days_to(Step.SEND, Step.COMPARE), _DAYS_PER_QUERY):
            try:
                self._send(days)
            except OSError as error:
                self._fail(days, Outage(f"A temporary file cannot be written: {error}."))
            except TabflowError as error:
                self._fail(days, error)

    def _days_to(self, *steps: Step) -> list[DayKey]:
        return [day for day, verdict in self._plan.verdicts.items() if verdict.step in steps]

    def _send(self, days: Sequence[DayKey]) -> None:
        with TemporaryDirectory(prefix="tabflow-") as folder:
            scratch = Path(folder, "outgoing")
            latest: Records = {}
            for day, file in day_files(self._session, self._export, days, scratch):
                # Once the query has begun, so that the rows are those of the build that was judged.
                latest = latest or self._session.warehouse.records([self._table])[self._table.name]
                if day not in latest or latest[day].version != self._records[day].version:
                    self._outcome.waiting[day] = f"{self._table.name} has just published it again"
                    continue
                try:
                    if self._plan.verdicts[day].step is Step.COMPARE:
                        self._hand_over_frozen(day, file, scratch)
                    else:
                        self._hand_over(day, file, scratch)
                except TabflowError as error:
                    self._fail([day], error)

    def _hand_over_frozen(self, day: DayKey, file: ManifestFile, scratch: Path) -> None:
        found, name = self._plan.folders[day], self._table.name
        assert found.manifest is not None
        delivered = found.manifest.files[0]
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
        is_forced = self._request.forces(self._export.name, day)
        if is_forced or found.damage or found.manifest.definition != self._export.fingerprint:
            self._hand_over(day, file, scratch)
        else:
            self._finish(day, self._put_manifest(day, delivered, scratch))

    def _hand_over(self, day: DayKey, file: ManifestFile, scratch: Path) -> None:
        found, outcome = self._plan.folders[day], self._outcome
        root = self._session.storage.root_of(found.folder)
        root.put(scratch, f"{found.folder}/{file.name}")
        found = self._put_manifest(day, file, scratch)
        outcome.written[day] = file.rows
        outcome.manifests[day] = root.locate(found.manifest_path)
        outcome.withheld[day] = max(0, self._records[day].rows - file.rows)
        self._finish(day, found)

    def _put_manifest(self, day: DayKey, file: ManifestFile, scratch: Path) -> ExportedDay:
        found = self._plan.folders[day]
        manifest = self._manifest(day, file, found.manifest)
        scratch.write_text(manifest.to_json(), encoding="utf-8")
        self._session.storage.root_of(found.folder).put(scratch, found.manifest_path)
        return replace(found, manifest=manifest)

    def _manifest(self, day: DayKey, file: ManifestFile, previous: Manifest | None) -> Manifest:
        project, partition, now = self._session.project, self._table.partition, self._session.now()
        return Manifest(
            format=MANIFEST_FORMAT,
            project=project.name,
            environment=project.env_name,
            export=self._export.name,
            day=day,
            timezone=partition.zone.key if partition else None,
            exported_at=max(now, previous.exported_at + timedelta.resolution) if previous else now,
            source_version=self._records[day].version,
            definition=self._export.fingerprint,
            restatements=restatement_digests(self._records[day]),
            schema=schema_to_json(self._export.schema),
            files=[file],
        )

    def _finish(self, day: DayKey, found: ExportedDay) -> None:
        for path in superseded_files(found):
            self._session.storage.root_of(path).delete(path)
        self._session.failures.clear(self._export.name, [day])
        self._finished.add(day)

    def _fail(self, days: Iterable[DayKey], error: TabflowError) -> None:
        """Mostly worth another try: the rows have passed their checks, so the cause is outside."""
        outage = not isinstance(error, _FiguresDiffer)
        now, verdicts = self._session.now(), self._plan.verdicts
        failures = {
            day: Failure(verdicts[day].attempt, str(error), now, outage, run_id=self._run_id)
            for day in days
            if day not in self._finished
        }
        self._outcome.failed.update(dict.fromkeys(failures, str(error)))
        self._session.failures.add(self._export.name, failures)
