"""What a column means, where its values come from, and all that reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from tabflow_assets.core.errors import InvalidProject, UsageError, suggestion
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Column, walk_columns
from tabflow_assets.core.table import PythonSource, SqlSource, Table
from tabflow_assets.project.impact import Readers, readers_of_column


@dataclass(frozen=True)
class ColumnSource:
    """One column on the way from the files."""

    name: str
    """`LAYER.TABLE.COLUMN`."""
    type: str
    description: str
    personal: bool
    file: str
    """The project file that says how it gets its values."""
    expression: str | None
    """What the query's outermost SELECT computes it by, unless that is only a name."""
    loaded_from: str | None
    """A lake column's files, or the table that another tool writes."""
    headers: Sequence[str]
    """Its other names in those files."""
    origins: Sequence[str]
    """The columns that it is computed from. For Python, the tables that it may be."""


@dataclass(frozen=True)
class ColumnExplanation:
    name: str
    chain: Mapping[str, ColumnSource]
    """The column itself first."""
    readers: Readers
    unknown_readers: Sequence[str]
    """What is downstream of its table, but cannot be followed until a fault is corrected."""

    def to_json(self) -> dict[str, object]:
        own, *others = map(asdict, self.chain.values())
        readers = {**asdict(self.readers), "unknown": self.unknown_readers}
        return {**own, "upstream": others, "readers": readers}


def names_a_column(project: Project, name: str) -> bool:
    table = ".".join(name.split(".")[:2])
    return (
        name != table and name not in project.names and table in {*project.tables, *project.broken}
    )


def explain_column(project: Project, name: str) -> ColumnExplanation:
    """It reads only the project's files. A nested field has its column's lineage."""
    layer, stem, wanted = name.split(".", 2)
    if (table := project.tables.get(f"{layer}.{stem}")) is None:
        if broken := project.broken.get(f"{layer}.{stem}"):
            raise InvalidProject(broken.problems)
        raise UsageError(f"{layer}.{stem} is not a table, so it has no columns.")
    paths = {path.lower(): path for path, _ in walk_columns(table.schema)}
    if wanted.lower() not in paths:
        hint = suggestion(wanted, paths.values())
        raise UsageError(f'{table.name} has no column "{wanted}".{hint}')
    path = paths[wanted.lower()]
    chain: dict[str, ColumnSource] = {}
    pending = [f"{table.name}.{path}"]
    for each in pending:
        layer, stem, *own = each.split(".", 2)
        if own and each not in chain:
            chain[each] = _source(project, project.tables[f"{layer}.{stem}"], own[0])
            pending += chain[each].origins
    readers = readers_of_column(project, table.name, path)
    reached = {table.name, *readers.tables}
    unknown = []
    for other, broken in project.broken.items():
        if not reached.isdisjoint(broken.reads):
            reached.add(other)
            unknown.append(other)
    return ColumnExplanation(pending[0], chain, readers, unknown)


def _source(project: Project, table: Table, path: str) -> ColumnSource:
    column: Column = dict(walk_columns(table.schema))[path]
    top, load = path.partition(".")[0], table.settings.load
    origins, file, expression = list(table.inputs), table.file(".yaml"), None
    if lineage := project.lineage.get(table.name):
        origins = [f"{each.table}.{each.column}" for each in lineage.columns.get(top, ())]
    if isinstance(table.source, PythonSource):
        file = table.file(".py")
    elif isinstance(table.source, SqlSource) and not table.settings.merge:
        from tabflow_assets.sql.analysis.columns import expression_of

        text = table.source.written or table.source.text
        file, expression = table.file(".sql"), expression_of(text, top)
    is_external, mapped = project.is_external(table), load.columns.items() if load else ()
    return ColumnSource(
        name=f"{table.name}.{path}",
        type=column.sql_type,
        description=column.description,
        personal=table.is_personal(top),
        file=file,
        expression=expression,
        loaded_from=load.path if load and not is_external else table.settings.external,
        headers=[header for header, own in mapped if own.lower() == top.lower()],
        origins=origins,
    )
