from datetime import UTC, datetime

from tabflow_assets_tests.projects.two_zones import (
    HEADER,
    built_shop,
    define_orders,
    define_shop,
    deliver_orders,
    ids,
    order_file,
)
from tabflow_assets_tests.sandbox import days_in

WINDOW = """
SELECT @partition_date AS day, COUNT(*) AS n FROM lake.orders
WHERE utc_day BETWEEN DATE_SUB(@partition_date, INTERVAL 2 DAY) AND @partition_date
"""


def completeness(box, name):
    with box.session() as session:
        records = session.warehouse.records([session.project.tables[name]])[name]
    return {day.value.day: record.complete for day, record in records.items()}


def test_a_tokyo_day_waits_for_both_of_its_utc_days(sandbox):
    define_shop(sandbox)
    deliver_orders(sandbox, 1, 2, 4)
    report = sandbox.run()
    assert days_in(report, "built") == {
        "lake.orders": [1, 2, 4],
        "lake.products": ["all"],
        "warehouse.sales": [2],
        "mart.total": ["all"],
    }
    assert days_in(report, "waiting") == {"lake.orders": [3], "warehouse.sales": [3, 4]}
    assert ids(sandbox, "warehouse.sales") == [11, 20]

    deliver_orders(sandbox, 3)
    assert days_in(sandbox.run(), "built")["warehouse.sales"] == [3, 4]
    assert ids(sandbox, "warehouse.sales") == [11, 20, 21, 30, 31, 40]
    assert days_in(sandbox.run(), "built") == {}


def test_a_partitioned_table_waits_for_its_dimension(sandbox):
    define_shop(sandbox)
    sandbox.remove("p/products.csv")
    deliver_orders(sandbox, 1, 2, 3, 4)
    assert days_in(sandbox.run(), "waiting") == {
        "lake.products": ["all"],
        "warehouse.sales": [2, 3, 4],
        "mart.total": ["all"],
    }


def test_a_day_in_progress_is_built_and_later_completed_without_a_rebuild(sandbox):
    sandbox.now = datetime(2026, 3, 2, 21, tzinfo=UTC)
    define_shop(sandbox, last=None, load={"complete_after": "1h"})
    deliver_orders(sandbox, 1, 2)
    assert days_in(sandbox.run(), "built")["warehouse.sales"] == [2, 3]
    assert completeness(sandbox, "warehouse.sales") == {2: False, 3: False}

    sandbox.wait(hours=3, minutes=30)
    sandbox.run()
    assert completeness(sandbox, "lake.orders") == {1: True, 2: False}
    sandbox.wait(hours=1)
    assert days_in(sandbox.run(), "built") == {}
    assert completeness(sandbox, "warehouse.sales") == {2: True, 3: False}


def test_min_rows_applies_once_the_day_is_complete(sandbox):
    sandbox.now = datetime(2026, 3, 1, 21, tzinfo=UTC)
    define_orders(sandbox, last=1, checks={"min_rows": 3})
    deliver_orders(sandbox, 1)
    assert sandbox.run()["errors"] == []
    sandbox.wait(hours=4)
    (error,) = sandbox.run()["errors"]
    assert "2 rows" in error["message"]
    assert "min_rows" in error["message"]
    assert ids(sandbox, "lake.orders") == [10, 11]


def test_lookback_delays_the_start_and_widens_what_a_change_rebuilds(sandbox):
    define_orders(sandbox, last=6)
    sandbox.table(
        "mart.recent", "day DATE!, n INT64", WINDOW, partition={"column": "day"}, lookback="2d"
    )
    deliver_orders(sandbox, *range(1, 7))
    assert days_in(sandbox.run(), "built")["mart.recent"] == [3, 4, 5, 6]
    sandbox.deliver(order_file(2, "late"), HEADER + "99,2026-03-02T05:00:00Z,pen,1\n")
    assert days_in(sandbox.run(), "built") == {"lake.orders": [2], "mart.recent": [3, 4]}
    assert [n for _, n in sandbox.rows("mart.recent")] == [7, 7, 6, 6]


def test_ahead_reads_later_days_and_ends_the_table_earlier(sandbox):
    define_orders(sandbox)
    sql = WINDOW.replace("DATE_SUB(@partition_date, INTERVAL 2 DAY) AND @partition_date", "")
    sql += "@partition_date AND DATE_ADD(@partition_date, INTERVAL 1 DAY)"
    inputs = {"lake.orders": {"ahead": "1d"}}
    sandbox.table(
        "mart.next", "day DATE!, n INT64", sql, partition={"column": "day"}, inputs=inputs
    )
    deliver_orders(sandbox, 1, 2, 3)
    report = sandbox.run()
    assert report["tables"]["mart.next"]["built"] == ["2026-03-01", "2026-03-02"]
    assert report["tables"]["mart.next"]["waiting"] == ["2026-03-03"]


