"""Replaces, restores and renames tables in BigQuery.

A table and its ledger each have three names: incoming, live and backup. One job renames them
all, and BigQuery completes it even if we are killed. A rename fails where its target exists, so
two such jobs cannot undo each other. A marker table says that the renaming is owed. If
BigQuery refuses it before the new table is in place, it is withdrawn.
"""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

from google.cloud.bigquery import SchemaField

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.bigquery import TableId
from tabflow_assets.core.errors import DataError, Refusal, TabflowError, TransientError, UsageError
from tabflow_assets.core.migration import ColumnsByPath, OutsideReader, StoredTable
from tabflow_assets.core.partitions import describe_keys
from tabflow_assets.core.project import Project
from tabflow_assets.core.schema import Column, Schema
from tabflow_assets.core.schema_changes import sources
from tabflow_assets.core.stored import read_versioned
from tabflow_assets.core.table import Table
from tabflow_assets.sql.quoting import quote_name
from tabflow_assets.storage.root import Storage
from tabflow_assets.warehouse.bigquery.connection import (
    Connection,
    Marker,
    Resource,
    Role,
    beside,
    ledger_id,
    marker_id,
    names_with_markers,
    reference,
)
from tabflow_assets.warehouse.bigquery.definition import (
    changes_to,
    is_empty,
    new_table,
    note_table,
    on_every_row,
    schema_of,
    stored_fields,
)
from tabflow_assets.warehouse.bigquery.expiry import with_expired_days
from tabflow_assets.warehouse.bigquery.failures import Rejected
from tabflow_assets.warehouse.bigquery.job_log import jobs_view
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets.warehouse.bigquery.ledger import Ledger
from tabflow_assets.warehouse.bigquery.ownership import bears_our_label, owner_label
from tabflow_assets.warehouse.bigquery.protections import (
    materialized_views_of,
    require_copyable,
    require_renamable,
    with_stored_options,
)
from tabflow_assets.warehouse.bigquery.results import dicts_of, rows_by_day
from tabflow_assets.warehouse.bigquery.stage import BigQueryStage
from tabflow_assets.warehouse.bigquery.views import is_view
from tabflow_assets.warehouse.bigquery.warehouse import BigQueryWarehouse
from tabflow_assets.warehouse.interface import Migrator, Stage

# Looker Studio and Connected Sheets name themselves in a label, and scheduled queries in their id.
_READERS = """SELECT
  user_email AS account,
  COALESCE(
    (SELECT MIN(IF(l.key = 'requestor', l.value, 'connected_sheets')) FROM UNNEST(labels) AS l
     WHERE l.key IN ('requestor', 'sheets_connector')),
    IF(STARTS_WITH(job_id, 'scheduled_query'), 'scheduled_query', NULL),
    IF(STARTS_WITH(job_id, 'bquxjob'), 'console', NULL)
  ) AS tool,
  COUNT(*) AS queries,
  MAX(creation_time) AS last
FROM {jobs}
WHERE creation_time > TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 30 DAY)
  AND NOT STARTS_WITH(COALESCE(parent_job_id, job_id), 'tabflow_')
  AND EXISTS (
    SELECT 1 FROM UNNEST(referenced_tables) AS t
    WHERE t.project_id = @project AND t.dataset_id = @dataset AND t.table_id = @name
  )
GROUP BY account, tool
ORDER BY queries DESC, account
LIMIT 50"""
_ANY_LAYOUT = (
    "description",
    "friendlyName",
    "labels",
    "encryptionConfiguration",
    "resourceTags",
    "defaultCollation",
    "defaultRoundingMode",
    "expirationTime",
)
_LAYOUT = ("timePartitioning", "rangePartitioning", "requirePartitionFilter", "clustering")
MARKER_FORMAT = 1
_ATTEMPTS = 4
BETWEEN_RENAMES = Backoff.of_seconds(1, 8)
_ROLES = Role.INCOMING, Role.LIVE, Role.BACKUP

Move = tuple[TableId, TableId]


