"""The SQL that stands for a table's name in a query: always its declared columns, and no others."""

import re
import time
from datetime import date

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.schema import ColumnType, find_column
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import (
    date_literal,
    no_rows,
    select_list,
)
from tabflow_assets.sql.quoting import quote_name, quote_type
from tabflow_assets.warehouse.bigquery.connection import (
    Connection,
    Marker,
    Resource,
    in_parallel,
    marker_id,
)
from tabflow_assets.warehouse.bigquery.definition import schema_of

# A wildcard reads every shard as if it had the newest one's columns, so a few are named one by
# one. Many cannot be: a query may hold 1 MB of text and name 1,000 tables.
MOST_NAMED_SHARDS = 40
SWAP_PATIENCE_SECONDS = 20


def is_sharded(place: TableId) -> bool:
    return place.name.endswith("*")


def day_of_digits(text: str) -> PartitionKey | None:
    """As a shard's suffix or a partition's id spells it."""
    try:
        return PartitionKey.of(date.fromisoformat(text)) if re.fullmatch("[0-9]{8}", text) else None
    except ValueError:
        return None


def shards_of(
    connection: Connection, place: TableId
) -> dict[PartitionKey, tuple[TableId, Resource]]:
    """Each day's shard as it is listed, oldest first. `events_intraday_20260101` is none."""
    shards, prefix = {}, place.name.removesuffix("*")
    for name, listed in sorted(connection.tables_in(*place[:2]).items()):
        if name.startswith(prefix) and (day := day_of_digits(name.removeprefix(prefix))):
            shards[day] = place._replace(name=name), listed
    return shards


def relation(connection: Connection, table: Table) -> str:
    """A table that does not exist yet is empty."""
    place = connection.place_of(table)
    if is_sharded(place):
        return _shards_relation(connection, table, place)
    stored = connection.table(place)
    if stored is None and not table.settings.external:
        stored = _after_any_swap(connection, table, place)
    return stored_relation(table, place, stored) if stored else no_rows(table.schema)


def _after_any_swap(connection: Connection, table: Table, place: TableId) -> Resource | None:
    """Between the two renames of a migration a table is absent, but it is not empty."""
    marker = marker_id(connection.settings, table.name, Marker.SWAP)
    deadline, waits = time.monotonic() + SWAP_PATIENCE_SECONDS, Backoff.of_seconds(0.25, 2).pauses()
    while True:
        # The marker first, since it is removed only once the table is back.
        is_swapping, stored = connection.table(marker) is not None, connection.table(place)
        if stored or not is_swapping:
            return stored
        if time.monotonic() >= deadline:
            raise TransientError(
                f"{table.name} is being migrated, so it cannot be read just now. Try again. "
                "If the migration was interrupted, `tabflow run` finishes it."
            )
        time.sleep(next(waits))


def stored_relation(table: Table, place: TableId, stored: Resource) -> str:
    schema = schema_of(stored)
    if [(c.name, quote_type(c)) for c in schema] == [(c.name, quote_type(c)) for c in table.schema]:
        return place.sql
    columns = select_list(table.schema, schema, given=_derived_day(table, stored))
    return f"(SELECT {columns} FROM {place.sql})"


def _derived_day(table: Table, stored: Resource) -> dict[str, str]:
    """Another tool's table may be partitioned by time, and have no column for the day."""
    schema, partitioning = schema_of(stored), stored.get("timePartitioning")
    if not (table.partitioning and partitioning) or find_column(schema, table.partitioning.column):
        return {}
    if (field := find_column(schema, partitioning.get("field", ""))) is None:
        return {table.partitioning.column: "DATE(_PARTITIONTIME)"}
    zone = f", '{table.partitioning.zone.key}'" if field.type is ColumnType.TIMESTAMP else ""
    return {table.partitioning.column: f"DATE({quote_name(field.name)}{zone})"}


def _shards_relation(connection: Connection, table: Table, place: TableId) -> str:
    def select(source: TableId, stored: Resource, day: str) -> str:
        given = {table.partitioning.column: day} if table.partitioning else {}
        columns = select_list(table.schema, schema_of(stored), given=given)
        return f"SELECT {columns} FROM {source.sql}"

    shards = {day: shard for day, (shard, _) in shards_of(connection, place).items()}
    if len(shards) > MOST_NAMED_SHARDS and (newest := connection.table(shards[max(shards)])):
        whole = select(place, newest, "SAFE.PARSE_DATE('%Y%m%d', _TABLE_SUFFIX)")
        first, last = f"{min(shards):%Y%m%d}", f"{max(shards):%Y%m%d}"
        daily = f"_TABLE_SUFFIX BETWEEN '{first}' AND '{last}' AND LENGTH(_TABLE_SUFFIX) = 8"
        return f"({whole} WHERE {daily})"
    found = zip(shards.items(), in_parallel(connection.table, shards.values()), strict=True)
    selects = [select(shard, stored, date_literal(day)) for (day, shard), stored in found if stored]
    return f"({' UNION ALL '.join(selects)})" if selects else no_rows(table.schema)
