"""What BigQuery deletes by age: the days that have expired, and expiry that nobody asked for."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from google.cloud import bigquery

from tabflow_assets.core.bigquery import TableId, expired_before
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.records import Records
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.table import Table
from tabflow_assets.warehouse.bigquery.connection import Resource
from tabflow_assets.warehouse.bigquery.definition import partition_expiry

EXPIRED = "has expired"
DatasetLookup = Callable[[str, str], bigquery.Dataset | None]


def kept_from(stored: Resource, now: datetime) -> datetime | None:
    """When the oldest partition that has not expired begins, if the table's partitions expire."""
    if not (expiry := partition_expiry(stored)):
        return None
    return expired_before(expiry, now, stored["timePartitioning"].get("type", "DAY"))


def with_expired_days(records: Records, stored: Resource | None, now: datetime) -> Records:
    """The records, with those marked as gone that the stored table's expiry has passed."""
    if not (kept := kept_from(stored or {}, now)):
        return records
    first = PartitionKey.of(kept)
    return {
        day: replace(record, gone=EXPIRED, content="") if day and day < first else record
        for day, record in records.items()
    }


def expiry_differs(table: Table, stored: Resource) -> bool:
    """Whether `expire_after` has yet to be applied to the stored table."""
    if (wanted := table.settings.bigquery.expire_after) is None:
        return False
    differs = "timePartitioning" in stored and partition_expiry(stored) != (wanted or None)
    return differs or bool(stored.get("expirationTime"))


def inherited_expiry(
    table: Table, place: TableId, stored: Resource | None, dataset_of: DatasetLookup
) -> str | None:
    """What the dataset's default expiry would delete of a table that says nothing of expiry."""
    if table.settings.bigquery.expire_after is not None or table.is_view:
        return None
    if stored and not (partition_expiry(stored) or stored.get("expirationTime")):
        return None
    if (dataset := dataset_of(*place[:2])) is None:
        return None
    write, file = "write `bigquery: {expire_after: 0d}`", table.file(".yaml")
    days = timedelta(milliseconds=dataset.default_partition_expiration_ms or 0)
    if days and (partition_expiry(stored) == days if stored else table.partitioning):
        return (
            f"The dataset {place.dataset} has a default partition expiration, by which BigQuery "
            f"deletes each day of {place} after {format_duration(days)}. To keep every day, "
            f"{write} in {file}. To let them expire, write `expire_after: {max(days.days, 1)}d`."
        )
    life = timedelta(milliseconds=dataset.default_table_expiration_ms or 0)
    if life and (stored is None or stored.get("expirationTime")):
        when = f"after {format_duration(life)}"
        if stored:
            when = (
                f"on {datetime.fromtimestamp(int(stored['expirationTime']) / 1000, UTC):%Y-%m-%d}"
            )
        return (
            f"The dataset {place.dataset} has a default table expiration, by which BigQuery "
            f"deletes all of {place} {when}. To keep it, {write} in {file}."
        )
    return None
