"""Takes over a table that exists. Its rows, policy tags and access stay exactly as they are."""

from collections.abc import Iterator
from datetime import datetime

from tabflow_assets.core.records import BuildRecord, new_version
from tabflow_assets.core.schema_changes import schema_changes
from tabflow_assets.warehouse.bigquery.definition import partitioned_by, prunes_to_partitions
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ledger import Head
from tabflow_assets.warehouse.bigquery.ownership import Ownership, owner_label
from tabflow_assets.warehouse.bigquery.results import rows_by_day
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse


def obstacles(ownership: Ownership) -> Iterator[str]:
    """Why the stored table cannot serve as the declared one."""
    table, place, stored = ownership.table, ownership.place, ownership.stored
    assert stored is not None
    if (kind := stored.get("type", "TABLE")) != ("VIEW" if table.is_view else "TABLE"):
        wanted = "view" if table.is_view else "table"
        yield f"{place} is of type {kind}. Name a {wanted} with `table:` in {table.file('.yaml')}."
        return
    if not table.partitioning and (field := partitioned_by(stored)):
        yield (
            f"{place} is partitioned by {field}, but {table.file('.yaml')} has no `partition`, so "
            "the first build would replace all of its history. Declare `partition` on a column "
            "that holds each row's day, or let Tabflow build another table, named with `table:`."
        )
    day_column = table.partitioning.column.lower() if table.partitioning else None
    for change in schema_changes(ownership.schema or (), table.schema):
        if change.breaking or (change.column.lower() == day_column and "new" in change.description):
            yield (
                f'{table.schema_file} does not fit {place}: column "{change.column}" '
                f"{change.description}. Make it what `bq show --schema` prints, adopt the table, "
                "and change it afterwards."
            )


def cautions(ownership: Ownership) -> Iterator[str]:
    own = ownership.table.partitioning
    if own and not prunes_to_partitions(ownership.stored or {}, own):
        yield (
            f"{ownership.place} is not partitioned by the {own.every} of {own.column}, so each "
            "build will be billed for all of it."
        )


def adopt_table(warehouse: BigQueryWarehouse, ownership: Ownership, now: datetime) -> int:
    """Records each stored day as built, and returns how many there are."""
    table, connection, entries = ownership.table, warehouse.connection, ownership.entries
    jobs, ledger = Jobs(connection, table), warehouse.ledger(table.name)
    head = Head.of(table, connection)
    # A view has no rows to count, and the next run gives it the project's query.
    counts = (
        {} if table.is_view else rows_by_day(connection, jobs, "adopt", table, ownership.place.sql)
    )
    known = entries.records if entries and entries.head._replace(place=head.place) == head else {}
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
    connection.patch_table(ownership.place, lambda stored: {"labels": label})
    return len(counts)
