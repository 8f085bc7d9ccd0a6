"""Removes people's rows from local tables and their backups, by writing each day's file anew."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tabflow_assets.core.erasure import Erased
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.state.database import StateStore
from tabflow_assets.storage.scratch_folder import remove_abandoned, scratch_folder
from tabflow_assets.warehouse.interface import Eraser, StoredCopy
from tabflow_assets.warehouse.local.folder import TableFolder
from tabflow_assets.warehouse.local.stage import write_day
from tabflow_assets.warehouse.local.store import TableStore, writing
from tabflow_assets.warehouse.sieve import matches, sifted


class LocalEraser(Eraser):
    def __init__(self, project: Project, state: StateStore) -> None:
        self._store = TableStore(project.home, state)

    def clear_away(self, name: str) -> None:
        with writing(name):
            remove_abandoned(self._store.scratch)
            self._store.folder(name).remove_drafts()

    def unreadable(self, copy: StoredCopy) -> list[str]:
        folder, days = self._folder(copy), self._days(copy)
        known = {day.label for day in days}
        return [f"{folder.path / label}.parquet" for label in folder.labels() if label not in known]

    def count(
        self, copy: StoredCopy, erased: Erased, days: Collection[PartitionKey] | None = None
    ) -> dict[PartitionKey, int]:
        wanted = {column.path.partition(".")[0].lower() for column in erased}
        found = {
            day: sum(
                int(matches(erased, batch).sum()) for batch in self._batches(copy, day, wanted)
            )
            for day in self._days(copy)
            if days is None or day in days
        }
        return {day: rows for day, rows in found.items() if rows}

    def texts(self, copy: StoredCopy, column: str) -> Iterator[str]:
        for day in self._days(copy):
            for batch in self._batches(copy, day, {column}):
                yield from filter(None, batch.column(0).to_pylist())

    def remove(self, copy: StoredCopy, erased: Erased, records: Sequence[BuildRecord]) -> None:
        name, folder = copy.stored.name, self._folder(copy)
        with writing(name), scratch_folder(self._store.scratch) as scratch:
            for record in records:
                draft = scratch / f"{record.day.label}.parquet"
                written = self._write(folder.day_file(record.day), draft, erased, record)
                if copy.is_backup:
                    with self._store.file_lock(name):
                        folder.replace_day(record.day, draft)
                else:
                    self._store.publish(name, {record.day: (draft, written)})

    def _write(self, old: Path, new: Path, erased: Erased, record: BuildRecord) -> BuildRecord:
        with _opened(old) as file:
            schema = file.schema_arrow.remove_metadata()
            return write_day(new, schema, sifted(erased, file.iter_batches()), lambda: record)

    def _batches(
        self, copy: StoredCopy, day: PartitionKey, columns: Collection[str]
    ) -> Iterator[pa.RecordBatch]:
        with _opened(self._folder(copy).day_file(day)) as file:
            if names := [name for name in file.schema_arrow.names if name.lower() in columns]:
                yield from file.iter_batches(columns=names)

    def _days(self, copy: StoredCopy) -> list[PartitionKey]:
        damaged = {} if copy.is_backup else self._store.unreadable(copy.stored.name)
        return [day for day in copy.stored.records if day.label not in damaged]

    def _folder(self, copy: StoredCopy) -> TableFolder:
        return (self._store.backup if copy.is_backup else self._store.folder)(copy.stored.name)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except pa.ArrowException:
        raise DataError(f"{path} is damaged. Put it back from a backup, or delete it.") from None
