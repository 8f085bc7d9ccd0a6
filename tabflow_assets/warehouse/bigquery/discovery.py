"""Describes the tables of a dataset in the terms of a project's files."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import PARTITION_TYPES, PartitionKey
from tabflow_assets.core.schema import TYPE_NAMES, Column, ColumnType, Schema, find_column
from tabflow_assets.sql.quoting import quote_text
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource, in_parallel
from tabflow_assets.warehouse.bigquery.definition import (
    Fields,
    partitioned_by,
    schema_of,
    stored_fields,
)
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.queries import day_of_digits
from tabflow_assets.warehouse.bigquery.results import dicts_of

_MILLISECONDS_PER_DAY = 86_400_000
# A query of PARTITIONS fails if it would read more, as in a dataset with years of shards.
_TABLES_PER_QUERY = 1000
# GA4's shards of an unfinished day, and the copies that our migrations keep.
_LEFT_OUT = re.compile(r"(intraday_\*|__tabflow_[a-z]+)$")


@dataclass(frozen=True)
class Discovered:
    place: TableId
    """A set of daily shards ends with *."""
    stored: Resource
    first_day: PartitionKey | None
    """None unless it comes in days."""

    @property
    def unsupported(self) -> str | None:
        if (kind := self.stored.get("type", "TABLE")) != "TABLE":
            return f"it is of type {kind}, not a table"
        if unknown := next(_unknown_types(stored_fields(self.stored)), None):
            return f"Tabflow has no {unknown} type"
        return None if stored_fields(self.stored) else "it has no columns"

    @property
    def time_column(self) -> Column | None:
        """The DATE, DATETIME or TIMESTAMP column that it is partitioned by."""
        column = find_column(schema_of(self.stored), partitioned_by(self.stored) or "")
        is_own = column and column.type in PARTITION_TYPES and not self.place.name.endswith("*")
        return column if is_own else None

    @property
    def own_day_column(self) -> Column | None:
        column = self.time_column
        return column if column and column.type is ColumnType.DATE else None

    @property
    def is_monthly(self) -> bool:
        return self.stored.get("timePartitioning", {}).get("type") in ("MONTH", "YEAR")

    @property
    def unbuildable(self) -> str | None:
        """Why Tabflow could only read it, and not go on writing it."""
        if self.place.name.endswith("*"):
            return "daily shards can only be imported into the lake"
        if (field := partitioned_by(self.stored)) and not self.time_column:
            return (
                f"it is partitioned by {field}, which is no column of dates or times, so a build "
                "would replace all of its history. It can be imported into the lake"
            )
        return None

    def with_day_column(self) -> tuple[Schema, Column | None]:
        """Its columns, and one more for the day where that comes from a suffix or a time."""
        schema = schema_of(self.stored)
        if self.first_day is None or self.own_day_column:
            return schema, self.own_day_column
        name = "day"
        while find_column(schema, name):
            name = f"partition_{name}"
        day = Column(name, ColumnType.DATE, description="The day of the shard or partition.")
        return (day, *schema), day

    @property
    def options(self) -> dict[str, object]:
        """As the `bigquery` section of a table has them."""
        expiry = int(self.stored.get("timePartitioning", {}).get("expirationMs") or 0)
        days, rest = divmod(expiry, _MILLISECONDS_PER_DAY)
        labels = self.stored.get("labels", {})
        options = {
            "cluster_by": self.stored.get("clustering", {}).get("fields"),
            "expire_after": f"{days}d" if days and not rest else None,
            "require_partition_filter": self.stored.get("requirePartitionFilter"),
            "labels": {
                key: value for key, value in labels.items() if not key.startswith("tabflow")
            },
        }
        return {key: value for key, value in options.items() if value}


def discover(
    connection: Connection, project: str, dataset: str, wanted: Callable[[TableId], bool]
) -> list[Discovered]:
    if connection.dataset(project, dataset) is None:
        raise UsageError(
            f"The dataset {project}.{dataset} does not exist. Check its name, "
            "or write it as project.dataset if another project holds it."
        )
    groups: dict[TableId, list[tuple[PartitionKey | None, str]]] = defaultdict(list)
    for name in sorted(connection.tables_in(project, dataset)):
        day = day_of_digits(name[-8:]) if name[:-8] else None
        groups[TableId(project, dataset, f"{name[:-8]}*" if day else name)].append((day, name))
    places = [place for place in groups if wanted(place) and not _LEFT_OUT.search(place.name)]
    newest = in_parallel(connection.table, [p._replace(name=groups[p][-1][1]) for p in places])
    found = {place: stored for place, stored in zip(places, newest, strict=True) if stored}
    daily = {place for place, stored in found.items() if "timePartitioning" in stored}
    names = sorted(place.name for place in daily)
    starts: dict[str, PartitionKey] = {}
    for first in range(0, len(names), _TABLES_PER_QUERY):
        starts |= _first_partitions(
            connection, f"{project}.{dataset}", names[first : first + _TABLES_PER_QUERY]
        )
    today = PartitionKey.of(datetime.now(UTC).date())
    return [
        Discovered(
            p, stored, groups[p][0][0] or (starts.get(p.name, today) if p in daily else None)
        )
        for p, stored in found.items()
    ]


def _first_partitions(
    connection: Connection, dataset: str, names: list[str]
) -> dict[str, PartitionKey]:
    listed = ", ".join(map(quote_text, names))
    sql = (
        "SELECT table_name, MIN(partition_id) AS earliest "
        f"FROM `{dataset}`.INFORMATION_SCHEMA.PARTITIONS WHERE table_name IN ({listed}) "
        "AND partition_id BETWEEN '1900' AND '3000' GROUP BY table_name"
    )
    rows = dicts_of(connection, Jobs(connection).query("import", sql))
    # The id is that of a year, a month, a day or an hour.
    days = {row["table_name"]: day_of_digits(f"{row['earliest']}0101"[:8]) for row in rows}
    return {name: day for name, day in days.items() if day}


def _unknown_types(fields: Fields) -> Iterator[str]:
    for field in fields:
        if field["type"] not in TYPE_NAMES:
            yield field["type"]
        yield from _unknown_types(field.get("fields", []))
