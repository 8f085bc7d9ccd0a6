"""Compares a declared table with a stored one, as a list of typed changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from tabflow_assets.core.errors import InvalidProject, Problem
from tabflow_assets.core.migration import ColumnsByPath, StoredTable, settings_of
from tabflow_assets.core.schema import Column, ColumnType, Schema, find_column
from tabflow_assets.core.table import Table


class ChangeKind(StrEnum):
    ADD = "add"
    RELAX = "relax"
    DESCRIBE = "describe"
    FILL = "fill"
    """A new column that stored rows need a value for."""
    DROP = "drop"
    RENAME = "rename"
    RETYPE = "retype"
    RESIZE = "resize"
    """Another length, precision or scale."""
    MODE = "mode"
    PARTITION = "partition"
    KIND = "kind"
    """A table becomes a view, or a view a table."""


OF_THE_TABLE = (ChangeKind.PARTITION, ChangeKind.KIND)
"""The changes that concern every column."""
_SAFE = (ChangeKind.ADD, ChangeKind.RELAX, ChangeKind.DESCRIBE)


@dataclass(frozen=True)
class SchemaChange:
    kind: ChangeKind
    column: str
    """A nested field's path has dots."""
    description: str
    alters_values: bool = False
    """Whether a migration gives a stored column other values."""

    @property
    def breaking(self) -> bool:
        return self.kind not in _SAFE

    def __str__(self) -> str:
        subject = "it" if self.kind is ChangeKind.KIND else f'column "{self.column}"'
        return f"{subject} {self.description}"


def table_changes(stored: StoredTable, table: Table) -> list[SchemaChange]:
    if stored.is_view != table.is_view:
        description = "becomes a view" if table.is_view else "is a view no more"
        return [SchemaChange(ChangeKind.KIND, "", description)]
    changes = list(schema_changes(stored.schema, table.schema, table.settings.columns))
    if keeps_its_days(stored, table):
        return changes
    old, new = stored.partition_column, table.day_column
    if new is None:
        description = "no longer partitions the table"
    elif old and stored.every is not table.partitioning.every:
        description = f"partitions the table by {table.partitioning.every}, not by {stored.every}"
    else:
        description = (
            f'partitions the table, in place of "{old}"' if old else "partitions the table"
        )
    return [*changes, SchemaChange(ChangeKind.PARTITION, new or old or "", description)]


def keeps_its_days(stored: StoredTable, table: Table) -> bool:
    """Whether every stored row stays in the day that it is in."""
    if not table.partitioning or stored.partition_column is None:
        return not table.partitioning and stored.partition_column is None
    if stored.every is not table.partitioning.every:
        return False
    source = sources(stored.schema, table.schema, table.settings.columns)[table.partitioning.column]
    return source is not None and source.name.lower() == stored.partition_column.lower()


def sources(
    stored: Schema, declared: Schema, settings: ColumnsByPath, prefix: str = ""
) -> dict[str, Column | None]:
    """The stored column that each declared one takes its values from, by name."""
    found = {column.name: find_column(stored, column.name) for column in declared}
    renamed = {
        name: old
        for name, own in found.items()
        if own is None
        and (old := find_column(stored, settings_of(settings, prefix + name).renamed_from or ""))
    }
    # A name that one column gave up may go to a new one.
    return {
        name: renamed.get(name) or (None if own in renamed.values() else own)
        for name, own in found.items()
    }


def schema_changes(
    stored: Schema, declared: Schema, settings: ColumnsByPath | None = None, prefix: str = ""
) -> Iterator[SchemaChange]:
    settings = settings or {}
    source_of = sources(stored, declared, settings, prefix)
    for dropped in stored:
        if dropped not in source_of.values():
            yield SchemaChange(ChangeKind.DROP, prefix + dropped.name, "is removed")
    for new in declared:
        path = prefix + new.name
        if old := source_of[new.name]:
            yield from _column_changes(path, old, new, settings)
        elif fill := settings_of(settings, path).fill:
            yield SchemaChange(ChangeKind.FILL, path, f"is new, and filled with {fill}")
        else:
            kind = ChangeKind.FILL if new.required else ChangeKind.ADD
            yield SchemaChange(kind, path, f"is new: {full_type(new)}, {new.mode}")


def full_type(column: Column) -> str:
    """Of one value, with its limits, such as NUMERIC(10, 2)."""
    if column.precision:
        return f"{column.type}({column.precision}, {column.scale or 0})"
    return f"{column.type}({column.max_length})" if column.max_length else str(column.type)


def _column_changes(
    path: str, old: Column, new: Column, settings: ColumnsByPath
) -> Iterator[SchemaChange]:
    if old.name.lower() != new.name.lower():
        yield SchemaChange(ChangeKind.RENAME, path, f'is renamed from "{old.name}"')
    if full_type(old) != full_type(new):
        kind = ChangeKind.RESIZE if old.type is new.type else ChangeKind.RETYPE
        convert = settings_of(settings, path).convert
        description = f"changes from {full_type(old)} to {full_type(new)}"
        yield SchemaChange(
            kind,
            path,
            description + (f", by {convert}" if convert else ""),
            kind is ChangeKind.RETYPE or bool(convert),
        )
    elif new.type is ColumnType.RECORD:
        yield from schema_changes(old.fields, new.fields, settings, f"{path}.")
    if old.mode is not new.mode:
        kind = ChangeKind.RELAX if old.required and not new.repeated else ChangeKind.MODE
        is_filled = new.required and settings_of(settings, path).fill is not None
        alters_values = old.repeated or new.repeated or is_filled
        yield SchemaChange(kind, path, f"changes from {old.mode} to {new.mode}", alters_values)
    # BigQuery keeps the start of a long description, and one that the project leaves unsaid.
    if new.description and old.description[:1024] != new.description[:1024]:
        yield SchemaChange(ChangeKind.DESCRIBE, path, "has a new description")


def breaking_problems(stored: StoredTable, table: Table) -> list[Problem]:
    return [
        Problem(
            table.file(".yaml") if change.kind in OF_THE_TABLE else table.schema_file,
            None,
            f"{change}, which could break readers of {table.name}. See `tabflow schema plan`, "
            "then run `tabflow schema apply --breaking`, or undo the change.",
        )
        for change in table_changes(stored, table)
        if change.breaking
    ]


def require_safe(table: Table, stored: StoredTable) -> None:
    if problems := breaking_problems(stored, table):
        raise InvalidProject(problems)
