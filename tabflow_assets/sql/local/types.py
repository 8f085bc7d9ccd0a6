"""BigQuery's types, and the DuckDB type that holds each."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tabflow_assets.core.schema import Column, ColumnMode, ColumnType
from tabflow_assets.sql.local.errors import invalid, not_supported


class Field(NamedTuple):
    name: str | None
    type: "SqlType"


@dataclass(frozen=True)
class SqlType:
    kind: str
    fields: tuple[Field, ...] = ()
    """A struct's fields, or the one nameless element of an array."""
    is_pending: bool = field(default=False, compare=False)

    @property
    def is_array(self) -> bool:
        return self.kind == "ARRAY"

    @property
    def is_struct(self) -> bool:
        return self.kind == "STRUCT"

    @property
    def element(self) -> "SqlType":
        return self.fields[0].type

    @property
    def stored_names(self) -> list[str]:
        """A distinct name for each field. One with none gets BigQuery's for it in a result."""
        names: list[str] = []
        for position, (name, _) in enumerate(self.fields, 1):
            taken = not name or name.lower() in map(str.lower, names)
            names.append(f"_field_{position}" if taken else str(name))
        return names

    @property
    def duckdb(self) -> str:
        if self.is_array:
            return f"{self.element.duckdb}[]"
        if self.is_struct:
            pairs = zip(self.stored_names, self.fields, strict=True)
            return f"STRUCT({', '.join(f'{identifier(n)} {f.type.duckdb}' for n, f in pairs)})"
        return _DUCKDB[self.kind]

    @property
    def settled(self) -> "SqlType":
        """The type once nothing more can tell what a bare NULL is: BigQuery then takes INT64."""
        if self == NULL:
            return self if self.is_pending else INT64
        return SqlType(self.kind, tuple(Field(name, type.settled) for name, type in self.fields))

    @property
    def holds_array(self) -> bool:
        return self.is_array or any(each.type.holds_array for each in self.fields)

    @property
    def holds_struct(self) -> bool:
        return self.is_struct or (self.is_array and self.element.is_struct)

    def holds(self, *types: "SqlType") -> bool:
        return self in types or any(each.type.holds(*types) for each in self.fields)

    def __str__(self) -> str:
        inside = ", ".join(f"{name or ''} {type}".lstrip() for name, type in self.fields)
        return f"{self.kind}<{inside}>" if self.fields else self.kind


INT64 = SqlType("INT64")
FLOAT64 = SqlType("FLOAT64")
NUMERIC = SqlType("NUMERIC")
BIGNUMERIC = SqlType("BIGNUMERIC")
BOOL = SqlType("BOOL")
STRING = SqlType("STRING")
BYTES = SqlType("BYTES")
DATE = SqlType("DATE")
DATETIME = SqlType("DATETIME")
TIME = SqlType("TIME")
TIMESTAMP = SqlType("TIMESTAMP")
INTERVAL = SqlType("INTERVAL")
JSON = SqlType("JSON")
GEOGRAPHY = SqlType("GEOGRAPHY")
NULL = SqlType("NULL")
"""Of a bare NULL, which takes whatever type its place needs."""
PENDING = SqlType("NULL", is_pending=True)
"""Of a column whose type is still being worked out. It stays a bare NULL through subqueries."""
PART = SqlType("PART")
"""Of a date part, such as MONTH, among a function's arguments."""

_DUCKDB = {
    "INT64": "BIGINT",
    "FLOAT64": "DOUBLE",
    "NUMERIC": "DECIMAL(38,9)",
    "BIGNUMERIC": "VARCHAR",
    "BOOL": "BOOLEAN",
    "STRING": "VARCHAR",
    "BYTES": "BLOB",
    "DATE": "DATE",
    "DATETIME": "TIMESTAMP",
    "TIME": "TIME",
    "TIMESTAMP": "TIMESTAMPTZ",
    "INTERVAL": "INTERVAL",
    "JSON": "VARCHAR",
    "GEOGRAPHY": "VARCHAR",
    "NULL": "BIGINT",
}
SCALARS = {
    **{kind: SqlType(kind) for kind in _DUCKDB if kind != "NULL"},
    **dict.fromkeys(["INT", "SMALLINT", "INTEGER", "BIGINT", "TINYINT", "BYTEINT"], INT64),
    "DECIMAL": NUMERIC,
    "BIGDECIMAL": BIGNUMERIC,
    "BOOLEAN": BOOL,
}
"""By every name that SQL may use."""


def identifier(name: str) -> str:
    if "$" in name or "\0" in name:
        raise invalid(f'"{name}" is not a valid name for a column or a field.')
    return '"' + name.replace('"', '""') + '"'


def array_of(element: SqlType) -> SqlType:
    if element.is_array:
        raise invalid("An array cannot hold arrays. Wrap the inner one in a STRUCT.")
    return SqlType("ARRAY", (Field(None, element),))


def struct_of(fields: list[Field]) -> SqlType:
    if not fields:
        raise not_supported("A STRUCT with no fields")
    return SqlType("STRUCT", tuple(fields))


def type_of(column: Column) -> SqlType:
    if column.type is ColumnType.RECORD:
        element = struct_of([Field(each.name, type_of(each)) for each in column.fields])
    else:
        element = SCALARS[column.type]
    return array_of(element) if column.repeated else element


def column_of(name: str, type: SqlType) -> Column:
    mode = ColumnMode.REPEATED if type.is_array else ColumnMode.NULLABLE
    element = type.element if type.is_array else type
    if element == INTERVAL:
        raise not_supported(f'The INTERVAL in the result column "{name}"')
    if not element.is_struct:
        return Column(name, ColumnType((INT64 if element == NULL else element).kind), mode)
    pairs = list(zip(element.stored_names, element.fields, strict=True))
    for stored, (own, _) in pairs:
        if own not in (None, stored):
            raise not_supported(f'A STRUCT with two fields called "{own}" in "{name}"')
    return Column(name, ColumnType.RECORD, mode, tuple(column_of(n, f.type) for n, f in pairs))
