"""Estimates what staged rows cost to convert, to check and to publish, before they exist."""

from collections.abc import Callable, Sequence

from tabflow_assets.core.bigquery import LEAST_BILLED
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.sql.expressions import relaxed
from tabflow_assets.warehouse.bigquery.definition import partitioned_by
from tabflow_assets.warehouse.bigquery.ownership import Ownership
from tabflow_assets.warehouse.bigquery.spool import spooled_schema


def writing_bytes(
    ownership: Ownership, days: Sequence[PartitionKey], source_bytes: Callable[[], int]
) -> tuple[int, int]:
    """The size of the new rows, and the bytes billed for measuring and publishing them.

    A stored day is taken to keep its size, and a new one to have that of the stored days. In a
    table with no rows yet, the days are taken to be as large as their source.
    """
    table, stored = ownership.table, ownership.stored or {}
    rows = {day: r.rows for day, r in ownership.records.items() if not r.gone}
    total, size, replaced = int(stored.get("numRows", 0)), int(stored.get("numBytes", 0)), 0
    if total and rows:
        width, usual = size / total, sum(rows.values()) / len(rows)
        new = int(width * sum(rows.get(day, usual) for day in days))
        # A DELETE is free only where it removes whole partitions of a table that is not clustered.
        if (
            not table.day_column
            or (partitioned_by(stored) or "").lower() != table.day_column.lower()
        ):
            replaced = size
        elif stored.get("clustering"):
            replaced = int(width * sum(rows.get(day, 0) for day in days))
    else:
        new = source_bytes()
    is_converted = table.source is None and spooled_schema(table.schema) != relaxed(table.schema)
    records = LEAST_BILLED
    return new, max(new, LEAST_BILLED) * (3 if is_converted else 2) + replaced + records
