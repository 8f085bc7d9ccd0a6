"""Whose a stored table is. Tabflow writes only to those that it created or adopted."""

from dataclasses import dataclass
from datetime import UTC, datetime

from tabflow_assets.core.bigquery import BigQuerySettings, TableId
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import PartitionKey, describe_keys
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records, digest_of
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.table import Table
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource, records_dataset
from tabflow_assets.warehouse.bigquery.definition import schema_of
from tabflow_assets.warehouse.bigquery.ledger import Entries, Ledger

_LABEL = "tabflow_environment"


def owner_label(settings: BigQuerySettings) -> dict[str, str]:
    """An environment is known by where it keeps its records."""
    return {_LABEL: digest_of(records_dataset(settings))}


def bears_our_label(stored: Resource, settings: BigQuerySettings) -> bool:
    return bool(owner_label(settings).items() <= stored.get("labels", {}).items())


def require_distinct_places(project: Project, connection: Connection) -> None:
    names: dict[TableId, str] = {}
    for table in project.tables.values():
        place = connection.place_of(table)
        if not table.settings.external and names.setdefault(place, table.name) != table.name:
            raise UsageError(
                f"{names[place]} and {table.name} would both be stored as {place}. "
                f"Name another table with `table:` in {table.file('.yaml')}."
            )


@dataclass(frozen=True)
class Holding:
    """What BigQuery has for one of the project's tables."""

    table: Table
    place: TableId
    stored: Resource | None
    entries: Entries | None
    objection: str | None
    """Why we may not write to it, with the way out."""

    @property
    def records(self) -> Records:
        """Those of a table that is gone, or not ours, count for nothing."""
        return self.entries.records if self.entries and self.stored and not self.objection else {}

    @property
    def schema(self) -> Schema | None:
        return schema_of(self.stored) if self.stored else None

    def require_ours(self) -> None:
        if self.objection:
            raise UsageError(self.objection)


def holding_of(connection: Connection, ledger: Ledger, table: Table) -> Holding:
    place = connection.place_of(table)
    # The table first: its ledger is made before it, so one that we see has its ledger.
    stored, entries = connection.table(place), ledger.read()
    adopt = f"`tabflow adopt {table.name}`"
    objection = None
    if entries and entries.head.place != place and connection.table(entries.head.place):
        objection = (
            f"{table.name} is stored as {entries.head.place}, but its settings now name {place}. "
            f"To keep its rows, copy it there with `bq cp` and run {adopt}. "
            f"To build it afresh, run `tabflow drop {table.name}`."
        )
    elif stored and not (
        entries and entries.head.place == place and bears_our_label(stored, connection.settings)
    ):
        objection = (
            f"{place} exists in BigQuery, and this environment did not create it, so "
            f"{table.name} will not write to it. Run {adopt} to take it over with its rows, "
            f"or name another table with `table:` in {table.file('.yaml')}."
        )
    elif entries and not stored and (frozen := _frozen_days(table, entries)):
        objection = (
            f"{place} is gone from BigQuery, and {table.name} is frozen on "
            f"{describe_keys(frozen)}, so a new build might give other figures. Restore it and "
            f"run {adopt}, or run `tabflow drop {table.name}` to build it afresh."
        )
    return Holding(table, place, stored, entries, objection)


def _frozen_days(table: Table, entries: Entries) -> list[PartitionKey]:
    now, records = datetime.now(UTC), entries.records.items()
    return [day for day, record in records if record.complete and table.is_past_freeze(day, now)]
