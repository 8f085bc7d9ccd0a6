"""The folder of all local tables, and their records.

A table is replaced whole by moving its successor to `incoming/`. Whoever next takes the table's
file lock completes that: the table goes to `backups/`, and the successor takes its place.
"""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from tabflow_assets.core.errors import TransientError, disk_failure
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import BuildRecord, Records
from tabflow_assets.core.table import Table
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.database import StateStore
from tabflow_assets.storage.scratch_folder import scratch_folder
from tabflow_assets.warehouse.local.folder import GONE, Layout, StoredDay, TableFolder

T = TypeVar("T")


def declared_layout(table: Table, *, mixed: bool = False) -> Layout:
    return Layout(table.schema, table.day_column, mixed, table.partitioning.every, table.is_view)


class TableStore:
    def __init__(self, home: Path, state: StateStore) -> None:
        self.scratch = home / "scratch"
        self._root = home / "warehouse"
        self._incoming = home / "incoming"
        self._backups = home / "backups"
        self._state = state
        self._known: dict[str, dict[str, StoredDay]] = {}

    def holder(self, name: str) -> "TableStore":
        """The store to read the table from."""
        return self

    def folder(self, name: str) -> TableFolder:
        return TableFolder(self._root, name)

    def backup(self, name: str) -> TableFolder:
        return TableFolder(self._backups, name)

    def names(self) -> list[str]:
        files = (f for root in (self._incoming, self._root) for f in root.glob("*/*/table.json"))
        return sorted({".".join(file.parts[-3:-1]) for file in files})

    @contextmanager
    def file_lock(self, name: str) -> Iterator[None]:
        """Keeps the table's files still, for the moment that it takes to link or replace them."""
        with self._state.lock(f"files:{name}"):
            self._complete_swap(name)
            yield

    def swap_in(self, name: str, successor: Path) -> None:
        with self.file_lock(name):
            _move(successor, TableFolder(self._incoming, name).path)
            self._complete_swap(name)

    def discard(self, folder: Path) -> None:
        """Moved away first, so that a kill cannot leave a part of it."""

        if folder.exists():
            with scratch_folder(self.scratch) as bin_:
                folder.rename(bin_ / "discarded")

    def layout(self, name: str) -> Layout | None:
        return self._settled(name, TableFolder.layout)

    def forget(self, name: str) -> None:
        """Precedes removing a table's files on purpose, under `file_lock`, so none seems lost."""
        self._cache(name).clear()
        self._known.pop(name, None)

    def records(self, name: str) -> Records:
        return {day.record.day: day.record for day in self._days(name).values()}

    def unreadable(self, name: str) -> dict[str, str]:
        """By label, what is wrong with each day whose rows must not be read."""
        days = self._days(name).items()
        return {label: day.record.damage for label, day in days if not day.readable}

    def publish(self, name: str, days: Mapping[PartitionKey, tuple[Path, BuildRecord]]) -> None:
        folder = self.folder(name)
        with self.file_lock(name):
            for day, (file, _) in days.items():
                folder.replace_day(day, file)
            stamps = folder.stamps(set(map(str, days)))
            labelled = {day.label: record for day, (_, record) in days.items()}
            learned = {label: StoredDay(stamps[label], new) for label, new in labelled.items()}
            self._cache(name).put({label: day.to_entry() for label, day in learned.items()})
        if name in self._known:
            self._known[name] = {**self._known[name], **learned}

    def update_records(self, name: str, records: Sequence[BuildRecord]) -> None:
        """The caller holds the table's lock."""
        folder = self.folder(name)
        with writing(name):
            folder.remove_drafts()
            for record in records:
                folder.update_record(record)

    def _days(self, name: str) -> dict[str, StoredDay]:
        """Opens only the files whose stamps have moved since they were written or examined."""
        folder, stamps = self.folder(name), self._settled(name, TableFolder.stamps)
        known = self._known.get(name)
        if known is None or _moved(known, stamps):
            known = self._cached(name)
        while _moved(known, stamps):
            # Both at one moment, so that another process's work is not taken for damage.
            with self.file_lock(name):
                known, stamps = self._cached(name), folder.stamps()
            moved = _moved(known, stamps)
            # The examination may take long, so it holds no lock, and counts if nothing changed.
            found = {
                label: folder.examine(label, stamp, known.get(label))
                for label, stamp in moved.items()
                if stamp != GONE or known[label].stamp
            }
            with self.file_lock(name):
                stamps, latest = folder.stamps(), self._cached(name)
                standing = {
                    label
                    for label, stamp in moved.items()
                    if stamps.get(label, GONE) == stamp and latest.get(label) == known.get(label)
                }
                self._cache(name).put({k: found[k].to_entry() for k in standing & found.keys()})
                self._cache(name).forget(standing - found.keys())
                known = self._cached(name)
        self._known[name] = known
        return known

    def _cache(self, name: str) -> Cache:
        return Cache(self._state, f"records {name}")

    def _cached(self, name: str) -> dict[str, StoredDay]:
        """By label. A garbled entry is left out, so that the day's files are examined again."""
        days = {}
        for label, entry in self._cache(name).entries().items():
            with suppress(ValueError, KeyError, TypeError):
                days[label] = StoredDay.from_entry(*entry)
        return days

    def _settled(self, name: str, read: Callable[[TableFolder], T]) -> T:
        """Takes the lock only if the table is being swapped, or seems absent and so might be."""
        if not TableFolder(self._incoming, name).path.exists() and (
            found := read(self.folder(name))
        ):
            return found
        with self.file_lock(name):
            return read(self.folder(name))

    def _complete_swap(self, name: str) -> None:
        incoming, live = TableFolder(self._incoming, name).path, self.folder(name).path
        if not incoming.exists():
            return
        self.forget(name)
        if live.exists():
            self.discard(self.backup(name).path)
            _move(live, self.backup(name).path)
        _move(incoming, live)


