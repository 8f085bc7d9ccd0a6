import pytest

from tabflow_assets.core.errors import InvalidProject
from tabflow_assets_tests.projects.orders_and_totals import define_orders, define_totals, deliver
from tabflow_assets_tests.sandbox import days_in

REFUNDS = "SELECT * FROM lake.orders WHERE amount < 0"


def run_with(box, **settings):
    define_orders(box, **settings)
    deliver(box, 1, "1,a,5")
    deliver(box, 2, "1,b,-2", "2,0,1")
    return box.run()


def test_a_blocking_check_fails_its_day_alone_and_shows_a_row(anywhere):
    report = run_with(anywhere, checks={"custom": {"no_refunds": REFUNDS}})
    assert days_in(report, "built") == {"lake.orders": [1]}
    (error,) = report["errors"]
    assert "checks.custom.no_refunds in lake/orders.yaml found 1 offending row" in error["message"]
    assert "code=b" in error["message"]


def test_a_warning_check_publishes_and_warns_once_without_personal_values(sandbox):
    report = run_with(sandbox, watch={"custom": {"refunds": REFUNDS}}, personal=["code"])
    assert days_in(report, "built") == {"lake.orders": [1, 2]}
    (warning,) = report["warnings"]
    assert warning["day"] == "2026-03-02"
    assert warning["message"].endswith("found 1 offending row.")
    assert sandbox.run()["warnings"] == []


@pytest.mark.parametrize(
    ("sql", "failed"),
    [
        ("SELECT SUM(amount) AS total FROM lake.orders HAVING SUM(amount) < 0", [2]),
        ("SELECT MAX(day) AS day FROM lake.orders GROUP BY id HAVING COUNT(*) > 1", []),
        ("SELECT day FROM lake.orders WHERE 1 / (amount - 1) > 9 -- cannot divide", [2]),
        ("SELECT 1 AS n FROM lake.orders WHERE @partition_date = DATE '2026-03-01';", [1]),
    ],
)
def test_a_check_sees_one_day_however_many_are_built(sandbox, sql, failed):
    report = run_with(sandbox, checks={"custom": {"own": sql}})
    assert days_in(report, "failed").get("lake.orders", []) == failed


def test_a_check_may_compare_a_table_with_its_inputs(sandbox):
    sql = (
        "SELECT day FROM mart.totals AS t "
        "WHERE total != (SELECT MAX(amount) FROM lake.orders AS o WHERE o.day = t.day)"
    )
    define_totals(sandbox, checks={"custom": {"agrees": sql}})
    assert days_in(run_with(sandbox), "failed") == {"mart.totals": [2]}


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"checks": {"custom": {"a": REFUNDS.replace("amount", "amuont")}}}, "amuont"),
        ({"checks": {"custom": {"a": "DELETE FROM lake.orders WHERE TRUE"}}}, "checks.custom.a"),
        ({"checks": {"custom": {"a b": REFUNDS}}}, "must be a letter"),
        ({"watch": {"custom": {"a": "SELECT 1"}}}, "must read lake.orders"),
        ({"watch": {"custom": {"a": "SELECT 1 FROM lake.orders, mart.totals"}}}, "not be ready"),
        ({"watch": {"nulls": ["cod"]}}, 'Did you mean "code"'),
        ({"columns": {"cod": {"deprecated": "no"}}}, 'Did you mean "code"'),
        ({"columns": {"code": {"fill": "1); SELECT (2"}}}, "one SQL expression"),
        ({"columns": {"code": {"fill": "SELECT 1 FROM mart.totals"}}}, "own stored columns"),
        ({"columns": {c: {"renamed_from": "x"} for c in ("id", "code")}}, "also renamed"),
        ({"renamed_from": "orders"}, "not a table's name"),
        ({"renamed_from": "mart.totals"}, "still defined"),
    ],
)
def test_faulty_settings_are_refused_with_their_line(sandbox, settings, fault):
    define_orders(sandbox, **settings)
    define_totals(sandbox)
    with pytest.raises(InvalidProject, match=rf"lake/orders.yaml, line \d+: .*{fault}"):
        sandbox.load()
