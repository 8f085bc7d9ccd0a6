"""The daily rebuild budget and `tabflow cost`, on the emulator behind a proxy that bills."""

import json
import re
from datetime import timedelta

import pytest

from tabflow_assets.core.incidents import IssueKind
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.plan import observe_and_plan, select
from tabflow_assets.monitoring.incidents import grouped
from tabflow_assets.monitoring.issues import Issues
from tabflow_assets.tools.cost import cost_report
from tabflow_assets_tests.sandbox import Sandbox, days_in
from tabflow_assets_tests.servers.bigquery_rules import BigQueryRules
from tabflow_assets_tests.servers.google_proxy import proxy_to

GB = 1 << 30
JOB_LOG = """(
  SELECT
    CONCAT(maker, CAST(n AS STRING)) AS job_id, CAST(NULL AS STRING) AS parent_job_id,
    CURRENT_TIMESTAMP() AS creation_time, 'SELECT' AS statement_type, 1024 AS total_bytes_billed,
    [STRUCT('acme-data' AS project_id, '{dataset}' AS dataset_id, 'ads' AS table_id)]
      AS referenced_tables
  FROM UNNEST(['job', 'tabflow_']) AS maker, UNNEST(GENERATE_ARRAY(1, 12)) AS n
)"""


@pytest.fixture
def billed(google_cloud, tmp_path):
    """A lake table with the days from 17 to 20 March, of which the last is running."""
    box = Sandbox(tmp_path / "project", google_cloud)
    with proxy_to(box.environment["bigquery"]["endpoint"]) as proxy:
        proxy.rules = BigQueryRules(proxy.upstream)
        proxy.rules.bytes_per_value = GB
        configure(box, endpoint=proxy.url)
        partition = {"column": "day", "start": "2026-03-17"}
        load = {"from": "landing/ads/{date}/*.csv"}
        box.table("lake.ads", "day DATE, n INT64", load=load, partition=partition)
        for day in range(17, 21):
            deliver(box, day, 1)
        yield box, proxy


def configure(box, **settings):
    box.configure(bigquery=box.environment["bigquery"] | settings)


def deliver(box, day, value):
    box.deliver(f"ads/2026-03-{day}/a.csv", f"n\n{value}\n")


def add_mart(box, name, where="day BETWEEN @start_date AND @end_date"):
    sql = f"SELECT day, n FROM lake.ads WHERE {where}"
    box.table(name, "day DATE, n INT64", sql=sql, partition={"column": "day"})


def incidents(box):
    with box.session() as session:
        plan = observe_and_plan(session, select(session, Request()), Request())
        return [kind for kind, _ in grouped(Issues(plan, whole=True).all)]


def test_rebuilds_keep_to_the_budget_newest_first_across_tables(billed):
    box, proxy = billed
    add_mart(box, "mart.ads")
    box.run()
    before = proxy.rules.billed.total()
    deliver(box, 19, 2)
    box.run()
    a_day = proxy.rules.billed.total() - before
    box.wait(hours=13)
    box.run()

    configure(box, daily_rebuild_budget=int(1.4 * a_day))
    for day in (17, 18, 19):
        deliver(box, day, 3)
    deliver(box, 21, 1)
    before, report = proxy.rules.billed.total(), box.run()
    built = days_in(report, "built")
    assert {19, 21} <= set(built["mart.ads"])
    assert 17 not in built["lake.ads"]
    assert proxy.rules.billed.total() - before <= 2.4 * a_day
    assert "stays stale" in report["warnings"][0]["message"]
    explained = json.dumps(box.why("mart.ads", 17))
    assert "daily_rebuild_budget" in explained
    assert '"current"' not in explained
    assert incidents(box) == [IssueKind.OVER_BUDGET]

    jobs = len(proxy.requests)
    assert days_in(box.run(mode=Mode.AUTOMATIC), "built") == {}
    assert not any(request.job for request in proxy.requests[jobs:])
    assert days_in(box.run(first=18, last=18), "built")["mart.ads"] == [18]
    box.wait(days=1)
    assert 17 in days_in(box.run(), "built")["mart.ads"]
    assert incidents(box) == []


def test_over_the_budget_a_running_day_is_rebuilt_hourly_and_once_when_complete(billed):
    box, _ = billed
    configure(box, daily_rebuild_budget="1MB")
    assert days_in(box.run(), "built") == {"lake.ads": [17, 18, 19, 20]}
    deliver(box, 20, 2)
    assert days_in(box.run(), "built") == {}
    assert incidents(box) == []
    box.wait(hours=11, minutes=50)
    assert days_in(box.run(), "built") == {"lake.ads": [20]}
    deliver(box, 20, 3)
    assert days_in(box.run(), "built") == {}
    box.wait(minutes=15)
    assert days_in(box.run(), "built") == {"lake.ads": [20]}
    assert ("2026-03-20", 3) in box.rows("lake.ads")


def test_cost_adds_up_to_the_bill_and_advises_from_lineage_and_the_job_log(billed):
    box, proxy = billed
    add_mart(box, "mart.ads", where="day = @partition_date AND n <= (SELECT MAX(n) FROM lake.ads)")
    box.run()
    bill = dict(proxy.rules.billed)

    def with_a_log_of_jobs(request):
        """The emulator's own log has no tables."""
        query = request.job["configuration"]["query"]
        log = JOB_LOG.format(dataset=box.environment["bigquery"]["datasets"]["lake"])
        query["query"] = re.sub(r"\S+INFORMATION_SCHEMA.JOBS", log, query["query"])
        request.body = json.dumps(request.job).encode()

    proxy.rules.bytes_per_value = 0
    proxy.intercept_once("readers", with_a_log_of_jobs)
    with box.session() as session:
        report = cost_report(session, timedelta(days=30)).to_json()
    steps = report["tables"]["mart.ads"]["steps"]
    assert {step: each["bytes"] for step, each in steps.items()} == {
        step: size for (table, step), size in bill.items() if table == "mart-ads"
    }
    assert report["cost"] == pytest.approx(sum(bill.values()) / 2**40 * 6.25, abs=1e-4)
    advice = {(each["table"], each["kind"]): each["message"] for each in report["advice"]}
    assert advice.keys() == {
        ("mart.ads", "unread"),
        ("mart.ads", "scans_all"),
        ("lake.ads", "scanned_raw"),
    }
    assert advice["lake.ads", "scanned_raw"].startswith("12 outside queries")
    assert f"${report['cost']:.2f}" in box.cli("cost", "--since", "400d").stdout
