"""What BigQuery billed, by day, table and step, and how the daily rebuild budget stands."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.state.database import StateStore

KEPT_FOR = timedelta(days=400)


class Spent(NamedTuple):
    name: str
    """Empty for jobs that belong to no table."""
    step: str
    bytes: int
    jobs: int


class Hold(NamedTuple):
    """A rebuild that did not fit the budget."""

    until: datetime
    is_hourly: bool
    """Whether it is of a provisional partition, which only waits for its next turn."""


class Spending:
    """Days are those of the project's zone."""

    def __init__(self, state: StateStore) -> None:
        self._state = state

    def add(self, day: date, name: str, step: str, billed: int) -> None:
        ((jobs,),) = self._state.execute(
            "INSERT INTO spending VALUES (?, ?, ?, ?, 1) ON CONFLICT (day, name, step) DO UPDATE "
            "SET bytes = spending.bytes + excluded.bytes, jobs = spending.jobs + 1 RETURNING jobs",
            [str(day), name, step, billed],
        )
        if jobs == 1:
            self._state.execute("DELETE FROM spending WHERE day < ?", [str(day - KEPT_FOR)])

    def since(self, day: date) -> list[Spent]:
        rows = self._state.execute(
            "SELECT name, step, SUM(bytes), SUM(jobs) FROM spending WHERE day >= ? "
            "GROUP BY name, step",
            [str(day)],
        )
        return [Spent(name, step, int(billed), int(jobs)) for name, step, billed, jobs in rows]

    def on_rebuilds(self, day: date) -> int:
        ((billed,),) = self._state.execute(
            "SELECT COALESCE(SUM(bytes), 0) FROM rebuilds WHERE day = ?", [str(day)]
        )
        return int(billed)

    def add_rebuilds(self, day: date, name: str, billed: int, partitions: int) -> None:
        """Only a table's latest day is kept. Amounts may be negative, to correct an estimate."""
        self._state.execute("DELETE FROM rebuilds WHERE name = ? AND day <> ?", [name, str(day)])
        self._state.execute(
            "INSERT INTO rebuilds VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET "
            "bytes = rebuilds.bytes + excluded.bytes, "
            "partitions = rebuilds.partitions + excluded.partitions",
            [name, str(day), billed, partitions],
        )

    def bytes_a_rebuild(self, name: str) -> int:
        """What one of the table's partitions has lately cost; 0 if that is not known."""
        rows = self._state.execute("SELECT bytes, partitions FROM rebuilds WHERE name = ?", [name])
        return next((billed // partitions for billed, partitions in rows if partitions), 0)

    def holds(self, name: str, budget: int) -> dict[PartitionKey, Hold]:
        """A changed budget lifts them."""
        rows = self._state.execute(
            "SELECT day, held_until, hourly FROM rebuild_holds WHERE name = ? AND budget = ?",
            [name, budget],
        )
        return {
            PartitionKey.parse(day): Hold(datetime.fromtimestamp(until, UTC), bool(hourly))
            for day, until, hourly in rows
        }

    def hold(
        self, name: str, budget: int, holds: Mapping[PartitionKey, Hold], now: datetime
    ) -> None:
        self._state.execute(
            "DELETE FROM rebuild_holds WHERE held_until <= ? OR budget <> ?",
            [now.timestamp(), budget],
        )
        self._state.execute_many(
            "INSERT INTO rebuild_holds VALUES (?, ?, ?, ?, ?) ON CONFLICT (name, day) DO UPDATE "
            "SET held_until = excluded.held_until, hourly = excluded.hourly",
            [
                (name, key.label, budget, hold.until.timestamp(), int(hold.is_hourly))
                for key, hold in holds.items()
            ],
        )
