"""Weeks and months, in any mix with days and zones, and partition columns that hold a time."""

import json
from datetime import UTC, date, datetime, timedelta

import dagster as dg
import pytest

from tabflow_assets import build_definitions
from tabflow_assets.assets.table.migrate import apply_schemas
from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.core.request import Request
from tabflow_assets.engine.runner import bring_up_to_date, open_runner
from tabflow_assets.engine.scheduler import Scheduler
from tabflow_assets.orchestration.execute import execute
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.tools.sql_tests import prepare_tests, run_test

IN_RANGE = "BETWEEN @start_date AND @end_date"
MONTHLY = {"column": "day", "every": "month"}
BY_MONTH = (
    f"SELECT DATE_TRUNC(day, MONTH) AS day, SUM(n) AS n FROM lake.sales WHERE day {IN_RANGE} "
    "GROUP BY 1"
)


def built(report):
    assert report["errors"] == []
    return {name: own["built"] for name, own in report["tables"].items() if own["built"]}


def states(box, name):
    return {state: days for state, days in box.status()["tables"][name].items() if days}


def sales(box, first, last, **partition):
    """One sale on each day, in files that do not name it."""
    first, last = date.fromisoformat(first), date.fromisoformat(last)
    box.table(
        "lake.sales",
        "day DATE, n INT64, note STRING",
        load={"from": "landing/sales/{date}/*.csv"},
        partition={"column": "day", "start": first, **partition},
    )
    for number in range((last - first).days + 1):
        day = first + timedelta(number)
        box.deliver(f"sales/{day}/a.csv", f"n,note\n1,{day}\n")


def problems(box):
    with pytest.raises(InvalidProject) as refused:
        box.load()
    return str(refused.value)


def test_a_month_is_built_from_its_days_and_again_when_one_of_them_changes(anywhere):
    sales(anywhere, "2026-01-30", "2026-02-02", end="2026-02-02")
    ends = {"start": "2026-01-01", "end": "2026-02-28"}
    checks = {"unique": ["n"], "custom": {"few": "SELECT * FROM mart.close WHERE n > 10"}}
    anywhere.table(
        "mart.close", "day DATE, n INT64", BY_MONTH, partition=MONTHLY | ends, checks=checks
    )
    assert anywhere.load().tables["mart.close"].source.per_day_reason is None

    assert built(anywhere.run())["mart.close"] == ["2026-01-01", "2026-02-01"]
    anywhere.deliver("sales/2026-02-02/b.csv", "n,note\n5,late\n")
    assert built(anywhere.run()) == {"lake.sales": ["2026-02-02"], "mart.close": ["2026-02-01"]}

    assert anywhere.rows("mart.close") == [("2026-01-01", 2), ("2026-02-01", 7)]
    if anywhere.bucket:
        with anywhere.session() as session:
            stored = session.warehouse.ownership(session.project.tables["mart.close"]).stored
        assert stored["timePartitioning"] == {"type": "MONTH", "field": "day"}


def test_a_running_month_is_provisional_and_built_from_the_days_that_are_there(sandbox):
    sales(sandbox, "2026-03-01", "2026-03-03")
    sandbox.table("mart.close", "day DATE, n INT64", BY_MONTH, partition=MONTHLY)
    export = {"table": "mart.close", "columns": ["n"], "to": "landing/out/{date:%Y-%m}/"}
    sandbox.write("exports/close.yaml", export)

    sandbox.run()
    assert sandbox.rows("mart.close") == [("2026-03-01", 3)]
    assert states(sandbox, "mart.close") == {"provisional": ["2026-03-01"]}

    sandbox.deliver("sales/2026-03-20/a.csv", "n,note\n1,today\n")
    with sandbox.session() as session:
        (launch,) = Scheduler(session).tick().launches
    sandbox.run(first=str(launch.request.first), last=str(launch.request.last))
    assert sandbox.rows("mart.close") == [("2026-03-01", 4)]
    (month,) = sandbox.why("mart.close", "2026-03-15")["chain"][0]["days"]
    assert month["reason"] == "it goes on without lake.sales 2026-03-04"

    sandbox.now = datetime(2026, 4, 1, 1, tzinfo=UTC)
    assert states(sandbox, "mart.close") == {"waiting": ["2026-03-01", "2026-04-01"]}
    assert not (sandbox.folder / "landing/out").exists()

    sales(sandbox, "2026-03-01", "2026-03-31")
    sandbox.run()
    assert states(sandbox, "mart.close") == {"current": ["2026-03-01"], "waiting": ["2026-04-01"]}
    manifest = json.loads((sandbox.folder / "landing/out/2026-03/_manifest.json").read_text())
    assert (manifest["day"], manifest["every"]) == ("2026-03-01", "month")

    load = {"from": "landing/out/{date:%Y-%m}/", "handoff": True}
    sandbox.table(
        "lake.got", "day DATE, n INT64", load=load, partition=MONTHLY | {"start": "2026-03-01"}
    )
    sandbox.run()
    assert sandbox.rows("lake.got") == [("2026-03-01", 31)]


