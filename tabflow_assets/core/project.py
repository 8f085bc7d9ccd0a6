"""A validated project, in one of its environments."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

from tabflow_assets.core.bigquery import expired_before
from tabflow_assets.core.environment import Environment, Schedule
from tabflow_assets.core.errors import Problem
from tabflow_assets.core.export import Export
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.partitions import Partitioning, PartitionKey, Period
from tabflow_assets.core.query import Lineage
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.table import Table, newest_changes_table, rejected_rows_table
from tabflow_assets.core.tableau import Datasource, Workbook


@dataclass(frozen=True)
class Broken:
    """Something that the project defines, but that cannot be run as the files stand."""

    problems: tuple[Problem, ...]
    """Its own, or else those of what it reads."""
    reads: tuple[str, ...]
    """As far as they could be told."""
    is_faulty: bool
    """False where it only reads something faulty."""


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
    workbooks: Mapping[str, Workbook] = field(default_factory=dict)
    """They end the graph, and are no assets: nothing runs for them."""
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    functions: Mapping[str, str] = field(default_factory=dict)
    """The text of each shared SQL function file, by its path in the project."""
    lineage: Mapping[str, Lineage] = field(default_factory=dict)
    """Of each SQL table."""
    warnings: tuple[Problem, ...] = ()
    broken: Mapping[str, Broken] = field(default_factory=dict)
    """What a partial load left out of the above, each after what it reads. It is still defined."""
    base: "Project | None" = None
    """The same definitions in the environment that this one defers to, which is only read."""
    temporary_home: Path | None = None
    """That of a throw-away environment."""

    @property
    def problems(self) -> list[Problem]:
        """The faults behind `broken`."""
        return list(dict.fromkeys(p for each in self.broken.values() for p in each.problems))

    @property
    def home(self) -> Path:
        """Where this environment keeps its state, Dagster's storage and local tables."""
        return self.temporary_home or self.folder / ".tabflow" / self.env_name

    @cached_property
    def stored_tables(self) -> dict[str, Table]:
        """The declared tables, and those that hold their rejected rows and newest changes."""
        rejected = filter(None, map(rejected_rows_table, self.tables.values()))
        changes = (
            newest_changes_table(table, self.tables[latest.of])
            for table in self.tables.values()
            if (latest := table.settings.latest) and latest.of in self.tables
        )
        return {**self.tables, **{table.name: table for table in (*rejected, *changes)}}

    @cached_property
    def written_tables(self) -> dict[str, Table]:
        """All but those that another tool writes."""
        return {name: table for name, table in self.tables.items() if not self.is_external(table)}

    @cached_property
    def schemas(self) -> dict[str, Schema]:
        return {name: table.schema for name, table in self.stored_tables.items()}

    @property
    def names(self) -> list[str]:
        """Of all that its files define."""
        return [*self.extractions, *self.tables, *self.datasources, *self.exports]

    @cached_property
    def extractions(self) -> dict[str, Table]:
        """The lake table that each extraction lands files for."""
        return {
            extraction_name(name): table
            for name, table in self.tables.items()
            if table.settings.extract and not self.is_external(table)
        }

    def expired_days(self, table: Table, now: datetime) -> Collection[PartitionKey]:
        """Those that are past the table's `expire_after`, which only BigQuery applies."""
        own, expiry = table.partitioning, table.settings.bigquery.expire_after
        if not (own and expiry and self.environment.bigquery) or self.is_external(table):
            return ()
        kept = expired_before(expiry, now, "MONTH" if own.every is Period.MONTH else "DAY")
        return own.keys(now).clipped(None, PartitionKey.of(kept).shifted(-1))

    def is_external(self, table: Table) -> bool:
        """Whether another tool writes it in this environment, so that we only observe it."""
        return self.environment.bigquery is not None and table.settings.external is not None

    def with_partitionings(self, partitionings: Mapping[str, Partitioning]) -> "Project":
        changed = {n: replace(self.tables[n], partitioning=p) for n, p in partitionings.items()}
        return replace(self, tables={**self.tables, **changed})

    def in_own_datasets(self) -> "Project":
        """Without `table:`, which names the same place in every environment."""
        tables = {
            name: replace(table, settings=table.settings.model_copy(update={"table": None}))
            for name, table in self.tables.items()
        }
        return replace(self, tables=tables)

    def resolve(self, path: str) -> Path:
        """A path as a project file gives it: relative ones start at the project."""
        return self.folder / Path(path).expanduser()

    def upstream_of(self, names: Iterable[str]) -> list[Table]:
        return upstream_among(self.tables, names)

    def with_readers(self, names: Iterable[str]) -> list[str]:
        """These tables and all that read them, however indirectly, in build order."""
        reached = set(names)
        for table in self.tables.values():
            if not reached.isdisjoint(table.upstream):
                reached.add(table.name)
        return [name for name in self.tables if name in reached]

    def downstream_of(self, name: str) -> list[str]:
        """The tables, datasources and exports that depend on a table, however indirectly."""
        readers = [other for other in self.with_readers([name]) if other != name]
        reached = {name, *readers}
        return [
            *readers,
            *(d.name for d in self.datasources.values() if not reached.isdisjoint(d.reads)),
            *(e.name for e in self.exports.values() if e.settings.table in reached),
        ]


def upstream_among(tables: Mapping[str, Table], names: Iterable[str]) -> list[Table]:
    """These tables and all that they need, in build order."""
    needed = set(names)
    for table in reversed(list(tables.values())):
        if table.name in needed:
            needed.update(table.upstream)
    return [table for table in tables.values() if table.name in needed]
