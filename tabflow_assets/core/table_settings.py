"""What a table's YAML file holds."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from tabflow_assets.core.bigquery import ExternalName, OwnTableName, TableOptions
from tabflow_assets.core.extract import Extract
from tabflow_assets.core.load import Load
from tabflow_assets.core.migration import ColumnSettings
from tabflow_assets.core.partitions import Period
from tabflow_assets.core.settings import Day, Duration, Names, Settings, WholeDays, ZoneName


def _plainly_named(queries: dict[str, str]) -> dict[str, str]:
    for name in queries:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            raise ValueError(f'"{name}" must be a letter, then letters, digits and _')
    return queries


NamedQueries = Annotated[dict[str, str], AfterValidator(_plainly_named)]


class Checks(Settings):
    unique: Names = Field((), description="No two rows of a day may share these columns.")
    unique_ever: Names = Field(
        (),
        description="No two rows of any days may share these columns. The stored or earlier day "
        "wins.",
    )
    references: dict[str, str] = Field(
        {},
        description="For each column, the LAYER.TABLE.COLUMN that must have its values, NULL "
        "aside.",
    )
    accepted_values: dict[str, Names] = Field(
        {}, description="The only values, beside NULL, that each column may hold."
    )
    min_rows: int | None = Field(
        None,
        ge=0,
        description="The fewest rows in a complete day: 0, or 1 for an unpartitioned lake table.",
    )
    custom: NamedQueries = Field({}, description="Queries that return the offending rows, by name.")

    def __repr_args__(self) -> list[tuple[str | None, object]]:
        """Stored failures hold a digest of this text, which an unset key must not change."""
        added = ("unique_ever", "references")
        return [(key, own) for key, own in super().__repr_args__() if own or key not in added]


class Watch(Settings):
    new_values: Names = Field((), description="Warn of a value that no earlier day had.")
    volume_by: Names = Field((), description="Warn when a value's rows leave their usual level.")
    nulls: Names = Field((), description="Warn when a column's share of NULLs jumps.")
    lateness: bool = Field(False, description="Warn when files come later and later.")
    custom: NamedQueries = Field({}, description="Queries that return the offending rows, by name.")

    @property
    def names(self) -> list[str]:
        """Of the watches that are set."""
        own = [
            key for key in ("new_values", "volume_by", "nulls", "lateness") if getattr(self, key)
        ]
        return [*own, *map(custom_name, self.custom)]


def custom_name(name: str) -> str:
    """Keeps users' names apart from ours."""
    return f"custom_{name}"


class PartitionSettings(Settings):
    column: str = Field(description="A DATE, a DATETIME, or in a UTC table a TIMESTAMP.")
    every: Period = Field(Period.DAY, description="A partition's length. Weeks start on Monday.")
    timezone: ZoneName | None = Field(
        None, description="The zone in which its days begin. By default, the project's."
    )
    start: Day | None = Field(None, description="The first day. A lake table needs it.")
    end: Day | None = Field(
        None, description="The last day, included. It may be up to two years ahead."
    )


class InputSettings(Settings):
    back: WholeDays | None = Field(None, description="Days read before; by default, `lookback`.")
    ahead: WholeDays = Field(timedelta(0), description="Days read after.")
    optional: bool = Field(False, description="Whether to build without waiting for it.")


def _inputs_by_name(value: object) -> object:
    """Inputs with nothing to set may be a plain list, or keys with no value."""
    if isinstance(value, str):
        value = [value]
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in value}
    if isinstance(value, dict):
        return {name: {} if given is None else given for name, given in value.items()}
    return value


def _subjects_by_column(value: object) -> object:
    """In a plain list, each column is a subject of its own name."""
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: name for name in names}
    return value


class Latest(Settings):
    of: str = Field(description="A partitioned table of changes.")
    key: Names = Field(min_length=1, description="The columns that say what a change is to.")
    order: Names = Field(
        (),
        description="The columns whose greatest value is the newest change. By default, the day.",
    )
    deleted: str | None = Field(None, description="SQL that is true of a change that deletes.")


class History(Settings):
    of: str = Field(description="A partitioned table whose days are whole snapshots.")
    key: Names = Field(min_length=1, description="The columns that say what a row is about.")
    track: Names = Field(min_length=1, description="The columns whose changes are kept.")


class TableSettings(Settings):
    description: str = ""
    load: Load | None = None
    extract: Extract | None = None
    external: ExternalName | None = Field(
        None, description="A BigQuery table that another tool writes."
    )
    table: OwnTableName | None = Field(
        None,
        description="Its dataset.name or project.dataset.name in BigQuery. By default, LAYER.NAME.",
    )
    bigquery: TableOptions = Field(default_factory=TableOptions)
    renamed_from: str | None = Field(
        None, description="The table's old name. Its rows and records are kept."
    )
    columns: dict[str, ColumnSettings] = Field(
        {}, description="Old names, fills and deprecations, by column."
    )
    partition: PartitionSettings | None = Field(
        None, description="Without it, the table is rebuilt whole."
    )
    view: bool = Field(False, description="Whether its query is run by each reader, not stored.")
    latest: Latest | None = Field(None, description="Each key's newest row, from its changes.")
    history: History | None = Field(None, description="When each key's values held.")
    lookback: WholeDays = Field(
        timedelta(0), description="Earlier days that a day reads, of each partitioned input."
    )
    inputs: Annotated[
        dict[str, InputSettings],
        BeforeValidator(
            _inputs_by_name, json_schema_input_type=dict[str, InputSettings | None] | Names
        ),
    ] = Field({}, description="The days read of each input. A .py table names all its inputs here.")
    settle: Duration | None = Field(
        None, description="Only days this recent follow a dimension's change. By default, all do."
    )
    follows: Names = Field((), description="Dimensions that every day follows despite `settle`.")
    freeze_after: Duration | None = Field(
        None, description="A partition is frozen this long after its end."
    )
    frozen_through: Day | None = Field(None, description="The last frozen day.")
    checks: Checks = Field(default_factory=Checks)
    watch: Watch = Field(default_factory=Watch)
    due: Duration | None = Field(
        None, description="Alert if a partition is not built this long after its end."
    )
    sla: Duration | None = Field(None, description="Alert if a build runs for longer than this.")
    personal: Names | None = Field(None, description="Columns that are never exported.")
    subject: Annotated[
        dict[str, str] | None,
        BeforeValidator(_subjects_by_column, json_schema_input_type=Names | dict[str, str] | None),
    ] = Field(None, description="Columns that say whose a row is, for `tabflow erase`.")
    allow_unchecked_sql: bool = Field(
        False, description="Run SQL locally that may not give BigQuery's answer."
    )

    @property
    def merge(self) -> Latest | History | None:
        """How it is made from a feed's days, if it has no query of its own."""
        return self.latest or self.history