class DeferringStore(TableStore):
    def __init__(
        self, home: Path, state: StateStore, base: TableStore, defers: Callable[[str], bool]
    ) -> None:
        super().__init__(home, state)
        self.base, self._defers = base, defers

    def holder(self, name: str) -> TableStore:
        return self.base.holder(name) if self._defers(name) else self

    def link_from_base(self, table: Table) -> None:
        """Gives the table the base's days. No file is ever changed in place, so links will do."""
        name, stored = table.name, self.base.layout(table.name)
        folder, days = self.folder(name), self.base._days(name)
        mixed = stored is None or stored.mixed or stored.schema != table.schema
        folder.write_layout(declared_layout(table, mixed=mixed))
        with self.base.file_lock(name):
            theirs = self.base.folder(name).path
            for file in (*theirs.glob("*.parquet"), *theirs.glob("*.amended.json")):
                try:
                    os.link(file, folder.path / file.name)
                except OSError:
                    shutil.copyfile(file, folder.path / file.name)
        self._cache(name).put({label: day.to_entry() for label, day in days.items()})


class ForeignStore(TableStore):
    """Another environment's tables, read with our own state, so that nothing is written there."""

    def folder(self, name: str) -> TableFolder:
        successor = TableFolder(self._incoming, name)
        return successor if successor.path.exists() else super().folder(name)

    @contextmanager
    def file_lock(self, name: str) -> Iterator[None]:
        with self._state.lock(f"foreign files:{name}"):
            yield

    def _days(self, name: str) -> dict[str, StoredDay]:
        # Only its own state can tell a day that was dropped from one that was lost.
        if (self._known.get(name) or self._cached(name)).keys() - self.folder(name).labels():
            self.forget(name)
        return super()._days(name)

    def _cache(self, name: str) -> Cache:
        return Cache(self._state, f"foreign records {name}")


def _moved(known: Mapping[str, StoredDay], stamps: Mapping[str, str]) -> dict[str, str]:
    """The present stamp of each day that is not as it was last found."""
    present = dict.fromkeys(known, GONE) | dict(stamps)
    return {
        label: stamp
        for label, stamp in present.items()
        if label not in known or known[label].stamp != stamp
    }


def _move(folder: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    folder.rename(target)


@contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise disk_failure(error) or TransientError(f"{name} cannot be written: {error}.") from None
