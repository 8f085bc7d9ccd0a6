"""A table that reads its own earlier days is built oldest first, and no further than needed."""

import dagster as dg
import pytest

from tabflow_assets import build_definitions
from tabflow_assets.assets.table.migrate import apply_schemas
from tabflow_assets.assets.table.restate import Restating
from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.core.partitions import KeyRange
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.results import Reporter
from tabflow_assets.engine.runner import open_runner
from tabflow_assets.engine.scheduler import Scheduler
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.partitions import range_tags
from tabflow_assets.tools.sql_tests import prepare_tests, run_test
from tabflow_assets_tests.sandbox import days_in, key_of

YESTERDAY = "day = DATE_SUB(@partition_date, INTERVAL 1 DAY)"
# The balance cannot fall below zero, so a large payment out makes it forget what came before.
BALANCE = f"""SELECT @partition_date AS day, GREATEST(0, SUM(n)) AS total FROM (
  SELECT n FROM lake.moves WHERE day = @partition_date
  UNION ALL SELECT total FROM mart.balance WHERE {YESTERDAY})"""
COLUMNS = "day DATE, total INT64"


def bank(box, moves=(1, 2, 3, -100, 5), start="2026-03-01", **settings):
    days = [key_of(start).shifted(n) for n in range(len(moves))]
    partition = {"column": "day", "start": start, "end": str(days[-1])}
    load = {"from": "landing/{date}/*.csv"}
    box.table("lake.moves", "day DATE, n INT64", load=load, partition=partition)
    box.table("mart.balance", COLUMNS, BALANCE, partition={"column": "day"}, **settings)
    for day, n in zip(days, moves, strict=True):
        if n is not None:
            box.deliver(f"{day}/a.csv", f"n\n{n}\n")
    return box


def totals(box):
    return [total for _, total in box.rows("mart.balance")]


def states(box):
    return {
        state: [int(day[-2:]) for day in days]
        for state, days in box.status()["tables"]["mart.balance"].items()
        if days
    }


def test_a_correction_is_carried_forward_until_the_rows_agree_again(anywhere):
    box = bank(anywhere)
    box.run()
    assert totals(box) == [1, 3, 6, 0, 5]

    box.deliver("2026-03-02/a.csv", "n\n20\n")
    assert states(box) == {"current": [1], "stale": [2, 3, 4, 5]}
    assert days_in(box.run(), "built")["mart.balance"] == [2, 3, 4]
    assert totals(box) == [1, 21, 24, 0, 5]
    assert states(box) == {"current": [1, 2, 3, 4, 5]}


def test_a_missing_or_failed_day_holds_the_later_ones_with_their_rows(sandbox):
    small = {"custom": {"small": "SELECT * FROM mart.balance WHERE total > 50"}}
    box = bank(sandbox, (1, None, 3, 4, 5), checks=small)
    assert days_in(box.run(), "waiting")["mart.balance"] == [2, 3, 4, 5]
    box.deliver("2026-03-02/a.csv", "n\n2\n")
    box.run()
    assert totals(box) == [1, 3, 6, 10, 15]

    box.deliver("2026-03-02/a.csv", "n\n48\n")
    report = box.run()
    assert [
        days_in(report, outcome)["mart.balance"] for outcome in ("built", "failed", "waiting")
    ] == [[2], [3], [4, 5]]
    assert totals(box) == [1, 49, 6, 10, 15]
    assert states(box) == {"current": [1, 2], "failed": [3], "waiting": [4, 5]}
    assert (
        box.why("mart.balance", 4)["chain"][0]["days"][-1]["reason"]
        == "mart.balance 2026-03-03 failed"
    )
    assert days_in(box.run(mode=Mode.AUTOMATIC), "failed") == {}


def test_asking_for_one_day_builds_those_before_it_and_leaves_the_later_ones_stale(sandbox):
    box = bank(sandbox, (1, 2, 3, 4))
    assert days_in(box.run("mart.balance", first=3, last=3), "built")["mart.balance"] == [1, 2, 3]
    box.run()
    box.deliver("2026-03-01/a.csv", "n\n11\n")
    box.run(first=2, last=2)
    assert states(box) == {"current": [1, 2], "stale": [3, 4]}
    box.run()
    assert days_in(box.run("mart.balance", first=2, last=2, force=True), "built") == {
        "mart.balance": [2]
    }
    assert states(box) == {"current": [1, 2, 3, 4]}


def test_automation_builds_a_long_backlog_in_order(sandbox):
    box = bank(sandbox, [1] * 40, start="2026-02-08")
    with box.session() as session:
        scheduler = Scheduler(session)
        for _ in range(5):
            for launch in (launches := scheduler.tick(touched=session.graph).launches):
                with open_runner(session, launch.request) as runner:
                    runner.run_here(launch.work)
                assert runner.report.to_json()["errors"] == []
        assert not launches
    assert totals(box) == list(range(1, 41))


