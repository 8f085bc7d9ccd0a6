"""Re-execute, Execute checks, backfills, schedules and users' own jobs, through Dagster itself."""

import dagster as dg
import pytest

from tabflow_assets_tests.projects.feeds import DAILY, day, define_feed, deliver, total
from tabflow_assets_tests.sandbox import Sandbox

pytest_plugins = ["tabflow_assets_tests.orchestration.deployment"]

LAKE, MART, DASHBOARD = CHAIN = ["lake.orders", "mart.orders_daily", "tableau.orders"]
FLAKY = """
import os
import pandas as pd

def build(inputs, day):
    if day.day == 2 and os.environ["RATES"] == "down":
        raise ValueError("the rates are not there")
    return pd.DataFrame({"day": [day], "amount": [inputs["lake.orders"]["amount"].sum()]})
"""


def labels(*numbers):
    return [day(number).label for number in numbers]


def define_shop(box, *delivered, name="orders", last=3):
    define_feed(box, name, last=day(last))
    for number in delivered:
        deliver(box, day(number), name=name)


def define_flaky_chain(box):
    """Whether day 2 of warehouse.priced fails is no matter of its files, inputs or definition."""
    define_shop(box, 1, 2, last=2)
    days = {"column": "day"}
    box.table(
        "warehouse.priced", "day DATE, amount INT64", python=FLAKY, partition=days, inputs=[LAKE]
    )
    sql = DAILY.format(source="orders").replace(LAKE, "warehouse.priced")
    box.write("mart/orders_daily.sql", sql)


def has_succeeded(run):
    return run.status is dg.DagsterRunStatus.SUCCESS


def test_the_nightly_repair_tries_failed_days_of_unrelated_tables_in_runs_of_their_own(
    anywhere, deploy
):
    for name in ("orders", "refunds"):
        define_shop(anywhere, name=name, last=1)
        deliver(anywhere, day(1), "many", name=name)
    anywhere.run()
    dagster = deploy(anywhere)

    runs = dagster.tick_schedules()

    assert sorted(list(dagster.red_steps(run)) for run in runs) == [["up_to_date"]] * 2
    failed = {
        link
        for run in runs
        for link in dagster.red_steps(run)["up_to_date"].user_failure_data.metadata
    }
    assert failed == {"lake.orders", "lake.refunds"}


@pytest.mark.parametrize(
    ("strategy", "threads"),
    [
        ("ALL_STEPS", False),
        ("FROM_FAILURE", False),
        ("FROM_FAILURE", True),
        ("FROM_ASSET_FAILURE", False),
    ],
)
def test_re_executing_tries_the_failed_day_again_and_then_what_it_held(
    sandbox, deploy, monkeypatch, strategy, threads
):
    define_flaky_chain(sandbox)
    monkeypatch.setenv("RATES", "down")
    dagster = deploy(sandbox, threads=threads)
    (first,) = dagster.start_work()
    assert list(dagster.red_steps(first)) == ["warehouse__priced" if threads else "up_to_date"]
    assert dagster.built_by(first)[MART] == labels(1)

    second = dagster.reexecute(first, strategy)
    (failure,) = dagster.red_steps(second).values()
    assert "the rates are not there" in failure.user_failure_data.description

    monkeypatch.setenv("RATES", "up")
    third = dagster.reexecute(second, strategy)
    built = dagster.built_by(third)
    assert has_succeeded(third)
    assert (built["warehouse.priced"], built[MART], built[DASHBOARD]) == (
        labels(2),
        labels(2),
        ["all"],
    )
    assert LAKE not in built


def test_re_executing_an_automatic_run_leaves_the_outdated_days_in_its_range(sandbox, deploy):
    define_shop(sandbox, 2)
    sandbox.run(MART)
    sandbox.write(
        "mart/orders_daily.sql", DAILY.format(source="orders").replace(") AS", ") + 1 AS")
    )
    deliver(sandbox, day(1))
    deliver(sandbox, day(3), "many")
    dagster = deploy(sandbox)
    (first,) = dagster.start_work()
    deliver(sandbox, day(3))

    assert dagster.built_by(dagster.reexecute(first, "ALL_STEPS"))[MART] == labels(3)


def test_on_bigquery_too_every_way_to_re_execute_tries_the_day_again(
    google_cloud, tmp_path, deploy, monkeypatch
):
    box = Sandbox(tmp_path / "project", google_cloud)
    define_flaky_chain(box)
    monkeypatch.setenv("RATES", "down")
    dagster = deploy(box, threads=True)
    (first,) = dagster.start_work()

    for strategy in ("ALL_STEPS", "FROM_ASSET_FAILURE"):
        assert list(dagster.red_steps(dagster.reexecute(first, strategy))) == ["warehouse__priced"]
    monkeypatch.setenv("RATES", "up")

    assert has_succeeded(dagster.reexecute(first, "FROM_FAILURE"))
    assert total(box) == 2


