"""A one-way hand-off of a table to another domain."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property

from pydantic import Field

from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import Column, Schema, schema_to_json
from tabflow_assets.core.settings import Names, Settings


class MinGroup(Settings):
    column: str = Field(
        description="The column that counts a group's members. It need not be exported."
    )
    at_least: int = Field(ge=1, description="Rows with a smaller count, or NULL, are withheld.")


class ExportSettings(Settings):
    description: str = ""
    table: str = Field(description="The table whose complete days leave.")
    columns: Names = Field(min_length=1, description="The only columns that leave.")
    min_group: MinGroup | None = None
    to: str = Field(
        description="A storage root, then a folder, with {date} if the table is partitioned."
    )
    allow_provisional: bool = Field(
        False, description="Export an unpartitioned table although it reads provisional days."
    )


@dataclass(frozen=True)
class Export:
    name: str
    """`export.NAME`, from its file's name."""
    settings: ExportSettings
    schema: Schema = ()
    """Of the columns that leave."""

    @property
    def file(self) -> str:
        return f"exports/{self.name.removeprefix('export.')}.yaml"

    @property
    def folder(self) -> str:
        return handoff_folder(self.settings.to)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the same stored rows would give other files."""
        group = self.settings.min_group
        threshold = f"{group.column.lower()} >= {group.at_least}" if group else ""
        return digest_of([json.dumps(schema_to_json(self.schema)), threshold])


def shared_column(column: Column) -> Column:
    """Without its description and policy tags, which are the owner's own business."""
    fields = tuple(map(shared_column, column.fields))
    return replace(column, description="", policy_tags=(), fields=fields)


def handoff_folder(path: str) -> str:
    """The folder that a `to` or a `from` names, with no closing slash or `*.parquet`."""
    return re.sub(r"/(\*(\.parquet)?)?$", "", path)


def export_named_by(path: str) -> str | None:
    """By convention, the last folder before the day is named after the export."""
    undated = re.sub(r"[^/]*\{.*", "", handoff_folder(path))
    folders = undated.strip("/").split("/")[1:]
    return f"export.{folders[-1]}" if folders and is_export_name(folders[-1]) else None


def is_export_name(stem: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", stem) is not None
