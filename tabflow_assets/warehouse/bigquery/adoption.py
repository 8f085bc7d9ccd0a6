"""Takes over a table that exists. Its rows, policy tags and access stay exactly as they are."""

from collections.abc import Iterator
from datetime import datetime

from tabflow_assets.core.records import BuildRecord, new_version
from tabflow_assets.core.schema_changes import schema_changes
from tabflow_assets.warehouse.bigquery.definition import daily_partition_field
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ledger import Head
from tabflow_assets.warehouse.bigquery.ownership import Holding, owner_label
from tabflow_assets.warehouse.bigquery.results import rows_by_day
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse


def obstacles(holding: Holding) -> Iterator[str]:
    """Why the stored table cannot serve as the declared one."""
    table, place, stored = holding.table, holding.place, holding.stored
    assert stored is not None
    if (kind := stored.get("type", "TABLE")) != "TABLE":
        yield f"{place} is of type {kind}. Name a table with `table:` in {table.file('.yaml')}."
        return
    day_column = table.partitioning.column.lower() if table.partitioning else None
    for change in schema_changes(holding.schema or (), table.schema):
        if change.breaking or (change.column.lower() == day_column and "new" in change.description):
            yield (
                f'{table.schema_file} does not fit {place}: column "{change.column}" '
                f"{change.description}. Make it what `bq show --schema` prints, adopt the table, "
                "and change it afterwards."
            )


def cautions(holding: Holding) -> Iterator[str]:
    field, partition = daily_partition_field(holding.stored or {}), holding.table.partitioning
    if partition and (field or "").lower() != partition.column.lower():
        yield (
            f"{holding.place} is not partitioned by the day of {partition.column}, so each build "
            "will be billed for all of it."
        )
    if not partition and field:
        yield (
            f"{holding.place} is partitioned, but {holding.table.file('.yaml')} has no "
            "`partition`, so each build will replace all of its days."
        )


def adopt_table(warehouse: BigQueryWarehouse, holding: Holding, now: datetime) -> int:
    """Records each stored day as built, and returns how many there are."""
    table, connection, entries = holding.table, warehouse.connection, holding.entries
    jobs, ledger = Jobs(connection, table), warehouse.ledger(table.name)
    head = Head.of(table, connection)
    counts = rows_by_day(connection, jobs, "adopt", table, holding.place)
    known = entries.records if entries and entries.head.day_column == head.day_column else {}
    if not known:
        ledger.start(jobs, table)
    # A table that was moved, or lost its label, keeps the records that still fit it.
    fitting = {day for day, record in known.items() if record.rows == counts.get(day, 0)}
    version = new_version()
    records = [
        BuildRecord(
            day, version, table.fingerprint, now, table.is_over(day, now), rows, adopted=True
        )
        for day, rows in counts.items()
        if day not in fitting
    ]
    ledger.commit(jobs, records, new_head=head, without=known.keys() - fitting - counts.keys())
    # Last, so that after a kill the table is still not ours, and can be adopted again.
    label = owner_label(connection.settings)
    connection.patch_table(holding.place, lambda stored: {"labels": label})
    return len(counts)