def test_a_closed_month_freezes_and_is_restated_whole(sandbox):
    sales(sandbox, "2026-02-01", "2026-02-28", end="2026-02-28")
    sandbox.table("mart.close", "day DATE, n INT64", BY_MONTH, partition=MONTHLY, freeze_after="5d")
    sandbox.now = datetime(2026, 3, 5, tzinfo=UTC)
    sandbox.run()
    assert states(sandbox, "mart.close") == {"current": ["2026-02-01"]}

    sandbox.wait(days=1)
    sandbox.deliver("sales/2026-02-02/b.csv", "n,note\n5,late\n")
    assert sandbox.run()["tables"]["mart.close"]["frozen"] == ["2026-02-01"]
    assert sandbox.rows("mart.close") == [("2026-02-01", 28)]

    assert built(sandbox.restate("mart.close", "2026-02-17", "late")) == {
        "mart.close": ["2026-02-01"]
    }
    assert sandbox.rows("mart.close") == [("2026-02-01", 33)]


def test_days_come_from_a_monthly_file_and_a_row_of_another_month_fails_it(sandbox):
    load = {"from": "landing/bills/{date:%Y-%m}.csv"}
    ends = {"start": "2026-01-01", "end": "2026-02-28"}
    sandbox.table("lake.bills", "day DATE, n INT64", load=load, partition=MONTHLY | ends)
    sql = f"SELECT day, n FROM lake.bills WHERE day {IN_RANGE}"
    sandbox.table("mart.daily", "day DATE, n INT64", sql, partition={"column": "day"})
    sandbox.deliver("bills/2026-01.csv", "day,n\n2026-01-31,2\n2026-01-05,1\n")
    sandbox.deliver("bills/2026-02.csv", "day,n\n2026-02-28,3\n2026-03-01,4\n")

    report = sandbox.run()
    assert "is for 2026-03-01, but the month being built is 2026-02-01" in str(report["errors"])
    assert len(report["tables"]["mart.daily"]["built"]) == 31

    sandbox.deliver("bills/2026-02.csv", "day,n\n2026-02-28,3\n")
    assert len(built(sandbox.run(first="2026-02-28", last="2026-02-28"))["mart.daily"]) == 1
    assert sandbox.rows("mart.daily") == [("2026-01-05", 1), ("2026-01-31", 2), ("2026-02-28", 3)]
    assert sandbox.query("SELECT n FROM lake.bills WHERE day = '2026-01-31'") == [(2,)]


@pytest.mark.thorough
def test_a_week_in_another_zone_crosses_the_end_of_a_year(anywhere):
    load = {"from": "landing/log/{date:%G-W%V}.csv"}
    weekly = {"column": "ts", "every": "week", "start": "2025-12-22", "end": "2026-01-11"}
    anywhere.table("lake.log", "ts TIMESTAMP, n INT64", load=load, partition=weekly)
    sql = (
        "SELECT DATETIME(ts, 'Asia/Tokyo') AS seen, n FROM lake.log "
        "WHERE ts >= @start_time AND ts < @end_time"
    )
    tokyo = {"column": "seen", "every": "week", "timezone": "Asia/Tokyo"}
    anywhere.table(
        "mart.log", "seen DATETIME, n INT64", sql, partition=tokyo, checks={"unique": ["n"]}
    )
    anywhere.deliver("log/2025-W52.csv", "ts,n\n2025-12-28T14:59:59Z,1\n2025-12-28T15:00:00Z,2\n")
    anywhere.deliver("log/2026-W01.csv", "ts,n\n2026-01-01T00:00:00Z,3\n2026-01-04T23:59:59Z,2\n")
    anywhere.deliver("log/2026-W02.csv", "ts,n\n")

    assert built(anywhere.run())["mart.log"] == ["2025-12-29", "2026-01-05"]
    assert anywhere.query("SELECT n FROM mart.log ORDER BY seen") == [(2,), (3,), (2,)]

    anywhere.deliver("log/2026-W02.csv", "ts,n\n2026-01-09T00:00:00Z,2\n")
    report = anywhere.run()["tables"]
    assert (report["mart.log"]["built"], report["mart.log"]["failed"]) == ([], ["2026-01-05"])


