"""Reads and extends the list of erased people, and says whom each table must keep out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from tabflow_assets.core.erasure import Erased, ErasedColumn, ErasureList, Notes, People
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.migration import StoredTable, settings_of
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.table import Table, newest_changes_name
from tabflow_assets.engine.session import Session
from tabflow_assets.project.subjects import (
    Subjects,
    declared_subjects,
    subject_columns,
    trace_subjects,
)
from tabflow_assets.warehouse.interface import Warehouse

ERASING_LOCK = "erasing"
_LIST_LOCK = "erasure-list"
# Tables of all kinds have one, so the name alone says nothing of whose it is.
_ANY_KEY = "id"


def read_list(warehouse: Warehouse) -> ErasureList:
    entries = tuple(warehouse.erasure_entries())
    return _parsed(entries, warehouse.erasure_list_place) if entries else ErasureList()


@lru_cache(4)
def _parsed(entries: tuple[str, ...], where: str) -> ErasureList:
    return ErasureList.of(entries, where)


def extend_list(
    session: Session,
    change: Callable[[ErasureList], tuple[Notes, Mapping[str, People]]],
    audit: Mapping[str, object] | None = None,
) -> None:
    """`change` gives the new notes, and the people to add."""
    with session.state.lock(_LIST_LOCK):
        stored = read_list(session.warehouse)
        notes, added = change(stored)
        if audit or notes != stored.notes:
            session.warehouse.add_erasure_entries(stored.entries_for(notes, added, audit or {}))


def lists_in_force(session: Session) -> list["Marks"]:
    """This environment's, and those of all that it defers to."""
    sources = [session.warehouse]
    while deferral := sources[-1].deferral:
        sources.append(deferral.base)
    return [Marks(session.project, each) for each in map(read_list, sources) if each.people]


def kept_out(session: Session, table: Table, beside: Table | None = None) -> Erased:
    """The rows that a build of the table must leave out. Raises `UsageError` if it cannot tell.

    With `beside`, they are those of the table that keeps its newest changes.
    """
    written = beside or table
    erased: list[ErasedColumn] = []
    for marks in lists_in_force(session):
        if not marks.reads_only_clean_rows(table):
            marks.require_known(table)
            erased += marks.erased(written.schema, marks.subjects_of(written.name))
    return erased


class Followed(NamedTuple):
    notes: Notes
    lost: dict[str, tuple[str, str]]
    """By table, a column that people were erased by and that is gone, with its subject."""


class Marks:
    """Where one list's subjects are: by today's marks, and by those that the list remembers.

    So neither a rename, nor a branch from before the mark, lets anyone back in.
    """

    def __init__(self, project: Project, erasures: ErasureList) -> None:
        self.project, self.list = project, erasures
        self.notes, self._lost = follow(project, erasures)

    def traced(self, tables: Iterable[Table]) -> dict[str, Subjects]:
        return trace_subjects(self.project, tables, lambda table: self._marked(table.name))

    def subjects_of(self, name: str) -> Subjects:
        """Of a table that is defined, or that keeps a `latest` table's changes."""
        for table in self.project.tables.values():
            if (latest := table.settings.latest) and newest_changes_name(table.name) == name:
                return self.subjects_of(latest.of) | self.subjects_of(table.name)
        return self.traced(self.project.upstream_of([name])).get(name) or self._marked(name)

    def subjects_as_stored(self, stored: StoredTable) -> Subjects:
        """Its columns may be those of an earlier definition, or it may have none now."""
        tables = self.project.stored_tables
        heirs = (t for t in tables.values() if t.settings.renamed_from == stored.name)
        table = tables.get(stored.name) or next(heirs, None)
        today = self.subjects_of(table.name if table else stored.name)
        found = {path: set(names) for path, names in today.items()}
        for path, names in today.items() if table else ():
            assert table is not None
            found.setdefault(_former_path(table, path), set()).update(names)
        declared = subject_columns(table.schema) if table else {}
        for path in subject_columns(stored.schema).keys() - declared.keys() - {_ANY_KEY}:
            renamed = {name for name, old in self.notes.formerly.items() if path in old}
            if names := (self.with_former_names(path) | renamed) & self.list.people.keys():
                found.setdefault(path, set()).update(names)
        return found

    def erased(self, schema: Schema, subjects: Subjects) -> Erased:
        return [
            ErasedColumn(path, column.type, people)
            for path, column in subject_columns(schema).items()
            for name in sorted(subjects.get(path, ()))
            if (people := self.list.people.get(name))
        ]

    def with_former_names(self, subject: str) -> set[str]:
        return {subject, *self.notes.formerly.get(subject, ())}

    def reads_only_clean_rows(self, table: Table) -> bool:
        """Whether each subject that it has is copied from stored tables, which keep people out."""
        project = self.project
        if table.name not in project.lineage or self._marked(table.name) or project.base:
            return False
        return not any(
            project.is_external(each) or (each.is_view and (self._marked(each.name) or each.views))
            for each in (project.tables[name] for name in table.upstream)
        )

    def require_known(self, table: Table) -> None:
        if table.name in self._lost:
            path, subject = self._lost[table.name]
            raise UsageError(
                f'{table.file(".yaml")}: people were erased by "{path}", which {table.name} no '
                "longer has, so a build could bring them back. Mark the column that took its "
                f"place like `subject: {{NEW_NAME: {subject}}}`. If none did, run once with only "
                "its other subjects marked, or with `subject: []`."
            )

    def _marked(self, name: str) -> Subjects:
        places = dict(self.notes.places.get(name, {}))
        if table := self.project.tables.get(name):
            places |= declared_subjects(table)
        return {path: self.with_former_names(subject) for path, subject in places.items()}


