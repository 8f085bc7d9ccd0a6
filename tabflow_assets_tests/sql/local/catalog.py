"""The table that the `connection` fixture holds."""

from tabflow_assets.core.schema import Column, ColumnMode, ColumnType

CATALOG = {
    "lake.orders": (
        Column("id", ColumnType.INT64),
        Column("day", ColumnType.DATE),
        Column("placed", ColumnType.TIMESTAMP),
        Column("Note", ColumnType.STRING),
        Column("item", ColumnType.BIGNUMERIC, ColumnMode.REPEATED),
    )
}
