"""Builds tables and reads bytes as their deliveries."""

import io
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from tabflow_assets.core.arrow import arrow_schema
from tabflow_assets.core.errors import DataError
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import UNPARTITIONED, WHOLE, PartitionKey, Periodic
from tabflow_assets.core.schema import Column, ColumnMode, ColumnType
from tabflow_assets.core.table import Table
from tabflow_assets.core.table_settings import TableSettings
from tabflow_assets.ingest.delivery import Delivery

DAY = date(2025, 11, 2)
KEY = PartitionKey.of(DAY)


def columns(text):
    """`id INT64 REQUIRED, name STRING`."""
    parts = [part.split() for part in text.split(",")]
    return tuple(
        Column(name, ColumnType(kind), *map(ColumnMode, mode)) for name, kind, *mode in parts
    )


def lake(schema, *, partition=None, zone="UTC", personal=(), **load):
    return Table(
        "lake.ads",
        columns(schema) if isinstance(schema, str) else tuple(schema),
        TableSettings.model_validate({"load": {"from": "landing/*", **load}}),
        partitioning=Periodic(partition, ZoneInfo("UTC"), KEY) if partition else UNPARTITIONED,
        naive_zone=ZoneInfo(zone) if zone else None,
        personal=frozenset(personal),
    )


def deliver(table, files):
    content = {
        f"landing/{name}": data.encode() if isinstance(data, str) else data
        for name, data in files.items()
    }
    stored = [StoredFile(path, len(data), "", datetime.now(UTC)) for path, data in content.items()]
    day = KEY if table.partitioning else WHOLE
    return Delivery(table, day, stored, lambda file: io.BytesIO(content[file.path]))


def rows_of(delivery, table):
    result = pa.Table.from_batches(list(delivery.batches()), arrow_schema(table.schema))
    result.validate(full=True)
    return [tuple(row.values()) for row in result.to_pylist()]


def read(table, data, name="a.csv"):
    return rows_of(deliver(table, {name: data}), table)


def refusal(table, data, name="a.csv"):
    with pytest.raises(DataError) as caught:
        read(table, data, name)
    return str(caught.value)
