"""Who may write in BigQuery.

Tabflow writes only to tables that it created or adopted. Only one state store may write to an
environment, since its locks are what keeps writers apart.
"""

import json
import socket
import threading
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from tabflow_assets.core.bigquery import BigQuerySettings, TableId
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import PartitionKey, describe_keys
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records, digest_of
from tabflow_assets.core.schema import Schema
from tabflow_assets.core.stored import read_versioned
from tabflow_assets.core.table import Table
from tabflow_assets.state.database import StateStore, store_token
from tabflow_assets.warehouse.bigquery.connection import Connection, Resource, records_dataset
from tabflow_assets.warehouse.bigquery.definition import is_empty, note_table, schema_of
from tabflow_assets.warehouse.bigquery.ledger import Entries, Ledger

_LABEL = "tabflow_environment"
WRITER_FORMAT = 1
_DEFERRING = "deferring"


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
class Ownership:
    """What BigQuery has for one of the project's tables."""

    table: Table
    place: TableId
    stored: Resource | None
    entries: Entries | None
    conflict: str | None
    """Why we may not write to it, with the way out."""

    @property
    def records(self) -> Records:
        """Those of a table that is gone, or not ours, count for nothing."""
        return self.entries.records if self.entries and self.stored and not self.conflict else {}

    @property
    def schema(self) -> Schema | None:
        return schema_of(self.stored) if self.stored else None

    def require_ours(self) -> None:
        if self.conflict:
            raise UsageError(self.conflict)


def ownership_of(connection: Connection, ledger: Ledger, table: Table) -> Ownership:
    place = connection.place_of(table)
    # The table first: its ledger is made before its rows, so one that has rows has its ledger.
    stored, entries = connection.table(place), ledger.read()
    adopt = f"`tabflow adopt {table.name}`"
    conflict = None
    if entries and entries.head.place != place and connection.table(entries.head.place):
        conflict = (
            f"{table.name} is stored as {entries.head.place}, but its settings now name {place}. "
            f"To keep its rows, copy it there with `bq cp` and run {adopt}. "
            f"To build it afresh, run `tabflow drop {table.name}`."
        )
    elif stored and not (
        (entries.head.place == place if entries else is_empty(stored))
        and bears_our_label(stored, connection.settings)
    ):
        conflict = (
            f"{place} exists in BigQuery, and this environment did not create it, so "
            f"{table.name} will not write to it. Run {adopt} to take it over with its rows, "
            f"or name another table with `table:` in {table.file('.yaml')}."
        )
    elif entries and not stored and (frozen := _frozen_days(table, entries)):
        conflict = (
            f"{place} is gone from BigQuery, and {table.name} is frozen on "
            f"{describe_keys(frozen)}, so a new build might give other figures. Restore it and "
            f"run {adopt}, or run `tabflow drop {table.name}` to build it afresh."
        )
    return Ownership(table, place, stored, entries, conflict)


def _frozen_days(table: Table, entries: Entries) -> list[PartitionKey]:
    now, records = datetime.now(UTC), entries.records.items()
    return [day for day, record in records if record.complete and table.is_past_freeze(day, now)]


@dataclass(frozen=True)
class Claimant:
    token: str
    host: str
    folder: str
    """Where SQLite and its lock files are; empty for Postgres."""

    def __str__(self) -> str:
        if self.token == _DEFERRING:
            return "an environment with `defer_to`"
        return f"the state in {self.folder} on {self.host}" if self.folder else "a Postgres state"

    def succeeds(self, earlier: "Claimant") -> bool:
        """Whether this is that store still, so that the two can never run side by side."""
        if not (self.folder and earlier.folder):
            return self.token == earlier.token
        if self.folder == earlier.folder:
            # Its database was lost, or its volume is now in another container.
            return self.host == earlier.host or self.token == earlier.token
        moved = self.host == earlier.host and not Path(earlier.folder).exists()
        return moved and self.token == earlier.token


class Writer:
    """The writer is named in the description of an empty table, which is free to read."""

    def __init__(self, connection: Connection, project: Project, state: StateStore) -> None:
        self._connection = connection
        self._project = project
        self._state = state
        self._id = connection.settings.internal_id("writer")
        # Tables that build at once all claim, and only the first should create the note.
        self._claiming = threading.Lock()

    @cached_property
    def _own(self) -> Claimant:
        if self._project.base:
            # Each run of a pull request's checks has a new machine, and no row is the only copy.
            return Claimant(_DEFERRING, "", "")
        token = store_token(self._state)
        if self._project.environment.state:
            return Claimant(token, "", "")
        return Claimant(token, socket.gethostname(), str(self._project.home.resolve()))

    def other(self) -> Claimant | None:
        """The store that writes here, unless that is ours or there is none yet."""
        stored = self._stored()
        return None if stored is None or self._own.succeeds(stored) else stored

    def require(self) -> None:
        if other := self.other():
            raise UsageError(
                f'The environment "{self._project.env_name}" is written from {other}, and only '
                "one state store may write to it. You can still read it. To write too, share one "
                "Postgres database through `state:` in tabflow.yaml. To take over, stop the other "
                f"and run `tabflow adopt --env {self._project.env_name}`. If this is another "
                "project, give it its own bigquery.datasets, tabflow among them."
            )

    def claim(self) -> None:
        """Becomes the writer if there is none. Of two that try at once, one is refused."""
        with self._claiming:
            if (stored := self._stored()) is None:
                self._connection.create_table(self._id, note_table(self._note()))
                self._connection.patch_table(self._id, self._completed)
                self.require()
            elif stored != self._own:
                self.require()
                self.take_over()

    def take_over(self) -> None:
        self._connection.patch_table(self._id, lambda stored: {"description": self._note()})

    def _completed(self, stored: Resource) -> Resource:
        """Fills in a description that was cleared."""
        return {} if stored.get("description") else {"description": self._note()}

    def _note(self) -> str:
        return json.dumps({"format": WRITER_FORMAT, "store": asdict(self._own)})

    def _stored(self) -> Claimant | None:
        if not (description := (self._connection.table(self._id) or {}).get("description")):
            return None
        try:
            return Claimant(**read_versioned(description, WRITER_FORMAT, str(self._id))["store"])
        except (ValueError, KeyError, TypeError):
            raise UsageError(
                f"The description of {self._id} should name the state store that writes here, "
                "and it was changed. Delete that table, which holds no data."
            ) from None
