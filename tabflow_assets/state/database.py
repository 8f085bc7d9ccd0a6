"""The state database's interface. Stores write SQL that SQLite and Postgres both accept."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from typing import Any

Row = tuple[Any, ...]


class LockBusy(Exception):
    """Another thread or process holds the lock."""


class StateStore(ABC):
    """Safe to share between threads. Statements mark their parameters with `?`.

    Its tables are in schema.py, with TEXT, BIGINT and DOUBLE PRECISION columns.
    """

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


def store_token(state: StateStore) -> str:
    state.execute(
        "INSERT INTO store_identity VALUES (1, ?) ON CONFLICT DO NOTHING", [uuid.uuid4().hex]
    )
    ((token,),) = state.execute("SELECT token FROM store_identity")
    return str(token)
