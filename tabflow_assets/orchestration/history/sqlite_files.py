"""Creates and opens Dagster's SQLite files cheaply.

Dagster loads all its migration scripts whenever it opens a file, only to learn that the file is
set up, and then builds an engine and syncs to disk for every statement.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy as db
from sqlalchemy.dialects import sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.schema import CreateIndex, CreateTable, ExecutableDDLElement

from tabflow_assets.state.sqlite import file_failure

REVISION = "29b539ebc72a"
"""The last of Dagster's migrations, which a new file counts as having had. A test compares them."""

_BUSY_SECONDS = 60
_REVISION_TABLE = "alembic_version"


def pooled_engine(address: str) -> db.Engine:
    options = {"timeout": _BUSY_SECONDS, "check_same_thread": False}
    engine = db.create_engine(address, connect_args=options)
    db.event.listen(engine, "connect", _sync_less)
    db.event.listen(engine, "handle_error", _explain_statement)
    return engine


def is_set_up(file: Path) -> bool:
    if not file.exists():
        return False
    with _opened(file) as connection:
        return _is_stamped(connection)


def columns_of(file: Path, table_name: str) -> set[str]:
    with _opened(file) as connection:
        found = connection.execute("SELECT name FROM pragma_table_info(?)", [table_name])
        return {name for (name,) in found}


def set_up(file: Path, metadata: db.MetaData) -> bool:
    """Gives the file these tables, unless it has its tables. Whether it was new."""
    if is_set_up(file):
        return False
    tables = metadata.sorted_tables
    steps: list[ExecutableDDLElement] = [CreateTable(table) for table in tables]
    steps += [CreateIndex(index) for table in tables for index in table.indexes]
    dialect = sqlite.dialect()
    _create(file, [str(step.compile(dialect=dialect)) for step in steps], REVISION)
    return True


def set_up_like(file: Path, model: Path) -> None:
    """Gives the file the model's tables, empty."""
    with _opened(model) as source:
        own = "SELECT name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY rowid"
        statements = [sql for name, sql in source.execute(own) if name != _REVISION_TABLE]
        (revision,) = source.execute(f"SELECT version_num FROM {_REVISION_TABLE}").fetchone()
    _create(file, statements, revision)


def _create(file: Path, statements: Iterable[str], revision: str) -> None:
    """In one transaction, so that a kill leaves all the tables or none."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with _opened(file) as target:
        _sync_less(target, None)
        # Raised at once, with no wait, if another process is making the same change.
        with suppress(sqlite3.OperationalError):
            target.execute("PRAGMA journal_mode=WAL")
        target.execute("BEGIN IMMEDIATE")
        if not _is_stamped(target):
            for statement in statements:
                target.execute(statement)
            target.execute(f"CREATE TABLE {_REVISION_TABLE} (version_num VARCHAR(32) PRIMARY KEY)")
            target.execute(f"INSERT INTO {_REVISION_TABLE} VALUES (?)", [revision])
        target.execute("COMMIT")


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS, isolation_level=None)) as opened:
            yield opened
    except sqlite3.DatabaseError as error:
        _explain(error, file)
        raise


def _explain_statement(context: ExceptionContext) -> None:
    if context.engine is not None:
        _explain(context.original_exception, Path(context.engine.url.database or ""))


def _explain(error: BaseException, file: Path) -> None:
    """Raises `Outage` if the fault is in the file or its disk."""
    home = next((folder for folder in file.parents if folder.name == "dagster"), file.parent)
    fix = f"Stop Tabflow and delete {home}: only the history of runs is lost."
    if failure := file_failure(error, file, fix):
        raise failure from None


def _is_stamped(connection: sqlite3.Connection) -> bool:
    found = connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [_REVISION_TABLE])
    return found.fetchone() is not None


def _sync_less(connection: sqlite3.Connection, _: object) -> None:
    """A power cut may lose the last writes, but cannot damage the file."""
    connection.execute("PRAGMA synchronous=NORMAL")
