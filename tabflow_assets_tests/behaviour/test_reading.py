"""What a day reads is derived from its SQL, and the same rows stop the chain."""

import pytest

from tabflow_assets.assets.table.migrate import apply_schemas
from tabflow_assets_tests.projects.amounts import (
    BY_DAY,
    DAILY,
    amounts,
    attention,
    deliver,
    figures,
    reason,
    states,
)
from tabflow_assets_tests.sandbox import days_in, schema_json

TOTAL_OF = "SELECT @partition_date AS day, SUM(amount) AS total FROM lake.sales WHERE "
EVENTS = """SELECT DATE(ts, 'Asia/Tokyo') AS day, SUM(amount) AS total FROM lake.log
WHERE ts >= @start_time AND ts < @end_time GROUP BY day"""


def mart(box, sql, name="mart.t", **settings):
    box.table(name, "day DATE, total INT64", sql, **BY_DAY | settings)


@pytest.mark.parametrize(
    ("condition", "rebuilt"),
    [
        ("day BETWEEN DATE_SUB(@partition_date, INTERVAL 1 DAY) AND @partition_date", [2, 3]),
        ("day IN (@partition_date, DATE_SUB(@partition_date, INTERVAL 1 DAY))", [2, 3]),
        ("day <= @partition_date", [2, 3, 4]),
        ("DATE_TRUNC(day, MONTH) = DATE_TRUNC(@partition_date, MONTH)", [1, 2, 3, 4]),
        ("MOD(UNIX_DATE(day), 2) = MOD(UNIX_DATE(@partition_date), 2)", [1, 2, 3, 4]),
    ],
)
def test_a_late_file_reaches_every_day_that_reads_it(sandbox, condition, rebuilt):
    box = amounts(sandbox)
    mart(box, TOTAL_OF + condition)
    assert days_in(box.run(), "built")["mart.t"] == [1, 2, 3, 4]
    deliver(box, 2, 100, "late")

    assert days_in(box.run(), "built")["mart.t"] == rebuilt
    incremental = figures(box, "mart.t")
    box.run(force=True)
    assert figures(box, "mart.t") == incremental
    assert incremental[2] > 100


def test_a_declared_window_is_widened_where_the_query_reads_more(sandbox):
    box = amounts(sandbox)
    condition = "day BETWEEN DATE_SUB(@partition_date, INTERVAL 3 DAY) AND @partition_date"
    mart(box, TOTAL_OF + condition, lookback="1d")
    box.run()
    deliver(box, 1, 100, "late")
    box.run()
    assert figures(box, "mart.t") == {2: 103, 3: 106, 4: 110}


def test_a_declared_window_is_trusted_where_nothing_is_proved_and_why_says_so(sandbox):
    box = amounts(sandbox)
    mart(box, TOTAL_OF + "MOD(UNIX_DATE(day) - UNIX_DATE(@partition_date), 9) = 0", lookback="0d")
    box.run()
    deliver(box, 2, 100, "late")
    assert days_in(box.run(), "built")["mart.t"] == [2]
    assert "declares a window" in reason(box, "mart.t", 3)


def log(box, sql=EVENTS):
    box.configure("Asia/Tokyo")
    days = {"column": "utc_day", "timezone": "UTC", "start": "2026-03-01", "end": "2026-03-06"}
    load = {"from": "landing/log/{date}/*.csv"}
    box.table("lake.log", "utc_day DATE, ts TIMESTAMP, amount INT64", partition=days, load=load)
    for day in range(1, 7):
        box.deliver(f"log/2026-03-0{day}/a.csv", f"ts,amount\n2026-03-0{day} 03:00:00Z,{day}\n")
    if sql:
        mart(box, sql)
    return box


def test_a_late_event_finds_its_day_and_leaves_it_again(anywhere):
    box = log(anywhere)
    mart(box, DAILY.replace("lake.sales", "mart.t").replace("amount", "total"), "mart.next")
    box.run()
    late = "ts,amount\n2026-03-02 16:00:00Z,100\n1970-01-01 00:00:00Z,7\n"
    box.deliver("log/2026-03-06/late.csv", late)
    assert "current" not in states(box, "mart.next")

    assert days_in(box.run(), "built") == {"lake.log": [6], "mart.t": [3, 6], "mart.next": [3]}
    assert figures(box, "mart.next") == {2: 2, 3: 103, 4: 4, 5: 5, 6: 6}
    assert states(box, "mart.next") == {"current": [2, 3, 4, 5, 6]}

    box.deliver("log/2026-03-06/late.csv", late.replace("03-02", "03-03"))
    assert days_in(box.run(), "built")["mart.next"] == [3, 4]
    assert figures(box, "mart.next") == {2: 2, 3: 3, 4: 104, 5: 5, 6: 6}


