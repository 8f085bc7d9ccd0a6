"""Removes a stored table, or only its backup."""

from collections.abc import Sequence
from dataclasses import dataclass

from tabflow_assets.assets.table.many_day_files import discard_split_rows
from tabflow_assets.assets.table.preflight import finish_interrupted, migration_lock
from tabflow_assets.assets.table.profiles import Profiles
from tabflow_assets.assets.table.schema_plan import unknown_outside_readers
from tabflow_assets.core.errors import TabflowError, UsageError, suggestion
from tabflow_assets.core.migration import OutsideReader, StoredTable
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.table import newest_changes_name, rejected_name
from tabflow_assets.engine.session import Session
from tabflow_assets.project.impact import readers_of_table
from tabflow_assets.state.history import History


@dataclass(frozen=True)
class Removal:
    """What would go."""

    stored: StoredTable | None
    """None where only its records are left."""
    readers: Sequence[str]
    outside_readers: Sequence[OutsideReader]
    frozen: Sequence[PartitionKey]
    warnings: Sequence[str]


def plan_drop(session: Session, name: str) -> Removal:
    project, migrator = session.project, session.migrator()
    require_stored(session, name)
    stored, table, warnings = migrator.stored(name), project.tables.get(name), []
    days = stored.records if stored else {}
    frozen = [day for day in days if table and table.is_past_freeze(day, session.now())]
    if table:
        warnings.append(
            f"{name} is still defined, so the next run builds it afresh, from whatever files "
            "and inputs there are then."
        )
    for heir in project.tables.values():
        if heir.settings.renamed_from == name:
            warnings.append(f"{heir.name} is renamed from it, and would not get these rows.")
    outside: Sequence[OutsideReader] = ()
    try:
        outside = migrator.outside_readers(name)
    except TabflowError as error:
        warnings.append(unknown_outside_readers(error))
    return Removal(stored, readers_of_table(project, name).names, outside, frozen, warnings)


def require_stored(session: Session, name: str) -> None:
    names = [held for held in session.warehouse.stored_tables() if held.count(".") == 1]
    if name in names:
        return
    if name in session.project.tables:
        raise UsageError(f"Tabflow holds nothing of {name} here, so there is nothing to drop.")
    raise UsageError(f'No table named "{name}" is stored.{suggestion(name, names)}')


def drop_table(session: Session, name: str) -> None:
    """The table goes last, so that after a kill it is still there to be dropped."""
    drop_backup(session, name)
    with migration_lock(session, name):
        if name.startswith("lake."):
            session.warehouse.drop(rejected_name(name))
        elif (changes := newest_changes_name(name)) in session.warehouse.stored_tables():
            session.warehouse.drop(changes)
        discard_split_rows(session, name)
        session.failures.forget(name)
        session.notifications.forget(name)
        Profiles(session.state).forget(name)
        History(session.state).forget(name)
        session.warehouse.drop(name)


def drop_environment(session: Session) -> None:
    """Removes all that a deferring environment has built, and its datasets if that empties them."""
    assert session.project.base is not None
    for name in session.warehouse.stored_tables():
        drop_table(session, name)
    session.warehouse.remove_if_empty()


def drop_backup(session: Session, name: str) -> None:
    finish_interrupted(session, name)
    with migration_lock(session, name):
        session.migrator().drop_backup(name)
