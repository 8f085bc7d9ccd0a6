"""State in Postgres, which processes on several machines can share."""

import hashlib
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from typing import Any

import psycopg2
from psycopg2.extensions import parse_dsn

from tabflow_assets.core.errors import TransientError, UsageError, require_extra
from tabflow_assets.core.records import digest_of
from tabflow_assets.state.database import LockBusy, Row, StateStore
from tabflow_assets.state.schema import migrate

_DEFAULTS = {
    "application_name": "tabflow",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# The server, too, must notice a machine that has vanished, or its locks would outlive it.
_SESSION = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; "
    "SET tcp_keepalives_count = 3; SET idle_in_transaction_session_timeout = '60s'; "
    "SET lock_timeout = '90s'; SET client_min_messages = warning; SET extra_float_digits = 3"
)
_POLL_SECONDS = 0.05
_KEEP_SECONDS = 2

logger = logging.getLogger(__name__)
_ROWS_PER_TRIP = 500


def connection_options(url: str) -> dict[str, Any]:
    try:
        given: dict[str, str] = parse_dsn(re.sub(r"^(postgres(ql)?)\+\w+:", r"\1:", url))
    except psycopg2.Error:
        given = {}
    # A bare @ or / in a password spills its rest into these, which error messages quote.
    spilled = "@" in given.get("host", "") + given.get("dbname", "")
    if not given or spilled or not re.fullmatch(r"[\d,]*", given.get("port", "")):
        raise UsageError(
            "tabflow.yaml: `state` is not a Postgres URL. Write it as "
            "postgresql://USER:PASSWORD@HOST:5432/DATABASE, and in the password write "
            "@ as %40, / as %2F and % as %25."
        )
    return _DEFAULTS | given | {"client_encoding": "UTF8"}


class PostgresConnection:
    """For one thread at a time. `prepare` is called on each new connection."""

    def __init__(self, url: str, prepare: Callable[[], None]) -> None:
        self._options = connection_options(url)
        self._prepare = prepare
        self._connection: Any = None

    def send(self, sql: str, *rows: Sequence[object]) -> list[Row]:
        """Runs the statement once for each row of parameters, in one round trip. No retry."""
        if self._connection is None:
            raise self._outage("the connection was lost")
        try:
            with self._connection.cursor() as cursor:
                bound = [cursor.mogrify(_marked(sql), _storable(row)) for row in rows]
                cursor.execute(b";".join(bound) or sql)
                return list(cursor.fetchall()) if cursor.description else []
        except psycopg2.Error as error:
            self.close()
            raise self._outage(error.diag.message_primary or error) from None
        except BaseException:
            # After an interrupt, nobody knows what the server has done.
            self.close()
            raise

    def send_again_if_lost(self, sql: str, *rows: Sequence[object]) -> list[Row]:
        """For statements whose effect, if any, ends with their connection."""
        if self._connection is not None:
            try:
                return self.send(sql, *rows)
            except TransientError:
                pass
        self._open()
        return self.send(sql, *rows)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def _open(self) -> None:
        try:
            self._connection = psycopg2.connect(**self._options)
        except psycopg2.Error as error:
            raise self._outage(error) from None
        self._connection.autocommit = True
        self.send(_SESSION)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _outage(self, cause: object) -> TransientError:
        said = str(cause).strip().partition("\n")[0].rstrip(".")
        if password := self._options.get("password"):
            said = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", said)
        return TransientError(
            f"The state database cannot be used: {' '.join(said.split())}. "
            "Check the Postgres server, and `state` in tabflow.yaml."
        )


@lru_cache(maxsize=256)
def _marked(sql: str) -> str:
    """With psycopg2's marks for `?`, outside quoted text."""
    return re.sub(r"'[^']*'|\?", lambda m: "%s" if m[0] == "?" else m[0], sql.replace("%", "%%"))


def _storable(row: Sequence[object]) -> tuple[object, ...]:
    """Postgres text cannot hold NUL, which an error may quote from a file."""
    return tuple(value.replace("\0", "\\0") if isinstance(value, str) else value for value in row)


