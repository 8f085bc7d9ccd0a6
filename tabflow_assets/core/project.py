"""A validated project, in one of its environments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

from tabflow_assets.core.environment import Environment, Schedule
from tabflow_assets.core.errors import Problem
from tabflow_assets.core.export import Export
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.query import Lineage
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.table import Table, rejected_rows_table
from tabflow_assets.core.tableau import Datasource


@dataclass(frozen=True)
class Project:
    folder: Path
    name: str
    zone: ZoneInfo
    env_name: str
    environment: Environment
    tables: Mapping[str, Table]
    """Each after all that it reads."""
    datasources: Mapping[str, Datasource] = field(default_factory=dict)
    exports: Mapping[str, Export] = field(default_factory=dict)
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    functions: Mapping[str, str] = field(default_factory=dict)
    """The text of each shared SQL function file, by its path in the project."""
    lineage: Mapping[str, Lineage] = field(default_factory=dict)
    """Of each SQL table."""
    warnings: tuple[Problem, ...] = ()

    @property
    def home(self) -> Path:
        """Where this environment keeps its state, Dagster's storage and local tables."""
        return self.folder / ".tabflow" / self.env_name

    @cached_property
    def stored_tables(self) -> dict[str, Table]:
        """The declared tables, and those that hold their rejected rows."""
        rejected = filter(None, map(rejected_rows_table, self.tables.values()))
        return {**self.tables, **{table.name: table for table in rejected}}

    @cached_property
    def catalog(self) -> dict[str, Schema]:
        return {name: table.schema for name, table in self.stored_tables.items()}

    @property
    def names(self) -> list[str]:
        """Of everything that can be run."""
        return [*self.extractions, *self.tables, *self.datasources, *self.exports]

    @cached_property
    def extractions(self) -> dict[str, Table]:
        """The lake table that each extraction lands files for."""
        return {
            extraction_name(name): table
            for name, table in self.tables.items()
            if table.settings.extract and not self.is_external(table)
        }

    def is_external(self, table: Table) -> bool:
        """Whether another tool writes it in this environment, so that we only observe it."""
        return self.environment.bigquery is not None and table.settings.external is not None

    def extraction_of(self, name: str) -> str | None:
        """The extraction that lands a table's files. Other layers may share the table's stem."""
        table = self.extractions.get(extraction := extraction_name(name))
        return extraction if table and table.name == name else None

    def table_of(self, name: str) -> Table | None:
        """The table whose days a table, an extraction or an export has."""
        if export := self.exports.get(name):
            return self.tables[export.settings.table]
        return self.tables.get(name) or self.extractions.get(name)

    def reads(self, name: str) -> list[str]:
        """What comes directly before it, whatever kind of thing it is."""
        if datasource := self.datasources.get(name):
            return list(datasource.reads)
        if export := self.exports.get(name):
            return [export.settings.table]
        if extraction := self.extraction_of(name):
            return [extraction]
        return list(self.tables[name].inputs) if name in self.tables else []

    def resolve(self, path: str) -> Path:
        """A path as a project file gives it: relative ones start at the project."""
        return self.folder / Path(path).expanduser()

    def upstream_of(self, names: Iterable[str]) -> list[Table]:
        return upstream_among(self.tables, names)

    def downstream_of(self, name: str) -> list[str]:
        """The tables, datasources and exports that depend on a table, however indirectly."""
        reached = {name: None}
        for table in self.tables.values():
            if not reached.keys().isdisjoint(table.inputs):
                reached[table.name] = None
        return [
            *list(reached)[1:],
            *(d.name for d in self.datasources.values() if not reached.keys().isdisjoint(d.reads)),
            *(e.name for e in self.exports.values() if e.settings.table in reached),
        ]


def upstream_among(tables: Mapping[str, Table], names: Iterable[str]) -> list[Table]:
    """These tables and all that they need, in build order."""
    needed = set(names)
    for table in reversed(list(tables.values())):
        if table.name in needed:
            needed.update(table.inputs)
    return [table for table in tables.values() if table.name in needed]
