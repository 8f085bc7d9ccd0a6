import warnings

import dagster as dg
import pytest

from tabflow_assets import build_definitions
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.run_resource import IN_PROCESS
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver
from tabflow_assets_tests.sandbox import Sandbox, days_in

CHAIN = {dg.AssetKey(n.split(".")) for n in ("lake.orders", "mart.orders_daily", "tableau.orders")}


@pytest.fixture
def shop(sandbox):
    define_feed(sandbox, last=day(3))
    deliver(sandbox, day(2))
    return sandbox


def tick(sandbox, definitions, cursor=None):
    repository, instance = definitions.get_repository_def(), open_instance(sandbox.load())
    with dg.build_sensor_context(instance, cursor, repository_def=repository) as context:
        return repository.get_sensor_def("tabflow_arrivals").evaluate_tick(context)


def test_merged_with_a_users_definitions_the_sensor_asks_for_tabflows_work_alone(shop):
    @dg.asset(deps=[["mart", "orders_daily"]])
    def newsletter():
        return "sent"

    merged = dg.Definitions.merge(build_definitions(shop.folder), dg.Definitions([newsletter]))
    dg.Definitions.validate_loadable(merged)

    (request,) = tick(shop, merged).run_requests

    assert set(request.asset_selection) == CHAIN
    assert request.run_config == {"execution": IN_PROCESS}
    assert request.tags["dagster/asset_partition_range_start"] == str(day(2))
    assert merged.resolve_sensor_def("tabflow_arrivals").default_status.name == "RUNNING"


def test_an_executor_that_the_user_chose_gets_no_config_of_ours(shop):
    own = dg.Definitions(executor=dg.multiprocess_executor)

    asked = tick(shop, dg.Definitions.merge(build_definitions(shop.folder), own))

    assert [request.run_config for request in asked.run_requests] == [{}]


def test_schedules_run_by_default_in_the_projects_zone_and_ask_for_what_is_missing(shop):
    shop.head["schedules"] = {"lake": {"cron": "0 5 * * mon", "run": "lake.orders"}}
    shop.configure(timezone="Asia/Tokyo")
    repository = build_definitions(shop.folder).get_repository_def()

    asked = {}
    for schedule in repository.schedule_defs:
        instance = open_instance(shop.load())
        with dg.build_schedule_context(instance, repository_def=repository) as context:
            (request,) = schedule.evaluate_tick(context).run_requests
        asked[schedule.name] = set(request.asset_selection)
        assert schedule.execution_timezone == "Asia/Tokyo"
        assert schedule.default_status.name == "RUNNING"

    assert asked == {"tabflow_repair": CHAIN, "tabflow_lake": {dg.AssetKey(["lake", "orders"])}}


def test_deadlines_show_as_freshness_policies(sandbox):
    define_feed(sandbox, due="10h")
    settings = {"name": "orders", "fresh_within": "2h", "hours": "09:00-21:00"}
    sandbox.write("datasources/orders.yaml", settings)

    hours = {
        spec.key.path[0]: spec.freshness_policy.fail_window.to_timedelta().total_seconds() / 3600
        for spec in build_definitions(sandbox.folder).resolve_all_asset_specs()
        if spec.freshness_policy
    }

    assert hours == {"mart": 58, "tableau": 14}


def test_a_project_with_nothing_in_it_loads_and_idles(sandbox):
    assert "nothing new" in tick(sandbox, build_definitions(sandbox.folder)).skip_message


def test_a_table_that_another_tool_writes_is_observed_once_for_each_change(tmp_path, google_cloud):
    sandbox, client = Sandbox(tmp_path / "project", google_cloud), google_cloud.bigquery()
    dataset = sandbox.environment["bigquery"]["datasets"]["lake"] + "_theirs"
    client.create_dataset(dataset)
    client.query_and_wait(f"CREATE TABLE {dataset}.plans AS SELECT 1 AS id")
    sandbox.table("lake.plans", "id INT64", external=f"{dataset}.plans")
    sandbox.table("mart.plans", "id INT64", "SELECT id FROM lake.plans")
    definitions, theirs = build_definitions(sandbox.folder), dg.AssetKey(["lake", "plans"])

    first = tick(sandbox, definitions)
    second = tick(sandbox, definitions, first.cursor)

    assert not definitions.resolve_asset_graph().get(theirs).is_materializable
    assert [event.asset_key for event in first.asset_events] == [theirs]
    assert first.run_requests[0].asset_selection == [dg.AssetKey(["mart", "plans"])]
    assert second.asset_events == []


def test_a_run_watches_another_tools_table_and_builds_what_reads_it(tmp_path, google_cloud):
    sandbox, client = Sandbox(tmp_path / "project", google_cloud), google_cloud.bigquery()
    dataset = sandbox.environment["bigquery"]["datasets"]["lake"] + "_theirs"
    client.create_dataset(dataset)
    rows = "SELECT DATE '2026-03-01' AS day, 1 AS id UNION ALL SELECT DATE '2026-03-02', 2"
    client.query_and_wait(f"CREATE TABLE {dataset}.plans AS {rows}")
    days = {"column": "day", "start": "2026-03-01", "end": "2026-03-02"}
    theirs = {"external": f"{dataset}.plans", "partition": days, "watch": {"nulls": ["id"]}}
    sandbox.table("lake.plans", "day DATE, id INT64", **theirs)
    sql = "SELECT * FROM lake.plans WHERE day BETWEEN @start_date AND @end_date"
    sandbox.table("mart.plans", "day DATE, id INT64", sql, partition={"column": "day"})

    (request,) = tick(sandbox, build_definitions(sandbox.folder)).run_requests
    report = sandbox.cli_json("run")

    assert len(request.asset_selection) == 2
    assert (days_in(report, "built"), report["errors"]) == ({"mart.plans": [1, 2]}, [])
    assert tick(sandbox, build_definitions(sandbox.folder)).run_requests == []


def test_loading_warns_of_nothing_that_the_user_cannot_change(shop):
    export = {"table": "mart.orders_daily", "columns": ["day"], "to": "landing/out/{date}/"}
    shop.write("exports/orders.yaml", export)
    with warnings.catch_warnings(record=True, action="always") as caught:
        dg.Definitions.validate_loadable(build_definitions(shop.folder))
    assert [str(warning.message) for warning in caught] == []
