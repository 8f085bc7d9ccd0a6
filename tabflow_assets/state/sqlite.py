"""State in one SQLite file, with file locks beside it."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tabflow_assets.core.errors import TransientError
from tabflow_assets.state.database import LockBusy, Row, StateStore
from tabflow_assets.state.schema import migrate

_BUSY_SECONDS = 60
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_UNUSABLE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_BUSY,
)


def file_failure(error: BaseException, file: Path, if_damaged: str) -> TransientError | None:
    """SQLite's error in plain words, if the fault is in the file or its disk."""
    # The low byte is the primary code.
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    garbled = ("Could not decode to UTF-8", "unsupported file format")
    if code in _DAMAGED or (isinstance(error, sqlite3.Error) and str(error).startswith(garbled)):
        return TransientError(f"{file} is damaged. {if_damaged}")
    if code in _UNUSABLE:
        return TransientError(
            f"{file} cannot be used: {error}. Check that its disk has room and can be written, "
            "and that no other program holds it."
        )
    return None


class SqliteState(StateStore):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._locks = path.parent / "locks"
        self._locks.mkdir(parents=True, exist_ok=True)
        self._guard = threading.RLock()
        if not path.exists():
            path.touch(mode=0o600)
        with self._using():
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._use_write_ahead_log()
            with self.transaction():
                migrate(self.execute, "TEXT")
        except BaseException:
            self._connection.close()
            raise

    def _use_write_ahead_log(self) -> None:
        if self.execute("PRAGMA journal_mode") != [("wal",)]:
            # SQLite does not wait for its turn while it changes the journal's mode.
            with self.lock("state-setup"):
                self.execute("PRAGMA journal_mode=WAL")
        self.execute("PRAGMA synchronous=NORMAL")

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._using():
            return self._connection.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        if pending := list(rows):
            with self.transaction():
                self._connection.executemany(sql, pending)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._using():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self._locks / f"{quote(name, safe='')}.lock", thread_local=False)
        try:
            lock.acquire(blocking=wait, poll_interval=0.02)
        except Timeout:
            raise LockBusy(name) from None
        try:
            yield
        finally:
            lock.release()

    def close(self) -> None:
        with self._guard:
            self._connection.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._guard:
                yield
        except sqlite3.DatabaseError as error:
            fix = (
                f"Stop Tabflow and delete {self._path.name}*: no table is rebuilt and no row is "
                "lost, and each datasource is refreshed once more."
            )
            if failure := file_failure(error, self._path, fix):
                raise failure from None
            if isinstance(error, sqlite3.OperationalError):
                raise TransientError(f"{self._path} cannot be used: {error}.") from error
            raise
