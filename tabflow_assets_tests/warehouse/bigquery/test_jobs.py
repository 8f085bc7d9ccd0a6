from datetime import date

import pytest

from tabflow_assets.core.errors import TransientError
from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.storage import google_service
from tabflow_assets_tests.servers.google_proxy import HANG_UP, failed_job, job_in_state, refusal
from tabflow_assets_tests.servers.tools import free_port

IDS = "SELECT day, id FROM lake.orders\nWHERE day BETWEEN @start_date AND @end_date"


def submitted_ids(site, step):
    return [r.job["jobReference"]["jobId"] for r in site.proxy.requests if r.step == step]


@pytest.fixture
def delivered(site):
    site.define_orders()
    site.deliver_day(1, "id\n1\n")
    return site


def test_a_job_whose_reply_is_lost_is_found_by_its_id_and_runs_once(delivered):
    site = delivered

    def lose_each_first_reply(request):
        if request.step and len(submitted_ids(site, request.step)) == 1:
            request.forward()
            return HANG_UP
        is_a_look = request.method == "GET" and "/jobs/tabflow_load" in request.path
        return unseen.pop() if unseen and is_a_look else None

    unseen = [refusal(404, "notFound")]

    site.proxy.intercept = lose_each_first_reply

    site.built()

    for step in ("load", "publish"):
        first, second = submitted_ids(site, step)
        assert first == second
    assert site.ids() == [1]


def test_a_rate_limit_is_retried_and_a_failed_job_gets_a_new_id(delivered):
    site = delivered
    faults = [lambda r: refusal(403, "rateLimitExceeded"), lambda r: refusal(503, "backendError")]
    faults.append(lambda request: failed_job(request, "jobRateLimitExceeded"))
    site.proxy.intercept = lambda r: faults.pop(0)(r) if faults and r.step == "load" else None

    site.built()

    *refused, last = submitted_ids(site, "load")
    assert refused == [refused[0]] * 3
    assert last != refused[0]
    assert site.ids() == [1]


def test_a_final_refusal_is_not_retried_and_leaves_the_table_as_it_was(orders):
    refusals = {
        "Run again later": refusal(403, "quotaExceeded"),
        "roles/bigquery.jobUser": refusal(403, "accessDenied", "lacks bigquery.jobs.create"),
        "roles/bigquery.dataOwner": refusal(403, "accessDenied", "bigquery.tables.setCategory"),
        "lake.orders cannot be loaded": refusal(400, "invalid", "Error while reading data"),
    }
    orders.deliver_day(1, "id\n2\n")

    for advice, answer in refusals.items():
        orders.proxy.intercept_once("load", lambda request, answer=answer: answer)
        assert advice in orders.failure("lake.orders")

    assert len(orders.proxy.jobs()) == len(refusals)
    assert orders.ids() == [1]


@pytest.fixture
def two_days_to_derive(delivered):
    delivered.deliver_day(2, "id\n2\n")
    delivered.table("mart.ids", "day DATE, id INT64", IDS, partition={"column": "day"})
    return delivered


def test_a_range_over_the_byte_limit_is_not_split_to_slip_under_it(two_days_to_derive):
    site = two_days_to_derive
    message = "Query error: Query exceeded limit for bytes billed: 1000"
    site.proxy.intercept_once("build", lambda r: failed_job(r, "invalidQuery", message))

    failed = site.outcome("mart.ids").failed

    assert ["maximum_bytes_billed" in message for message in failed.values()] == [True, True]
    assert len(site.proxy.jobs("build")) == 1


def test_sql_that_bigquery_cannot_run_is_sent_once_and_names_its_line(two_days_to_derive):
    site = two_days_to_derive
    site.write("mart/ids.sql", f"-- Ids by day.\n\n{IDS}")
    answer = refusal(400, "invalidQuery", "No matching signature at [2:7]")
    site.proxy.intercept = lambda request: answer if b"@start_date" in request.body else None

    failed = site.outcome("mart.ids").failed

    assert {message.splitlines()[0] for message in failed.values()} == {
        "mart/ids.sql, line 4: No matching signature."
    }
    assert len(site.proxy.jobs("build")) == 1


def test_a_job_past_its_deadline_is_cancelled(site):
    site.define_orders()
    site.set_bigquery(job_timeout="1s")
    running = []

    def never_finish(request):
        if request.job:
            running.append(job_in_state(request, "RUNNING"))
        if "/cancel" in request.path:
            return 200, {"job": running[0][1]}
        return running[0] if "/jobs" in request.path else None

    site.proxy.intercept = never_finish

    with pytest.raises(TransientError, match=r"cancelled after 1s.*job_timeout"):
        site.dicts("SELECT 1")
    assert "/cancel" in site.proxy.requests[-1].path


def test_bytes_come_from_a_dry_run_and_from_the_finished_jobs(two_days_to_derive):
    site = two_days_to_derive

    def bill(request):
        if request.job and (request.step == "build" or request.job["configuration"].get("dryRun")):
            job = request.forward().json()
            while job["status"]["state"] != "DONE":
                job = site.client.get_job(job["jobReference"]["jobId"])._properties
            job["statistics"]["query"] |= {"totalBytesProcessed": "70", "totalBytesBilled": "100"}
            return 200, job
        return None

    site.proxy.intercept = bill
    with site.session() as session:
        days = KeyRange(PartitionKey.of(date(2026, 1, 1)), PartitionKey.of(date(2026, 1, 2)))
        assert session.warehouse.estimate_bytes(session.project.tables["mart.ids"], days) == 70

    facts = site.outcome("mart.ids").metadata

    assert facts["bytes_billed"] == 100
    assert "tabflow_build_" in facts["bigquery_job"]


def test_an_unreachable_endpoint_says_what_to_set(site, monkeypatch):
    monkeypatch.setattr(google_service, "BEFORE_CONTACT", (1, 0.5))
    site.define_orders()
    site.set_bigquery(endpoint=f"http://127.0.0.1:{free_port()}")

    with pytest.raises(TransientError, match=r"cannot be reached.*bigquery\.endpoint"):
        site.run()
