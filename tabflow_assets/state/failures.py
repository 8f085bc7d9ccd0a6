"""The last failure of each day, kept until that day succeeds."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import Failure
from tabflow_assets.state.database import StateStore

_COLUMNS = "day, attempt, message, failed_at, outage, times, run_id"


class Failures:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    def all(self) -> dict[str, dict[PartitionKey, Failure]]:
        failures: dict[str, dict[PartitionKey, Failure]] = {}
        for name, *row in self._state.execute(f"SELECT name, {_COLUMNS} FROM failures"):
            day, failure = _from_row(row)
            failures.setdefault(name, {})[day] = failure
        return failures

    def of(self, name: str) -> dict[PartitionKey, Failure]:
        rows = self._state.execute(f"SELECT {_COLUMNS} FROM failures WHERE name = ?", [name])
        return dict(map(_from_row, rows))

    def add(self, name: str, failures: Mapping[PartitionKey, Failure]) -> None:
        """Counts on from the day's last failure, where that was the same attempt."""
        self._state.execute_many(
            "INSERT INTO failures VALUES (?, ?, ?, ?, ?, ?, 1, ?) ON CONFLICT (name, day) "
            "DO UPDATE SET times = CASE WHEN failures.attempt = excluded.attempt "
            "THEN failures.times + 1 ELSE 1 END, attempt = excluded.attempt, "
            "message = excluded.message, failed_at = excluded.failed_at, "
            "outage = excluded.outage, run_id = excluded.run_id",
            [
                (
                    name,
                    day.label,
                    failure.attempt,
                    failure.message.replace("\0", "\\0"),
                    failure.at.isoformat(),
                    int(failure.outage),
                    failure.run_id,
                )
                for day, failure in failures.items()
            ],
        )

    def clear(self, name: str, days: Iterable[PartitionKey]) -> None:
        self._state.execute_many(
            "DELETE FROM failures WHERE name = ? AND day = ?",
            [(name, day.label) for day in days],
        )

    def forget(self, name: str) -> None:
        self._state.execute("DELETE FROM failures WHERE name = ?", [name])


def _from_row(row: Sequence[Any]) -> tuple[PartitionKey, Failure]:
    day, attempt, message, at, outage, times, run_id = row
    failure = Failure(attempt, message, datetime.fromisoformat(at), bool(outage), times, run_id)
    return PartitionKey.parse(day), failure
