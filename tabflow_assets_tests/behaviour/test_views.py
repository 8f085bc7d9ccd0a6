"""A view stores no rows, and all that reads it sees the tables behind it."""

import pyarrow.parquet as pq
import pytest

from tabflow_assets.assets.table.drop import drop_table
from tabflow_assets.assets.table.migrate import apply_schemas
from tabflow_assets.core.errors import InvalidProject, UsageError
from tabflow_assets.tools.sql_tests import prepare_tests, run_test
from tabflow_assets_tests.sandbox import days_in

PAID = """-- Only what was paid for.
WITH paid AS (SELECT * FROM lake.orders WHERE amount > 0)
SELECT day, email, amount FROM paid
"""
DAILY = """SELECT day, SUM(doubled) AS total FROM warehouse.twofold
WHERE day BETWEEN @start_date AND @end_date GROUP BY day"""


def shop(box):
    """Two views, one on the other, between the lake and a daily table."""
    days = {"column": "day", "start": "2026-03-01", "end": "2026-03-03"}
    load = {"from": "landing/{date}/*.csv"}
    box.table("lake.orders", "day DATE, email STRING, amount INT64", load=load, partition=days)
    box.write("warehouse/paid.sql", PAID)
    box.write("warehouse/paid.yaml", {"view": True})
    doubled = "SELECT amount * 2 AS doubled, email, day FROM warehouse.paid"
    box.table("warehouse.twofold", "day DATE!, email STRING, doubled NUMERIC", doubled, view=True)
    box.table("mart.daily", "day DATE, total NUMERIC", DAILY, partition={"column": "day"})
    for day in (1, 2, 3):
        box.deliver(f"2026-03-0{day}/a.csv", f"email,amount\na@x,{day}\nb@x,0\n")
    return box


def totals(box):
    return [int(float(total)) for _, total in box.rows("mart.daily")]


def apply(box):
    with box.session() as session:
        list(apply_schemas(session, breaking=True))


def test_a_late_file_rebuilds_only_its_own_day_through_views(anywhere):
    box = shop(anywhere)
    assert box.run()["errors"] == []
    assert totals(box) == [2, 4, 6]
    assert box.status()["tables"]["warehouse.twofold"]["current"] == ["all"]
    assert box.load().tables["mart.daily"].source.per_day_reason is None

    box.deliver("2026-03-02/late.csv", "email,amount\nc@x,10\n")
    assert days_in(box.run(), "built")["mart.daily"] == [2]
    assert totals(box) == [2, 24, 6]
    assert box.query("SELECT COUNT(*), MAX(paid.amount) FROM warehouse.paid") == [(4, 10)]
    assert days_in(box.run(), "built") == {}

    box.write("warehouse/paid.sql", PAID.replace("> 0", "> 2"))
    assert len(box.status()["tables"]["mart.daily"]["outdated"]) == 3
    box.run(outdated=True)
    assert totals(box) == [20, 6]


def test_a_readers_window_and_settings_reach_the_tables_behind_a_view(sandbox):
    box = shop(sandbox)
    window = "day BETWEEN @partition_date - 1 AND @partition_date"
    sql = f"SELECT @partition_date AS day, SUM(amount) AS total FROM warehouse.paid WHERE {window}"
    settings = {"partition": {"column": "day"}, "inputs": {"warehouse.paid": {"optional": True}}}
    box.table("mart.rolling", "day DATE, total INT64", sql, **settings)
    box.remove("2026-03-01/a.csv")
    assert days_in(box.run(), "built")["mart.rolling"] == [1, 2, 3]
    box.deliver("2026-03-01/a.csv", "email,amount\nc@x,10\n")
    assert days_in(box.run(), "built")["mart.rolling"] == [1, 2]


def test_datasources_exports_and_python_tables_follow_a_view(sandbox):
    box = shop(sandbox)
    box.write("datasources/paid.yaml", {"name": "Paid", "reads": ["warehouse.paid"]})
    export = {"table": "warehouse.paid", "columns": ["amount"], "to": "landing/out/"}
    box.write("exports/paid.yaml", export)
    code = "def build(inputs, day):\n    return inputs['warehouse.paid'][['amount']]"
    box.table("mart.amounts", "amount INT64", python=code, inputs=["warehouse.paid"])

    def followed():
        report = box.run()
        (file,) = box.folder.glob("landing/out/*.parquet")
        exported = pq.read_table(file)["amount"].to_pylist()
        assert sorted(amount for (amount,) in box.rows("mart.amounts")) == exported
        return report["datasources"]["tableau.paid"]["status"] != "skipped", exported

    assert followed() == (True, [1, 2, 3])
    assert followed() == (False, [1, 2, 3])
    box.deliver("2026-03-02/late.csv", "email,amount\nc@x,10\n")
    assert followed() == (True, [1, 2, 3, 10])


@pytest.mark.parametrize("marked", ["lake.orders", "warehouse.paid"])
def test_a_personal_mark_behind_a_view_or_on_it_reaches_its_readers(sandbox, marked):
    box = shop(sandbox)
    box.amend(marked, personal=["email"])
    box.write("mart/people.sql", "SELECT UPPER(email) AS who, doubled FROM warehouse.twofold")
    assert box.load().tables["mart.people"].personal == {"who"}