@pytest.mark.thorough
def test_a_daily_table_of_firsts_is_told_about_months_and_keeps_its_rows_as_it_changes(anywhere):
    load = {"from": "landing/budget/{date}.csv", "if_missing": "empty"}
    days = {"column": "day", "start": "2026-01-01", "end": "2026-02-01"}
    anywhere.table("lake.budget", "day DATE, n INT64", load=load, partition=days)
    anywhere.deliver("budget/2026-01-01.csv", "n\n1\n")
    anywhere.deliver("budget/2026-02-01.csv", "n\n2\n")
    assert "Add `every: month`" in str(anywhere.run("lake.budget")["warnings"])
    assert "looks monthly" in str(anywhere.status()["attention"])

    anywhere.amend("lake.budget", partition=days | MONTHLY)
    with pytest.raises(InvalidProject, match="partitions the table by month, not by day"):
        anywhere.run("lake.budget")
    with anywhere.session() as session:
        list(apply_schemas(session, ["lake.budget"], breaking=True))
    assert anywhere.rows("lake.budget") == [("2026-01-01", 1), ("2026-02-01", 2)]
    anywhere.run("lake.budget", outdated=True)
    assert states(anywhere, "lake.budget") == {"current": ["2026-01-01", "2026-02-01"]}


def test_dagster_shows_weeks_and_months_and_builds_them_beside_days(sandbox):
    sales(sandbox, "2026-01-26", "2026-02-08", end="2026-02-08")
    ends = {"start": "2026-01-01", "end": "2026-02-28"}
    sandbox.table("mart.close", "day DATE, n INT64", BY_MONTH, partition=MONTHLY | ends)
    weekly, by_week = {"column": "day", "every": "week"}, BY_MONTH.replace("MONTH", "ISOWEEK")
    sandbox.table("mart.weeks", "day DATE, n INT64", by_week, partition=weekly)
    sandbox.run()
    sandbox.deliver("sales/2026-02-03/b.csv", "n,note\n5,late\n")
    with sandbox.session() as session, open_runner(session, Request()) as runner:
        report = bring_up_to_date(runner, execute).to_json()
    assert built(report) == {
        "lake.sales": ["2026-02-03"],
        "mart.close": ["2026-02-01"],
        "mart.weeks": ["2026-02-02"],
    }

    definitions = build_definitions(sandbox.folder)
    graph = definitions.resolve_asset_graph()
    days, close, weeks = (dg.AssetKey(name.split(".")) for name in built(report))
    assert graph.get(close).partitions_def.get_partition_keys() == ["2026-01-01", "2026-02-01"]
    assert graph.get(weeks).partitions_def.get_partition_keys() == ["2026-01-26", "2026-02-02"]
    with open_instance(sandbox.load()) as instance:
        assert instance.get_materialized_partitions(close) == {"2026-02-01"}
        job = definitions.resolve_implicit_global_asset_job_def()
        job.execute_in_process(
            instance=instance, asset_selection=[close], partition_key="2026-01-01"
        )
        assert instance.get_materialized_partitions(close) == {"2026-01-01", "2026-02-01"}
    months = graph.get(close).partitions_def
    read = graph.get_partition_mapping(
        close, days
    ).get_upstream_mapped_partitions_result_for_partitions(
        months.subset_with_partition_keys(["2026-01-01"]), months, graph.get(days).partitions_def
    )
    assert len(read.partitions_subset) == 6


def test_views_cumulative_tables_latest_and_history_work_on_months_of_a_time(sandbox):
    months = {"column": "ts", "every": "month", "start": "2025-12-01", "end": "2026-02-28"}
    load = {"from": "landing/plans/*.csv", "keep": "all"}
    sandbox.table("lake.plans", "ts TIMESTAMP, id INT64, n INT64", load=load, partition=months)
    sandbox.write("warehouse/dated.yaml", {"view": True})
    sandbox.write("warehouse/dated.sql", "SELECT DATE(ts) AS day, n FROM lake.plans")
    earlier = "SELECT n FROM mart.balance WHERE day = DATE_SUB(@partition_date, INTERVAL 1 MONTH)"
    sql = (
        f"SELECT @partition_date AS day, SUM(n) + IFNULL(({earlier}), 0) AS n "
        f"FROM warehouse.dated WHERE day {IN_RANGE}"
    )
    sandbox.table("mart.balance", "day DATE, n INT64", sql, partition=MONTHLY)
    sandbox.write("mart/now.yaml", {"latest": {"of": "lake.plans", "key": ["id"], "order": "ts"}})
    sandbox.write(
        "mart/past.yaml", {"history": {"of": "lake.plans", "key": ["id"], "track": ["n"]}}
    )
    sandbox.deliver("plans/a.csv", "ts,id,n\n2025-12-31T23:00:00Z,1,1\n2026-01-15T00:00:00Z,1,1\n")
    built(sandbox.run())
    sandbox.deliver("plans/b.csv", "ts,id,n\n2026-02-20T12:00:00Z,1,5\n")

    assert built(sandbox.run())["mart.balance"] == ["2026-02-01"]
    assert sandbox.rows("mart.balance") == [("2025-12-01", 1), ("2026-01-01", 2), ("2026-02-01", 7)]
    assert sandbox.query("SELECT id, n FROM mart.now") == [(1, 5)]
    assert sandbox.rows("mart.past") == [
        (1, 1, "2025-12-01", "2026-02-01"),
        (1, 5, "2026-02-01", None),
    ]


