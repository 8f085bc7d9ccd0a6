"""Tables that do not depend on each other build at once."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

from tabflow_assets.core.request import Request
from tabflow_assets.engine.runner import bring_up_to_date, open_runner
from tabflow_assets.engine.slots import BuildSlots
from tabflow_assets.orchestration.execute import execute
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets_tests.projects.feeds import DAILY, day, define_feed, deliver
from tabflow_assets_tests.sandbox import days_in
from tabflow_assets_tests.servers.google_proxy import job_in_state, proxy_to
from tabflow_assets_tests.servers.tools import wait_until
from tabflow_assets_tests.warehouse.bigquery.site import Site

# Says that it has begun, and goes on once as many have as the file `company` asks for.
SOCIABLE = """
import os, pathlib, time

def build(inputs, day):
    own = pathlib.Path(__file__)
    folder = own.parents[1]
    (folder / f"{own.stem}.begun").touch()
    try:
        while len(list(folder.glob("*.begun"))) < int((folder / "company").read_text()):
            time.sleep(0.02)
        os.system("echo noise")
    finally:
        (folder / f"{own.stem}.ended").touch()
    return inputs["lake.orders"][["amount"]]
"""


def define_sociable(sandbox, tables, company):
    define_feed(sandbox, last=day(1))
    deliver(sandbox, day(1))
    sandbox.write("company", str(company))
    for number in range(tables):
        sandbox.table(f"mart.t{number}", "amount INT64", python=SOCIABLE, inputs=["lake.orders"])


def run_in_dagster(sandbox):
    with sandbox.session() as session, open_runner(session, Request()) as run:
        return bring_up_to_date(run, execute).to_json()


def most_steps_at_once(sandbox):
    changes = {dg.DagsterEventType.STEP_START: 1, dg.DagsterEventType.STEP_SUCCESS: -1}
    with open_instance(sandbox.load()) as instance:
        events = instance.all_logs(instance.get_runs()[0].run_id, of_type=set(changes))
    steps = [changes[event.dagster_event_type] for event in events]
    return max(sum(steps[:end]) for end in range(len(steps)))


def test_max_builds_tables_build_at_once_and_print_nothing_into_the_json(sandbox):
    sandbox.configure(automation={"max_builds": 3})
    define_sociable(sandbox, tables=7, company=3)

    report = json.loads(sandbox.cli("run", "--json").stdout)

    assert len(days_in(report, "built")) == 9
    assert report["datasources"]["tableau.orders"]["status"] == "refreshed"
    assert most_steps_at_once(sandbox) == 3


def test_with_one_build_at_most_the_steps_take_turns(sandbox):
    sandbox.configure(automation={"max_builds": 1})
    define_sociable(sandbox, tables=2, company=1)

    assert run_in_dagster(sandbox)["errors"] == []
    assert most_steps_at_once(sandbox) == 1


@pytest.mark.thorough
def test_a_table_waits_for_all_its_inputs_and_a_failed_day_holds_only_its_readers(anywhere):
    define_feed(anywhere, last=day(2))
    for number, amount in ((1, 5), (2, 0)):
        deliver(anywhere, day(number), amount)
    columns, by_day = "day DATE!, total INT64", {"partition": {"column": "day"}}
    daily = DAILY.format(source="orders")
    anywhere.table("mart.twice", columns, daily.replace("SUM(", "2 * SUM("), **by_day)
    positive = {"accepted_values": {"total": [5]}}
    anywhere.table("mart.checked", columns, daily, checks=positive, **by_day)
    both = """SELECT day, a.total + b.total AS total FROM mart.twice a JOIN mart.checked b
        USING (day) WHERE day BETWEEN @start_date AND @end_date"""
    anywhere.table("mart.both", columns, both, **by_day)

    report = run_in_dagster(anywhere)

    assert most_steps_at_once(anywhere) == 3
    assert days_in(report, "failed") == {"mart.checked": [2]}
    assert days_in(report, "waiting") == {"mart.both": [2]}
    assert days_in(report, "built")["mart.twice"] == [1, 2]
    assert anywhere.rows("mart.both") == [("2026-01-01", 15)]


def test_ctrl_c_reaches_every_table_in_mid_build_and_the_next_run_builds_them(sandbox):
    define_sociable(sandbox, tables=2, company=3)
    with sandbox.start("run") as command:
        try:
            wait_until(lambda: len(list(sandbox.folder.glob("*.begun"))) == 2, "both builds")
            command.send_signal(signal.SIGINT)
            _, errors = command.communicate(timeout=60)
        finally:
            command.kill()

    assert command.returncode == 130
    assert "Traceback" not in errors
    assert len(list(sandbox.folder.glob("*.ended"))) == 2
    sandbox.write("company", "1")
    assert {"mart.t0", "mart.t1"} <= days_in(sandbox.run(), "built").keys()


@pytest.mark.parametrize("tables", [1, 2])
def test_ctrl_c_cancels_the_bigquery_job_of_each_table_in_mid_build(tmp_path, google_cloud, tables):
    endless, cancelled = {}, set()

    def never_finish(request):
        if request.step == "build":
            endless[request.job["jobReference"]["jobId"]] = job_in_state(request, "RUNNING")
        for job_id, (status, job) in list(endless.items()):
            if f"{job_id}/cancel" in request.path:
                cancelled.add(job_id)
                return status, {"job": job}
            if job_id in request.path or job_id.encode() in request.body:
                return status, job
        return None

    with proxy_to(google_cloud.bigquery_url) as proxy:
        site, proxy.intercept = Site(tmp_path / "project", google_cloud, proxy), never_finish
        for number in range(tables):
            site.table(f"mart.t{number}", "id INT64", "SELECT 1 AS id")
        with site.start("run") as command:
            try:
                wait_until(lambda: len(endless) == tables, "the jobs")
                command.send_signal(signal.SIGINT)
                _, errors = command.communicate(timeout=60)
            finally:
                command.kill()

    assert (command.returncode, cancelled) == (130, endless.keys()), errors


def test_runs_of_a_lane_share_its_slots_and_one_that_has_none_goes_first(sandbox):
    with sandbox.session() as session, ThreadPoolExecutor() as pool:
        wide, late = (BuildSlots(session.state, "build", 2) for _ in range(2))
        first, second = wide.first(), wide.another()
        assert wide.another() is None
        BuildSlots(session.state, "backfill", 2).first().close()

        waiting = pool.submit(late.first)
        wait_until(lambda: session.state.is_locked("build:build:next"), "the wait")
        second.close()

        assert wide.another() is None
        with waiting.result(60):
            first.close()
            wide.another().close()