def follow(project: Project, erasures: ErasureList) -> Followed:
    """The list's notes, brought up to the project's marks and renames."""
    notes, lost = erasures.notes, {}
    places, formerly = dict(notes.places), dict(notes.formerly)
    for table in project.tables.values():
        known = places.get(table.name, places.get(table.settings.renamed_from or "", {}))
        if not known and table.settings.subject is None:
            continue
        marks, columns = declared_subjects(table), subject_columns(table.schema)
        heirs = {path: path for path in columns}
        heirs |= {
            old: path
            for path in columns
            if (old := _former_path(table, path)) != path and path not in known
        }
        for path, subject in known.items():
            # A subject that was named after its column takes a new name with it.
            if subject == path and (name := marks.get(heirs.get(path, ""), subject)) != subject:
                earlier = {subject, *formerly.get(subject, ()), *formerly.get(name, ())}
                formerly[name] = sorted(earlier - {name})
        kept = {heirs.get(path, path): subject for path, subject in known.items()}
        held = {n for name in marks.values() for n in (name, *formerly.get(name, ()))}
        gone = [
            (path, subject)
            for path, subject in kept.items()
            if path not in columns
            and subject not in held
            and not erasures.people.keys().isdisjoint({subject, *formerly.get(subject, ())})
        ]
        is_written = table.settings.subject is not None
        if gone and not (is_written and marks.keys() <= kept.keys()):
            lost[table.name] = gone[0]
        places[table.name] = marks if is_written and table.name not in lost else kept
    return Followed(replace(notes, places=places, formerly=formerly), lost)


def follow_project(session: Session) -> list[tuple[str, str]]:
    """Has the list remember today's marks, before a write. Warns of rows that may be left."""
    project, stored = session.project, read_list(session.warehouse)
    # A throw-away environment has only the base's days, which the erasure itself has swept.
    if project.base and not project.temporary_home and lists_in_force(session):
        # It sweeps, and so builds on this module.
        from tabflow_assets.assets.table.erasing import catch_up_with_base

        catch_up_with_base(session)
    if not stored.people:
        return []

    def followed(erasures: ErasureList) -> tuple[Notes, Mapping[str, People]]:
        marks, before = Marks(project, erasures), erasures.notes
        unfinished = dict(before.unfinished)
        for name, table in project.tables.items():
            old = before.places.get(name, before.places.get(table.settings.renamed_from or "", {}))
            for path, subject in declared_subjects(table).items():
                is_new = old.get(path) != subject and _former_path(table, path) not in (
                    old.keys() - {path}
                )
                has_people = marks.with_former_names(subject) & erasures.people.keys()
                if is_new and has_people and session.catalog.records(name):
                    unfinished.setdefault(subject, session.now().isoformat())
        return replace(marks.notes, unfinished=unfinished), {}

    if (notes := followed(stored)[0]) != stored.notes:
        extend_list(session, followed)
    if not notes.unfinished or session.state.is_locked(ERASING_LOCK):
        return []
    return [
        (
            name,
            "It may still hold people who were erased, since it was marked later or the erasure "
            f"was cut short. `tabflow erase {subject}` finishes that.",
        )
        for subject in notes.unfinished
        for name, table in project.tables.items()
        if subject in declared_subjects(table).values()
    ]


def _former_path(table: Table, path: str) -> str:
    names = path.split(".")
    old = (
        settings_of(table.settings.columns, ".".join(names[: depth + 1])).renamed_from or name
        for depth, name in enumerate(names)
    )
    return ".".join(name.rpartition(".")[2] for name in old).lower()