def test_an_optional_input_is_not_waited_for_but_is_followed(sandbox):
    define_shop(sandbox)
    sandbox.amend("warehouse.sales", inputs={"lake.orders": {"optional": True}})
    deliver_orders(sandbox, 1)
    assert days_in(sandbox.run(), "built")["warehouse.sales"] == [2, 3, 4]
    deliver_orders(sandbox, 4)
    assert days_in(sandbox.run(), "built")["warehouse.sales"] == [4]


def test_with_settle_a_dimension_rebuilds_recent_days_or_all_that_follow_it(sandbox):
    sandbox.now = datetime(2026, 3, 6, 12, tzinfo=UTC)
    built_shop(sandbox).amend("warehouse.sales", settle="3d")
    sandbox.deliver("p/products.csv", "product,name\npen,Quill\n")
    assert days_in(sandbox.run(), "built")["warehouse.sales"] == [3, 4]
    names = "SELECT DISTINCT EXTRACT(DAY FROM day), name FROM warehouse.sales ORDER BY 1"
    assert sandbox.query(names) == [(2, "Pen"), (3, "Quill"), (4, "Quill")]

    sandbox.amend("warehouse.sales", follows=["lake.products"])
    sandbox.deliver("p/products.csv", "product,name\npen,Nib\n")
    assert days_in(sandbox.run(), "built")["warehouse.sales"] == [2, 3, 4]


def test_downtime_cannot_let_a_day_slip_out_of_settle(sandbox):
    sandbox.now = datetime(2026, 3, 6, 12, tzinfo=UTC)
    built_shop(sandbox).amend("warehouse.sales", settle="3d")
    sandbox.deliver("p/products.csv", "product,name\npen,Quill\n")
    sandbox.run("lake.products")
    sandbox.wait(days=30)
    sandbox.deliver("p/products.csv", "product,name\npen,Nib\n")
    assert days_in(sandbox.run(), "built")["warehouse.sales"] == [3, 4]


def test_naming_a_day_builds_what_it_needs_and_no_more(sandbox):
    define_shop(sandbox)
    deliver_orders(sandbox, 1, 2, 3, 4)
    report = sandbox.run("warehouse.sales", first="2026-03-03", last="2026-03-03")
    assert days_in(report, "built") == {
        "lake.orders": [2, 3],
        "lake.products": ["all"],
        "warehouse.sales": [3],
    }
    assert "mart.total" not in report["tables"]


def test_force_rebuilds_the_named_table_and_not_its_inputs(sandbox):
    built_shop(sandbox)
    report = sandbox.run("warehouse.sales", first="2026-03-04", force=True)
    assert days_in(report, "built") == {"warehouse.sales": [4]}
    # It gave the same rows, so nothing follows.
    assert days_in(sandbox.run(), "built") == {}


def test_narrowing_a_range_deletes_nothing(sandbox):
    built_shop(sandbox)
    define_orders(sandbox, last=2)
    assert days_in(sandbox.run(), "built") == {}
    assert len(ids(sandbox, "lake.orders")) == 8
    assert len(ids(sandbox, "warehouse.sales")) == 6


def test_rows_never_depend_on_how_days_were_batched(sandbox):
    define_orders(sandbox)
    ranked = """SELECT utc_day AS day, id, ROW_NUMBER() OVER (ORDER BY id) AS n
    FROM lake.orders WHERE utc_day BETWEEN @start_date AND @end_date"""
    sandbox.table(
        "mart.ranked", "day DATE!, id INT64, n INT64", ranked, partition={"column": "day"}
    )
    deliver_orders(sandbox, 1, 2, 3, 4)
    sandbox.run()
    assert [n for _, _, n in sandbox.rows("mart.ranked")] == [1, 2] * 4


def test_days_before_a_declared_end_can_be_loaded_ahead_of_time(sandbox):
    sandbox.now = datetime(2026, 3, 1, 6, tzinfo=UTC)
    define_shop(sandbox)
    deliver_orders(sandbox, 1, 2, 3)
    report = sandbox.run()
    assert days_in(report, "built")["warehouse.sales"] == [2, 3]
    assert days_in(report, "waiting") == {"lake.orders": [4], "warehouse.sales": [4]}
    assert completeness(sandbox, "warehouse.sales") == {2: False, 3: False}
