"""A table on disk.

    LAYER/NAME/table.json            its schema, partition column and period
    LAYER/NAME/DAY.parquet           a day's rows, with their record and a checksum in the footer
    LAYER/NAME/DAY.amended.json      a correction to that record, valid for that version only

Rows and record share a file, so one rename publishes both and they can never disagree.
"""

import json
import os
from collections.abc import Container
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import PartitionKey, Period
from tabflow_assets.core.records import BuildRecord, Records
from tabflow_assets.core.schema import (
    ColumnType,
    Schema,
    find_column,
    schema_from_json,
    schema_to_json,
)
from tabflow_assets.core.stored import read_versioned, write_atomically

LAYOUT_FORMAT = 1
RECORD_KEY = b"tabflow.record"
GONE = "gone"
"""The stamp of a day whose file was deleted."""

_GARBLED = (ValueError, KeyError, TypeError, AttributeError)


@dataclass(frozen=True)
class Layout:
    schema: Schema
    partition_column: str | None
    mixed: bool = False
    """Whether some days may have been written before a column was added."""
    every: Period = Period.DAY
    is_view: bool = False

    @property
    def day_column(self) -> str | None:
        """In lower case, the partition column if it has the same value throughout a file."""
        column = find_column(self.schema, self.partition_column or "")
        is_day = column and column.type is ColumnType.DATE and self.every is Period.DAY
        return column.name.lower() if column and is_day else None

    def as_stored(self, name: str, records: Records | None = None) -> StoredTable:
        return StoredTable(
            name, self.schema, self.partition_column, records or {}, self.every, self.is_view
        )


class StoredDay(NamedTuple):
    """What was last found of a day's files. It is the only witness of one that is deleted."""

    stamp: str
    """Of the files as they were examined. Empty if they never were."""
    record: BuildRecord
    checksum: str = ""
    """Of a file that holds none of its own, from when it was first seen."""
    readable: bool = True
    """Whether the rows are whole, as they are when only their record is damaged."""

    def to_entry(self) -> tuple[str, str]:
        """For the cache: the record, and on a second line whatever else there is to know."""
        notes = [self.checksum, self.readable, self.record.damage]
        more = "" if notes == ["", True, ""] else f"\n{json.dumps(notes)}"
        return self.stamp, self.record.to_json() + more

    @classmethod
    def from_entry(cls, stamp: str, value: str) -> "StoredDay":
        text, _, notes = value.partition("\n")
        checksum, readable, damage = json.loads(notes) if notes else ("", True, "")
        record = BuildRecord.from_json(text)
        return cls(stamp, replace(record, damage=damage) if damage else record, checksum, readable)


