"""A day's files as batches in the table's schema: the entry to all decoding."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.schema import Column
from tabflow_assets.core.table import Table
from tabflow_assets.ingest.conform import Conformer
from tabflow_assets.ingest.copies import Copies, Place
from tabflow_assets.ingest.faults import Fault
from tabflow_assets.ingest.formats.csv_file import read_csv
from tabflow_assets.ingest.formats.json_file import read_json
from tabflow_assets.ingest.formats.line_files import read_lines, read_ltsv
from tabflow_assets.ingest.formats.source import LeftOut, OpenFile, Reading, SourceFile
from tabflow_assets.ingest.formats.unpack import open_sources
from tabflow_assets.ingest.names import Names
from tabflow_assets.ingest.overlap import Overlap, Overlaps
from tabflow_assets.ingest.rows import RawRows, RowOrigin
from tabflow_assets.ingest.values.arrays import pc

_LONGEST_KEPT_TEXT = 10_000


@dataclass(frozen=True)
class RejectedRow:
    file: str
    line: int
    reason: str
    """Never holds a personal value."""
    text: str
    """The row as it came, personal values included."""


class Lack(NamedTuple):
    """A declared column that a CSV, workbook or Parquet file does not have."""

    column: Column
    source: str
    file: StoredFile


class Delivery:
    """What it has found is complete once `batches()` has been read to its end."""

    def __init__(
        self,
        table: Table,
        day: PartitionKey,
        files: Sequence[StoredFile],
        open_file: OpenFile,
    ) -> None:
        assert table.settings.load is not None
        self._table = table
        self._load = table.settings.load
        self._day = day
        self._files = files
        self._open_sources = partial(
            open_sources, open_file=open_file, declared_format=self._load.format
        )
        excused = {name.lower() for name in (*self._load.may_lack, table.day_column or "")}
        self._expected = [column for column in table.schema if column.name.lower() not in excused]
        self._reset()

    def _reset(self) -> None:
        self._copies, self._overlaps = Copies(self._open_sources), Overlaps()
        self._current = ""
        self._warned: dict[str, str] = {}
        self._first_rejection: DataError | None = None
        self.rejected: list[RejectedRow] = []
        self.sources = 0
        """How many files there were, counting each member of an archive."""
        self.columns: set[str] = set()
        """In lower case, the declared columns that any file with rows had."""
        self._lacks: dict[tuple[str, str], Lack] = {}
        self.left_out = LeftOut()
        self.has_copies = False
        self.copied_files: dict[str, str] = {}
        """The digest of each file that is another one packed differently, and that other's."""

    @property
    def warnings(self) -> list[str]:
        """Each once, with the first file that it was true of."""
        return [f"{file}: {message}" for message, file in self._warned.items()]

    @property
    def lacks(self) -> list[Lack]:
        """Leaves out the partition column and those in `may_lack`."""
        return list(self._lacks.values())

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        """From the start. Raises DataError at the first fault that the table does not allow."""
        self._reset()
        names = Names(self._table, self._load, self._warn)
        reading = Reading(self._table, self._load, names, self._warn, self.left_out)
        conformer = Conformer(self._table, self._day, names, self._warn)
        has_rows = False
        for file in self._files:
            for batch in self._file_batches(file, reading, conformer):
                has_rows = True
                yield batch
        if self._first_rejection is not None and not has_rows:
            raise DataError(f"{self._first_rejection}\n  Every row was bad, so none is set aside.")
        if overlap := self._overlaps.find():
            raise self._repeated(overlap)

    def _file_batches(
        self, file: StoredFile, reading: Reading, conformer: Conformer
    ) -> Iterator[pa.RecordBatch]:
        try:
            with self._open_sources(file) as found:
                for position, source in enumerate(found):
                    self._current, self.sources = source.name, self.sources + 1
                    is_alone = len(self._files) == 1 and not source.has_siblings
                    batches = self._source_batches(file, source, reading, conformer)
                    if is_alone or self._load.counts_copies:
                        yield from batches
                    elif not self._is_copy(file, position, source):
                        self._overlaps.begin(source.name)
                        for batch in batches:
                            self._overlaps.add(batch)
                            yield batch
        except Fault as fault:
            raise fault.as_error(file.path) from None

    def _is_copy(self, file: StoredFile, position: int, source: SourceFile) -> bool:
        place = Place(file, position, source.name, not source.has_siblings)
        original = self._copies.original_of(source, place)
        if original is None:
            return False
        self.has_copies = True
        if place.is_whole_file and original.is_whole_file:
            self.copied_files[file.digest] = original.file.digest
        self._warn(
            f"it has the same content as {original.name}, so they count once. "
            "To count both, set load.duplicates to keep."
        )
        return True

    def _repeated(self, overlap: Overlap) -> DataError:
        extract = self._table.settings.extract
        keep = "extract.files.keep" if extract and extract.files else "load.keep"
        fault = Fault(
            "These files mostly repeat each other's rows, which would count twice.",
            "If one corrects the other, remove the old one and run with --accept-loss, or set "
            f"{keep} to latest in {self._table.file('.yaml')}. If all their rows count, set "
            "load.duplicates to keep.",
        )
        return fault.as_error(f"{overlap.first} and {overlap.second}")

    def _note_columns(self, file: StoredFile, source: SourceFile, raw: RawRows) -> None:
        self.columns.update(name.lower() for name in raw.columns)
        for column in self._expected:
            if column.name not in raw.columns:
                self._lacks.setdefault((file.path, column.name), Lack(column, source.name, file))

    def _note_keys(self, batch: pa.RecordBatch) -> None:
        """In JSON each row chooses its own keys, so a column is had if any row fills it."""
        for column, values in zip(self._table.schema, batch.columns, strict=True):
            if column.name.lower() not in self.columns:
                filled = pc.list_flatten(values) if column.repeated else values
                if filled.null_count < len(filled):
                    self.columns.add(column.name.lower())

    def _source_batches(
        self, file: StoredFile, source: SourceFile, reading: Reading, conformer: Conformer
    ) -> Iterator[pa.RecordBatch]:
        try:
            for number, raw in enumerate(_read(source, reading)):
                batch, faults = conformer.conform(raw)
                if source.format in ("json", "ltsv"):
                    self._note_keys(batch)
                elif not number:
                    self._note_columns(file, source, raw)
                for index, fault in faults:
                    self._reject(fault, raw.origin(index), source)
                if len(batch):
                    yield batch
        except Fault as fault:
            raise fault.as_error(source.name, source.unit) from None

    def _reject(self, fault: Fault, origin: RowOrigin, source: SourceFile) -> None:
        fault.line, fault.record = origin.line, origin.record
        allowed = self._load.max_rejected_rows
        if not fault.rejectable or not allowed:
            raise fault
        if len(self.rejected) == allowed:
            first = self.rejected[0]
            note = (
                f"That makes more bad rows than the {allowed} that load.max_rejected_rows allows. "
                f"The first was {first.file}, line {first.line}, {first.reason}"
            )
            raise fault.as_error(source.name, source.unit, note)
        self._first_rejection = self._first_rejection or fault.as_error(source.name, source.unit)
        text = origin.text[:_LONGEST_KEPT_TEXT]
        self.rejected.append(RejectedRow(source.name, origin.line, fault.reason, text))

    def _warn(self, message: str) -> None:
        self._warned.setdefault(message, self._current)


def _read(source: SourceFile, reading: Reading) -> Iterator[RawRows]:
    # These three are imported on demand, since their libraries are slow to load.
    if source.format == "parquet":
        from tabflow_assets.ingest.formats.parquet_file import read_parquet as read
    elif source.format == "avro":
        from tabflow_assets.ingest.formats.avro_file import read_avro as read
    elif source.format == "xlsx":
        from tabflow_assets.ingest.formats.workbook import read_workbook as read
    else:
        texts = {"csv": read_csv, "json": read_json, "ltsv": read_ltsv, "lines": read_lines}
        return texts[source.format](source, reading)
    return read(source, reading)