def test_a_sql_test_builds_the_month_of_its_day(sandbox):
    sales(sandbox, "2026-01-01", "2026-01-01")
    sandbox.table("mart.close", "day DATE, n INT64", BY_MONTH, partition=MONTHLY)
    rows = [{"day": day, "n": 1} for day in ("2026-02-01", "2026-02-28", "2026-03-01")]
    test = {"table": "mart.close", "day": "2026-02-10", "given": {"lake.sales": rows}}
    sandbox.write("tests/close.yaml", test | {"expect": [{"day": "2026-02-01", "n": 2}]})
    with sandbox.session() as session:
        (result,) = (run_test(session, ready) for ready in prepare_tests(session.project))
    assert (result.diff, result.error) == (None, None)


@pytest.mark.parametrize(
    ("where", "first", "last"),
    [
        (f"day {IN_RANGE}", "2026-02-01", "2026-02-28"),
        ("DATE_TRUNC(day, MONTH) = @partition_date", "2026-02-01", "2026-02-28"),
        ("day = @end_date", "2026-02-01", "2026-02-28"),
        ("day BETWEEN @start_date + 14 AND @end_date", "2026-02-01", "2026-02-28"),
        ("day BETWEEN @start_date - 3 AND @end_date + 1", "2026-01-29", "2026-03-01"),
        ("day BETWEEN DATE_TRUNC(@start_date, YEAR) AND @end_date", "2026-01-01", "2026-02-28"),
    ],
)
def test_a_month_reads_the_days_that_its_filter_proves(sandbox, where, first, last):
    sales(sandbox, "2025-01-01", "2025-01-01")
    sql = f"SELECT @partition_date AS day, SUM(n) AS n FROM lake.sales WHERE {where}"
    sandbox.table("mart.close", "day DATE, n INT64", sql, partition=MONTHLY)
    tables = sandbox.load().tables
    february = tables["mart.close"].partitioning.key_of(date(2026, 2, 9))
    reach = tables["mart.close"].reach(february, tables["lake.sales"])
    assert (list(map(str, reach.awaited)), reach.everything) == ([f"{first} to {last}"], False)


def test_what_makes_no_sense_is_refused_with_what_to_write(sandbox):
    sales(sandbox, "2026-01-15", "2026-01-15")
    sandbox.table("mart.daily", "day DATE, n INT64", BY_MONTH, partition={"column": "day"})
    sandbox.table("mart.close", "day DATE, n INT64", BY_MONTH, partition=MONTHLY)
    first_day = BY_MONTH.replace(IN_RANGE, "= @partition_date")
    sandbox.table("mart.opening", "day DATE, n INT64", first_day, partition=MONTHLY)
    warnings = str(sandbox.load().warnings)
    assert warnings.count("reads only the first day of each month from lake.sales") == 1
    assert "Add `every: month` to `partition` in mart/daily.yaml" in warnings
    assert "leaves out the month of 2026-01-01, which lake.sales covers only in part" in warnings

    short = BY_MONTH.replace(IN_RANGE, ">= @start_date AND day < @end_date")
    constant = short.replace("DATE_TRUNC(day, MONTH)", "@partition_date")
    sandbox.table("mart.short", "day DATE, n INT64", short, partition=MONTHLY)
    sandbox.table("mart.constant", "day DATE, n INT64", constant, partition=MONTHLY)
    sandbox.amend("mart.close", frozen_through="2026-02-15")
    daily = {"column": "ts", "start": "2026-01-01", "timezone": "Asia/Tokyo"}
    sandbox.table(
        "lake.log", "ts TIMESTAMP", load={"from": "landing/{date:%Y%m}.csv"}, partition=daily
    )
    sundays, weekly = BY_MONTH.replace("MONTH", "WEEK"), {"column": "day", "every": "week"}
    sandbox.table("mart.weeks", "day DATE, n INT64", sundays, partition=weekly)
    said = problems(sandbox)
    assert "Truncate to `WEEK(MONDAY)`" in said
    assert said.count("`day < @end_date` loses part of the month") == 2
    assert "Write 2026-02-28 to freeze this one, or 2026-01-31 to stop before it" in said
    assert "Set partition.timezone to UTC" in said
    assert "Set partition.every to month" in said
