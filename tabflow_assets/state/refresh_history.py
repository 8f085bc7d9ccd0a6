"""The last success and failure of each datasource, and how long its refreshes take."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Self

from tabflow_assets.model.project import Project
from tabflow_assets.model.refresh import RefreshState
from tabflow_assets.state.database import Row, StateDatabase

_TABLE = """refresh_history (
    name TEXT PRIMARY KEY, tables_version TEXT, succeeded_at DOUBLE PRECISION,
    failed_at DOUBLE PRECISION, failure TEXT, failed_runs BIGINT NOT NULL,
    typical_duration DOUBLE PRECISION, typical_wait DOUBLE PRECISION, simulated BIGINT NOT NULL,
    address TEXT NOT NULL
)"""


class RefreshHistory:
    """A history belongs to the address that was refreshed, and says nothing about another.

    One that has no address yet takes the first that it is seen with.
    """

    def __init__(
        self,
        state: StateDatabase,
        *,
        simulated: bool = False,
        addresses: Mapping[str, str] | None = None,
    ) -> None:
        self._state = state
        self._simulated = simulated
        self._addresses = addresses or {}
        state.create_tables(_TABLE)

    @classmethod
    def of(cls, project: Project, state: StateDatabase) -> Self:
        site = project.environment.tableau
        addresses = {name: each.address(site) for name, each in project.datasources.items()}
        return cls(state, simulated=site is None, addresses=addresses)

    def states(self, names: Iterable[str]) -> dict[str, RefreshState]:
        rows = {row[0]: row for row in self._state.execute("SELECT * FROM refresh_history")}
        self._state.execute_many(
            "UPDATE refresh_history SET address = ? WHERE name = ? AND address = ''",
            [
                (address, name)
                for name, address in self._addresses.items()
                if name in rows and rows[name][-2:] == (self._simulated, "")
            ],
        )
        return {name: self._own(rows.get(name)) for name in names}

    def state_of(self, name: str) -> RefreshState:
        return self.states([name])[name]

    def record_success(
        self,
        name: str,
        tables_version: str | None,
        *,
        at: datetime,
        duration: timedelta,
        wait: timedelta,
    ) -> None:
        with self._state.transaction():
            before = self.state_of(name)
            after = RefreshState(
                tables_version,
                succeeded_at=at,
                typical_duration=_blend(before.typical_duration, duration),
                typical_wait=_blend(before.typical_wait, wait),
                simulated=self._simulated,
            )
            self._store(name, after)

    def record_failure(self, name: str, failure: str, *, at: datetime) -> None:
        with self._state.transaction():
            before = self.state_of(name)
            failed_runs = before.failed_runs + 1
            self._store(
                name, replace(before, failed_at=at, failure=failure, failed_runs=failed_runs)
            )

    def _own(self, row: Row | None) -> RefreshState:
        if row and (state := _from_row(row)).simulated == self._simulated:
            name, *_, address = row
            if address in ("", self._addresses.get(name, address)):
                return state
        return RefreshState(simulated=self._simulated)

    def _store(self, name: str, state: RefreshState) -> None:
        instants = [at and at.timestamp() for at in (state.succeeded_at, state.failed_at)]
        spans = [
            None if span is None else span.total_seconds()
            for span in (state.typical_duration, state.typical_wait)
        ]
        failure = [state.failure, state.failed_runs]
        owner = [int(state.simulated), self._addresses.get(name, "")]
        self._state.execute("DELETE FROM refresh_history WHERE name = ?", [name])
        self._state.execute(
            "INSERT INTO refresh_history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [name, state.tables_version, *instants, *failure, *spans, *owner],
        )


def _blend(typical: timedelta | None, latest: timedelta) -> timedelta:
    return latest if typical is None else (typical + latest) / 2


def _from_row(row: Row) -> RefreshState:
    _, version, succeeded_at, failed_at, failure, failed_runs, duration, wait, simulated, _ = row
    return RefreshState(
        tables_version=version,
        succeeded_at=None if succeeded_at is None else datetime.fromtimestamp(succeeded_at, UTC),
        failed_at=None if failed_at is None else datetime.fromtimestamp(failed_at, UTC),
        failure=failure,
        failed_runs=failed_runs,
        typical_duration=None if duration is None else timedelta(seconds=duration),
        typical_wait=None if wait is None else timedelta(seconds=wait),
        simulated=bool(simulated),
    )
