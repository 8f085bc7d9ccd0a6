import pytest

from tabflow_assets_tests.projects.orders_and_totals import (
    ROWS,
    TOTALS_SQL,
    define_orders,
    define_totals,
    deliver,
    open_shop,
    plans,
    remove_definition,
    stored,
)
from tabflow_assets_tests.sandbox import days_in

SALES_SQL = TOTALS_SQL.replace("lake.orders", "lake.sales")


def rename_orders(box, **settings):
    remove_definition(box, "lake.orders")
    define_orders(box, name="lake.sales", renamed_from="lake.orders", **settings)


def test_a_rename_keeps_rows_records_and_freezes_and_rebuilds_nothing_downstream(anywhere):
    box = open_shop(anywhere, totals={}, frozen_through="2026-03-01")
    before = stored(box, "lake.orders").records
    rename_orders(box, frozen_through="2026-03-01")
    define_totals(box, sql=SALES_SQL)
    assert plans(box)["lake.sales"].renamed_from == "lake.orders"

    report = box.run(outdated=True)
    assert (days_in(report, "built"), report["warnings"]) == ({}, [])
    assert box.rows("lake.sales") == ROWS
    assert (stored(box, "lake.sales").records, stored(box, "lake.orders")) == (before, None)

    for day in (1, 2):
        deliver(box, day, f"{day}0,x,1", name="late.csv")
    report = box.run()
    assert days_in(report, "built") == {"lake.sales": [2], "mart.totals": [2]}
    assert days_in(report, "frozen") == {"lake.sales": [1]}


@pytest.mark.thorough
def test_a_table_can_move_to_another_layer(anywhere):
    box = open_shop(anywhere, totals={})
    remove_definition(box, "mart.totals")
    settings = {"partition": {"column": "day"}, "renamed_from": "mart.totals"}
    box.table("warehouse.totals", "day DATE, total FLOAT64", TOTALS_SQL, **settings)
    report = box.run(outdated=True)
    assert (days_in(report, "built"), report["warnings"]) == ({}, [])
    assert box.rows("warehouse.totals") == [("2026-03-01", 1.5), ("2026-03-02", 4.0)]


def test_a_reader_whose_query_changed_in_more_than_the_name_is_outdated(sandbox):
    rename_orders(open_shop(sandbox, totals={}))
    define_totals(sandbox, sql=SALES_SQL.replace("SUM", "2 * SUM"))
    assert days_in(sandbox.run(), "built") == {"mart.totals": [1, 2]}


@pytest.mark.thorough
def test_a_rename_never_overwrites_rows_under_the_new_name(anywhere):
    box = open_shop(anywhere)
    remove_definition(box, "lake.orders")
    define_orders(box, name="lake.sales")
    box.run()
    rename_orders(box)
    (warning,) = box.run()["warnings"]
    assert "lake.sales has rows of its own" in warning["message"]
    assert stored(box, "lake.orders").records


def test_a_rename_that_is_declared_after_a_failed_run_leaves_no_day_unbuilt(sandbox):
    box = open_shop(sandbox)
    remove_definition(box, "lake.orders")
    define_orders(box, name="lake.sales", checks={"min_rows": 9})
    assert days_in(box.run(), "failed") == {"lake.sales": [1, 2]}
    rename_orders(box)
    box.run()
    assert box.rows("lake.sales") == ROWS
