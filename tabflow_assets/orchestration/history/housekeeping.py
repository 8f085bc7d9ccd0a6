"""Keeps Dagster's storage from growing with time: old runs go, and what they built still shows."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy as db

from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.orchestration.events import DATA_VERSION_TAG
from tabflow_assets.orchestration.history.sqlite_storage import PooledEventLog
from tabflow_assets.orchestration.private import (
    FINISHED_STATUSES,
    AssetCheckExecutionsTable,
    AssetEventTagsTable,
    JobTickTable,
    RunsTable,
    RunTagsTable,
    ScheduleInstigatorData,
    SensorInstigatorData,
    SnapshotsTable,
    SqlEventLogStorage,
    SqlEventLogStorageTable,
    SqlRunStorage,
    SqlScheduleStorage,
)

_RUNS_AT_ONCE = 200
_EVENTS_AT_ONCE = 5000
_MATERIALIZED = dg.DagsterEventType.ASSET_MATERIALIZATION.value


def forget_old_runs(instance: dg.DagsterInstance, keep: timedelta) -> bool:
    """Whether there may be more. Dagster's own deletion would show their days as never built."""
    old = dg.RunsFilter(statuses=FINISHED_STATUSES, updated_before=datetime.now(UTC) - keep)
    runs = instance.get_runs(old, limit=_RUNS_AT_ONCE)
    if runs:
        _forget_events(instance, [run.run_id for run in runs])
        _forget_runs(instance, runs)
    return len(runs) == _RUNS_AT_ONCE


def forget_old_events(instance: dg.DagsterInstance, keep: timedelta) -> bool:
    """Removes what later events have replaced, of runs or of none. Whether there may be more."""
    log, before = instance.event_log_storage, (datetime.now(UTC) - keep).replace(tzinfo=None)
    assert isinstance(log, SqlEventLogStorage)
    events, tags, checks = SqlEventLogStorageTable, AssetEventTagsTable, AssetCheckExecutionsTable
    with log.index_connection() as connection:
        replaced = connection.execute(_replaced_events(before)).all()
    # The reconciler dates an asset's history by its first materialization since it was wiped.
    keys = {dg.AssetKey.from_db_string(row.asset_key) for row in replaced}
    found = (instance.fetch_materializations(key, 1, ascending=True) for key in filter(None, keys))
    firsts = {record.storage_id for own in found for record in own.records}
    ids = [row.id for row in replaced if row.id not in firsts]
    latest = db.select(db.func.max(checks.c.id)).group_by(checks.c.asset_key, checks.c.check_name)
    is_old_and_runless = (events.c.run_id == "") & (events.c.timestamp < before)
    with log.index_connection() as connection:
        for deletion in (
            events.delete().where(events.c.id.in_(ids)),
            events.delete().where(is_old_and_runless, events.c.asset_key.is_(None)),
            tags.delete().where(~db.exists().where(events.c.id == tags.c.event_id)),
            checks.delete().where(
                checks.c.evaluation_event_timestamp < before, checks.c.id.not_in(latest)
            ),
        ):
            connection.execute(deletion)
    if isinstance(log, PooledEventLog) and Path(log.path_for_shard("")).exists():
        # SQLite keeps a second copy of each event, in a file for its run.
        with log.run_connection("") as connection:
            connection.execute(events.delete().where(is_old_and_runless))
    return len(replaced) == _EVENTS_AT_ONCE and bool(ids)


def _replaced_events(before: datetime) -> db.Select[Any]:
    """The ids and assets of old events that say nothing about how a partition stands now."""
    events, tags = SqlEventLogStorageTable, AssetEventTagsTable
    partition = events.c.asset_key, events.c.partition, events.c.dagster_event_type
    is_its_version = (tags.c.event_id == events.c.id) & (tags.c.key == DATA_VERSION_TAG)
    of_version = (*partition, tags.c.value)
    known = (
        db.select(
            events.c.id,
            events.c.asset_key,
            events.c.timestamp,
            tags.c.value.label("version"),
            db.func.max(events.c.id).over(partition_by=partition).label("latest"),
            db.func.min(events.c.id).over(partition_by=of_version).label("first_of_version"),
            db.func.max(events.c.id).over(partition_by=of_version).label("last_of_version"),
        )
        .outerjoin_from(events, tags, is_its_version)
        .where(events.c.asset_key.is_not(None))
        .subquery()
        .c
    )
    # Without the event that began a version, Dagster would take its readers for out of date.
    began_the_latest_version = (
        known.version.is_not(None)
        & (known.id == known.first_of_version)
        & (known.last_of_version == known.latest)
    )
    return (
        db.select(known.id, known.asset_key)
        .where(known.timestamp < before, known.id != known.latest, ~began_the_latest_version)
        .limit(_EVENTS_AT_ONCE)
    )


def forget_future_ticks(instance: dg.DagsterInstance) -> None:
    """Dagster counts from the last tick, so after the clock was set back none would come."""
    now, storage = time.time(), instance.schedule_storage
    assert isinstance(storage, SqlScheduleStorage)
    for state in instance.all_instigator_state():
        data = state.instigator_data
        if isinstance(data, SensorInstigatorData | ScheduleInstigatorData):
            ahead: dict[str, Any] = {
                field: now
                for field, at in data._asdict().items()
                if field.endswith("_timestamp") and at and is_ahead(at, now)
            }
            if ahead:
                instance.update_instigator_state(state.with_data(data._replace(**ahead)))
        ticks = instance.get_ticks(state.instigator_origin_id, state.selector_id, after=now)
        if ids := [tick.tick_id for tick in ticks if is_ahead(tick.timestamp, now)]:
            with storage.connect() as connection:
                connection.execute(JobTickTable.delete().where(JobTickTable.c.id.in_(ids)))


def _forget_events(instance: dg.DagsterInstance, run_ids: list[str]) -> None:
    log = instance.event_log_storage
    assert isinstance(log, SqlEventLogStorage)
    events = SqlEventLogStorageTable
    is_not_kept = events.c.dagster_event_type.is_distinct_from(_MATERIALIZED)
    with log.index_connection() as connection:
        connection.execute(events.delete().where(events.c.run_id.in_(run_ids), is_not_kept))
    if isinstance(log, PooledEventLog):
        for run_id in run_ids:
            log.remove_shard(run_id)


def _forget_runs(instance: dg.DagsterInstance, runs: Sequence[dg.DagsterRun]) -> None:
    storage = instance.run_storage
    assert isinstance(storage, SqlRunStorage)
    run_ids = [run.run_id for run in runs]
    with storage.connect() as connection:
        connection.execute(RunTagsTable.delete().where(RunTagsTable.c.run_id.in_(run_ids)))
        connection.execute(RunsTable.delete().where(RunsTable.c.run_id.in_(run_ids)))
    unused = _snapshots(runs) - _snapshots(instance.get_runs())
    with storage.connect() as connection:
        connection.execute(SnapshotsTable.delete().where(SnapshotsTable.c.snapshot_id.in_(unused)))


def _snapshots(runs: Sequence[dg.DagsterRun]) -> set[str | None]:
    return {id_ for run in runs for id_ in (run.job_snapshot_id, run.execution_plan_snapshot_id)}