class TableFolder:
    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.path = root.joinpath(*name.split(".", 1))

    def day_file(self, day: PartitionKey) -> Path:
        return self.path / f"{day.label}.parquet"

    def layout(self) -> Layout | None:
        file = self.path / "table.json"
        try:
            stored = read_versioned(file.read_bytes(), LAYOUT_FORMAT, self.name)
            schema = schema_from_json(stored["schema"])
            every = Period(stored.get("every", Period.DAY))
            return Layout(
                schema,
                stored["partition_column"],
                stored["mixed"],
                every,
                stored.get("view", False),
            )
        except FileNotFoundError:
            return None
        except _GARBLED:
            raise UsageError(
                f"{file} is damaged. Delete it, and the next run rewrites it."
            ) from None

    def write_layout(self, layout: Layout) -> None:
        stored = {
            "format": LAYOUT_FORMAT,
            "schema": schema_to_json(layout.schema),
            "partition_column": layout.partition_column,
            "every": layout.every,
            "mixed": layout.mixed,
            "view": layout.is_view,
        }
        write_atomically(self.path / "table.json", json.dumps(stored, indent=1))

    def labels(self) -> list[str]:
        return sorted(
            entry.name.removesuffix(".parquet")
            for entry in self._entries()
            if entry.name.endswith(".parquet")
        )

    def stamps(self, only: Container[str] | None = None) -> dict[str, str]:
        """For each stored day's label, a text that changes whenever its record does."""
        stamps: dict[str, str] = {}
        for entry in sorted(self._entries(), key=lambda entry: entry.name, reverse=True):
            label, _, kind = entry.name.partition(".")
            if only is not None and label not in only:
                continue
            if kind == "parquet" or (kind == "amended.json" and label in stamps):
                try:
                    stat = entry.stat()
                except FileNotFoundError:
                    continue
                stamp = f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns};"
                stamps[label] = stamps.get(label, "") + stamp
        return stamps

    def read_record(self, label: str) -> BuildRecord | None:
        """None if it cannot be read. The rows are not looked at."""
        try:
            record = BuildRecord.from_json(self._footer(label)[RECORD_KEY])
        except (*_GARBLED, OSError):
            return None
        return self._amended(label, record) or record

    def examine(self, label: str, stamp: str, before: StoredDay | None) -> StoredDay:
        """The day as it is now, with any damage named in its record."""
        if stamp == GONE:
            return self._unreadable(label, stamp, before, "was deleted")
        if (written := self._verified(label, stamp, before)) is None:
            return self._unreadable(label, stamp, before, "is damaged")
        record, checksum = written
        amended, cause = self._amended(label, record), "is damaged"
        if before and _same_build(before.record, record):
            if amended is record and before.record.to_json() != record.to_json():
                amended, cause = None, "was lost"
            record = before.record
        if amended is None:
            # The correction may have said that it is complete, and so frozen.
            damage = f"{self._shown(label)}.amended.json {cause}"
            amended = replace(record, complete=True, damage=damage)
        return StoredDay(stamp, amended, checksum)

    def remove_drafts(self) -> None:
        """Those that killed processes left. The caller holds the table's lock."""
        for draft in self.path.glob(".*.tmp"):
            draft.unlink(missing_ok=True)

    def update_record(self, record: BuildRecord) -> None:
        write_atomically(self.path / f"{record.day.label}.amended.json", record.to_json())

    def replace_day(self, day: PartitionKey, staged: Path) -> None:
        staged.replace(self.day_file(day))
        (self.path / f"{day.label}.amended.json").unlink(missing_ok=True)

    def _footer(self, label: str) -> dict[bytes, bytes]:
        import pyarrow.parquet as pq

        return pq.read_metadata(self.path / f"{label}.parquet").metadata or {}

    def _verified(
        self, label: str, stamp: str, before: StoredDay | None
    ) -> tuple[BuildRecord, str] | None:
        """The footer's record and the checksum to remember, or None if the file is damaged."""
        import pyarrow as pa

        from tabflow_assets.warehouse.local.integrity import (
            CHECKSUM_KEY,
            checksum_of,
            decodes_soundly,
        )

        file = self.path / f"{label}.parquet"
        try:
            footer = self._footer(label)
            if before and before.readable and _of_rows(before.stamp) == _of_rows(stamp):
                return BuildRecord.from_json(footer[RECORD_KEY]), before.checksum
            sealed = CHECKSUM_KEY in footer
            checksum = checksum_of(file, sealed=sealed)
            if sealed and checksum.encode() != footer[CHECKSUM_KEY]:
                return None
            record = BuildRecord.from_json(footer[RECORD_KEY])
            if record.day.label != label:
                return None
            if sealed:
                return record, ""
            if before and before.checksum and _same_build(before.record, record):
                return (record, checksum) if checksum == before.checksum else None
            return (record, checksum) if decodes_soundly(file, record.rows) else None
        except MemoryError:
            raise
        except (*_GARBLED, OverflowError, pa.ArrowException, FileNotFoundError):
            return None
        except OSError as error:
            # Arrow's error for garbled bytes has no number. One that has is not damage.
            if error.errno is None:
                return None
            raise

    def _amended(self, label: str, record: BuildRecord) -> BuildRecord | None:
        """The record itself if no correction applies, and None if that cannot be read."""
        try:
            amended = BuildRecord.from_json((self.path / f"{label}.amended.json").read_bytes())
        except FileNotFoundError:
            return record
        except _GARBLED:
            return None
        return amended if amended.version == record.version else record

    def _unreadable(
        self, label: str, stamp: str, before: StoredDay | None, cause: str
    ) -> StoredDay:
        if before:
            record = before.record
        else:
            # It counts as complete, so that a day which may have been frozen stays so.
            never = datetime.fromtimestamp(0, UTC)
            layout = self.layout()
            day = PartitionKey.parse(label).within(layout.every if layout else Period.DAY)
            record = BuildRecord(day, "damaged", "", never, complete=True)
        damaged = replace(record, damage=f"{self._shown(label)}.parquet {cause}")
        return StoredDay(stamp, damaged, before.checksum if before else "", readable=False)

    def _shown(self, label: str) -> str:
        """From `.tabflow` on, so that it stays true when the project is moved."""
        return "/".join([*self.path.parts[-5:], label])

    def _entries(self) -> list[os.DirEntry[str]]:
        """The days' files. Others, such as a copy that someone made, are no part of the table."""
        try:
            with os.scandir(self.path) as scan:
                return [entry for entry in scan if _is_a_days_file(entry.name)]
        except FileNotFoundError:
            return []


def _is_a_days_file(name: str) -> bool:
    label, _, kind = name.partition(".")
    try:
        return kind in ("parquet", "amended.json") and PartitionKey.parse(label).label == label
    except ValueError:
        return False


def _of_rows(stamp: str) -> str:
    """The part of a stamp that stands for the Parquet file."""
    return stamp.partition(";")[0]


def _same_build(one: BuildRecord, other: BuildRecord) -> bool:
    return (one.version, one.built_at) == (other.version, other.built_at)
