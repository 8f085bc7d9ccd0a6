"""A table's columns, in BigQuery's terms."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class ColumnType(StrEnum):
    STRING = "STRING"
    BYTES = "BYTES"
    INT64 = "INT64"
    FLOAT64 = "FLOAT64"
    NUMERIC = "NUMERIC"
    BIGNUMERIC = "BIGNUMERIC"
    BOOL = "BOOL"
    DATE = "DATE"
    DATETIME = "DATETIME"
    TIME = "TIME"
    TIMESTAMP = "TIMESTAMP"
    JSON = "JSON"
    GEOGRAPHY = "GEOGRAPHY"
    RECORD = "RECORD"


TYPE_NAMES: dict[str, ColumnType] = {
    **{member.value: member for member in ColumnType},
    "INTEGER": ColumnType.INT64,
    "FLOAT": ColumnType.FLOAT64,
    "DECIMAL": ColumnType.NUMERIC,
    "BIGDECIMAL": ColumnType.BIGNUMERIC,
    "BOOLEAN": ColumnType.BOOL,
    "STRUCT": ColumnType.RECORD,
}
"""Every spelling that a schema file may use."""

NUMBER_TYPES = frozenset(
    {ColumnType.INT64, ColumnType.FLOAT64, ColumnType.NUMERIC, ColumnType.BIGNUMERIC}
)
DECIMAL_DIGITS = {ColumnType.NUMERIC: (29, 9), ColumnType.BIGNUMERIC: (39, 38)}
"""Before and after the point."""
MICROSECOND_RANGE = (-62_135_596_800_000_000, 253_402_300_799_999_999)
DAY_RANGE = (-719_162, 2_932_896)
"""Both count from 1970, and span BigQuery's years 1 to 9999."""
PARAMETER_TYPES = {
    "start_date": ColumnType.DATE,
    "end_date": ColumnType.DATE,
    "partition_date": ColumnType.DATE,
    "start_time": ColumnType.TIMESTAMP,
    "end_time": ColumnType.TIMESTAMP,
}
"""Those that a partitioned table's query may use."""


class ColumnMode(StrEnum):
    NULLABLE = "NULLABLE"
    REQUIRED = "REQUIRED"
    REPEATED = "REPEATED"


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    mode: ColumnMode = ColumnMode.NULLABLE
    fields: tuple["Column", ...] = ()
    description: str = ""
    max_length: int | None = None
    precision: int | None = None
    scale: int | None = None
    policy_tags: tuple[str, ...] = ()

    @property
    def required(self) -> bool:
        return self.mode is ColumnMode.REQUIRED

    @property
    def repeated(self) -> bool:
        return self.mode is ColumnMode.REPEATED

    @property
    def sql_type(self) -> str:
        """The type as BigQuery SQL spells it, such as ARRAY<STRUCT<key STRING>>."""
        inner = str(self.type)
        if self.type is ColumnType.RECORD:
            inner = f"STRUCT<{', '.join(f'{f.name} {f.sql_type}' for f in self.fields)}>"
        return f"ARRAY<{inner}>" if self.repeated else inner


Schema = tuple[Column, ...]


def find_column(schema: Schema, name: str) -> Column | None:
    """Names match whatever their case, as in BigQuery."""
    folded = name.lower()
    return next((column for column in schema if column.name.lower() == folded), None)


def walk_columns(schema: Schema, prefix: str = "") -> Iterator[tuple[str, Column]]:
    """Every column and nested field, with its dotted path."""
    for column in schema:
        yield prefix + column.name, column
        yield from walk_columns(column.fields, f"{prefix}{column.name}.")


def schema_to_json(schema: Schema) -> list[dict[str, object]]:
    """The schema in the form of `bq show --schema`."""
    return [_column_to_json(column) for column in schema]


def _column_to_json(column: Column) -> dict[str, object]:
    optional = {
        "description": column.description,
        "maxLength": column.max_length,
        "precision": column.precision,
        "scale": column.scale,
        "policyTags": {"names": list(column.policy_tags)} if column.policy_tags else None,
        "fields": schema_to_json(column.fields) or None,
    }
    given = {key: value for key, value in optional.items() if value not in (None, "")}
    return {"name": column.name, "type": str(column.type), "mode": str(column.mode), **given}


def schema_from_json(fields: list[dict[str, Any]]) -> Schema:
    """The reverse of `schema_to_json`, for text that is known to be valid."""
    return tuple(
        Column(
            name=field["name"],
            type=TYPE_NAMES[field["type"].upper()],
            mode=ColumnMode((field.get("mode") or "NULLABLE").upper()),
            fields=schema_from_json(field.get("fields") or []),
            description=field.get("description") or "",
            max_length=_optional_int(field.get("maxLength")),
            precision=_optional_int(field.get("precision")),
            scale=_optional_int(field.get("scale")),
            policy_tags=tuple((field.get("policyTags") or {}).get("names") or ()),
        )
        for field in fields
    )


def _optional_int(value: str | int | None) -> int | None:
    return None if value is None else int(value)