def test_a_sql_test_may_give_a_views_rows_or_those_behind_it(sandbox):
    box = shop(sandbox)
    head = {"table": "mart.daily", "day": "2026-03-01", "expect": [{"total": 6}]}
    behind = [{"day": "2026-03-01", "amount": 3}, {"day": "2026-03-01", "amount": -1}]
    given = [{"day": "2026-03-01", "doubled": 6}]
    box.write("tests/behind.yaml", head | {"given": {"lake.orders": behind}})
    box.write("tests/view.yaml", head | {"given": {"warehouse.twofold": given}})
    own = {"table": "warehouse.paid", "given": {"lake.orders": behind}, "expect": [{"amount": 3}]}
    box.write("tests/own.yaml", own)
    with box.session() as session:
        results = [run_test(session, test) for test in prepare_tests(session.project)]
    assert [(result.diff, result.error) for result in results] == [(None, None)] * 3


@pytest.mark.thorough
def test_a_view_is_renamed_narrowed_and_turned_into_a_table_and_back(anywhere):
    box = shop(anywhere)
    box.run()
    for file in box.folder.glob("warehouse/twofold.*"):
        file.rename(file.with_name(file.name.replace("twofold", "twice")))
    box.amend("warehouse.twice", renamed_from="warehouse.twofold")
    box.write("mart/daily.sql", DAILY.replace("warehouse.twofold", "warehouse.twice"))
    assert days_in(box.run(outdated=True), "built") == {"warehouse.twice": ["all"]}

    narrow = "SELECT day, amount * 2 AS doubled FROM warehouse.paid"
    for is_view in (True, False):
        box.table("warehouse.twice", "day DATE, doubled NUMERIC", narrow, view=is_view)
        box.amend(
            "mart.daily", partition={"column": "day", "start": "2026-03-01", "end": "2026-03-03"}
        )
        if box.bucket:  # On a laptop, a run makes a change that loses nothing.
            with pytest.raises(InvalidProject, match=r"could break readers of warehouse.twice"):
                box.run()
            apply(box)
        assert box.run(outdated=True)["errors"] == []
        assert totals(box) == [2, 4, 6]

    box.amend("warehouse.twice", view=True)
    if box.bucket:
        apply(box)
    assert box.run("warehouse.twice")["errors"] == []
    assert len(box.rows("warehouse.twice")) == 3


def test_a_table_whose_frozen_rows_cannot_be_built_again_is_not_turned_into_a_view(sandbox):
    box = shop(sandbox)
    box.amend("mart.daily", freeze_after="1d")
    box.run()
    box.deliver("2026-03-02/late.csv", "email,amount\nc@x,10\n")
    box.run()
    box.table("mart.daily", "day DATE, total INT64", "SELECT day, 1 AS total FROM lake.orders")
    box.amend("mart.daily", view=True)
    with pytest.raises(InvalidProject, match="becomes a view"):
        box.run()
    with pytest.raises(UsageError, match=r"of mart.daily 2026-03-02 might.*tabflow drop mart"):
        apply(box)
    with box.session() as session:
        drop_table(session, "mart.daily")
    assert box.run()["errors"] == []


def test_a_view_calls_the_projects_functions(sandbox):
    box = shop(sandbox)
    function = "CREATE TEMP FUNCTION is_paid(n INT64) AS (n > {});\n"
    box.write("warehouse/paid.sql", PAID.replace("amount > 0", "is_paid(amount)"))
    for least, expected in ((0, [2, 4, 6]), (2, [6])):
        box.write("functions/money.sql", function.format(least))
        assert box.run(outdated=True)["errors"] == []
        assert totals(box) == expected
        assert len(box.rows("warehouse.twofold")) == len(expected)
    box.write("mart/daily.sql", function.format(1) + DAILY)
    with pytest.raises(InvalidProject, match=r"daily.sql, line 1: .* also named is_paid"):
        box.load()


@pytest.mark.parametrize(
    ("sql", "settings", "said"),
    [
        (PAID, {"partition": {"column": "day"}}, "takes no partition. Its readers pick"),
        (PAID, {"checks": {"unique": ["day"]}}, "takes no checks. Check the tables behind"),
        (PAID, {"watch": {"nulls": ["day"]}}, "takes no watch.nulls. Use watch.custom"),
        (PAID, {"bigquery": {"cluster_by": ["day"]}}, "takes no bigquery.cluster_by"),
        (PAID + "WHERE day = @start_date", {}, "line 4: @start_date has no value in a view"),
        (
            "CREATE TEMP FUNCTION f(x INT64) AS (x);" + PAID,
            {},
            r"Move f\(\) to a file in functions/",
        ),
        (PAID.replace("WITH", "WITH RECURSIVE"), {}, "no WITH RECURSIVE. Remove view"),
        (PAID.replace("lake.orders", "warehouse.twofold"), {}, "in a cycle"),
    ],
)
def test_a_view_that_makes_no_sense_is_refused_with_what_to_write(sandbox, sql, settings, said):
    box = shop(sandbox)
    box.table("warehouse.paid", "day DATE, email STRING, amount INT64", sql, view=True, **settings)
    with pytest.raises(InvalidProject, match=said):
        box.load()