def test_a_backfill_with_a_waiting_day_succeeds_and_goes_on_downstream(anywhere, deploy):
    define_shop(anywhere, 1, 3)
    dagster = deploy(anywhere)

    page = dagster.backfill(CHAIN, labels(1, 2, 3))

    assert (page["status"], total(anywhere)) == ("COMPLETED_SUCCESS", 2)
    statuses = page["assetBackfillData"]["assetBackfillStatuses"][:2]
    assert [(s["numPartitionsTargeted"], s["numPartitionsMaterialized"]) for s in statuses] == [
        (2, 2)
    ] * 2
    pages = dagster.pages()
    assert pages[LAKE]["colours"] == dict.fromkeys(labels(1, 3), "MATERIALIZED")
    assert f"dt={day(2)}" in pages[LAKE]["said"][day(2).label]["why"]
    assert bool(pages[DASHBOARD]["last"]) == (anywhere.bucket is None)


def test_in_a_backfill_only_a_bad_day_is_a_failure(sandbox, deploy):
    define_shop(sandbox, 1)
    dagster = deploy(sandbox)
    nothing = dagster.backfill(CHAIN, labels(2, 3))
    assert nothing["status"] == "COMPLETED_SUCCESS"

    deliver(sandbox, day(3), "many")
    page = dagster.backfill(CHAIN, labels(1, 2, 3))
    dagster.settle()

    assert page["status"] == "COMPLETED_FAILED"
    assert page["assetBackfillData"]["assetBackfillStatuses"][0]["numPartitionsFailed"] == 1
    pages = dagster.pages()
    assert pages[LAKE]["colours"] == {day(1).label: "MATERIALIZED", day(3).label: "FAILED"}
    assert pages[MART]["colours"] == {day(1).label: "MATERIALIZED"}


def test_a_backfill_is_mended_if_dagsters_daemon_overwrote_what_was_left_out(
    sandbox, deploy, monkeypatch
):
    define_shop(sandbox, 1)
    dagster = deploy(sandbox)
    with monkeypatch.context() as lost:
        lost.setattr("tabflow_assets.orchestration.run_resource.leave_out", lambda *_: None)
        page = dagster.backfill(CHAIN, labels(1, 2))
    assert page["status"] == "COMPLETED_FAILED"

    dagster.tick("tabflow_status")

    assert dagster.finish_backfill(page["id"])["status"] == "COMPLETED_SUCCESS"
    assert dagster.page(DASHBOARD)["last"]


def test_executing_checks_runs_them_on_the_stored_rows_and_builds_nothing(anywhere, deploy):
    define_shop(anywhere, 1, last=2)
    anywhere.deliver(f"orders/dt={day(2)}/a.csv", "amount\n7\n7\n")
    anywhere.run(LAKE)
    large = f"SELECT * FROM {LAKE} WHERE amount > 100"
    checks = {"unique": ["amount"], "accepted_values": {"amount": [1, 7]}, "min_rows": 2}
    anywhere.amend(LAKE, checks={**checks, "custom": {"small": large}})
    dagster = deploy(anywhere)

    run = dagster.execute_checks(LAKE)

    found = dagster.page(LAKE)["checks"]
    assert (has_succeeded(run), dagster.built_by(run)) == (True, {})
    assert {name for name, check in found.items() if check["status"] == "FAILED"} == {
        "unique",
        "min_rows",
    }
    assert {check["status"] for check in found.values()} == {"FAILED", "SUCCEEDED"}
    assert 'such as "7"' in found["unique"][day(2).label]
    assert "(amount)" in found["unique"]["description"]
    assert "2 rows" in found["min_rows"]["description"]
    assert large in found["custom_small"]["description"]
    assert found["unique"]["blocking"]


def test_executing_a_datasources_check_observes_it_and_starts_no_refresh(sandbox, deploy):
    define_shop(sandbox, 1, last=1)
    dagster = deploy(sandbox)
    dagster.start_work()
    deliver(sandbox, day(1), 5, file="late")

    run = dagster.execute_checks(DASHBOARD)

    page = dagster.page(DASHBOARD)
    assert (has_succeeded(run), dagster.built_by(run), total(sandbox)) == (True, {}, 1)
    assert (page["checks"]["up_to_date"]["status"], page["said"]["all"]["up to date"]) == (
        "FAILED",
        "no",
    )
    assert f"{LAKE} {day(1)} is yet to be built" in page["said"]["all"]["why"]
    assert page["said"]["all"]["last_refresh"]


def test_a_users_job_does_what_a_run_would_for_its_own_assets_and_forces_only_if_asked(
    sandbox, deploy
):
    define_shop(sandbox, 1, 2)
    define_shop(sandbox, 1, name="refunds")
    job = dg.define_asset_job("lake_only", selection=[dg.AssetKey(["lake", "orders"])])
    nightly = dg.ScheduleDefinition(
        name="own",
        cron_schedule="0 4 * * *",
        job=job,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    sandbox.run()
    dagster = deploy(sandbox, dg.Definitions(jobs=[job], schedules=[nightly]))
    deliver(sandbox, day(2), 5, file="late")

    assert dagster.built_by(dagster.launch(job="lake_only")) == {LAKE: labels(2)}
    deliver(sandbox, day(3))
    (run,) = (run for run in dagster.tick_schedules() if run.job_name == "lake_only")
    assert has_succeeded(run)
    assert not set(labels(1, 2)) & set(dagster.built_by(run).get(LAKE, ()))

    forced = dagster.launch(job="lake_only", tags={"tabflow/force": "true"})
    assert dagster.built_by(forced) == {LAKE: labels(1, 2, 3)}
    clicked = dagster.launch(LAKE, tags={"dagster/partition": day(1).label})
    assert dagster.built_by(clicked) == {LAKE: labels(1)}
