"""Keeps Dagster's storage from growing with time: old runs go, and what they built still shows."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg
import sqlalchemy as db

from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.orchestration.history.sqlite_storage import PooledEventLog
from tabflow_assets.orchestration.private import (
    FINISHED_STATUSES,
    AssetCheckExecutionsTable,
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


def forget_old_runs(instance: dg.DagsterInstance, keep: timedelta) -> bool:
    """Whether there may be more. Dagster's own deletion would show their days as never built."""
    old = dg.RunsFilter(statuses=FINISHED_STATUSES, updated_before=datetime.now(UTC) - keep)
    runs = instance.get_runs(old, limit=_RUNS_AT_ONCE)
    if runs:
        _forget_events(instance, [run.run_id for run in runs])
        _forget_runs(instance, runs)
    return len(runs) == _RUNS_AT_ONCE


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
    events, checks = SqlEventLogStorageTable, AssetCheckExecutionsTable
    kind, kept = events.c.dagster_event_type, dg.DagsterEventType.ASSET_MATERIALIZATION.value
    latest = db.select(db.func.max(checks.c.id)).group_by(checks.c.asset_key, checks.c.check_name)
    with log.index_connection() as connection:
        connection.execute(
            events.delete().where(events.c.run_id.in_(run_ids), kind.is_distinct_from(kept))
        )
        connection.execute(
            checks.delete().where(checks.c.run_id.in_(run_ids), checks.c.id.not_in(latest))
        )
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