def test_why_names_a_failed_day_that_may_hold_late_events(sandbox):
    box = log(sandbox)
    box.run()
    box.deliver("log/2026-03-06/late.csv", "ts,amount\n2026-03-02 03:00:00Z,100\nsoon,1\n")
    box.run()
    assert "events that are in lake.log 2026-03-06, which failed" in reason(box, "mart.t", 2)


@pytest.mark.thorough
def test_a_new_reader_finds_the_late_events_of_days_that_were_loaded_before_it(anywhere):
    box = log(anywhere, sql=None)
    box.deliver("log/2026-03-06/late.csv", "ts,amount\n2026-03-02 03:00:00Z,100\n")
    box.run()
    mart(box, EVENTS)
    assert days_in(box.run(), "built") == {"mart.t": [2, 3, 4, 5, 6]}
    assert figures(box, "mart.t")[2] == 102
    assert days_in(box.run(), "built") == {}


def test_a_day_waits_only_for_the_deliveries_that_it_overlaps(sandbox):
    box = log(sandbox)
    box.remove("log/2026-03-05/a.csv")
    box.run()
    assert states(box, "mart.t") == {"current": [2, 3, 4], "waiting": [5, 6]}


def test_why_names_the_late_events_that_a_filter_on_the_delivery_day_drops(sandbox):
    filtered = "WHERE utc_day BETWEEN DATE(@start_time) AND DATE(@end_time) AND"
    box = log(sandbox, EVENTS.replace("WHERE", filtered))
    box.deliver("log/2026-03-06/late.csv", "ts,amount\n2026-03-02 03:00:00Z,100\n")
    box.run()
    assert "lake.log 2026-03-06 holds events of this day" in reason(box, "mart.t", 2)


def with_rates(box, **settings):
    box.table("lake.rate", "factor INT64", load={"from": "landing/rate.csv"})
    box.deliver("rate.csv", "factor\n1\n")
    sql = DAILY.replace("SUM(amount)", "SUM(amount * factor)").replace("sales", "sales, lake.rate")
    mart(box, sql, **settings)
    box.run()
    box.deliver("rate.csv", "factor\n10\n")
    return box


def test_a_change_to_a_dimension_reaches_every_day_that_is_not_frozen(sandbox):
    box = with_rates(amounts(sandbox), frozen_through="2026-03-01")
    box.run()
    assert figures(box, "mart.t") == {1: 1, 2: 20, 3: 30, 4: 40}


def test_settle_keeps_older_days_and_why_says_so(sandbox):
    box = with_rates(amounts(sandbox), settle="16d")
    box.run()
    assert figures(box, "mart.t") == {1: 1, 2: 2, 3: 3, 4: 40}
    assert "`settle`" in reason(box, "mart.t", 1)


@pytest.mark.parametrize(
    ("value", "rebuilt"),
    [("COUNTIF(day < CURRENT_DATE()) > 0", {"mart.t": ["all"]}), ("CURRENT_DATE()", {})],
)
def test_a_query_that_computes_with_the_clock_is_stale_on_each_new_day(sandbox, value, rebuilt):
    box = amounts(sandbox)
    kind = "BOOL" if rebuilt else "DATE"
    box.table("mart.t", f"v {kind}, n INT64", f"SELECT {value} AS v, COUNT(*) AS n FROM lake.sales")
    box.run()
    box.wait(hours=11)
    assert days_in(box.run(), "built") == {}
    box.wait(hours=2)
    assert days_in(box.run(), "built") == rebuilt


def test_the_same_rows_in_another_order_rebuild_export_and_refresh_nothing(anywhere):
    box = amounts(anywhere)
    box.configure(storage={**box.environment["storage"], "outbox": "./outbox"})
    (box.folder / "outbox").mkdir()
    box.deliver("sales/2026-03-02/a.csv", "amount\n5\n6\n")
    box.write("exports/s.yaml", {"table": "lake.sales", "columns": "amount", "to": "outbox/{date}"})
    box.write("datasources/s.yaml", {"name": "S", "reads": ["lake.sales"]})
    mart(box, DAILY)
    box.run()
    box.deliver("sales/2026-03-02/a.csv", "amount\r\n6\r\n5\r\n")

    report = box.run()
    assert days_in(report, "built") == {"lake.sales": [2]}
    assert report["exports"]["export.s"]["built"] == []
    assert report["datasources"]["tableau.s"]["status"] == "skipped"


