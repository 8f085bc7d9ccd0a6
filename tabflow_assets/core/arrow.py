"""The one Arrow type in which each column type travels between readers and warehouses.

BIGNUMERIC travels as plain decimal text, JSON as JSON text and GEOGRAPHY as WKT, since DuckDB
would read a 76-digit decimal as a float. Every field is nullable: REQUIRED is a check.
"""

import pyarrow as pa

from tabflow_assets.core.schema import Column, ColumnType, Schema

_SCALARS: dict[ColumnType, pa.DataType] = {
    ColumnType.STRING: pa.string(),
    ColumnType.BYTES: pa.binary(),
    ColumnType.INT64: pa.int64(),
    ColumnType.FLOAT64: pa.float64(),
    ColumnType.NUMERIC: pa.decimal128(38, 9),
    ColumnType.BIGNUMERIC: pa.string(),
    ColumnType.BOOL: pa.bool_(),
    ColumnType.DATE: pa.date32(),
    ColumnType.DATETIME: pa.timestamp("us"),
    ColumnType.TIME: pa.time64("us"),
    ColumnType.TIMESTAMP: pa.timestamp("us", tz="UTC"),
    ColumnType.JSON: pa.string(),
    ColumnType.GEOGRAPHY: pa.string(),
}


def element_type(column: Column) -> pa.DataType:
    """The type of one value, even where the column is REPEATED."""
    if column.type is ColumnType.RECORD:
        return pa.struct([(field.name, arrow_type(field)) for field in column.fields])
    return _SCALARS[column.type]


def arrow_type(column: Column) -> pa.DataType:
    return pa.list_(element_type(column)) if column.repeated else element_type(column)


def arrow_schema(schema: Schema) -> pa.Schema:
    return pa.schema([(column.name, arrow_type(column)) for column in schema])
