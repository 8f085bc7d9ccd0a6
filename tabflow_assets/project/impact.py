"""Who reads a table or one of its columns, as far as the project knows."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from tabflow_assets.core.export import Export
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import Table
from tabflow_assets.core.tableau import Workbook


@dataclass(frozen=True)
class Readers:
    columns: tuple[str, ...] = ()
    """Those computed from it, however indirectly, as `LAYER.TABLE.COLUMN`."""
    tables: tuple[str, ...] = ()
    """Those that read it in any way, filters and joins too."""
    datasources: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()
    workbooks: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """Each reader once: a table by its columns, where those are known."""
        traced = {column.rpartition(".")[0] for column in self.columns}
        others = (name for name in self.tables if name not in traced)
        return [*self.columns, *others, *self.datasources, *self.exports, *self.workbooks]


def workbooks_reading(
    project: Project, names: Iterable[str], column: str | None = None
) -> list[Workbook]:
    """The workbooks that show these tables or datasources, however indirectly.

    With `column`, only those that use that column of the tables, or one computed from it.
    """
    if column is not None:
        found = {w for name in names for w in readers_of_column(project, name, column).workbooks}
        return [workbook for workbook in project.workbooks.values() if workbook.name in found]
    if not project.workbooks:
        return []
    reached = set(names)
    reached.update(project.with_readers(reached))
    return [
        workbook
        for workbook in project.workbooks.values()
        if not reached.isdisjoint([*workbook.tables, *workbook.settings.datasources])
    ]


def titles_of(project: Project, names: Iterable[str]) -> list[str]:
    """The names, with the published one beside each datasource and workbook."""
    published = ((n, project.datasources.get(n) or project.workbooks.get(n)) for n in names)
    return [each.title if each else name for name, each in published]


def readers_of_table(project: Project, name: str) -> Readers:
    names = project.downstream_of(name)
    return Readers(
        tables=tuple(filter(project.tables.__contains__, names)),
        datasources=tuple(filter(project.datasources.__contains__, names)),
        exports=tuple(filter(project.exports.__contains__, names)),
        workbooks=tuple(workbook.name for workbook in workbooks_reading(project, [name])),
    )


def readers_of_column(
    project: Project, name: str, path: str, suspects: Collection[str] = ()
) -> Readers:
    """A nested field counts as its column, and a datasource reads every column of its tables.

    `suspects` are tables that read it in a way that lineage cannot show.
    """
    touched = {(name, path.partition(".")[0].lower())}
    columns: list[str] = []
    tables: list[str] = []
    for table in project.tables.values():
        lineage = project.lineage.get(table.name)
        if table.name in suspects and not (lineage and _any_in(touched, lineage.reads)):
            tables.append(table.name)
        elif lineage is None:
            # Python's reading cannot be followed, so any of its columns may depend on any input.
            if any(owner in table.inputs for owner, _ in touched):
                tables.append(table.name)
                touched |= {(table.name, column.name.lower()) for column in table.schema}
        elif _any_in(touched, lineage.reads):
            tables.append(table.name)
            for column, origins in lineage.columns.items():
                if _any_in(touched, (origin[:2] for origin in origins)):
                    columns.append(f"{table.name}.{column}")
                    touched.add((table.name, column.lower()))
    reached = {name, *tables}
    return Readers(
        tuple(columns),
        tuple(tables),
        tuple(d.name for d in project.datasources.values() if reached.intersection(d.reads)),
        tuple(e.name for e in project.exports.values() if _any_in(touched, exported_columns(e))),
        tuple(w.name for w in project.workbooks.values() if _uses(w, reached, touched)),
    )


def _uses(workbook: Workbook, reached: set[str], touched: set[tuple[str, str]]) -> bool:
    for table in reached & workbook.tables:
        columns = {column for owner, column in touched if owner == table}
        # A table that only filters or joins by it may change in every column.
        if not columns or workbook.may_use(table, columns):
            return True
    return False


def direct_readers(project: Project, name: str) -> list[Table]:
    return [table for table in project.tables.values() if name in table.upstream]


def exported_columns(export: Export) -> Iterator[tuple[str, str]]:
    settings = export.settings
    for column in (*settings.columns, *([settings.min_group.column] if settings.min_group else [])):
        yield settings.table, column


def _any_in(touched: set[tuple[str, str]], columns: Iterable[tuple[str, str]]) -> bool:
    return any((table, column.lower()) in touched for table, column in columns)
