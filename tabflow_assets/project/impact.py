"""Who reads a table or one of its columns, as far as the project knows."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from tabflow_assets.core.export import Export
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import Table


@dataclass(frozen=True)
class Readers:
    columns: tuple[str, ...] = ()
    """Those computed from it, however indirectly, as `LAYER.TABLE.COLUMN`."""
    tables: tuple[str, ...] = ()
    """Those that read it in any way, filters and joins too."""
    datasources: tuple[str, ...] = ()
    exports: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """Each reader once: a table by its columns, where those are known."""
        traced = {column.rpartition(".")[0] for column in self.columns}
        others = (name for name in self.tables if name not in traced)
        return [*self.columns, *others, *self.datasources, *self.exports]


def readers_of_table(project: Project, name: str) -> Readers:
    names = project.downstream_of(name)
    return Readers(
        tables=tuple(filter(project.tables.__contains__, names)),
        datasources=tuple(filter(project.datasources.__contains__, names)),
        exports=tuple(filter(project.exports.__contains__, names)),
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
    )


def direct_readers(project: Project, name: str) -> list[Table]:
    return [table for table in project.tables.values() if name in table.inputs]


def exported_columns(export: Export) -> Iterator[tuple[str, str]]:
    settings = export.settings
    for column in (*settings.columns, *([settings.min_group.column] if settings.min_group else [])):
        yield settings.table, column


def _any_in(touched: set[tuple[str, str]], columns: Iterable[tuple[str, str]]) -> bool:
    return any((table, column.lower()) in touched for table, column in columns)
