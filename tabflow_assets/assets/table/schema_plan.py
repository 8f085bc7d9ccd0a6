"""What would change in each table, and whom that would affect. It changes nothing."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tabflow_assets.assets.table.conversion import Conversion
from tabflow_assets.assets.table.migrate import tables_to_change
from tabflow_assets.assets.table.preflight import leftovers, migrator_of
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.migration import OutsideReader, StoredTable
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema_changes import OF_THE_TABLE, ChangeKind, SchemaChange, table_changes
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.engine.session import Session
from tabflow_assets.project.impact import (
    Readers,
    direct_readers,
    readers_of_column,
    readers_of_table,
)

_COLUMN_SHAPE = (ChangeKind.ADD, ChangeKind.FILL, ChangeKind.DROP, ChangeKind.RETYPE)


@dataclass
class SchemaPlan:
    name: str
    changes: list[tuple[SchemaChange, Readers]] = field(default_factory=list)
    renamed_from: str | None = None
    removed: bool = False
    """It is no longer defined."""
    altered: list[str] = field(default_factory=list)
    """What shows that someone changed the stored table by hand."""
    notes: list[str] = field(default_factory=list)
    outside_readers: Sequence[OutsideReader] = ()

    @property
    def breaking(self) -> bool:
        return self.removed or bool(self.renamed_from) or any(c.breaking for c, _ in self.changes)

    @property
    def is_empty(self) -> bool:
        return not (self.breaking or self.changes or self.altered or self.notes)


def plan_against_stored(
    session: Session, names: Sequence[str] = (), faulty_files: Collection[str] = ()
) -> list[SchemaPlan]:
    migrator, plans, unfinished = migrator_of(session), [], migrator_of(session).interrupted()
    for table in tables_to_change(session, names):
        stored, old = migrator.stored(table.name), table.settings.renamed_from
        if old and not (stored and stored.records):
            stored = migrator.stored(old) or stored
        plan = _compared(session.project, stored, table, faulty_files)
        if table.name in unfinished:
            plan.notes.append("Its migration was interrupted. The next run or apply finishes it.")
        elif not plan.renamed_from:
            plan.altered = [*_columns_altered(stored, table, plan), *migrator.damage(table)]
        plans.append(plan)
    heirs = {plan.renamed_from for plan in plans}
    plans += [
        SchemaPlan(n, removed=True) for n in leftovers(session) if not names and n not in heirs
    ]
    for plan in plans:
        try:
            if plan.breaking:
                plan.notes += (
                    [] if plan.removed else migrator.cautions(plan.renamed_from or plan.name)
                )
                plan.outside_readers = migrator.outside_readers(plan.renamed_from or plan.name)
        except TabflowError as error:
            plan.notes.append(unknown_outside_readers(error))
    return [plan for plan in plans if not plan.is_empty]


def plan_against_commit(
    project: Project,
    earlier: Mapping[str, StoredTable],
    names: Sequence[str] = (),
    faulty_files: Collection[str] = (),
) -> list[SchemaPlan]:
    plans = []
    for table in project.tables.values():
        before = earlier.get(table.name) or earlier.get(table.settings.renamed_from or "")
        plans.append(_compared(project, before, table, faulty_files))
    kept = {*project.tables, *(plan.renamed_from for plan in plans)}
    plans += [SchemaPlan(name, removed=True) for name in earlier if name not in kept]
    return [plan for plan in plans if not plan.is_empty and (not names or plan.name in names)]


def unknown_outside_readers(error: TabflowError) -> str:
    cause = getattr(error, "cause", str(error)).partition("\n")[0]
    return (
        "Who else queries it is unknown. That takes roles/bigquery.resourceViewer on the project. "
        f"({cause[:200]})"
    )


def _compared(
    project: Project, stored: StoredTable | None, table: Table, faulty_files: Collection[str]
) -> SchemaPlan:
    if stored is None:
        return SchemaPlan(table.name)
    changes = table_changes(stored, table)
    return SchemaPlan(
        table.name,
        [(change, _readers(project, table, change, faulty_files)) for change in changes],
        renamed_from=stored.name if stored.name != table.name else None,
        notes=list(_notes(stored, table, changes)),
    )


def _readers(
    project: Project, table: Table, change: SchemaChange, faulty_files: Collection[str]
) -> Readers:
    if change.kind in OF_THE_TABLE:
        return readers_of_table(project, table.name)
    # Lineage cannot show a column that is gone, but a query that still names it is faulty.
    word = re.compile(rf"\b{re.escape(change.column.partition('.')[0])}\b", re.IGNORECASE)
    broken = [
        reader.name
        for reader in direct_readers(project, table.name)
        if isinstance(reader.source, SqlSource)
        and reader.file(".sql") in faulty_files
        and word.search(reader.source.text)
    ]
    return readers_of_column(project, table.name, change.column, broken)


def _notes(stored: StoredTable, table: Table, changes: Sequence[SchemaChange]) -> Iterator[str]:
    if stored.is_view or table.is_view or not any(change.breaking for change in changes):
        return
    yaml = table.file(".yaml")
    for obstacle in Conversion(stored, table).obstacles:
        yield f"It will be built afresh, not converted: {obstacle}"
    added = [c.column for c in changes if c.kind in (ChangeKind.ADD, ChangeKind.FILL)]
    for change in changes:
        if change.kind is ChangeKind.DROP and added:
            yield (
                f'The values of "{change.column}" will be lost. If it is only renamed, say so in '
                f"{yaml}, like columns: {{{added[0]}: {{renamed_from: {change.column}}}}}."
            )
    yield from notes_on_files(table, changes)


def notes_on_files(table: Table, changes: Sequence[SchemaChange]) -> Iterator[str]:
    """What files in the old shape need, if they are to load again."""
    yaml, load = table.file(".yaml"), table.settings.load
    for change in changes:
        if load is None or "." in change.column:
            continue
        if change.kind is ChangeKind.DROP and load.unknown_columns == "fail":
            yield f'Files that have "{change.column}" need load.unknown_columns: warn in {yaml}.'
        if change.kind is ChangeKind.RENAME and change.column not in load.columns.values():
            yield f'Files with the old header of "{change.column}" need load.columns in {yaml}.'


def _columns_altered(stored: StoredTable | None, table: Table, plan: SchemaPlan) -> list[str]:
    """The last build had exactly the declared columns, so any others did not come from us."""
    if stored is None or not stored.records:
        return []
    last = max(stored.records.values(), key=lambda record: record.built_at)
    columns = [f'"{change.column}"' for change, _ in plan.changes if change.kind in _COLUMN_SHAPE]
    if last.adopted or last.definition != table.fingerprint or not columns:
        return []
    return [
        f"It differs in {', '.join(columns)}, though its files are as they were when it was last "
        "built. Someone altered it by hand, or the files of an applied change were taken back."
    ]