def recent_readers(connection: Connection, place: TableId) -> list[OutsideReader]:
    """It misses cache hits, jobs in other projects, and reads that use no job."""
    sql = _READERS.format(jobs=jobs_view(connection, place.project))
    job = Jobs(connection).query("readers", sql, place._asdict())
    return [OutsideReader(**row) for row in dicts_of(connection, job)]


def same_definition(stored: Resource) -> Resource:
    return {key: stored[key] for key in ("schema", *_ANY_LAYOUT, *_LAYOUT) if key in stored}


def migrated_definition(connection: Connection, stored: Resource, table: Table) -> Resource:
    old, labels = schema_of(stored), owner_label(connection.settings)
    table = replace(table, schema=_inherited(old, table.schema, table.settings.columns))
    resource = new_table(table, labels) | {key: stored[key] for key in _ANY_LAYOUT if key in stored}
    fields = with_stored_options(
        stored_fields(resource), stored_fields(stored), table.settings.columns
    )
    resource["schema"] = {"fields": fields}
    if table.partitioning and (partitioning := stored.get("timePartitioning")):
        resource["requirePartitionFilter"] = stored.get("requirePartitionFilter", False)
        if expiry := partitioning.get("expirationMs"):
            resource["timePartitioning"]["expirationMs"] = expiry
    source_of = sources(old, table.schema, table.settings.columns)
    if kept := _heirs(stored.get("clustering", {}).get("fields", []), source_of, table):
        resource["clustering"] = {"fields": kept}
    ranges = {} if table.partitioning else stored.get("rangePartitioning")
    if ranges and (kept := _heirs([ranges["field"]], source_of, table)):
        resource["rangePartitioning"] = ranges | {"field": kept[0]}
    resource |= changes_to(resource, table, labels)
    return {key: value for key, value in resource.items() if value is not None}


def create_successor(
    connection: Connection, old: TableId, new: TableId, resource: Resource
) -> None:
    """Whoever was granted access to the old table itself gets it to the new one."""
    connection.create_table(new, resource)
    client = connection.client
    if bindings := connection.call(client.get_iam_policy, reference(old)).bindings:
        policy = connection.call(client.get_iam_policy, reference(new))
        policy.bindings = bindings
        connection.call(client.set_iam_policy, reference(new), policy)


def _inherited(
    stored: Schema, declared: Schema, settings: ColumnsByPath, prefix: str = ""
) -> Schema:
    source_of, columns = sources(stored, declared, settings, prefix), []
    for column in declared:
        old = source_of[column.name] or column
        inherited = replace(
            column,
            description=column.description or old.description,
            policy_tags=column.policy_tags or old.policy_tags,
            fields=_inherited(old.fields, column.fields, settings, f"{prefix}{column.name}."),
        )
        columns.append(inherited)
    return tuple(columns)


def _heirs(old: list[str], source_of: Mapping[str, Column | None], table: Table) -> list[str]:
    """Under their new names, without those that are gone or have another type."""
    types = {column.name: column.sql_type for column in table.schema}
    heirs = {
        source.name.lower(): name
        for name, source in source_of.items()
        if source and source.sql_type == types[name]
    }
    return [heirs[name.lower()] for name in old if name.lower() in heirs]


def renaming(old: TableId, new: TableId) -> str:
    return f"ALTER TABLE {old.sql} RENAME TO {quote_name(new.name)};"


class _Owed(NamedTuple):
    """What a marker says."""

    place: TableId
    keeps_incoming: bool
    """Whether the incoming table was the backup, and so becomes that again if it is refused."""


class _Names(NamedTuple):
    incoming: TableId
    live: TableId
    backup: TableId

    @classmethod
    def of_table(cls, place: TableId) -> Self:
        return cls(*(beside(place, role) for role in _ROLES))


