import pytest

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.request import Mode
from tabflow_assets_tests.projects.two_zones import (
    ORDER_COLUMNS,
    SALES,
    built_shop,
    define_orders,
    define_shop,
    deliver_orders,
    ids,
    order_file,
    orders,
)
from tabflow_assets_tests.sandbox import days_in, schema_json

DOUBLED = SALES.replace("o.quantity", "o.quantity * 2 AS quantity")
NOTED = "id,ts,product,quantity,note\n{0}0,2026-03-0{0}T03:00:00Z,pen,1,gift\n"
COUNTED = """
import pandas as pd

def build(inputs, day):
    return pd.DataFrame({"day": [day], "n": [len(inputs["lake.orders"])]})
"""


def test_comments_layout_and_descriptions_outdate_nothing(sandbox):
    built_shop(sandbox)
    sandbox.write(
        "warehouse/sales.sql", "-- Why.\n" + SALES.replace("\n", "\r\n  ").replace("FROM", "from")
    )
    sandbox.amend("warehouse.sales", description="Sales.", settle="5d", checks={"unique": ["id"]})
    sandbox.write(
        "lake/orders.schema.json", schema_json(ORDER_COLUMNS.replace("INT64!", "INTEGER"))
    )
    assert days_in(sandbox.run(), "built") == {}


def test_new_sql_rebuilds_history_locally(sandbox):
    built_shop(sandbox)
    sandbox.write("warehouse/sales.sql", DOUBLED)
    assert days_in(sandbox.run(), "built") == {"warehouse.sales": [2, 3, 4], "mart.total": ["all"]}
    assert sandbox.rows("mart.total") == [(6, 12)]


@pytest.mark.parametrize("anywhere", ["bigquery"], indirect=True)
def test_on_bigquery_outdated_history_waits_to_be_asked_for(anywhere):
    built_shop(anywhere)
    anywhere.write("warehouse/sales.sql", DOUBLED)
    report = anywhere.run()
    assert days_in(report, "built") == {}
    assert "--outdated" in report["warnings"][0]["message"]
    assert days_in(anywhere.run(first="2026-03-04"), "built")["warehouse.sales"] == [4]
    assert days_in(anywhere.run(outdated=True), "built")["warehouse.sales"] == [2, 3]


def test_automation_uses_new_sql_for_stale_days_and_whole_tables_only(sandbox):
    built_shop(sandbox)
    sandbox.write("warehouse/sales.sql", DOUBLED)
    sandbox.amend(
        "warehouse.sales", lookback="1d", partition={"column": "day", "start": "2026-03-02"}
    )
    sandbox.write(
        "mart/total.sql", "SELECT 0 AS orders, SUM(quantity) AS quantity FROM warehouse.sales"
    )
    assert days_in(sandbox.run(mode=Mode.AUTOMATIC), "built") == {"mart.total": ["all"]}
    sandbox.deliver(order_file(4), orders(4, quantity=3))
    assert days_in(sandbox.run(mode=Mode.AUTOMATIC), "built")["warehouse.sales"] == [4]


@pytest.mark.thorough
def test_an_outdated_day_whose_files_are_gone_gets_null_in_a_new_column(anywhere):
    built_shop(anywhere)
    anywhere.remove(order_file(1))
    anywhere.write(
        "lake/orders.schema.json", schema_json(f"{ORDER_COLUMNS}, note STRING, tags STRING*")
    )
    # The days before it are loaded again from files that lack the column, and rightly so.
    anywhere.deliver(order_file(4), NOTED.format(4))
    report = anywhere.run(outdated=True)
    assert report["errors"] == []
    assert days_in(report, "built")["lake.orders"] == [2, 3, 4]
    assert anywhere.query("SELECT id, note, tags FROM lake.orders ORDER BY id") == [
        *((number, None, []) for number in (10, 11, 20, 21, 30, 31)),
        (40, "gift", []),
    ]
    assert days_in(anywhere.run(outdated=True), "built") == {}


def test_a_new_column_is_demanded_only_of_the_days_after_the_first_that_has_it(sandbox):
    built_shop(sandbox)
    sandbox.write("lake/orders.schema.json", schema_json(f"{ORDER_COLUMNS}, note STRING"))
    sandbox.deliver(order_file(3), NOTED.format(3))
    assert days_in(sandbox.run(), "failed") == {"lake.orders": [4]}
    report = sandbox.run("lake.orders", last="2026-03-02", force=True)
    assert days_in(report, "built") == {"lake.orders": [1, 2]}
    sandbox.amend(
        "lake.orders", load={"from": "landing/orders/dt={date}/*.csv", "may_lack": ["note"]}
    )
    assert sandbox.run()["errors"] == []


def test_a_breaking_change_stops_the_run_before_anything_is_written(sandbox):
    built_shop(sandbox)
    sandbox.write("lake/products.schema.json", schema_json("product STRING!, name STRING!"))
    sandbox.deliver(order_file(1, "b"), orders(1, first_id=90))
    with pytest.raises(UsageError, match="schema apply --breaking"):
        sandbox.run()
    assert 90 not in ids(sandbox, "lake.orders")


def test_a_table_whose_definition_is_removed_is_reported_and_kept(sandbox):
    built_shop(sandbox)
    for file in (sandbox.folder / "mart").iterdir():
        file.unlink()
    deliver_orders(sandbox, 1)
    (warning,) = sandbox.run()["warnings"]
    assert warning["table"] == "mart.total"
    assert sandbox.rows("mart.total") == [(6, 6)]


def test_correcting_an_inputs_zone_outdates_the_days_that_read_it(sandbox):
    define_shop(sandbox)
    partition = {"column": "utc_day", "start": "2026-03-01", "end": "2026-03-04"}
    sandbox.amend("lake.orders", partition=partition)
    days = {"partition": {"column": "day"}, "inputs": {"lake.orders": None}}
    sandbox.table("mart.counted", "day DATE!, n INT64", python=COUNTED, **days)
    deliver_orders(sandbox, 1, 2, 3, 4)
    sandbox.run()
    sandbox.amend("lake.orders", partition={**partition, "timezone": "UTC"})
    sandbox.deliver(order_file(2, "late"), orders(2, first_id=90))
    assert days_in(sandbox.run(mode=Mode.AUTOMATIC), "built")["warehouse.sales"] == [2, 3]
    # The query names the days that it reads, whatever their zone. The function gets other days.
    assert days_in(sandbox.run(), "built") == {"mart.counted": [4]}
    assert sandbox.rows("mart.counted")[-1] == ("2026-03-04", 4)


def test_tolerating_unknown_columns_outdates_nothing(sandbox):
    built_shop(sandbox)
    define_orders(sandbox, load={"unknown_columns": "warn", "format": "csv"})
    assert days_in(sandbox.run(), "built") == {}


def test_an_array_added_inside_a_record_is_empty_on_days_that_are_kept(sandbox):
    def define(*fields):
        columns = [{"name": "items", "type": "RECORD", "mode": "REPEATED", "fields": list(fields)}]
        sandbox.table("lake.carts", columns, load={"from": "landing/carts.json"})

    define(name := {"name": "name", "type": "STRING"})
    sandbox.deliver("carts.json", '{"items": [{"name": "pen"}]}')
    sandbox.run()
    sandbox.remove("carts.json")
    define(name, {"name": "tags", "type": "STRING", "mode": "REPEATED"})
    sandbox.run()
    sql = "SELECT name, ARRAY_LENGTH(tags) FROM lake.carts, UNNEST(items)"
    assert sandbox.query(sql) == [("pen", 0)]
