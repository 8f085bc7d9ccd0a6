import time
from datetime import timedelta

import dagster as dg
import pytest
import sqlalchemy as db
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    SensorInstigatorData,
    TickData,
    TickStatus,
)
from dagster._daemon.sensor import get_elapsed

from tabflow_assets.core.request import Request
from tabflow_assets.engine.runner import bring_up_to_date, open_runner
from tabflow_assets.orchestration.execute import execute
from tabflow_assets.orchestration.history.housekeeping import (
    forget_future_ticks,
    forget_old_events,
    forget_old_runs,
)
from tabflow_assets.orchestration.history.instance import dagster_home, open_instance
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver

ORDERS = dg.AssetKey(["lake", "orders"])


@pytest.mark.parametrize("storage", ["sqlite", "postgres"])
def test_old_runs_go_and_the_days_that_they_built_still_show(sandbox, storage, request):
    if storage == "postgres":
        sandbox.configure(state=request.getfixturevalue("postgres").new_database())
    define_feed(sandbox, last=day(2))
    deliver(sandbox, day(1))
    with sandbox.session() as session, open_runner(session, Request(("lake.orders",))) as run:
        bring_up_to_date(run, execute)

    with open_instance(sandbox.load()) as instance:
        forget_old_runs(instance, timedelta(days=1))
        (kept,) = instance.get_runs()

        forget_old_runs(instance, timedelta(minutes=-1))

        assert instance.get_runs() == []
        assert not list(dagster_home(sandbox.load()).rglob(f"{kept.run_id}*"))
        assert not instance.has_job_snapshot(kept.job_snapshot_id)
        assert not instance.all_logs(kept.run_id, of_type=dg.DagsterEventType.STEP_START)
        assert instance.get_materialized_partitions(ORDERS) == {str(day(1))}


@pytest.mark.parametrize("storage", ["sqlite", "postgres"])
def test_a_day_that_is_built_again_and_again_takes_no_more_storage(sandbox, storage, request):
    if storage == "postgres":
        sandbox.configure(state=request.getfixturevalue("postgres").new_database())
    check = dg.AssetCheckEvaluation(ORDERS, "unique", passed=True)

    def build(label, *versions):
        for version in versions:
            tags = {"dagster/data_version": version}
            built = dg.AssetMaterialization(ORDERS, partition=label, tags=tags)
            for event in (dg.AssetObservation(ORDERS, partition=label), built, check):
                instance.report_runless_asset_event(event)

    def versions():
        records = instance.fetch_materializations(ORDERS, 100, ascending=True).records
        return "".join(record.event_log_entry.tags["dagster/data_version"] for record in records)

    def rows():
        log, counts = instance.event_log_storage, []
        for table in ("event_logs", "asset_event_tags", "asset_check_executions"):
            for connect in (log.index_connection, lambda: log.run_connection("")):
                with connect() as connection:
                    counts.append(connection.scalar(db.text(f"SELECT COUNT(*) FROM {table}")))
        return counts

    with open_instance(sandbox.load()) as instance:
        build("2026-01-01", *"ab")
        build("2026-01-02", *"cdeee")
        forget_old_events(instance, timedelta(days=1))
        assert versions() == "abcdeee"

        forget_old_events(instance, timedelta(minutes=-1))
        # The asset's first, each day's last, and the one with which that version began.
        assert versions() == "abee"
        before = rows()

        build("2026-01-02", *"fghhh")
        assert not forget_old_events(instance, timedelta(minutes=-1))
        assert (versions(), rows()) == ("abhh", before)
        assert instance.get_materialized_partitions(ORDERS) == {"2026-01-01", "2026-01-02"}
        assert instance.get_latest_asset_check_evaluation_record(check.asset_check_key)


def test_ticks_from_while_the_clock_was_ahead_do_not_hold_a_sensor_back(sandbox):
    earlier, ahead = time.time() - 60, time.time() + 86400
    location = RegisteredCodeLocationOrigin("project")
    origin = RemoteInstigatorOrigin(RemoteRepositoryOrigin(location, "repository"), "arrivals")
    data = SensorInstigatorData(ahead, cursor="kept", last_tick_start_timestamp=ahead)
    state = InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.RUNNING, data)
    ids = state.instigator_origin_id, state.selector_id
    with open_instance(sandbox.load()) as instance:
        instance.add_instigator_state(state)
        for at in (earlier, ahead):
            kind, status = InstigatorType.SENSOR, TickStatus.SKIPPED
            instance.create_tick(TickData(ids[0], "arrivals", kind, status, at, selector_id=ids[1]))

        forget_future_ticks(instance)

        after = instance.get_instigator_state(*ids)
        assert (get_elapsed(after) >= 0, after.instigator_data.cursor) == (True, "kept")
        assert [tick.timestamp for tick in instance.get_ticks(*ids)] == [earlier]
