"""The IO manager and the resources, as a user's own assets meet them."""

import dagster as dg
import pandas as pd
import pytest

from tabflow_assets import TableauResource, WarehouseResource, build_definitions
from tabflow_assets.orchestration.keys import IO_MANAGER
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver

LAKE, MART = dg.AssetKey(["lake", "orders"]), dg.AssetKey(["mart", "orders_daily"])


@pytest.fixture
def shop(sandbox):
    define_feed(sandbox, last=day(3))
    for number in (1, 2):
        deliver(sandbox, day(number), number)
    return sandbox


def materialize(box, own, selection, resources=(), **options):
    ours = build_definitions(box.folder)
    resources = {**ours.resources, "io_manager": dg.mem_io_manager, **dict(resources)}
    return dg.materialize(
        [*ours.assets, *own],
        selection=selection,
        resources=resources,
        raise_on_error=False,
        **options,
    )


def reader(box, *, by_day, **metadata):
    days = build_definitions(box.folder).resolve_asset_graph().get(MART).partitions_def

    @dg.asset(
        ins={"rows": dg.AssetIn(MART, metadata=metadata)}, partitions_def=days if by_day else None
    )
    def totals(rows: pd.DataFrame):
        return sorted(rows["total"])

    return totals


def failure_of(result):
    (event,) = result.get_step_failure_events()
    return event.step_failure_data.error.to_string()


def test_a_day_that_waits_or_is_held_by_a_failure_is_not_loaded(shop):
    shop.run()
    one_day, whole = reader(shop, by_day=True), reader(shop, by_day=False)
    assert materialize(shop, [whole], [whole]).output_for_node("totals") == [1, 2]
    waiting = materialize(shop, [one_day], [one_day], partition_key=day(3).label)
    assert f"mart.orders_daily {day(3)} is not built" in failure_of(waiting)

    deliver(shop, day(2), "many")
    shop.run()

    held = materialize(shop, [one_day], [one_day], partition_key=day(2).label)
    assert f"lake.orders {day(2)} failed" in failure_of(held)
    assert f"{day(2)} is not built" in failure_of(materialize(shop, [whole], [whole]))
    good = materialize(shop, [one_day], [one_day], partition_key=day(1).label)
    assert good.output_for_node("totals") == [1]
    lenient = reader(shop, by_day=False, allow_missing_partitions=True)
    assert materialize(shop, [lenient], [lenient]).output_for_node("totals") == [1, 2]


def test_an_asset_that_only_depends_on_a_table_does_not_run_after_its_day_failed(shop):
    deliver(shop, day(2), "many")

    def red_and_built(dep, tables, number):
        newsletter = dg.asset(name="newsletter", deps=[dep])(lambda: "sent")
        selection = [*tables, newsletter.key]
        result = materialize(shop, [newsletter], selection, partition_key=day(number).label)
        built = [event.asset_key.path[-1] for event in result.get_asset_materialization_events()]
        return [event.step_key for event in result.get_step_failure_events()], built

    assert red_and_built(LAKE, [LAKE, MART], 2) == (["lake__orders"], [])
    assert red_and_built(MART, [LAKE, MART], 2) == (["lake__orders"], [])
    assert red_and_built(MART, [MART], 2) == (["mart__orders_daily"], [])
    assert red_and_built(MART, [LAKE, MART], 1) == ([], ["orders", "orders_daily", "newsletter"])


def test_nothing_is_published_but_by_the_io_manager(shop):
    result = materialize(
        shop, [], [LAKE], {IO_MANAGER: dg.mem_io_manager}, partition_key=day(1).label
    )

    assert "only Tabflow's IO manager can publish it" in failure_of(result)
    assert shop.rows("lake.orders") == []
    assert shop.run("lake.orders")["errors"] == []


def test_a_users_asset_can_query_the_warehouse_and_refresh_a_datasource(shop):
    shop.run("mart.orders_daily")

    @dg.asset
    def own(tabflow_warehouse: WarehouseResource, tabflow_tableau: TableauResource):
        tabflow_tableau.refresh("tableau.orders")
        return tabflow_warehouse.query("SELECT SUM(total) AS n FROM mart.orders_daily")["n"][0]

    assert materialize(shop, [own], [own]).output_for_node("own") == 3
    assert shop.status()["datasources"]["tableau.orders"]["state"] == "current"
