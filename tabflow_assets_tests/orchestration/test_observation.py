import time
from datetime import UTC, datetime

import dagster as dg
import pytest

from tabflow_assets import build_definitions
from tabflow_assets.assets.datasource.observe import TABLEAU_MONITOR
from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, web_page
from tabflow_assets.orchestration.sensors import monitor_sensor
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver

pytest_plugins = ["tabflow_assets_tests.servers.tableau"]

LONG_AGO = datetime(2020, 1, 2, tzinfo=UTC)


@pytest.fixture
def tick(sandbox, tableau):
    """Evaluates the sensor, keeping its cursor, and gives what it observed by datasource."""
    with dg.instance_for_test() as instance:
        cursors = [None]

        def evaluate():
            context = dg.build_sensor_context(instance=instance, cursor=cursors[-1])
            project = sandbox.load()
            sensor = monitor_sensor(project, TABLEAU_MONITOR)
            result = sensor.evaluate_tick(context)
            cursors.append(result.cursor)
            return {
                event.asset_key.path[1]: {key: v.value for key, v in event.metadata.items()}
                for event in result.asset_events
            }

        yield evaluate


def test_only_changes_are_observed_whoever_made_them(tableau, tick):
    sales = tableau.publish("sales", extract_time=LONG_AGO.timestamp())
    tableau.publish("quiet")
    for key in ("sales", "quiet", "missing"):
        tableau.define(key)
    first = tick()
    assert first["sales"]["last_refresh"] == LONG_AGO.isoformat()
    assert first["missing"] == {"found": False}
    tableau.simulator.visits.clear()
    assert tick() == {}
    assert len(tableau.routes()) == 4

    sales.failure_count = 5
    assert tick() == {"sales": first["sales"] | {"failure_count": 5, "suspended": True}}
    sales.extract_time = time.time()
    assert tick()["sales"]["last_refresh"] > LONG_AGO.isoformat()


def test_a_stale_datasource_warns_its_viewers_until_anyone_refreshes_it(tableau, tick):
    tableau.configure(quality_warnings=True)
    sales = tableau.publish("sales", extract_time=LONG_AGO.timestamp())
    tableau.define("sales", fresh_within="2h")
    assert tick()["sales"]["stale"] is True
    (warning,) = tableau.api.warnings.values()
    assert "2020-01-02" in warning["message"]
    sales.extract_time = time.time()
    assert tick()["sales"]["stale"] is False
    assert tableau.api.warnings == {}


def test_without_the_metadata_api_our_own_refreshes_are_observed(sandbox, tableau, tick):
    tableau.faults.always("metadata", InjectedFault(web_page(404)))
    tableau.publish("sales")
    tableau.define("sales", fresh_within="2h")
    assert "last_refresh" not in tick()["sales"]
    sandbox.run()
    assert "last_refresh" in tick()["sales"]


def test_a_refused_sign_in_skips_the_tick_and_is_not_tried_at_every_one(tableau, tick):
    tableau.define("sales")
    tableau.configure(token_secret="wrong")
    assert (tick(), tick()) == ({}, {})
    assert tableau.routes().count("sign_in") == 1


def test_the_built_in_simulators_datasources_are_observed_too(sandbox):
    define_feed(sandbox, last=day(1))
    deliver(sandbox, day(1))
    sandbox.run()
    sensor = build_definitions(sandbox.folder).resolve_sensor_def("tableau_observation")

    (seen,) = sensor.evaluate_tick(dg.build_sensor_context()).asset_events

    assert seen.asset_key == dg.AssetKey(["tableau", "orders"])
    refreshed_at = sandbox.status()["datasources"]["tableau.orders"]["refreshed_at"]
    assert seen.metadata["last_refresh"].value == refreshed_at