def lock_key(schema: str, name: str) -> int:
    """Advisory locks are numbers, shared by the whole database."""
    digest = hashlib.blake2b(f"{schema}\n{name}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


class AdvisoryLocks:
    """All share one connection, since small servers allow few. So nobody may block on it."""

    def __init__(self, url: str, schema: str) -> None:
        self._link = PostgresConnection(url, self._take_again)
        self._schema = schema
        self._guard = threading.RLock()
        # The server grants a connection its own lock twice, so this keeps our threads apart.
        self._held: set[str] = set()
        self._lost: set[str] = set()
        self._closed = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="state-locks", daemon=True)

    @contextmanager
    def hold(self, name: str, *, wait: bool) -> Iterator[None]:
        while not self._take(name):
            if not wait:
                raise LockBusy(name)
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            # If the connection is lost, so is the lock.
            with self._guard, suppress(TransientError):
                self._held.remove(name)
                self._lost.discard(name)
                self._link.send("SELECT pg_advisory_unlock(?)", [lock_key(self._schema, name)])

    def require_held(self, name: str) -> None:
        with self._guard:
            # The keeper may not have noticed a restart yet.
            self._link.send_again_if_lost("SELECT 1")
            if name in self._lost:
                raise TransientError(f"{_taken(name)} So this work was dropped. Run again.")

    def close(self) -> None:
        with self._guard:
            self._closed.set()
            self._link.close()

    def _take(self, name: str) -> bool:
        with self._guard:
            if name in self._held:
                return False
            key = [lock_key(self._schema, name)]
            if self._link.send_again_if_lost("SELECT pg_try_advisory_lock(?)", key) != [(True,)]:
                return False
            self._held.add(name)
            if self._keeper.ident is None:
                self._keeper.start()
            return True

    def _keep(self) -> None:
        """Notifications a restart of the server, so that its locks are soon taken again."""
        while not self._closed.wait(_KEEP_SECONDS):
            with self._guard, suppress(TransientError):
                if self._held and not self._closed.is_set():
                    self._link.send_again_if_lost("SELECT 1")

    def _take_again(self) -> None:
        for name in self._held - self._lost:
            key = [lock_key(self._schema, name)]
            if self._link.send("SELECT pg_try_advisory_lock(?)", key) != [(True,)]:
                self._lost.add(name)
                logger.warning(_taken(name))


def _taken(name: str) -> str:
    return f'Another process took the lock "{name}" while Postgres was away.'


def schema_name(project_name: str, env_name: str) -> str:
    """The digest keeps apart names that differ only in what is left out."""
    readable = re.sub(r"[^a-z0-9]+", "_", f"{project_name}_{env_name}".lower())[:36]
    return f"tabflow_{readable.strip('_')}_{digest_of([project_name, env_name])[:8]}"


class PostgresState(StateStore):
    def __init__(self, url: str, project_name: str, env_name: str) -> None:
        require_extra("psycopg2", "postgres", "`state` in tabflow.yaml")

        self._schema = schema_name(project_name, env_name)
        # One writer at a time, as in SQLite, so that the stores behave alike on both.
        self._begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; "
            f"SELECT pg_advisory_xact_lock({lock_key(self._schema, '')})"
        )
        self._guard = threading.RLock()
        self._in_transaction = False
        self._link = PostgresConnection(url, self._prepare)
        self._locks = AdvisoryLocks(url, self._schema)
        self.execute("SELECT 1")  # Connects, and so migrates.

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        rows = [parameters] if parameters else []
        with self._guard:
            if not self._in_transaction and sql.lstrip().startswith("SELECT"):
                return self._link.send_again_if_lost(sql, *rows)
            with self.transaction():
                return self._link.send(sql, *rows)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        if pending := list(rows):
            with self.transaction():
                for start in range(0, len(pending), _ROWS_PER_TRIP):
                    self._link.send(sql, *pending[start : start + _ROWS_PER_TRIP])

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._guard:
            if self._in_transaction:
                yield
                return
            self._link.send_again_if_lost(self._begin)
            self._in_transaction = True
            try:
                yield
            except BaseException:
                with suppress(TransientError):
                    self._link.send("ROLLBACK")
                raise
            finally:
                self._in_transaction = False
            self._link.send("COMMIT")

    def lock(self, name: str, *, wait: bool = True) -> AbstractContextManager[None]:
        return self._locks.hold(name, wait=wait)

    def require_held(self, name: str) -> None:
        self._locks.require_held(name)

    def close(self) -> None:
        with self._guard:
            self._link.close()
        self._locks.close()

    def _prepare(self) -> None:
        """Migrates on each connection, so that a live process gets over a lost database."""
        send = self._link.send
        send(f"SET search_path = {self._schema}")
        send(self._begin)
        # Asked first, so that a role that may not create schemas can be given this one.
        if not send("SELECT 1 FROM pg_namespace WHERE nspname = ?", [self._schema]):
            send(f"CREATE SCHEMA {self._schema}")
        migrate(send, 'TEXT COLLATE "C"')
        send("COMMIT")
