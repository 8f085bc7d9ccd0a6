"""What is billed, by the rules that the proxy adds."""

from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.runner import dry_run, open_runner
from tabflow_assets.warehouse.bigquery.jobs import Jobs
from tabflow_assets_tests.ingest.files import parquet
from tabflow_assets_tests.sandbox import days_in
from tabflow_assets_tests.servers.google_proxy import refusal
from tabflow_assets_tests.warehouse.bigquery.site import DAYS

GB = 1024**3
IDS = "SELECT day, id FROM lake.orders WHERE day BETWEEN @start_date AND @end_date"


def gigabytes(rules):
    found = {key: round(size / GB) for key, size in rules.billed.items()}
    rules.billed.clear()
    return {key: size for key, size in found.items() if size}


def test_rows_are_read_once_by_each_step_and_a_dry_run_says_so(site):
    rules = site.follow_bigquerys_rules(bytes_per_value=GB)
    by_day = {"custom": {"none": "SELECT id FROM mart.ids WHERE id < 0"}, "unique": ["id"]}
    site.define_orders(bigquery={"direct_load": "always"})
    site.table("mart.ids", "day DATE, id INT64", IDS, partition={"column": "day"}, checks=by_day)
    for day in (1, 2, 3):
        site.deliver_day(day, parquet(id=[day]), "a.parquet")

    site.built()

    assert gigabytes(rules) == {
        ("lake-orders", "check"): 3,
        ("lake-orders", "publish"): 3,
        **{("mart-ids", step): 6 for step in ("build", "check", "read", "publish")},
    }
    steps = [job["labels"]["tabflow_step"] for job in site.proxy.jobs()]
    assert steps[5:] == ["build", "check", "read", "read", "read", "publish"]
    request = Request(("mart.ids",), force=True)
    with site.session() as session, open_runner(session, request) as runner:
        assert round(dry_run(runner).bytes["mart.ids"] / GB) == 24


def test_automation_does_not_pay_again_for_a_refusal_until_something_changes(orders):
    orders.table("mart.ids", "day DATE, id INT64", IDS, partition={"column": "day"})
    denied = refusal(403, "accessDenied", "bigquery.tables.updateData")
    orders.proxy.intercept_once("publish", lambda request: denied)
    assert "dataEditor" in orders.failure("mart.ids")
    orders.proxy.requests.clear()
    orders.wait(hours=5)

    orders.run(mode=Mode.AUTOMATIC)
    assert orders.proxy.jobs() == []

    orders.set_bigquery(maximum_bytes_billed="1TB")
    assert days_in(orders.run(mode=Mode.AUTOMATIC), "built") == {"mart.ids": [1]}


def test_another_project_pays_and_a_backfill_gives_way(site):
    site.set_bigquery(billing_project="acme-billing")
    sql = "SELECT day FROM UNNEST(GENERATE_DATE_ARRAY(@start_date, @end_date)) AS day"
    site.table("mart.days", "day DATE", sql, partition=DAYS | {"end": "2026-02-01"})

    site.built()

    jobs = [request for request in site.proxy.requests if request.step]
    assert {request.job["jobReference"]["projectId"] for request in jobs} == {"acme-billing"}
    priorities = {r.step: r.job["configuration"]["query"].get("priority") for r in jobs}
    assert priorities == {"build": "BATCH", "check": "BATCH", "publish": None}
    assert site.stored("mart.days").num_rows == 32


def test_under_its_lock_a_step_reads_its_own_table_and_records_once(site):
    site.define_orders()
    site.deliver_day(1, "id\n1\n")
    site.built()
    site.deliver_day(2, "id\n2\n")

    with site.session() as session, open_runner(session, Request()) as runner:
        site.proxy.requests.clear()
        result = runner.run_step("lake.orders", "test")
        reads = [r.path for r in site.proxy.requests if r.method == "GET"]

        assert len(result.records) == 2
        assert [sum(own in path for path in reads) for own in ("/orders?", "/records-")] == [1, 1]

    def commit_first(request):
        """As the job of a killed run may, whoever has the lock."""
        with site.session() as other:
            other.warehouse.ledger("lake.orders").commit(Jobs(other.warehouse.connection), [])

    site.deliver_day(3, "id\n3\n")
    site.proxy.intercept_once("check", commit_first)
    site.built()
    assert site.ids() == [1, 2, 3]
