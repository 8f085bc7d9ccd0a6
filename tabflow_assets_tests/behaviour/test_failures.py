import pytest

from tabflow_assets.core.request import Mode
from tabflow_assets_tests.projects.two_zones import (
    HEADER,
    SALES,
    built_shop,
    define_orders,
    define_shop,
    deliver_orders,
    ids,
    order_file,
    orders,
)
from tabflow_assets_tests.sandbox import days_in

BY_DAY = {"partition": {"column": "day"}}
IN_RANGE = "FROM lake.orders WHERE utc_day BETWEEN @start_date AND @end_date"


def test_a_bad_file_fails_its_own_day_which_keeps_its_last_good_rows(sandbox):
    built_shop(sandbox)
    sandbox.deliver(order_file(2), orders(2) + "22,2026-03-02T04:00:00Z,pen,1.5\n")
    sandbox.deliver(order_file(3), orders(3, quantity=9))
    report = sandbox.run()
    assert days_in(report, "failed") == {"lake.orders": [2]}
    assert days_in(report, "built")["warehouse.sales"] == [4]
    assert days_in(report, "waiting")["warehouse.sales"] == [2, 3]
    (error,) = report["errors"]
    for part in (order_file(2), "line 4", "quantity", "1.5", "last good rows"):
        assert part in error["message"]
    assert ids(sandbox, "lake.orders") == [10, 11, 20, 21, 30, 31, 40, 41]


def test_a_failure_stands_until_its_file_is_corrected_or_put_back(sandbox):
    built_shop(sandbox)
    sandbox.deliver(order_file(2), orders(2, quantity="x"))
    assert days_in(sandbox.run(), "failed") == {"lake.orders": [2]}
    assert days_in(sandbox.run(), "failed") == {"lake.orders": [2]}
    assert sandbox.run(mode=Mode.AUTOMATIC)["errors"] == []
    deliver_orders(sandbox, 2)
    report = sandbox.run()
    assert (report["errors"], days_in(report, "built")) == ([], {})


def test_days_behind_one_that_never_loaded_wait(sandbox):
    define_shop(sandbox)
    deliver_orders(sandbox, 1, 2, 3)
    sandbox.deliver(order_file(4), "<html>502</html>")
    report = sandbox.run()
    assert days_in(report, "built")["warehouse.sales"] == [2, 3]
    assert days_in(report, "waiting") == {"warehouse.sales": [4]}


def test_a_range_whose_query_fails_on_one_day_is_split(anywhere):
    define_orders(anywhere)
    sql = f"SELECT utc_day AS day, id, IF(quantity = 0, ERROR('none'), 1) AS one {IN_RANGE}"
    anywhere.table("mart.share", "day DATE!, id INT64, one INT64", sql, **BY_DAY)
    deliver_orders(anywhere, 1, 2, 4)
    anywhere.deliver(order_file(3), orders(3, quantity=0))
    report = anywhere.run()
    assert days_in(report, "failed") == {"mart.share": [3]}
    assert days_in(report, "built")["mart.share"] == [1, 2, 4]
    assert "mart/share.sql" in report["errors"][0]["message"]


def test_rows_outside_the_days_asked_for_are_an_error(anywhere):
    define_orders(anywhere, last=2)
    sql = f"SELECT DATE_ADD(utc_day, INTERVAL quantity - 1 DAY) AS day, id {IN_RANGE}"
    anywhere.table("mart.shifted", "day DATE!, id INT64", sql, **BY_DAY)
    anywhere.deliver(order_file(1), orders(1, quantity=2))
    deliver_orders(anywhere, 2)
    assert days_in(anywhere.run(), "failed") == {"mart.shifted": [1]}
    assert ids(anywhere, "mart.shifted") == [20, 21]


@pytest.mark.parametrize(
    ("checks", "row", "said"),
    [
        ({"unique": ["id"]}, "20,2026-03-02T04:00:00Z,pen,1", '"20"'),
        (
            {"accepted_values": {"product": ["pen", "it's"]}},
            "9,2026-03-02T04:00:00Z,ink,1",
            '"ink"',
        ),
        ({"accepted_values": {"quantity": [1, 2]}}, "9,2026-03-02T04:00:00Z,pen,3", '"3"'),
    ],
)
def test_a_failed_check_leaves_the_published_day_unchanged(anywhere, checks, row, said):
    define_orders(anywhere, last=2, checks=checks)
    deliver_orders(anywhere, 2)
    anywhere.run()
    anywhere.deliver(order_file(1), orders(1, first_id=20))
    anywhere.deliver(order_file(2), f"{orders(2)}{row}\n")
    report = anywhere.run()
    assert days_in(report, "built") == {"lake.orders": [1]}
    (error,) = report["errors"]
    assert said in error["message"]
    assert order_file(2) in error["message"]
    assert ids(anywhere, "lake.orders") == [20, 20, 21, 21]


def test_a_check_never_shows_a_personal_value(sandbox):
    define_orders(sandbox, last=1, checks={"unique": ["product"]}, personal=["product"])
    deliver_orders(sandbox, 1)
    (error,) = sandbox.run()["errors"]
    assert "pen" not in error["message"]


@pytest.mark.thorough
def test_a_null_in_a_required_column_of_a_query_fails_its_day(anywhere):
    define_shop(anywhere)
    columns = "day DATE!, id INT64!, name STRING!, quantity INT64"
    anywhere.table("warehouse.sales", columns, SALES, **BY_DAY)
    deliver_orders(anywhere, 1, 2, 3)
    anywhere.deliver(order_file(4), HEADER + "40,2026-03-04T03:00:00Z,ink,1\n")
    (error,) = anywhere.run()["errors"]
    assert (error["name"], error["day"]) == ("warehouse.sales", "2026-03-04")
    assert '"name" is REQUIRED' in error["message"]


def test_a_required_field_is_checked_inside_repeated_records(sandbox):
    define_orders(sandbox, last=2)
    fields = [{"name": "quantity", "type": "INT64", "mode": "REQUIRED"}]
    columns = [
        {"name": "day", "type": "DATE"},
        {"name": "items", "type": "RECORD", "mode": "REPEATED", "fields": fields},
    ]
    sql = f"SELECT utc_day AS day, ARRAY_AGG(STRUCT(quantity)) AS items {IN_RANGE} GROUP BY day"
    sandbox.table("mart.baskets", columns, sql, **BY_DAY)
    deliver_orders(sandbox, 1)
    sandbox.deliver(order_file(2), orders(2, quantity=""))
    (error,) = sandbox.run()["errors"]
    assert "items.quantity" in error["message"]
    assert sandbox.rows("mart.baskets") == [("2026-03-01", [{"quantity": 1}] * 2)]


@pytest.mark.thorough
def test_a_few_bad_rows_may_be_rejected_and_queried(anywhere):
    define_orders(anywhere, last=1, load={"max_rejected_rows": 1})
    anywhere.deliver(order_file(1), orders(1) + "12,2026-03-01T04:00:00Z,pen,many\n")
    assert anywhere.run()["errors"] == []
    assert anywhere.query("SELECT file, line FROM rejected.orders") == [
        (f"landing/{order_file(1)}", 4)
    ]
    deliver_orders(anywhere, 1)
    anywhere.run()
    assert anywhere.rows("rejected.orders") == []


def test_a_damaged_stored_file_is_built_again(sandbox):
    built_shop(sandbox)
    (sandbox.folder / ".tabflow/local/warehouse/lake/orders/2026-03-02.parquet").write_bytes(b"")
    assert days_in(sandbox.run(), "built")["lake.orders"] == [2]
    assert len(ids(sandbox, "lake.orders")) == 8
