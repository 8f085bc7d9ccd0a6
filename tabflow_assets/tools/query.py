"""What to know before running a user's query."""

from contextlib import suppress
from dataclasses import replace

from tabflow_assets.core.errors import InvalidProject, UsageError
from tabflow_assets.core.partitions import KeyRange, PartitionKey, Periodic
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import require_in_order
from tabflow_assets.core.schema import PARAMETER_TYPES
from tabflow_assets.core.table import SqlSource, Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.engine.session import Session
from tabflow_assets.project.files import read_text
from tabflow_assets.sql.lexer import Kind, tokenize
from tabflow_assets.sql.script import split_script
from tabflow_assets.sql.table_names import referenced_tables
from tabflow_assets.sql.views import expand_views
from tabflow_assets.warehouse.interface import Parameters


def with_broken_tables(session: Session, sql: str) -> Session:
    """A session in which the query can also read the rows that tables with a fault have kept."""
    project, tables = session.project, {}
    for name in {reference.name for reference in referenced_tables(sql)} & project.broken.keys():
        table, stored = Table(name, (), TableSettings()), None
        # Its faulty settings may have put it somewhere else.
        with suppress(UsageError):
            stored = session.warehouse.layouts([table]).get(name)
        if stored is None or stored.is_view:
            raise InvalidProject(project.broken[name].problems)
        # Which of its columns are personal is unknown, so no error may quote any.
        personal = frozenset(column.name for column in stored.schema)
        tables[name] = replace(table, schema=stored.schema, personal=personal)
    if not tables:
        return session
    return session.with_project(replace(project, tables={**project.tables, **tables}))


def never_built(session: Session, sql: str) -> list[str]:
    """The declared tables that the query reads and that hold nothing. Refuses all but a query."""
    project = session.project
    split_script(sql, project.functions)
    sql = expand_views(sql, project.tables)
    read = {reference.name for reference in referenced_tables(sql)}
    names = read & project.tables.keys()
    stored = session.warehouse.records([project.tables[name] for name in sorted(names)])
    return [name for name, records in stored.items() if not records]


def table_of(project: Project, given: str) -> Table | None:
    """The SQL table that this names, or whose file it is the text of."""
    for table in project.tables.values():
        if isinstance(table.source, SqlSource) and (
            given == table.name or _is_text_of(project, table, given)
        ):
            return table
    if given in project.broken:
        raise InvalidProject(project.broken[given].problems)
    return None


def _is_text_of(project: Project, table: Table, text: str) -> bool:
    assert isinstance(table.source, SqlSource)
    # A source may have added filters, but it has the file's lines.
    return (
        (table.source.written or table.source.text).strip().count("\n") == text.strip().count("\n")
        and not table.settings.merge
        and read_text(project.folder, table.file(".sql")).split() == text.split()
    )


def parameters_for(
    project: Project,
    sql: str,
    table: Table | None,
    first: PartitionKey | None,
    last: PartitionKey | None,
) -> Parameters:
    """For the days from `first` to `last`: the table's if there is one, else the project's."""
    written = {token.text[1:].lower() for token in tokenize(sql) if token.kind is Kind.PARAMETER}
    used = sorted(written & PARAMETER_TYPES.keys())
    first, last = first or last, last or first
    if first is None or last is None:
        if used:
            raise UsageError(f"@{used[0]} has no value. Give its days with --from and --to.")
        return {}
    require_in_order(first, last)
    if not used:
        raise UsageError("The query has no parameter, such as @start_date, for --from and --to.")
    partitioning = (table and table.partitioning) or Periodic("", project.zone, first)
    keys = KeyRange(first, last).within(partitioning.every)
    if "partition_date" in used and len(keys) > 1:
        raise UsageError(f"@partition_date is one {partitioning.every}. Give --from alone.")
    return partitioning.parameters(keys)