def test_a_backfill_from_the_ui_builds_the_earlier_days_first_and_shows_them(sandbox):
    box, key = bank(sandbox, (1, 2, 3, 4)), dg.AssetKey(["mart", "balance"])
    box.run("lake.moves")
    with open_instance(box.load()) as instance:
        job = build_definitions(box.folder).resolve_implicit_global_asset_job_def()
        tags = range_tags(KeyRange(key_of(2), key_of(3)))
        assert job.execute_in_process(instance=instance, asset_selection=[key], tags=tags).success
        shown = instance.get_materialized_partitions(key)
    assert totals(box) == [1, 3, 6]
    assert shown == {"2026-03-01", "2026-03-02", "2026-03-03"}


def test_a_frozen_day_stops_a_correction_until_it_is_restated(sandbox):
    box = bank(sandbox, (1, 2, 3), frozen_through="2026-03-02")
    box.run()
    box.deliver("2026-03-01/a.csv", "n\n11\n")
    box.run()
    assert totals(box) == [1, 3, 6]

    note = Restatement("2026-03-20", "tester", "a late payment")
    request = Request(("mart.balance",), key_of(1), key_of(2), restatement=note)
    with box.session() as session:
        restating = Restating(session, request)
        preview = restating.preview(Reporter())
        follow_up = restating.follow_up()
    assert [day.sums["total"].after for day in preview.comparison.days.values()] == [11, 13]
    box.run("mart.balance", first=1, last=2, restatement=note)
    box.run(*follow_up.names)
    assert totals(box) == [11, 13, 16]


def test_it_is_rebuilt_by_a_migration_and_renamed_with_its_days(sandbox):
    box = bank(sandbox, (1, 2))
    box.run()
    halved = BALANCE.replace("SUM(n)", "SUM(n) / 2")
    box.table("mart.balance", "day DATE, total FLOAT64", halved, partition={"column": "day"})
    with box.session() as session:
        list(apply_schemas(session, breaking=True, rebuild=True))
    assert totals(box) == [0.5, 1.25]

    for file in box.folder.glob("mart/balance.*"):
        file.unlink()
    settings = {"partition": {"column": "day"}, "renamed_from": "mart.balance"}
    box.table("mart.kept", "day DATE, total FLOAT64", halved.replace("balance", "kept"), **settings)
    assert days_in(box.run(outdated=True), "built") == {}
    assert len(box.status()["tables"]["mart.kept"]["current"]) == 2


def test_a_month_reads_all_its_earlier_months(sandbox):
    box = bank(sandbox, (1, 2, 3), start="2026-02-27")
    sql = """SELECT @partition_date AS month, SUM(n) AS total FROM (
      SELECT n FROM lake.moves WHERE day BETWEEN @start_date AND @end_date
      UNION ALL SELECT total FROM mart.months WHERE month < @partition_date)"""
    months = {"column": "month", "every": "month", "start": "2026-02-01", "end": "2026-03-01"}
    box.table("mart.months", "month DATE, total INT64", sql, partition=months)
    box.run("mart.months")
    box.deliver("2026-02-28/a.csv", "n\n20\n")
    box.run("mart.months")
    assert box.rows("mart.months") == [("2026-02-01", 21), ("2026-03-01", 24)]


def test_a_personal_value_is_followed_through_earlier_days(sandbox):
    box = bank(sandbox)
    sql = f"""SELECT day, n AS today, (SELECT today FROM mart.seen WHERE {YESTERDAY}) AS before
      FROM lake.moves WHERE day = @partition_date"""
    box.table("mart.seen", "day DATE, today INT64, before INT64", sql, partition={"column": "day"})
    for marked, column in (("mart.seen", "today"), ("lake.moves", "n")):
        box.amend(marked, personal=[column])
        assert box.load().tables["mart.seen"].personal == {"today", "before"}
        box.amend(marked, personal=None)


def test_a_sql_test_gives_the_earlier_days(sandbox):
    box = bank(sandbox)
    given = {"lake.moves": [{"n": 2}], "mart.balance": [{"day": "2026-03-01", "total": 5}]}
    test = {"table": "mart.balance", "day": "2026-03-02", "given": given, "expect": [{"total": 7}]}
    box.write("tests/adds.yaml", test)
    with box.session() as session:
        assert run_test(session, *prepare_tests(session.project)).passed


@pytest.mark.parametrize("condition", ["TRUE", "day <= @partition_date", "day = @end_date + 1"])
def test_reading_its_own_day_or_a_later_one_is_refused(sandbox, condition):
    bank(sandbox).write("mart/balance.sql", BALANCE.replace(YESTERDAY, condition))
    with pytest.raises(InvalidProject, match=r"line 3: mart.balance may read only its own"):
        sandbox.load()


def test_an_unpartitioned_table_that_reads_itself_is_refused(sandbox):
    sandbox.table("mart.loop", "n INT64", "SELECT n + 1 AS n FROM mart.loop")
    with pytest.raises(InvalidProject, match=r"in a cycle. Only a table with a `partition` may"):
        sandbox.load()
