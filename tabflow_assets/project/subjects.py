"""Which columns say whose a row is: those marked `subject`, and all that get their values."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from tabflow_assets.core.erasure import SPELLINGS
from tabflow_assets.core.errors import Problem
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Column, ColumnType, Schema
from tabflow_assets.core.table import PythonSource, Table

Subjects = dict[str, set[str]]
"""By a column's dotted path, the subjects whose values it holds. All is in lower case."""


def subject_columns(schema: Schema, prefix: str = "") -> dict[str, Column]:
    """By path in lower case, those that may be a subject: one text or number for each row."""
    found = {}
    for column in (column for column in schema if not column.repeated):
        path = prefix + column.name.lower()
        if column.type in SPELLINGS:
            found[path] = column
        found |= subject_columns(column.fields, f"{path}.")
    return found


def declared_subjects(table: Table) -> dict[str, str]:
    """The subject of each column that the table marks itself."""
    return {path.lower(): name.lower() for path, name in (table.settings.subject or {}).items()}


def _as_declared(table: Table) -> Subjects:
    return {path: {name} for path, name in declared_subjects(table).items()}


def trace_subjects(
    project: Project, tables: Iterable[Table], marks: Callable[[Table], Subjects] = _as_declared
) -> dict[str, Subjects]:
    """For each of these tables, which come after all that they read."""
    traced: dict[str, Subjects] = {}
    for table in tables:
        columns = subject_columns(table.schema)
        own = traced[table.name] = {p: set(s) for p, s in marks(table).items() if p in columns}
        lineage = project.lineage.get(table.name)
        copies = {p: o for p, o in (lineage.copies if lineage else {}).items() if p in columns}
        # A cumulative table can pass a value on by one column each day.
        for _ in range(len(copies) if table.is_cumulative else 1):
            for path, origins in copies.items():
                for name, origin in origins:
                    held = traced.get(name, {}).get(origin)
                    if held and _is_spelled_alike(columns[path], project.tables[name], origin):
                        own.setdefault(path, set()).update(held)
    return traced


def _is_spelled_alike(column: Column, source: Table, path: str) -> bool:
    origin = subject_columns(source.schema)[path]
    return (column.type is ColumnType.BYTES) == (origin.type is ColumnType.BYTES)


def out_of_reach(project: Project, traced: Mapping[str, Subjects]) -> dict[str, str]:
    """The tables that store what no subject leads to, each with what that is."""
    found: dict[str, str] = {}
    # The columns that hold a subject's values, or anything that is computed from them.
    carriers: dict[str, set[str]] = {}
    for table in project.tables.values():
        own, lineage = traced[table.name], project.lineage.get(table.name)
        computed = [
            column
            for column, origins in (lineage.columns if lineage else {}).items()
            if any(o.carries and o.column.lower() in carriers.get(o.table, ()) for o in origins)
        ]
        carriers[table.name] = {path.partition(".")[0].lower() for path in (*own, *computed)}
        arrays = [
            path
            for path, origins in (lineage.copies if lineage else {}).items()
            if path not in own and any(origin in traced.get(name, ()) for name, origin in origins)
        ]
        read = [name for name in table.inputs if carriers.get(name)]
        if table.is_view or project.is_external(table):
            continue
        if own:
            if arrays:
                found[table.name] = f"{_listed(arrays)} may hold other people than the row's own"
        elif computed:
            found[table.name] = f"it has no subject, only {_listed(computed)} made from one"
        elif table.personal:
            found[table.name] = f"it has no subject, and holds personal {_listed(table.personal)}"
        elif read and isinstance(table.source, PythonSource):
            found[table.name] = f"the subject of {read[0]} cannot be followed through Python"
    return _unmarked_sources(project, traced) | found


def _unmarked_sources(project: Project, traced: Mapping[str, Subjects]) -> dict[str, str]:
    """The tables with no subject, from which a later table makes one that it marks itself."""
    found: dict[str, str] = {}
    made_into: dict[tuple[str, str], str] = {}
    for name in reversed(list(project.tables)):
        for path in declared_subjects(project.tables[name]):
            made_into[name, path.partition(".")[0]] = f"{name}.{path}"
        lineage = project.lineage.get(name)
        for column, origins in (lineage.columns if lineage else {}).items():
            if (marked := made_into.get((name, column.lower()))) is None:
                continue
            for origin in origins:
                if origin.carries and origin.table in traced and not traced[origin.table]:
                    made_into[origin.table, origin.column.lower()] = marked
                    cause = f'it has no subject, and {marked} is made from its "{origin.column}"'
                    found.setdefault(origin.table, cause)
    return {name: cause for name, cause in found.items() if not project.tables[name].is_view}


def subject_warnings(project: Project) -> Iterator[Problem]:
    """None for a project that marks no subject, and none for a table that writes its own."""
    tables = project.tables
    if not any(table.settings.subject for table in tables.values()):
        return
    for name, cause in out_of_reach(project, trace_subjects(project, tables.values())).items():
        if tables[name].settings.subject is None:
            yield Problem(
                tables[name].file(".yaml"),
                None,
                f"erasure cannot reach {name}: {cause}. Mark the column that says whose a row is "
                "with `subject`, or write `subject: []` if none does.",
            )


def _listed(columns: Collection[str]) -> str:
    return ", ".join(f'"{name}"' for name in sorted(columns))