class Swap:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._name = name
        self._ledgers = _Names(*(ledger_id(connection.settings, name, role) for role in _ROLES))

    def bring_in(self, place: TableId) -> None:
        """The incoming table and ledger must be whole, and there must be no backup."""
        self._mark(Marker.SWAP, _Owed(place, keeps_incoming=False))
        self.finish()

    def bring_back(self, place: TableId) -> None:
        """There must be nothing incoming."""
        self._mark(Marker.UNDO, _Owed(place, keeps_incoming=True))
        self.finish()

    def finish(self) -> None:
        """Raises if the renaming fails. It is then still owed, unless it has been withdrawn."""
        if owed := self._marked(Marker.UNDO):
            self._carry_out(Marker.UNDO, owed, self._backup_to_incoming)
            self._mark(Marker.SWAP, owed)
            self._connection.delete_table(self._marker(Marker.UNDO))
        if owed := self._marked(Marker.SWAP):
            self._carry_out(Marker.SWAP, owed, self._incoming_to_live)
            self._connection.delete_table(self._marker(Marker.SWAP))

    def _carry_out(
        self, kind: Marker, owed: _Owed, moves_of: Callable[[_Names], Iterator[Move]]
    ) -> None:
        try:
            self._rename(owed.place, moves_of)
        except TabflowError as error:
            advice = f"No row of {self._name} is lost. Run again to finish its migration."
            # After an outage, the job may yet be running.
            if isinstance(error, DataError | Refusal):
                with suppress(TabflowError):
                    if self._withdraw(kind, owed):
                        advice = f"{self._name} was left as it is."
            raise TransientError(
                f"BigQuery did not rename {owed.place}: {error} {advice}"
            ) from None

    def _withdraw(self, kind: Marker, owed: _Owed) -> bool:
        """Puts back what has moved. False if the incoming table has become the live one."""
        if kind is Marker.SWAP and not self._connection.table(_Names.of_table(owed.place).incoming):
            return False

        def moves_back(names: _Names) -> Iterator[Move]:
            if not self._connection.table(names.live):
                yield names.backup, names.live
            if owed.keeps_incoming and self._connection.table(names.incoming):
                yield names.incoming, names.backup

        self._rename(owed.place, moves_back)
        self._connection.delete_table(self._marker(kind))
        return True

    def _backup_to_incoming(self, names: _Names) -> Iterator[Move]:
        if self._connection.table(names.backup):
            yield names.backup, names.incoming

    def _incoming_to_live(self, names: _Names) -> Iterator[Move]:
        if self._connection.table(names.incoming):
            if self._connection.table(names.live):
                yield names.live, names.backup
            yield names.incoming, names.live

    def _rename(self, place: TableId, moves_of: Callable[[_Names], Iterator[Move]]) -> None:
        """Looks afresh after a failure, since some of the job's statements may have run."""
        waits = BETWEEN_RENAMES.pauses()
        for attempts_left in reversed(range(_ATTEMPTS)):
            moves = [*moves_of(_Names.of_table(place)), *moves_of(self._ledgers)]
            try:
                if moves:
                    script = "\n".join(renaming(*move) for move in moves)
                    Jobs(self._connection).query("swap", script)
                return
            except TabflowError:
                if not attempts_left:
                    raise
                time.sleep(next(waits))

    def _marker(self, kind: Marker) -> TableId:
        return marker_id(self._connection.settings, self._name, kind)

    def _mark(self, kind: Marker, owed: _Owed) -> None:
        note = json.dumps({"format": MARKER_FORMAT, **owed._asdict()})
        self._connection.create_table(self._marker(kind), note_table(note))

    def _marked(self, kind: Marker) -> _Owed | None:
        if (marker := self._connection.table(self._marker(kind))) is None:
            return None
        note = read_versioned(marker["description"], MARKER_FORMAT, str(self._marker(kind)))
        return _Owed(TableId(*note["place"]), note.get("keeps_incoming", True))


