"""Observes a table that another tool writes, and gives it records that move when it does."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypedDict

from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import BuildRecord, Records, digest_of
from tabflow_assets.core.schema import ColumnType, find_column
from tabflow_assets.core.table import Table
from tabflow_assets.sql.expressions import date_literal
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.state.cache import Cache
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource, in_parallel
from tabflow_assets.warehouse.bigquery.definition import daily_partition_field, schema_of
from tabflow_assets.warehouse.bigquery.jobs import Jobs, Values
from tabflow_assets.warehouse.bigquery.queries import (
    day_of_digits,
    is_sharded,
    shards_of,
    stored_relation,
)
from tabflow_assets.warehouse.bigquery.results import dicts_of

# Each shard takes a request, so those that rarely change are looked at less often.
RECENT_SHARDS = 40
OLD_SHARD_INTERVAL = timedelta(hours=1)
# Constant, since each look at a shard carries its own time.
_SHARDS_STAMP = "shards"


class Stamp(NamedTuple):
    version: str
    rows: int
    changed_at: float


class _ShardLook(TypedDict):
    """As it is cached."""

    created: str | None
    """By the listing, which shows a shard that was replaced without a request for it."""
    at: float
    seen: Stamp


def _stamp(stored: Resource) -> Stamp:
    keys = ("creationTime", "lastModifiedTime", "numRows", "numBytes")
    version = digest_of(str(stored.get(key)) for key in keys)
    return Stamp(version, int(stored.get("numRows", 0)), int(stored["lastModifiedTime"]) / 1000)


class Observer:
    def __init__(self, connection: Connection, cache: Cache, table: Table) -> None:
        self._connection = connection
        self._cache = cache
        self._table = table
        self._place = connection.place_of(table)
        self._key = f"observed {table.name} {self._place}"

    def records(self, now: datetime) -> Records:
        table = self._table
        stamps = self._shards(now) if is_sharded(self._place) else self._partitions()
        if table.partitioning and table.settings.load and table.settings.load.if_missing == "empty":
            complete = (day for day in table.partitioning.keys(now) if table.is_over(day, now))
            stamps = {day: Stamp("empty", 0, 0.0) for day in complete} | stamps
        return {
            day: BuildRecord(
                day=day,
                version=seen.version,
                definition=table.fingerprint,
                built_at=datetime.fromtimestamp(seen.changed_at, UTC),
                complete=table.is_over(day, now),
                rows=seen.rows,
            )
            for day, seen in stamps.items()
        }

    def _shards(self, now: datetime) -> dict[PartitionKey, Stamp]:
        shards = shards_of(self._connection, self._place)
        recent = set(list(shards)[-RECENT_SHARDS:])
        known: dict[str, _ShardLook] = json.loads(self._cache.get(self._key, _SHARDS_STAMP) or "{}")
        due = (now - OLD_SHARD_INTERVAL).timestamp()

        def look(day: PartitionKey) -> _ShardLook | None:
            shard, listed = shards[day]
            created, last = listed.get("creationTime"), known.get(str(day))
            lately = last is not None and last["at"] > due and not is_ahead(last["at"], now)
            if last and lately and day not in recent and last["created"] == created:
                return last
            if (stored := self._connection.table(shard)) is None:
                return None
            return _ShardLook(created=created, at=now.timestamp(), seen=_stamp(stored))

        looks = {
            day: new for day, new in zip(shards, in_parallel(look, shards), strict=True) if new
        }
        text = json.dumps({str(day): new for day, new in looks.items()})
        self._cache.put({self._key: (_SHARDS_STAMP, text)})
        stamps: dict[PartitionKey, Stamp] = {d: Stamp(*new["seen"]) for d, new in looks.items()}
        if self._table.partitioning or not stamps:
            return stamps
        versions, rows, times = zip(*stamps.values(), strict=True)
        return {WHOLE: Stamp(digest_of(versions), sum(rows), max(times))}

    def _partitions(self) -> dict[PartitionKey, Stamp]:
        if (stored := self._connection.table(self._place)) is None:
            return {}
        if stored.get("type", "TABLE") != "TABLE":
            raise UsageError(
                f"{self._table.file('.yaml')}: {self._place} is of type {stored['type']}, whose "
                "changes BigQuery does not report. Set `external` to a table that holds its rows."
            )
        whole, partition = _stamp(stored), self._table.partitioning
        if not partition:
            return {WHOLE: whole}
        stamp = digest_of([whole.version, self._table.fingerprint, str(partition)])
        if (known := self._cache.get(self._key, stamp)) is None:
            days = self._from_metadata(stored) or self._from_rows(stored, whole.changed_at)
            known = json.dumps({day.label: seen for day, seen in days.items()})
            self._cache.put({self._key: (stamp, known)})
        return {PartitionKey.parse(day): Stamp(*seen) for day, seen in json.loads(known).items()}

    def _from_metadata(self, stored: Resource) -> dict[PartitionKey, Stamp]:
        """Empty unless BigQuery's partitions are the table's days, and it dates their changes."""
        if not self._partitions_are_days(stored):
            return {}
        view = f"`{self._place.project}.{self._place.dataset}`.INFORMATION_SCHEMA.PARTITIONS"
        sql = f"SELECT * FROM {view} WHERE table_name = @name"
        stamps: dict[PartitionKey, Stamp] = {}
        for row in self._query(sql, {"name": self._place.name}):
            if day := day_of_digits(row["partition_id"] or ""):
                if (changed := row.get("last_modified_time")) is None:
                    return {}
                # A deletion may leave the time as it was.
                version = digest_of([changed.isoformat(), str(row["total_rows"])])
                stamps[day] = Stamp(version, row["total_rows"], changed.timestamp())
        return stamps

    def _partitions_are_days(self, stored: Resource) -> bool:
        partition, schema = self._table.partitioning, schema_of(stored)
        if not partition or stored.get("timePartitioning", {}).get("type") != "DAY":
            return False
        field = find_column(schema, daily_partition_field(stored) or "")
        if own := find_column(schema, partition.column):
            return own == field
        return not (field and field.type is ColumnType.TIMESTAMP) or partition.zone.key == "UTC"

    def _from_rows(self, stored: Resource, changed_at: float) -> dict[PartitionKey, Stamp]:
        """Reads the declared columns of the whole table, and is billed for that."""
        assert self._table.partitioning
        day = f"_row.{quote_name(self._table.partitioning.column)}"
        sql = (
            f"SELECT {day} AS day, COUNT(*) AS total, "
            "SUM(CAST(FARM_FINGERPRINT(TO_JSON_STRING(_row)) AS NUMERIC)) AS content "
            f"FROM {stored_relation(self._table, self._place, stored)} AS _row "
            f"WHERE {day} >= {date_literal(self._table.partitioning.start)} GROUP BY 1"
        )
        return {
            PartitionKey.of(row["day"]): Stamp(
                digest_of([str(row["content"])]), row["total"], changed_at
            )
            for row in self._query(sql, {})
        }

    def _query(self, sql: str, values: Values) -> list[dict[str, Any]]:
        job = Jobs(self._connection, self._table).query("observe", sql, values)
        return dicts_of(self._connection, job)


def newest_stored(connection: Connection, place: TableId) -> Resource | None:
    """The table, or the newest of its shards."""
    if not is_sharded(place):
        return connection.table(place)
    shards = shards_of(connection, place)
    return connection.table(shards[max(shards)][0]) if shards else None
