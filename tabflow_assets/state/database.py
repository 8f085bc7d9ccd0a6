"""The state database's interface. Stores write SQL that SQLite and Postgres both accept."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from typing import Any

from tabflow_assets.core.errors import UsageError

STATE_FORMAT = 2

# What brings the format before each one up to it. A store creates its tables when it is first
# used, so a table that is to be altered may not exist yet.
_MIGRATIONS = {
    2: (
        "CREATE TABLE IF NOT EXISTS local_records "
        "(name TEXT, day TEXT, stamp TEXT, record TEXT, PRIMARY KEY (name, day))",
        "ALTER TABLE local_records ADD COLUMN checksum TEXT DEFAULT ''",
        "ALTER TABLE local_records ADD COLUMN readable BIGINT DEFAULT 1",
        "ALTER TABLE local_records ADD COLUMN damage TEXT DEFAULT ''",
        # Format 1 never looked at the rows, and kept the records of dropped tables.
        "UPDATE local_records SET stamp = ''",
        "CREATE TABLE IF NOT EXISTS refresh_history (name TEXT PRIMARY KEY, tables_version TEXT, "
        "succeeded_at DOUBLE PRECISION, failed_at DOUBLE PRECISION, failure TEXT, "
        "failed_runs BIGINT NOT NULL, typical_duration DOUBLE PRECISION, "
        "typical_wait DOUBLE PRECISION, simulated BIGINT NOT NULL)",
        "ALTER TABLE refresh_history ADD COLUMN address TEXT NOT NULL DEFAULT ''",
        "CREATE TABLE IF NOT EXISTS refresh_site (topic TEXT PRIMARY KEY, value TEXT NOT NULL)",
        # A pause now says when it began, too.
        "UPDATE refresh_site SET value = '[0, ' || value || ']' WHERE topic LIKE '%pause %'",
    ),
}

Row = tuple[Any, ...]


class LockBusy(Exception):
    """Another thread or process holds the lock."""


class StateStore(ABC):
    """Safe to share between threads. Statements mark their parameters with `?`.

    Use TEXT, BIGINT and DOUBLE PRECISION columns, and `ON CONFLICT` for upserts.
    """

    ordered_text = "TEXT"
    """The type of a text column that sorts by code point, whatever the server's locale."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """Runs the statement for each row, in one transaction."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Makes this thread's statements atomic, and excludes every other transaction."""

    @abstractmethod
    def lock(self, name: str, *, wait: bool = True) -> AbstractContextManager[None]:
        """Excludes other threads and processes. It is released at once if its holder dies.

        Raises `LockBusy` if it is taken and `wait` is false.
        """

    def require_held(self, name: str) -> None:  # noqa: B027
        """Raises `TransientError` if this lock of ours was lost, as only one on a server can be."""

    @abstractmethod
    def close(self) -> None: ...

    def create_tables(self, *definitions: str) -> None:
        """Creates each `name (columns)` that does not exist yet."""
        with self.transaction():
            for definition in definitions:
                self.execute(f"CREATE TABLE IF NOT EXISTS {definition}")

    @contextmanager
    def first_free_lock(self, name_of: Callable[[int], str]) -> Iterator[int]:
        """Holds the lock with the lowest free number, so that locks do not pile up."""
        with ExitStack() as held:
            for number in count():
                with suppress(LockBusy):
                    held.enter_context(self.lock(name_of(number), wait=False))
                    break
            yield number

    def is_locked(self, name: str) -> bool:
        try:
            with self.lock(name, wait=False):
                return False
        except LockBusy:
            return True

    def _check_format(self) -> None:
        with self.transaction():
            self.create_tables("state_format (version BIGINT PRIMARY KEY)")
            ((stored,),) = self.execute("SELECT MAX(version) FROM state_format")
            if stored is None or stored < STATE_FORMAT:
                for version in range((stored or STATE_FORMAT) + 1, STATE_FORMAT + 1):
                    for statement in _MIGRATIONS[version]:
                        self.execute(statement)
                self.execute("INSERT INTO state_format VALUES (?)", [STATE_FORMAT])
        if stored and stored > STATE_FORMAT:
            raise UsageError(
                f"A newer Tabflow wrote the state database (format {stored}). "
                "Upgrade Tabflow to use it."
            )


def store_token(state: StateStore) -> str:
    state.create_tables("store_identity (id BIGINT PRIMARY KEY, token TEXT)")
    state.execute(
        "INSERT INTO store_identity VALUES (1, ?) ON CONFLICT DO NOTHING", [uuid.uuid4().hex]
    )
    ((token,),) = state.execute("SELECT token FROM store_identity")
    return str(token)
