"""What must hold of the stored tables before a run may write."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from tabflow_assets.assets.table.erasure_list import follow_project
from tabflow_assets.assets.table.profiles import Profiles
from tabflow_assets.core.errors import InvalidProject, TabflowError, UsageError
from tabflow_assets.core.migration import StoredTable
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.records import BuildRecord
from tabflow_assets.core.schema_changes import breaking_problems
from tabflow_assets.core.table import (
    LAYERS,
    SqlSource,
    Table,
    newest_changes_name,
    newest_changes_table,
    rejected_name,
    rejected_rows_table,
)
from tabflow_assets.engine.session import Session
from tabflow_assets.project.files import read_text
from tabflow_assets.project.impact import direct_readers
from tabflow_assets.project.tables import fingerprint
from tabflow_assets.state.cache import Cache
from tabflow_assets.state.history import History


def migration_lock(session: Session, name: str, *also: str) -> AbstractContextManager[None]:
    """Keeps builds from writing the table, and from reading it while it is being moved."""
    readers = (table.name for table in direct_readers(session.project, name))
    return session.locks.writing(name, *also, *readers)


def held_up(session: Session, name: str) -> str | None:
    """Why the last run could not bring the table to its name, if it could not."""
    return _holds(session).get(name)


def _holds(session: Session) -> Cache:
    return Cache(session.state, "held up")


def finish_interrupted(session: Session, name: str) -> None:
    migrator = session.migrator()
    if name in migrator.interrupted():
        with migration_lock(session, name):
            migrator.finish(name)
        _holds(session).forget([name])


def _finish_all(session: Session) -> dict[str, TabflowError]:
    """Returns why some migrations are still unfinished."""
    migrator, failed = session.migrator(), {}
    for name in migrator.interrupted():
        try:
            with migration_lock(session, name):
                migrator.finish(name)
        except TabflowError as error:
            failed[name] = error
    return (
        {name: failed[name] for name in migrator.interrupted() if name in failed} if failed else {}
    )


def carry_renames(
    session: Session, tables: Sequence[Table], failed: dict[str, TabflowError]
) -> list[Table]:
    """Returns those that were moved, and adds to `failed` those that could not be.

    Each step is safe to repeat, so a kill needs no clean-up.
    """
    renamed = [table for table in tables if table.settings.renamed_from]
    if not renamed:
        return []
    stored, moved = session.warehouse.stored_tables(), []
    for table in renamed:
        old = table.settings.renamed_from
        if old in failed:
            failed[table.name] = failed[old]
        elif old in stored:
            try:
                moved += [table] if _move(session, table) else []
            except TabflowError as error:
                failed[table.name] = TabflowError(f"{old} was not renamed to {table.name}. {error}")
    renamed = [table for table in renamed if table.name not in failed]
    readers = {r.name: r for table in renamed for r in direct_readers(session.project, table.name)}
    readers |= {table.name: table for table in renamed if table.is_cumulative}
    # A view is stored with its tables' names in it, so it must be made again.
    for reader in (reader for reader in readers.values() if not reader.is_view):
        _follow(session, reader)
    return moved


def _move(session: Session, table: Table) -> bool:
    old, migrator = table.settings.renamed_from, session.migrator()
    assert old is not None
    with migration_lock(session, table.name, old):
        if rejected := rejected_rows_table(table):
            migrator.rename(rejected_name(old), rejected)
        if table.settings.latest:
            changes = session.project.stored_tables[newest_changes_name(table.name)]
            migrator.rename(newest_changes_name(old), changes)
        if (stored := migrator.stored(old)) and stored.is_view:
            # BigQuery cannot rename a view, and there are no rows to keep.
            session.warehouse.drop(old)
        elif not migrator.rename(old, table):
            return False
        migrator.drop_backup(old)
        session.notifications.rename(old, table.name)
        Profiles(session.state).rename(old, table.name)
        History(session.state).rename(old, table.name)
        session.failures.forget(old)
    return True


def _follow(session: Session, reader: Table) -> None:
    tables, warehouse = session.project.tables, session.warehouse
    read = [*reader.inputs, *[reader.name] * reader.is_cumulative]
    new_names = {old: n for n in read if (old := tables[n].settings.renamed_from)}

    def lagging() -> list[BuildRecord]:
        records = session.catalog.records(reader.name).values()
        return [record for record in records if not new_names.keys().isdisjoint(record.inputs)]

    if not lagging():
        return
    with session.locks.writing(reader.name):
        amended = []
        formerly = cache(partial(_former_fingerprint, session, reader))
        for record in lagging():
            renames = tuple(pair for pair in new_names.items() if pair[0] in record.inputs)
            only_renamed = record.definition == formerly(renames)
            definition = reader.fingerprint if only_renamed else record.definition
            if only_renamed and reader.settings.latest:
                _follow_in_changes(session, reader, record.definition)
            inputs = {new_names.get(name, name): seen for name, seen in record.inputs.items()}
            amended.append(replace(record, definition=definition, inputs=inputs))
        warehouse.update_records(reader, amended)


def _follow_in_changes(session: Session, table: Table, former_fingerprint: str) -> None:
    """The changes that a `latest` table keeps are still those of its feed, under its new name."""
    assert table.settings.latest
    feed = session.project.tables[table.settings.latest.of]
    changes = newest_changes_table(table, feed)
    former = newest_changes_table(replace(table, fingerprint=former_fingerprint), feed)
    record = session.catalog.records(changes.name).get(WHOLE)
    if record and record.definition == former.fingerprint:
        session.warehouse.update_records(changes, [replace(record, definition=changes.fingerprint)])


def _former_fingerprint(
    session: Session, reader: Table, renames: Sequence[tuple[str, str]]
) -> str | None:
    """What it was, if the names of its inputs are all that changed in its SQL."""
    from tabflow_assets.sql.analysis.outline import outline_query

    if not isinstance(reader.source, SqlSource):
        return None
    file, inputs = reader.file(".sql"), dict(reader.inputs)
    text = reader.source.definition or read_text(session.project.folder, file)
    for old, new in renames:
        text = re.sub(rf"\b{re.escape(new)}\b", old, text)
        if new in inputs:
            inputs[old] = inputs.pop(new)
    outline = outline_query(file, text, session.project.functions)
    return fingerprint(replace(reader, inputs=inputs), outline.fingerprint)


class Prepared(NamedTuple):
    """The tables that were just renamed, and the layouts of all that are stored."""

    renamed: list[Table]
    layouts: Mapping[str, StoredTable]
    held_up: Mapping[str, TabflowError]
    """Those whose rename or migration was refused. They stop only themselves and their readers."""


def prepare_to_write(session: Session, tables: Sequence[Table]) -> list[tuple[str, str]]:
    """Raises `UsageError` unless the tables may be written; applies renames and safe changes.

    Returns a warning for each breaking change that needed no consent, and was made too.
    """
    layouts = check_ownership(session, tables).layouts
    warnings = follow_project(session)
    changed = require_safe_schemas(tables, layouts, session)
    breaking = {t.name: t for t in changed if breaking_problems(layouts[t.name], t)}
    apply_safe_changes(session, [table for table in changed if table.name not in breaking])
    # No row of a deferring environment is the only copy, so its table is simply built afresh.
    while breaking and session.project.base:
        with migration_lock(session, name := breaking.popitem()[0]):
            session.warehouse.drop(name)
    if not breaking:
        return warnings
    from tabflow_assets.assets.table.switching import make_changes

    return [*warnings, *make_changes(session, list(breaking.values()))]


def check_ownership(session: Session, tables: Sequence[Table]) -> Prepared:
    """Makes sure that they are ours, under their present names."""
    Profiles(session.state).note_first_use(session.now())
    failed = _finish_all(session)
    renamed = carry_renames(session, tables, failed)
    free, holds = [table for table in tables if table.name not in failed], _holds(session)
    layouts = session.warehouse.require_ownership(free)
    if mended := holds.entries().keys() & {table.name for table in free}:
        holds.forget(mended)
    if failed:
        holds.put(
            {name: ("", f"{error} `tabflow run` tries again.") for name, error in failed.items()}
        )
    return Prepared(renamed, layouts, {t.name: failed[t.name] for t in tables if t.name in failed})


def require_safe_schemas(
    tables: Sequence[Table], layouts: Mapping[str, StoredTable], for_run: Session | None = None
) -> list[Table]:
    """Returns the stored tables whose schema has changed. Raises if a change breaks readers.

    `for_run` lets those pass that a run may make unasked.
    """
    pairs = [(layouts[table.name], table) for table in tables if table.name in layouts]
    found = {t.name: own for stored, t in pairs if (own := breaking_problems(stored, t))}
    stopped = [table for table in tables if table.name in found]
    if for_run and for_run.project.base:
        stopped = []
    elif stopped and for_run:
        # It plans and migrates, and so builds on this module.
        from tabflow_assets.assets.table.switching import needs_no_consent

        stopped = [table for table in stopped if not needs_no_consent(for_run, table)]
    if stopped:
        raise InvalidProject(problem for table in stopped for problem in found[table.name])
    return [
        table
        for stored, table in pairs
        if stored.schema != table.schema or stored.expiry_differs or table.name in found
    ]


def refusals(session: Session, tables: Sequence[Table], *, here: bool) -> dict[str, str]:
    """Why `prepare_to_write` would raise, by table. It only reads."""

    def refusal(some: Sequence[Table]) -> str | None:
        warehouse = session.warehouse
        try:
            require_safe_schemas(
                some,
                warehouse.require_ownership(some) if here else warehouse.layouts(some),
                session,
            )
        except UsageError as error:
            return str(error)
        return None

    if not tables or refusal(tables) is None:
        return {}
    # A run first finishes what a kill cut short, and moves what was renamed.
    unsettled, stored = session.migrator().interrupted(), session.warehouse.stored_tables()
    settled = (
        t for t in tables if t.name not in unsettled and t.settings.renamed_from not in stored
    )
    return {table.name: why for table in settled if (why := refusal([table]))}


def apply_safe_changes(session: Session, tables: Sequence[Table]) -> None:
    for table in tables:
        with session.locks.writing(table.name):
            session.warehouse.prepare(table)


def leftovers(session: Session) -> list[str]:
    """The tables that are stored but no longer defined, and the changes of a former `latest`."""
    project = session.project
    unused = {newest_changes_name(t.name) for t in project.tables.values() if not t.settings.latest}
    return [
        name
        for name in session.warehouse.stored_tables()
        if name not in project.tables
        and name not in project.broken
        and (name.rpartition(".")[0] in LAYERS or name in unused)
    ]


def leftover_warnings(session: Session) -> Iterator[tuple[str, str]]:
    heirs = {table.settings.renamed_from: table for table in session.project.tables.values()}
    for name in leftovers(session):
        heir = heirs.get(name)
        if heir and not session.catalog.records(heir.name):
            yield name, f"The next run renames it to {heir.name}, and keeps what is built."
        else:
            both = f", and {heir.name} has rows of its own already" if heir else ""
            yield (
                name,
                f"It is stored but no longer defined{both}. `tabflow drop {name}` removes it.",
            )