@pytest.mark.parametrize(
    ("columns", "before", "after"),
    [
        ("a INT64, b INT64", "(1, 2), (3, 4)", "(1, 4), (3, 2)"),
        ("a INT64, b INT64", "(1, 1), (1, 1)", "(2, 2), (2, 2)"),
        ("a INT64, b INT64", "(1, NULL)", "(NULL, 1)"),
        ("a STRING, b STRING", "('x', '')", "('x', NULL)"),
        ("a STRING, b STRING", "('xy', 'z')", "('x', 'yz')"),
        ("a NUMERIC, b BOOL", "(0, TRUE)", "(-0.000000001, TRUE)"),
        ("a STRING*, b STRING*", "(['x'], ['y', 'z'])", "(['x', 'y'], ['z'])"),
        ("a STRING*, b BOOL", "(['x, y'], TRUE)", "(['x', 'y'], TRUE)"),
    ],
)
def test_rows_that_differ_at_all_are_passed_on(sandbox, columns, before, after):
    fields = [column.split() for column in columns.split(",")]
    types = ", ".join(f"{n} ARRAY<{t[:-1]}>" if "*" in t else f"{n} {t}" for n, t in fields)
    sandbox.table("mart.reader", "n INT64", "SELECT COUNT(*) AS n FROM warehouse.w")
    for rows in (before, after):
        sandbox.table(
            "warehouse.w", columns, f"SELECT * FROM UNNEST(ARRAY<STRUCT<{types}>>[{rows}])"
        )
        assert "mart.reader" in days_in(sandbox.run(), "built")


def test_stored_days_stay_in_the_plan_when_a_lookback_moves_the_start(sandbox):
    box = amounts(sandbox)
    sql = TOTAL_OF + "day BETWEEN DATE_SUB(@partition_date, INTERVAL 2 DAY) AND @partition_date"
    mart(box, sql)
    box.run()
    box.amend("mart.t", lookback="2d")
    deliver(box, 1, 100, "late")
    box.run(outdated=True)
    assert figures(box, "mart.t") == {1: 101, 2: 103, 3: 106, 4: 9}
    assert states(box, "mart.t") == {"current": [1, 2, 3, 4]}


def test_status_and_why_name_what_a_written_range_leaves_out(sandbox):
    box = amounts(sandbox)
    box.table("mart.all", "total INT64", "SELECT SUM(amount) AS total FROM lake.sales")
    box.run()
    box.amend("lake.sales", partition={"column": "day", "start": "2026-03-02", "end": "2026-03-04"})
    deliver(box, 5, 400)
    box.run()

    stored, files = attention(box)
    assert (stored["days"], files["days"]) == (["2026-03-01"], ["2026-03-05"])
    assert "landing/sales/2026-03-05/a.csv" in files["message"]
    assert "lake.sales 2026-03-01" in reason(box, "mart.all")


def test_a_reader_of_outdated_days_is_not_called_current(sandbox):
    box = amounts(sandbox)
    mart(box, DAILY, "warehouse.w")
    mart(box, DAILY.replace("lake.sales", "warehouse.w").replace("amount", "total"))
    box.run()
    mart(box, DAILY.replace("SUM(amount)", "SUM(amount) * 2"), "warehouse.w")
    assert states(box, "mart.t") == {"outdated": [1, 2, 3, 4]}


def test_readers_follow_values_that_a_migration_converts(sandbox):
    box = amounts(sandbox)
    box.table(
        "mart.all", "total NUMERIC", "SELECT SUM(amount) + NUMERIC '0' AS total FROM lake.sales"
    )
    box.run()
    for day in range(1, 5):
        box.remove(f"sales/2026-03-0{day}/a.csv")
    box.write("lake/sales.schema.json", schema_json("day DATE, amount NUMERIC"))
    box.amend("lake.sales", columns={"amount": {"convert": "amount * 100"}})
    with box.session() as session:
        list(apply_schemas(session, breaking=True))
    box.run()
    assert box.rows("mart.all") == [(1000,)]
