"""Dagster's SQLite storage, with its files kept open: a backfill logs an event for each day.

Dagster itself creates and migrates the files.
"""

import os
import sqlite3
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as db
from dagster import EventLogEntry
from sqlalchemy.engine import ExceptionContext

from tabflow_assets.orchestration.private import (
    INDEX_SHARD_NAME,
    AssetKeyTable,
    ConfigurableClassData,
    SqliteEventLogStorage,
    SqliteRunStorage,
    SqliteScheduleStorage,
)
from tabflow_assets.state.sqlite import file_failure

_BUSY_SECONDS = 60
_MOST_OPEN_SHARDS = 4


class _OneFile:
    """Dagster's storages of runs and of ticks would open their file for each statement."""

    _conn_string: str

    @cached_property
    def _engine(self) -> db.Engine:
        return _pooled_engine(self._conn_string)

    @contextmanager
    def connect(self) -> Iterator[db.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()


class PooledRuns(_OneFile, SqliteRunStorage):
    @classmethod
    def from_config_value(  # type: ignore[override]
        cls, inst_data: ConfigurableClassData | None, config_value: Any
    ) -> SqliteRunStorage:
        with explaining(Path(config_value["base_dir"], "runs.db")):
            return cls.from_local(inst_data=inst_data, **config_value)


class PooledTicks(_OneFile, SqliteScheduleStorage):
    @classmethod
    def from_config_value(  # type: ignore[override]
        cls, inst_data: ConfigurableClassData | None, config_value: Any
    ) -> SqliteScheduleStorage:
        return cls.from_local(inst_data=inst_data, **config_value)


class PooledEventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        self._engines: OrderedDict[str, db.Engine] = OrderedDict()
        self._columns: dict[str, set[str]] = {}
        super().__init__(base_dir, inst_data)
        self._engine(INDEX_SHARD_NAME)

    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData | None, config_value: Any
    ) -> "PooledEventLog":
        return cls(inst_data=inst_data, **config_value)

    def store_event(self, event: EventLogEntry) -> None:
        super().store_event(event)
        # The UI follows a run by watching this file, which writes to its journal leave untouched.
        with suppress(OSError):
            os.utime(self.path_for_shard(event.run_id))

    def has_table(self, table_name: str) -> bool:
        if not self._columns:
            self._engine(INDEX_SHARD_NAME)
        return table_name in self._columns

    def _has_asset_key_col_on_connection(self, conn: db.Connection, column_name: str) -> bool:
        return column_name in self._columns[AssetKeyTable.name]

    def remove_shard(self, run_id: str) -> None:
        with self._db_lock:
            if engine := self._engines.pop(run_id, None):
                engine.dispose()
            for suffix in ("", "-wal", "-shm"):
                Path(self.path_for_shard(run_id) + suffix).unlink(missing_ok=True)

    def dispose(self) -> None:
        super().dispose()
        while self._engines:
            self._engines.popitem()[1].dispose()

    @contextmanager
    def _connect(self, shard: str) -> Iterator[db.Connection]:
        with self._db_lock, self._engine(shard).begin() as connection:
            yield connection

    def _engine(self, shard: str) -> db.Engine:
        if shard not in self._engines:
            engine = self._engines[shard] = _pooled_engine(self.conn_string_for_shard(shard))
            if shard not in self._initialized_dbs:
                self._initdb(engine)
                self._initialized_dbs.add(shard)
            if shard == INDEX_SHARD_NAME:
                # Dagster asks about these at every event, in case its migrations were never run.
                columns = db.inspect(engine).get_multi_columns().items()
                self._columns = {table: {c["name"] for c in own} for (_, table), own in columns}
            if len(self._engines) > _MOST_OPEN_SHARDS:
                self._engines.popitem(last=False)[1].dispose()
        self._engines.move_to_end(shard)
        return self._engines[shard]


@contextmanager
def explaining(place: Path) -> Iterator[None]:
    """For where Dagster opens a file with an engine of its own."""
    try:
        yield
    except db.exc.DBAPIError as error:
        _explain(error.orig or error, place)
        raise


def _explain(error: BaseException, file: Path) -> None:
    """Raises `TransientError` if the fault is in the file or its disk."""
    home = next(
        (folder for folder in (file, *file.parents) if folder.name == "dagster"), file.parent
    )
    fix = f"Stop Tabflow and delete {home}: only the history of runs is lost."
    if failure := file_failure(error, file, fix):
        raise failure from None


def _pooled_engine(address: str) -> db.Engine:
    options = {"timeout": _BUSY_SECONDS, "check_same_thread": False}
    engine = db.create_engine(address, connect_args=options)
    db.event.listen(engine, "connect", _sync_less)
    db.event.listen(engine, "handle_error", _explain_statement)
    return engine


def _explain_statement(context: ExceptionContext) -> None:
    if context.engine is not None:
        _explain(context.original_exception, Path(context.engine.url.database or ""))


def _sync_less(connection: sqlite3.Connection, _: object) -> None:
    """A power cut may lose the last writes, but cannot damage the file."""
    connection.execute("PRAGMA synchronous=NORMAL")
