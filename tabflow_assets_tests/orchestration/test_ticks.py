import gc
import threading

import dagster as dg
import pytest

from tabflow_assets import build_definitions
from tabflow_assets.assets.table.asset import TableAsset
from tabflow_assets.orchestration import ticks
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver
from tabflow_assets_tests.servers.postgres import run_postgres
from tabflow_assets_tests.servers.tools import wait_until


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def tick(repository, instance):
    with dg.build_sensor_context(instance, repository_def=repository) as context:
        return repository.get_sensor_def("tabflow_arrivals").evaluate_tick(context)


def test_a_look_that_outlasts_its_tick_goes_on_and_a_later_tick_starts_its_runs(
    sandbox, instance, monkeypatch
):
    define_feed(sandbox, last=day(1))
    deliver(sandbox, day(1))
    answered, observe, looks = threading.Event(), TableAsset.observe, []

    def slowly(asset, *arguments):
        looks.append(asset.name)
        answered.wait(60)
        return observe(asset, *arguments)

    monkeypatch.setattr(TableAsset, "observe", slowly)
    monkeypatch.setattr(ticks, "SECONDS_OF_PATIENCE", 0.01)
    repository = build_definitions(sandbox.folder).get_repository_def()

    for _ in range(2):
        assert "is still going on" in tick(repository, instance).skip_message
    answered.set()

    assert len(wait_until(lambda: tick(repository, instance).run_requests, "the run")) == 1
    assert looks.count("lake.orders") == 1


def test_definitions_that_were_dropped_keep_no_connection(sandbox, instance, postgres):
    url = postgres.new_database()
    sandbox.configure(state=url)
    define_feed(sandbox, last=day(1))
    ours = """SELECT 1 FROM pg_stat_activity
        WHERE application_name = 'tabflow' AND datname = current_database()"""
    repository = build_definitions(sandbox.folder).get_repository_def()
    tick(repository, instance)
    assert run_postgres(url, ours)

    del repository
    gc.collect()

    wait_until(lambda: not run_postgres(url, ours), "the connections to close", seconds=10)
