"""What would change in each table, and whom that would affect. It changes nothing."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tabflow_assets.assets.table.conversion import Conversion
from tabflow_assets.assets.table.migrate import tables_to_change
from tabflow_assets.assets.table.preflight import leftovers
from tabflow_assets.assets.table.switching import needs_no_consent
from tabflow_assets.core.errors import TabflowError, UsageError, unknown_name
from tabflow_assets.core.migration import OutsideReader, StoredTable
from tabflow_assets.core.partitions import Period
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema_changes import OF_THE_TABLE, ChangeKind, SchemaChange, table_changes
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.engine.session import Session
from tabflow_assets.project.git_history import project_at, resolve_commit
from tabflow_assets.project.impact import (
    Readers,
    direct_readers,
    readers_of_column,
    readers_of_table,
)
from tabflow_assets.project.revisions import Edit, defined, edits_since, settings_in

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
    stops_runs: bool = True
    """If it has breaking changes: whether they wait for `--breaking` in this environment."""
    edits: Sequence[Edit] = ()
    """Since a commit: what changed besides its columns."""
    downstream: Readers = field(default_factory=Readers)
    """All that those edits reach."""

    @property
    def breaking(self) -> bool:
        return self.removed or bool(self.renamed_from) or any(c.breaking for c, _ in self.changes)

    @property
    def is_empty(self) -> bool:
        return not (self.breaking or self.changes or self.edits or self.altered or self.notes)


def plan_against_stored(
    session: Session, names: Sequence[str] = (), faulty_files: Collection[str] = ()
) -> list[SchemaPlan]:
    migrator, plans, unfinished = session.migrator(), [], session.migrator().interrupted()
    for table in tables_to_change(session, names):
        stored, old = migrator.stored(table.name), table.settings.renamed_from
        if old and not (stored and stored.records):
            stored = migrator.stored(old) or stored
        plan = _compared(session.project, stored, table, faulty_files)
        if any(change.breaking for change, _ in plan.changes) and not plan.renamed_from:
            plan.stops_runs = bool(session.project.broken) or not needs_no_consent(session, table)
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
    project: Project, ref: str, names: Sequence[str] = (), faulty_files: Collection[str] = ()
) -> list[SchemaPlan]:
    """Also has a plan for each datasource, export and workbook that changed, and `tabflow.yaml`."""
    commit = resolve_commit(project.folder, ref)
    with project_at(project.folder, commit, project.env_name) as before:
        edits = edits_since(before, project, commit)
        earlier = {name: _as_stored(before, table) for name, table in before.tables.items()}
    known = [*project.names, *project.broken, *defined(before), *edits]
    if unknown := [name for name in names if name not in known]:
        raise UsageError(unknown_name(unknown[0], known))
    plans = {}
    for name, table in project.tables.items():
        stored = earlier.get(name) or earlier.get(table.settings.renamed_from or "")
        plans[name] = _compared(project, stored, table, faulty_files)
    for name, own in edits.items():
        plan = plans.setdefault(name, SchemaPlan(name))
        plan.edits = own
        if name in project.tables and any(edit.reaches_readers for edit in own):
            plan.downstream = _with_broken(project, name, readers_of_table(project, name))
    kept = {*defined(project), *(plan.renamed_from for plan in plans.values())}
    for name in sorted(defined(before) - kept):
        plans[name] = SchemaPlan(name, removed=True)
    return [p for p in plans.values() if not p.is_empty and (not names or p.name in names)]


def _as_stored(project: Project, table: Table) -> StoredTable:
    """From its settings as written, since a fault elsewhere in them would hide its partitioning."""
    partition = settings_in(project, table.file(".yaml")).get("partition")
    if not isinstance(partition, dict) or not partition.get("column"):
        return StoredTable(table.name, table.schema, None)
    every = next((period for period in Period if partition.get("every") == period), Period.DAY)
    return StoredTable(table.name, table.schema, str(partition["column"]), every=every)


def _with_broken(project: Project, name: str, readers: Readers) -> Readers:
    """Adds the readers that a fault has left with no columns, and all that reads those."""
    reached = {name, *readers.tables}
    for other, broken in project.broken.items():
        if reached.isdisjoint(broken.reads) or other in readers.names:
            continue
        reached.add(other)
        if other in project.datasources:
            readers = replace(readers, datasources=(*readers.datasources, other))
        elif other in defined(project) and other not in readers.tables:
            readers = replace(readers, tables=(*readers.tables, other))
    return readers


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
    readers = readers_of_column(project, table.name, change.column, broken)
    lacks_it = any(
        table.name in each.reads and any(word.search(fault.message) for fault in each.problems)
        for name, each in project.broken.items()
        if name not in project.tables
    )
    return _with_broken(project, table.name, readers) if lacks_it else readers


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
