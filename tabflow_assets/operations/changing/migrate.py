"""Brings stored tables up to their schemas, and takes a migration back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tabflow_assets.model.days import DayKey
from tabflow_assets.model.errors import InvalidCall, InvalidProject
from tabflow_assets.model.migration import StoredTable
from tabflow_assets.model.rejected import rejected_rows_table
from tabflow_assets.model.table import Table
from tabflow_assets.operations.changing.convert_table import TableConversion
from tabflow_assets.operations.changing.migrator import finish_interrupted, migrator_of
from tabflow_assets.operations.changing.rebuild_table import TableRebuild
from tabflow_assets.operations.locks import undisturbed
from tabflow_assets.operations.preflight import apply_safe_changes, take_hold
from tabflow_assets.operations.reporter import Reporter
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.schema_changes import (
    SchemaChange,
    breaking_problems,
    keeps_its_days,
    table_changes,
)
from tabflow_assets.planning.selection import unknown_name

Migration = TableConversion | TableRebuild


@dataclass(frozen=True)
class Applied:
    table: Table
    changes: Sequence[SchemaChange] = ()
    renamed: bool = False
    migrated: bool = False
    """Whether it was replaced, and so has a new backup."""
    rebuilt: bool = False


def tables_to_change(session: Session, names: Sequence[str]) -> list[Table]:
    """Those named, by default all that we write, in build order."""
    tables = session.project.tables
    for name in names:
        if name not in tables:
            raise InvalidCall(unknown_name(name, list(tables)))
        if session.project.is_external(tables[name]):
            raise InvalidCall(f"{name} is `external`: another tool writes it, and must change it.")
    chosen = (table for name, table in tables.items() if name in names or not names)
    return [table for table in chosen if not session.project.is_external(table)]


def apply_schemas(
    session: Session,
    names: Sequence[str] = (),
    *,
    breaking: bool = False,
    rebuild: bool = False,
    reporter: Reporter | None = None,
) -> Iterator[Applied]:
    """Yields each table as it is done. No schema changes unless every table passes its checks."""
    tables, migrator = tables_to_change(session, names), migrator_of(session)
    yield from (Applied(table, renamed=True) for table in take_hold(session, tables).renamed)
    pairs = [(stored, table) for table in tables if (stored := migrator.stored(table.name))]
    if not breaking and (problems := [p for pair in pairs for p in breaking_problems(*pair)]):
        raise InvalidProject(problems)
    migrations = {
        table.name: _migration(session, stored, table, rebuild)
        for stored, table in pairs
        if breaking_problems(stored, table)
    }
    _require_passing(list(migrations.values()), "Nothing was changed.")
    for stored, table in pairs:
        changes = table_changes(stored, table)
        if migration := migrations.get(table.name):
            _carry_out(session, table, migration, rebuild, reporter or Reporter())
        else:
            apply_safe_changes(session, [table])
        if changes:
            rebuilt = isinstance(migration, TableRebuild)
            yield Applied(table, changes, migrated=migration is not None, rebuilt=rebuilt)


def built_since_backup(session: Session, table: Table) -> list[DayKey]:
    """The days that `undo` would set back."""
    migrator = migrator_of(session)
    finish_interrupted(session)
    if (backup := migrator.backup(table.name)) is None:
        raise InvalidCall(f"{table.name} has no backup, so there is no migration to undo.")
    stored = migrator.stored(table.name)
    times = {day: record.built_at for day, record in backup.records.items()}
    records = stored.records.items() if stored else ()
    return [day for day, record in records if times.get(day) != record.built_at]


def undo(session: Session, table: Table) -> None:
    """The migrated table becomes the backup, so nothing is lost by this either."""
    session.warehouse.require_ownership([table])
    with undisturbed(session, table.name):
        migrator = migrator_of(session)
        stored, backup = migrator.stored(table.name), migrator.backup(table.name)
        if stored and backup and bool(stored.partition_column) != bool(backup.partition_column):
            _drop_rejected_rows(session, table)
        migrator.restore(table.name)


def _migration(session: Session, stored: StoredTable, table: Table, rebuild: bool) -> Migration:
    conversion = TableConversion(session, stored, table)
    if rebuild or conversion.obstacles:
        return TableRebuild(session, stored, table, conversion.obstacles)
    return conversion


def _require_passing(migrations: Sequence[Migration], otherwise: str) -> None:
    if faults := [fault for migration in migrations for fault in migration.check()]:
        raise InvalidCall("\n".join([*faults, otherwise]))


def _carry_out(
    session: Session, table: Table, migration: Migration, rebuild: bool, reporter: Reporter
) -> None:
    with undisturbed(session, table.name):
        stored = migrator_of(session).stored(table.name)
        if stored is None or not breaking_problems(stored, table):
            return
        if stored != migration.stored:
            # A build that was under way has published since the check.
            migration = _migration(session, stored, table, rebuild)
            _require_passing([migration], f"{table.name} was left as it is.")
        if not keeps_its_days(stored, table):
            session.failures.forget(table.name)
        if bool(stored.partition_column) != bool(table.partition):
            _drop_rejected_rows(session, table)
        migration.carry_out(reporter)


def _drop_rejected_rows(session: Session, table: Table) -> None:
    """They are kept by day, as their table is."""
    if rejected := rejected_rows_table(table):
        session.warehouse.drop(rejected.name)
