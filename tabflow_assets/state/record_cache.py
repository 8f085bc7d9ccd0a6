"""What was last found of each local day, which spares opening every file.

It is also the only witness of a file that has been deleted since.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from tabflow_assets.core.records import BuildRecord
from tabflow_assets.state.database import StateStore


class StoredDay(NamedTuple):
    stamp: str
    """Of the files as they were examined. Empty if they never were."""
    record: BuildRecord
    checksum: str = ""
    """Of a file that holds none of its own, from when it was first seen."""
    readable: bool = True
    """Whether the rows are whole, as they are when only their record is damaged."""


class RecordCache:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def of(self, name: str) -> dict[str, StoredDay]:
        """By the day's label."""
        rows = self._state.execute(
            "SELECT day, stamp, record, checksum, readable, damage FROM local_records "
            "WHERE name = ?",
            [name],
        )
        days = {}
        for label, stamp, text, checksum, readable, damage in rows:
            try:
                record = BuildRecord.from_json(text)
            except (ValueError, KeyError, TypeError):
                continue  # Garbled, so the day's files are examined again.
            record = replace(record, damage=damage) if damage else record
            days[label] = StoredDay(stamp, record, checksum, bool(readable))
        return days

    def remember(self, name: str, days: Mapping[str, StoredDay]) -> None:
        self._state.execute_many(
            "INSERT INTO local_records VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name, day) "
            "DO UPDATE SET stamp = excluded.stamp, record = excluded.record, "
            "checksum = excluded.checksum, readable = excluded.readable, damage = excluded.damage",
            [
                (name, label, stamp, record.to_json(), checksum, int(readable), record.damage)
                for label, (stamp, record, checksum, readable) in days.items()
            ],
        )

    def forget(self, name: str, days: Iterable[str]) -> None:
        self._state.execute_many(
            "DELETE FROM local_records WHERE name = ? AND day = ?", [(name, day) for day in days]
        )

    def forget_table(self, name: str) -> None:
        self._state.execute("DELETE FROM local_records WHERE name = ?", [name])
