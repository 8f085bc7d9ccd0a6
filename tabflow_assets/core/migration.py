"""What a table says about its columns as they change, and what is stored before they do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from tabflow_assets.core.errors import count
from tabflow_assets.core.partitions import Period
from tabflow_assets.core.records import Records
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.settings import Settings

DEPRECATED = "Deprecated:"


class ColumnSettings(Settings):
    renamed_from: str | None = Field(
        None, description="The column's old name, without its RECORD. Its values are kept."
    )
    fill: str | None = Field(
        None,
        description="SQL for stored rows, when it is added or made REQUIRED or the partition "
        "column.",
    )
    convert: str | None = Field(
        None, description="SQL for stored rows when its type changes, in place of a checked cast."
    )
    deprecated: str | None = Field(
        None,
        min_length=1,
        description="What to read instead. It leads the description, and `validate` warns readers.",
    )


ColumnsByPath = Mapping[str, ColumnSettings]
"""A nested field's path has dots."""

_NOTHING_SAID = ColumnSettings.model_construct()


def settings_of(columns: ColumnsByPath, path: str) -> ColumnSettings:
    return next((s for key, s in columns.items() if key.lower() == path.lower()), _NOTHING_SAID)


def with_deprecations(schema: Schema, columns: ColumnsByPath, prefix: str = "") -> Schema:
    """Leads each deprecated column's description with its notice."""
    marked = []
    for column in schema:
        path, description = prefix + column.name, column.description
        if notice := settings_of(columns, path).deprecated:
            description = f"{DEPRECATED} {notice.rstrip('. ')}. {description}".rstrip()
        fields = with_deprecations(column.fields, columns, f"{path}.")
        marked.append(replace(column, description=description, fields=fields))
    return tuple(marked)


@dataclass(frozen=True)
class StoredTable:
    """A table as a warehouse, a backup or an earlier commit has it."""

    name: str
    schema: Schema
    partition_column: str | None
    records: Records = field(default_factory=dict)
    every: Period = Period.DAY
    is_view: bool = False
    expiry_differs: bool = False
    """Whether `expire_after` has yet to be applied to it."""


class OutsideUse(NamedTuple):
    """The queries of a table in BigQuery, other than Tabflow's."""

    queries: int
    bytes: int


class OutsideReader(NamedTuple):
    """Someone who queried a table in BigQuery, other than Tabflow."""

    account: str
    tool: str | None
    queries: int
    last: datetime

    def __str__(self) -> str:
        tool = f" through {self.tool}" if self.tool else ""
        times = count(self.queries, "time")
        return f"queried by {self.account}{tool}, {times} in 30 days, last on {self.last:%Y-%m-%d}"
