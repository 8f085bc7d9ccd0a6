"""The locks that keep runs, migrations and `up` out of each other's way."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tabflow_assets.operations.session import Session
from tabflow_assets.project.impact import direct_readers

UP_LOCK = "up"


def table_lock(name: str) -> str:
    return f"table:{name}"


def _turn_lock(name: str) -> str:
    return f"next:{name}"


@contextmanager
def taking_turns(session: Session, name: str, *, wait: bool = True) -> Iterator[None]:
    """Holds the table's lock. Whoever is next holds a second one, so the holder can tell."""
    with ExitStack() as held:
        with session.state.lock(_turn_lock(name), wait=wait):
            held.enter_context(session.state.lock(table_lock(name), wait=wait))
        yield


def is_awaited(session: Session, name: str) -> bool:
    return session.state.is_locked(_turn_lock(name))


@contextmanager
def undisturbed(session: Session, name: str, *also: str) -> Iterator[None]:
    """Keeps builds from writing the table, and from reading it while it is being moved."""
    readers = (table.name for table in direct_readers(session.project, name))
    with ExitStack() as held:
        # Always in one order, so that two holders cannot wait for each other.
        for each in sorted({name, *also, *readers}):
            held.enter_context(taking_turns(session, each))
        yield