class BigQueryMigrator(Migrator):
    def __init__(self, project: Project, warehouse: BigQueryWarehouse, storage: Storage) -> None:
        self._project = project
        self._warehouse = warehouse
        self._storage = storage
        self._connection = warehouse.connection

    def stored(self, name: str) -> StoredTable | None:
        return self._described(name, Role.LIVE)

    def backup(self, name: str) -> StoredTable | None:
        return self._described(name, Role.BACKUP)

    @contextmanager
    def replacing(self, table: Table) -> Iterator[Stage]:
        connection, name = self._connection, table.name
        self.claim(name)
        ownership = self._warehouse.ownership(table)
        ownership.require_ours()
        assert ownership.stored is not None
        require_renamable(connection, ownership.place, ownership.stored)
        jobs = Jobs(connection, table)
        require_copyable(connection, jobs, ownership.place, ownership.stored)
        incoming = beside(ownership.place, Role.INCOMING)
        ledger = self._warehouse.ledger(name, Role.INCOMING)
        aside = replace(table, settings=table.settings.model_copy(update={"table": str(incoming)}))
        try:
            ledger.start(jobs, table)
            resource = migrated_definition(connection, ownership.stored, table)
            create_successor(connection, ownership.place, incoming, resource)
            stage = BigQueryStage(connection, self._project, self._storage, ledger, aside, "")
            with stage.opened():
                yield stage
            self._require_whole(jobs, table, incoming, ledger)
            self._discard(name, Role.BACKUP)
            Swap(self._connection, name).bring_in(ownership.place)
        except Exception:
            with suppress(TabflowError):
                if name not in self.interrupted():
                    self._discard(name, Role.INCOMING)
            raise

    def restore(self, name: str) -> None:
        self.claim(name)
        if entries := self._warehouse.ledger(name, Role.BACKUP).read():
            live = self._connection.table(entries.head.place) or {}
            require_renamable(self._connection, entries.head.place, live)
            Swap(self._connection, name).bring_back(entries.head.place)

    def drop_backup(self, name: str) -> None:
        self.claim(name)
        self._discard(name, Role.BACKUP)

    def interrupted(self) -> list[str]:
        return names_with_markers(self._connection.internal_tables())

    def finish(self, name: str) -> None:
        self._warehouse.writer.require()
        Swap(self._connection, name).finish()

    def rename(self, old: str, table: Table) -> bool:
        """The records go first, since they count for nothing until their table is there."""
        warehouse, place = self._warehouse, self._connection.place_of(table)
        if (entries := warehouse.ledger(old).read()) is None:
            return False
        source, new = self._ours(entries.head.place), warehouse.ledger(table.name)
        origin, jobs, target = entries.head.place, Jobs(self._connection, table), self._ours(place)
        if target and place != origin and is_empty(target) and not new.read():
            self._connection.delete_table(place)  # A first build was killed before it published.
        taken = self._connection.table(place) is not None
        if source and (place == origin or not taken):
            if place != origin:
                require_renamable(self._connection, place, source)
            if place[:2] != origin[:2]:
                require_copyable(self._connection, jobs, origin, source)
            warehouse.writer.claim()
            new.start(jobs, table)
            head = entries.head._replace(place=place)
            new.commit(jobs, list(entries.records.values()), new_head=head)
            try:
                self._move(jobs, source, origin, place)
            except (DataError, Refusal):
                if not self._connection.table(place):
                    new.delete()
                    self._delete_own(beside(place, Role.INCOMING))
                raise
        elif not (taken and (moved := new.read()) and moved.records == entries.records):
            return False
        elif source:
            # A run was killed after its copy, and the old table may have been written since.
            self._require_same_count(jobs, source, origin, place)
        if source and place != origin:
            self._connection.delete_table(origin)
        warehouse.ledger(old).delete()
        return True

    def cautions(self, name: str) -> list[str]:
        if (entries := self._warehouse.ledger(name).read()) is None:
            return []
        return [
            f"The materialized view {view} reads it, and must be created again afterwards."
            for view in materialized_views_of(self._connection, entries.head.place)
        ]

    def damage(self, table: Table) -> list[str]:
        ownership = self._warehouse.ownership(table)
        if ownership.conflict:
            return [ownership.conflict]
        if ownership.stored is None:
            gone = ownership.entries is not None and ownership.entries.records
            return [f"{ownership.place} was deleted, so it will be built again."] if gone else []
        found = self._rows_in(ownership.place, ownership.stored)
        # Rows and records change in one transaction, so the same revision means the same rows.
        if self._warehouse.ledger(table.name).read() != ownership.entries:
            return []
        written = sum(record.rows for record in ownership.records.values() if not record.gone)
        # BigQuery may count an expired day's rows for some days more.
        live = with_expired_days(ownership.records, ownership.stored, self._warehouse.now())
        if sum(record.rows for record in live.values() if not record.gone) <= found <= written:
            return []
        return [f"The row count of {ownership.place} is {found:,}, and Tabflow wrote {written:,}."]

    def outside_readers(self, name: str) -> Sequence[OutsideReader]:
        entries = self._warehouse.ledger(name).read()
        return recent_readers(self._connection, entries.head.place) if entries else ()

    def _described(self, name: str, role: Role) -> StoredTable | None:
        entries = self._warehouse.ledger(name, role).read()
        if entries is None:
            return None
        place = beside(entries.head.place, role)
        if (stored := self._ours(place)) is None:
            return None
        records = with_expired_days(entries.records, stored, self._warehouse.now())
        return StoredTable(
            name,
            schema_of(stored),
            entries.head.day_column,
            records,
            entries.head.every,
            is_view(stored),
        )

    def _require_whole(self, jobs: Jobs, table: Table, place: TableId, ledger: Ledger) -> None:
        """Counts what has arrived in the table that is about to replace the stored one."""
        entries, stored = ledger.read(), self._connection.table(place)
        records = with_expired_days(
            entries.records if entries else {}, stored, self._warehouse.now()
        )
        found = rows_by_day(self._connection, jobs, "count", table, place.sql)
        if short := [d for d, r in records.items() if not r.gone and found.get(d, 0) != r.rows]:
            raise DataError(
                f"{place} does not hold the rows that were written to it, on "
                f"{describe_keys(short)}. {table.name} was left as it is."
            )

    def _require_same_count(self, jobs: Jobs, stored: Resource, old: TableId, new: TableId) -> None:
        counts = (
            f"(SELECT COUNT(*) FROM {t.sql} WHERE {on_every_row(stored)})" for t in (old, new)
        )
        job = jobs.query("count", "SELECT {} AS source, {} AS copy".format(*counts))
        (found,) = dicts_of(self._connection, job)
        if found["source"] != found["copy"]:
            raise DataError(
                f"{old} has {found['source']:,} rows, and its copy {new} has {found['copy']:,}, "
                "so it was not deleted."
            )

    def _rows_in(self, place: TableId, stored: Resource) -> int:
        """Starts no job, and fetches no row."""

        def count(**request: Any) -> int:
            fields = [SchemaField.from_api_repr(stored_fields(stored)[0])]
            rows = self._connection.client.list_rows(reference(place), fields, 0, **request)
            next(rows.pages)
            return int(rows.total_rows or 0)

        try:
            return self._connection.call(count)
        except (Refusal, Rejected):  # Under row access policies, or fine-grained DML.
            return int(stored["numRows"])

    def _ours(self, place: TableId) -> Resource | None:
        stored = self._connection.table(place)
        return stored if stored and bears_our_label(stored, self._connection.settings) else None

    def claim(self, name: str) -> None:
        """Also clears away what a killed migration left."""
        self._warehouse.writer.claim()
        self.finish(name)
        self._discard(name, Role.INCOMING)

    def _discard(self, name: str, role: Role) -> None:
        ledger = self._warehouse.ledger(name, role)
        if entries := ledger.read() or self._warehouse.ledger(name).read():
            self._delete_own(beside(entries.head.place, role))
        ledger.delete()

    def _delete_own(self, place: TableId) -> None:
        if self._ours(place):
            self._connection.delete_table(place)
        elif self._connection.table(place):
            raise UsageError(f"{place} is not Tabflow's, and it needs that name. Rename it.")

    def _move(self, jobs: Jobs, stored: Resource, old: TableId, new: TableId) -> None:
        if old == new:
            return
        if old[:2] == new[:2]:
            jobs.query("rename", renaming(old, new))
            return
        copy = beside(new, Role.INCOMING)
        self._delete_own(copy)
        create_successor(self._connection, old, copy, same_definition(stored))
        rows = f"SELECT * FROM {old.sql} WHERE {on_every_row(stored)}"
        jobs.query("rename", f"INSERT INTO {copy.sql} {rows}")
        self._require_same_count(jobs, stored, old, copy)
        jobs.query("rename", renaming(copy, new))
