"""Splits a file that holds many days into those days, so that it is decoded only once.

Planning needs the digest of each day's rows, which stays in the state store's cache. The rows wait
in `.tabflow/ENV/split/` for the build that follows, and are decoded again if they are not there.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from tabflow_assets.assets.table.erasure_list import kept_out
from tabflow_assets.assets.table.many_day_files import decoding_stamp, split_folder
from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.erasure import Erased, Mentions
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import Table
from tabflow_assets.engine.session import Session
from tabflow_assets.ingest.delivery import Delivery, Lack, RejectedRow
from tabflow_assets.ingest.overlap import Overlaps
from tabflow_assets.ingest.values.arrays import pc
from tabflow_assets.storage.deliveries import Piece
from tabflow_assets.storage.many_days import FileDays, file_key
from tabflow_assets.storage.pattern import PathPattern
from tabflow_assets.storage.scratch_folder import scratch_folder
from tabflow_assets.warehouse.local.measurer import Measurer
from tabflow_assets.warehouse.local.store import writing
from tabflow_assets.warehouse.sieve import sifted

_ROWS, _FINDINGS = "rows.arrow", "findings.json"
_MOST_BAD_ROWS = 10_000
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def without_theirs(rejected: Sequence[RejectedRow], mentions: Mentions) -> list[RejectedRow]:
    return [row for row in rejected if not mentions.in_row(row.text)]


def _sift(path: Path, erased: Erased) -> None:
    """Takes erased people out of a file of batches, each of which keeps its number."""
    with pa.OSFile(str(path), "rb") as source:
        reader, clean = pa.ipc.open_file(source), path.with_suffix(".sifted")
        with pa.ipc.new_file(str(clean), reader.schema, options=_COMPRESSED) as writer:
            for batch in sifted(erased, map(reader.get_batch, range(reader.num_record_batches))):
                writer.write_batch(batch)
    clean.replace(path)


class Splitter:
    """Splits the files of one table. Safe to share between threads."""

    def __init__(self, session: Session, table: Table) -> None:
        assert table.partitioning
        self.table, self._session, self._partitioning = table, session, table.partitioning
        self.open = session.storage.open
        self._guard = threading.Lock()
        self._findings: dict[str, dict[str, Any]] = {}

    def days_of(self, file: StoredFile) -> FileDays:
        """A bad file fails the days that it spans, as far as those can be made out."""
        try:
            contents = self.findings(file)["contents"]
        except DataError as error:
            fault = Mentions.of(self._erased).scrubbed(str(error))
            return FileDays(dict.fromkeys(self._days_despite_faults(file), ""), fault)
        return FileDays({PartitionKey.parse(day): content for day, content in contents.items()})

    def findings(self, file: StoredFile) -> dict[str, Any]:
        with self._guard, writing(self.table.name):
            if file.path not in self._findings:
                found = self._folder(file) / _FINDINGS
                if not found.exists():
                    self._split(file)
                self._findings[file.path] = json.loads(found.read_bytes())
            return self._findings[file.path]

    def batches(self, file: StoredFile, day: PartitionKey) -> Iterator[pa.RecordBatch]:
        numbers = self.findings(file)["batches"][day.label]
        with pa.OSFile(str(self._folder(file) / _ROWS), "rb") as source:
            yield from map(pa.ipc.open_file(source).get_batch, numbers)

    @cached_property
    def _erased(self) -> Erased:
        return kept_out(self._session, self.table)

    def _folder(self, file: StoredFile) -> Path:
        name = digest_of([file.path, file.digest, str(file.md5), decoding_stamp(self.table)])
        return split_folder(self._session, self.table.name) / name

    def _split(self, file: StoredFile) -> None:
        erased, mentions = self._erased, Mentions.of(self._erased)
        delivery = Delivery(self.table, WHOLE, [file], self.open)
        with scratch_folder(self._session.project.home / "scratch") as scratch:
            draft = scratch / "split"
            draft.mkdir()
            batches = self._write(delivery, draft / _ROWS)
            contents = self._digests(batches, draft / _ROWS)
            # After the digests, so that an erasure makes no day of the file seem changed.
            if erased:
                _sift(draft / _ROWS, erased)
            rejected = [asdict(row) for row in without_theirs(delivery.rejected, mentions)]
            # A row that cannot be read has no day, so it is kept with the file's last.
            own = [day for day in contents if self._partitioning.has(self._partition(day))]
            last = max(own, default=None)
            if last and delivery.rejected:
                contents[last] = digest_of([contents[last], *(r.text for r in delivery.rejected)])
            findings = {
                "batches": batches,
                "contents": contents,
                "columns": sorted(delivery.columns),
                "lacks": [(lack.column.name, lack.source) for lack in delivery.lacks],
                "last": last,
                "warnings": list(map(mentions.scrubbed, delivery.warnings)),
                "rejected": rejected,
            }
            (draft / _FINDINGS).write_text(json.dumps(findings), encoding="utf-8")
            folder = self._folder(file)
            folder.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # Another process was quicker.
                draft.rename(folder)

    def _partition(self, label: str) -> PartitionKey:
        return PartitionKey.parse(label).within(self._partitioning.every)

    def _write(self, delivery: Delivery, path: Path) -> dict[str, list[int]]:
        """Writes batches of one day each, and returns their numbers by day."""
        numbers: dict[str, list[int]] = defaultdict(list)
        schema = arrow_schema(self.table.schema)
        with pa.ipc.new_file(str(path), schema, options=_COMPRESSED) as writer:
            pieces = (piece for batch in delivery.batches() for piece in self._by_day(batch))
            for number, (day, rows) in enumerate(pieces):
                writer.write_batch(rows)
                numbers[day.label].append(number)
        return numbers

    def _digests(self, batches: dict[str, list[int]], path: Path) -> dict[str, str]:
        digests = {}
        with pa.OSFile(str(path), "rb") as source:
            reader = pa.ipc.open_file(source)
            for day, numbers in batches.items():
                measurer = Measurer(self.table.schema, ())
                for number in numbers:
                    measurer.add(reader.get_batch(number))
                digests[day] = measurer.measures().content
        return digests

    def _by_day(self, batch: pa.RecordBatch) -> Iterator[tuple[PartitionKey, pa.RecordBatch]]:
        days = batch.column(self._partitioning.column).cast(pa.date32())
        order, start = pc.sort_indices(days), 0
        batch, runs = batch.take(order), pc.run_end_encode(days.take(order))
        for day, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield PartitionKey.of(day), batch.slice(start, end - start)
            start = end

    def _days_despite_faults(self, file: StoredFile) -> set[PartitionKey]:
        """Reads it with every other value as text. Empty if it cannot be read even so."""
        table, load = self.table, self.table.settings.load
        assert load is not None
        schema = tuple(
            column
            if column.name == table.day_column or column.fields or column.repeated
            else Column(column.name, ColumnType.STRING)
            for column in table.schema
        )
        lenient = {"unknown_columns": "warn", "max_rejected_rows": _MOST_BAD_ROWS}
        settings = table.settings.model_copy(update={"load": load.model_copy(update=lenient)})
        table = replace(table, schema=schema, settings=settings)
        try:
            batches = Delivery(table, WHOLE, [file], self.open).batches()
            return {day for batch in batches for day, _ in self._by_day(batch)}
        except DataError:
            return set()


class SplitDelivery(Delivery):
    """One partition's rows, out of the files that hold them among other days."""

    def __init__(
        self,
        splitter: Splitter,
        key: PartitionKey,
        files: Sequence[StoredFile],
        pieces: Sequence[Piece],
    ) -> None:
        super().__init__(splitter.table, key, files, splitter.open)
        self._splitter, self._pieces = splitter, pieces
        self._messages: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return self._messages

    def batches(self) -> Generator[pa.RecordBatch, None, None]:
        by_folder = self._load.keep == "latest" and PathPattern(self._load.path).varies_by_folder
        unread = list(self._pieces)
        days: dict[StoredFile, list[PartitionKey]] = {}
        for file in self._files:
            # Copies share a key, and there are pieces for as many of them as count.
            key = file_key(file.path, file.digest, by_folder)
            for piece in dict.fromkeys(p for p in unread if p.file == key and p.content):
                unread.remove(piece)
                days.setdefault(file, []).append(piece.day)
        overlaps = Overlaps() if len(days) > 1 and not self._load.counts_copies else None
        for file, own in days.items():
            self._take_findings(file, own)
            if overlaps:
                overlaps.begin(file.path)
            for batch in (batch for day in own for batch in self._splitter.batches(file, day)):
                if overlaps:
                    overlaps.add(batch)
                yield batch
        if overlaps and (overlap := overlaps.find()):
            raise self._repeated(overlap)

    def _take_findings(self, file: StoredFile, days: Sequence[PartitionKey]) -> None:
        """What is true of the whole file is told once, with its last day."""
        found = self._splitter.findings(file)
        self.sources += 1
        self.columns.update(found["columns"])
        for name, source in found["lacks"]:
            self._lacks[file.path, name] = Lack(self._table.column(name), source, file)
        if found["last"] in map(str, days):
            self._messages += found["warnings"]
            self.rejected += [RejectedRow(**row) for row in found["rejected"]]
