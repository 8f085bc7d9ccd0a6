"""Each of these ends an `up` of its own, in one way or another."""

import os
import signal
import subprocess

import pytest

from tabflow_assets_tests.orchestration.host.up import running_up, tableau_site
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver, total
from tabflow_assets_tests.sandbox import Sandbox
from tabflow_assets_tests.servers.postgres import PASSWORD, run_postgres
from tabflow_assets_tests.servers.slack import slack_server
from tabflow_assets_tests.servers.tools import wait_until

GATED = """
import os, pathlib, time

def build(inputs, day):
    folder = pathlib.Path(__file__).parents[1]
    (folder / "builder").write_text(str(os.getpid()))
    while not (folder / "go").exists():
        time.sleep(0.05)
    return inputs["lake.orders"][["amount"]]
"""


@pytest.fixture
def shop(sandbox):
    """Its last table is in mid-build until the file `go` exists."""
    define_feed(sandbox, last=day(4))
    sandbox.table("mart.slow", "amount INT64", python=GATED, inputs={"lake.orders": {}})
    for number in (1, 2, 3):
        deliver(sandbox, day(number))
    return sandbox


def builder(shop):
    """The id of the next process to be in mid-build."""
    note = shop.folder / "builder"
    pid = int(wait_until(lambda: note.exists() and note.read_text(), "the build"))
    note.unlink()
    return pid


def kill_daemon(up):
    listing = ["ps", "-ww", "-o", "pid=,args=", "--ppid", str(up.process.pid)]
    children = subprocess.check_output(listing, text=True).splitlines()
    (daemon,) = (int(line.split()[0]) for line in children if "dagster-daemon" in line)
    os.kill(daemon, signal.SIGKILL)


def test_up_converges_after_all_is_killed_in_mid_work_and_ends_whole_if_its_daemon_dies(shop):
    deliver(shop, day(4), "many")
    with tableau_site(shop, "orders") as site, slack_server() as slack:
        shop.configure(alerts=slack.settings)
        site.content[0].seconds = 3600
        with running_up(shop) as up:
            builder(shop)
            up.wait_for(lambda: site.jobs and slack.messages, "the refresh and the alert")
            up.wait_for_tick()
        shop.write("go", "")
        link = f"{up.url}/assets/lake/orders"

        with running_up(shop) as up:
            up.wait_for(lambda: shop.rows("mart.slow"), "the build")
            site.hurry()
            up.settle()
            statuses, alerts = [run["status"] for run in up.runs()], list(slack.messages)

            kill_daemon(up)
            assert up.process.wait(60) == 1
            assert "Dagster's daemon has stopped" in up.output.splitlines()[-1]
            wait_until(lambda: not up.processes(), "every process to end", seconds=30)

    assert statuses[0] == "FAILURE"
    assert set(statuses[1:]) == {"SUCCESS"}
    assert (total(shop), shop.rows("mart.slow")) == (3, [(1,)] * 3)
    assert len(site.jobs) == 1
    (alert,) = alerts
    assert str(day(4)) in alert
    assert link in alert
    assert slack.pings


def test_dead_runs_are_failed_and_done_again_and_ctrl_c_leaves_no_process(shop):
    command = shop.start("run")
    try:
        builder(shop)
        with running_up(shop) as up:
            up.wait_for_tick()
            assert [run["status"] for run in up.runs()] == ["STARTED"]

            command.kill()
            os.kill(builder(shop), signal.SIGKILL)
            builder(shop)
            building = [run["status"] for run in up.runs() if "mart.slow" in run["names"]]
            assert building == ["FAILURE", "FAILURE", "STARTED"]

            os.killpg(up.process.pid, signal.SIGINT)
            assert up.process.wait(60) == 0
            wait_until(lambda: not up.processes(), "every process to end", seconds=10)
            assert "Traceback" not in up.output
    finally:
        command.kill()
        command.communicate()


def test_a_worker_does_not_outlive_an_up_that_was_killed(shop):
    with running_up(shop) as up:
        assert builder(shop) in up.processes()
        up.process.kill()
        wait_until(lambda: not up.processes(), "the worker to end", seconds=30)


@pytest.mark.thorough
def test_a_late_file_in_a_bucket_is_refreshed_once_with_runs_kept_in_postgres(
    tmp_path, google_cloud, postgres
):
    shop, url = Sandbox(tmp_path / "project", google_cloud), postgres.new_database()
    shop.configure(state=url, automation={"list_every": "1s"})
    define_feed(shop, last=day(3))
    deliver(shop, day(1))

    with tableau_site(shop, "orders") as site:
        shop.cli("run")
        with running_up(shop) as up:
            up.settle()
            deliver(shop, day(1), 10, file="late")
            up.wait_for(lambda: len(site.jobs) == 2, "the refresh")
            up.settle()
            assert PASSWORD not in up.ask("{ instance { info } }")["info"]

            up.process.terminate()
            assert up.process.wait(60) == 0
            wait_until(lambda: not up.processes(), "every process to end", seconds=10)

    ((schema,),) = run_postgres(url, "SELECT schemaname FROM pg_tables WHERE tablename = 'runs'")
    assert run_postgres(url, f"SELECT status FROM {schema}.runs") == [("SUCCESS",)] * 2
    assert (total(shop), len(site.jobs)) == (11, 2)
    assert PASSWORD not in (shop.folder / ".tabflow/local/dagster/dagster.yaml").read_text()
