"""Lake tables for tests of extraction, made without a project folder."""

from datetime import date
from zoneinfo import ZoneInfo

from tabflow_assets.core.partitions import UNPARTITIONED, PartitionKey, Periodic
from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings

DAY = PartitionKey.of(date(2026, 3, 8))
TOKYO = ZoneInfo("Asia/Tokyo")


def lake_table(extract, *, columns=None, load=None, zone=TOKYO, **fields):
    """Partitioned, unless the zone is None."""
    path = "landing/ads/dt={date}/*" if zone else "landing/ads/*"
    settings = {"extract": extract, "load": {"from": path, **(load or {})}}
    types = {"day": "DATE"} if zone else {}
    return Table(
        name="lake.ads",
        schema=tuple(Column(n, ColumnType(t)) for n, t in (types | (columns or {})).items()),
        settings=TableSettings.model_validate(settings),
        partitioning=Periodic("day", zone, PartitionKey.of(date(2026, 1, 1)))
        if zone
        else UNPARTITIONED,
        **fields,
    )
