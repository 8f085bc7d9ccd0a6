"""A few inputs, and a short way to check a query that reads them."""

from datetime import date, timedelta
from zoneinfo import ZoneInfo

from tabflow_assets.core.partitions import UNPARTITIONED, PartitionKey, Periodic
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType
from tabflow_assets.core.table import Input, SqlSource, Table
from tabflow_assets.core.table_settings import TableSettings

TOKYO = "Asia/Tokyo"


def columns(text):
    pairs = (part.split() for part in text.split(","))
    return tuple(Column(name, ColumnType(kind)) for name, kind in pairs)


def by_day(column, zone):
    return Periodic(
        column,
        ZoneInfo(zone),
        PartitionKey.of(date(2026, 1, 1)),
        PartitionKey.of(date(2026, 12, 31)),
    )


def lake_table(name, schema, partitioning=UNPARTITIONED):
    return Table(name, schema, TableSettings(), partitioning)


PROFILE = Column("profile", ColumnType.RECORD, fields=columns("city STRING, age INT64"))
ITEMS = Column("items", ColumnType.RECORD, ColumnMode.REPEATED, columns("sku STRING, price INT64"))
TAGS = Column("tags", ColumnType.STRING, ColumnMode.REPEATED)
SENT = Column("sent", ColumnType.RECORD, fields=columns("On_Day DATE"))
INPUTS = {
    table.name: table
    for table in [
        lake_table(
            "lake.log",
            columns("utc_day DATE, ts TIMESTAMP, id INT64, n INT64"),
            by_day("utc_day", "UTC"),
        ),
        lake_table("lake.a", columns("day DATE, id INT64, n INT64"), by_day("day", TOKYO)),
        lake_table("lake.b", columns("day DATE, id INT64, n INT64"), by_day("day", TOKYO)),
        lake_table("lake.orders", (*columns("day DATE, id INT64"), ITEMS), by_day("day", TOKYO)),
        lake_table(
            "lake.hits", (*columns("day DATE, local DATETIME, n INT64"), SENT), by_day("day", TOKYO)
        ),
        lake_table("lake.users", (*columns("id INT64, email STRING, os STRING"), PROFILE, TAGS)),
    ]
}


def check(sql, schema="day DATE, n INT64", zone=TOKYO, back=None, shared=None):
    """The table is partitioned by `day`, unless `zone` is None."""
    # Imported late, so that a test can use these tables and show that no parser is loaded.
    from tabflow_assets.sql.analysis.check import check_query

    window = Input() if back is None else Input(timedelta(back), declared=True)
    table = Table(
        "mart.t",
        columns(schema),
        TableSettings(),
        by_day("day", zone) if zone else UNPARTITIONED,
        SqlSource(sql),
        {name: window for name in INPUTS if name in sql},
    )
    return check_query(table, sql, shared or {}, INPUTS)
