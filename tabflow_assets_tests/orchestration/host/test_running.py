"""One `tabflow up` serves all of these, and each leaves it settled."""

import json
import socket

import pytest
import requests
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tabflow_assets_tests.orchestration.host.browser import browser_page
from tabflow_assets_tests.orchestration.host.up import FINISHED, running_up, tableau_site
from tabflow_assets_tests.projects.feeds import day, define_feed, deliver, total
from tabflow_assets_tests.sandbox import Sandbox
from tabflow_assets_tests.servers.tools import free_port

CHAIN = ["lake.orders", "mart.orders_daily", "tableau.orders"]
BACKFILL = """mutation($backfill: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $backfill) {
    ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
BACKFILL_STATUS = """query($id: String!) { partitionBackfillOrError(backfillId: $id) {
    ... on PartitionBackfill { status } } }"""
PARTITIONS = """{ assetNodeOrError(assetKey: {path: ["lake", "orders"]}) { ... on AssetNode {
    assetPartitionStatuses { ... on TimePartitionStatuses { ranges { startKey endKey status } } }
    } } }"""
LOGS = """subscription($id: ID!) { pipelineRunLogs(runId: $id) {
    ... on PipelineRunLogsSubscriptionSuccess { messages { __typename } } } }"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("up") / "project")
    define_feed(sandbox, last=day(9))
    for number in range(1, 6):
        deliver(sandbox, day(number))
    return sandbox


@pytest.fixture(scope="module")
def site(shop):
    with tableau_site(shop, "orders") as site:
        yield site


@pytest.fixture(scope="module")
def up(shop, site):
    with running_up(shop) as up:
        up.wait_for(lambda: site.jobs, "the first refresh")
        up.settle()
        yield up
        assert "Traceback" not in up.output


def test_a_late_file_leads_to_exactly_one_run_and_one_refresh(shop, site, up):
    runs, jobs, before = len(up.runs()), len(site.jobs), total(shop)

    deliver(shop, day(2), 100, file="late")
    up.wait_for(lambda: len(site.jobs) > jobs, "the refresh")
    assert total(shop) == before + 100
    up.settle()

    assert [(run["status"], run["names"]) for run in up.runs()[runs:]] == [("SUCCESS", CHAIN)]
    assert len(site.jobs) == jobs + 1


@pytest.mark.thorough
def test_tables_are_built_and_logs_stream_while_a_refresh_takes_hours(shop, site, up):
    jobs, before = len(site.jobs), total(shop)
    site.content[0].seconds = 3600
    deliver(shop, day(3), 1000, file="first")
    up.wait_for(lambda: len(site.jobs) > jobs, "the slow refresh")
    slow = up.runs()[-1]

    deliver(shop, day(3), 2000, file="second")
    up.wait_for(lambda: total(shop) == before + 3000, "the build behind it")

    (still,) = (run for run in up.runs() if run["id"] == slow["id"])
    assert (still["status"], still["tags"]["tabflow/lane"]) == ("STARTED", "refresh")
    with connect(f"ws://127.0.0.1:{up.port}/graphql", subprotocols=["graphql-ws"]) as stream:
        stream.send(json.dumps({"type": "connection_init"}))
        payload = {"query": LOGS, "variables": {"id": slow["id"]}}
        stream.send(json.dumps({"type": "start", "id": "1", "payload": payload}))
        while "RunStartEvent" not in stream.recv(60):
            pass
        site.hurry()
        while "RunSuccessEvent" not in stream.recv(60):
            pass
    up.settle()
    assert len(site.jobs) == jobs + 2


@pytest.mark.thorough
def test_an_invalid_edit_leaves_the_last_good_project_running_until_it_is_mended(shop, up):
    before = total(shop)
    shop.table(
        "mart.grand_total", "total INT64", "SELECT SUM(totl) AS total FROM mart.orders_daily"
    )
    up.wait_for(lambda: "mart/grand_total.sql, line 1" in up.output, "the complaint")
    runs = len(up.runs())

    deliver(shop, day(1), 7, file="while-invalid")
    up.wait_for(lambda: [r for r in up.runs()[runs:] if r["status"] in FINISHED], "the run")
    assert up.runs()[runs]["status"] == "SUCCESS"

    shop.write("mart/grand_total.sql", "SELECT SUM(total) AS total FROM mart.orders_daily")
    up.wait_for(lambda: shop.rows("mart.grand_total") == [(before + 7,)], "the new table")
    up.settle()
    assert up.ask("mutation { reloadWorkspace { __typename } }") == {"__typename": "Workspace"}
    assert {"assetKey": {"path": ["mart", "grand_total"]}} in up.ask(
        "{ assetNodes { assetKey { path } } }"
    )


@pytest.mark.thorough
def test_a_backfill_is_one_range_run_in_which_a_bad_day_fails_alone(shop, up):
    deliver(shop, day(6), "many")
    runs = len(up.runs())
    up.wait_for(lambda: up.runs()[runs:], "the sensor's own attempt")
    up.settle()
    keys = [{"path": name.split(".")} for name in CHAIN[:2]]
    days = [str(day(number)) for number in range(4, 7)]

    launched = up.ask(BACKFILL, backfill={"assetSelection": keys, "partitionNames": days})
    up.wait_for(
        lambda: "COMPLETED" in up.ask(BACKFILL_STATUS, id=launched["backfillId"])["status"],
        "the backfill",
    )

    (run,) = (r for r in up.runs() if r["tags"].get("dagster/backfill") == launched["backfillId"])
    assert (run["status"], run["names"]) == ("FAILURE", CHAIN[:2])
    assert up.ask(PARTITIONS)["assetPartitionStatuses"]["ranges"] == [
        {"startKey": str(day(1)), "endKey": str(day(5)), "status": "MATERIALIZED"},
        {"startKey": str(day(6)), "endKey": str(day(6)), "status": "FAILED"},
    ]
    shop.remove(f"orders/dt={day(6)}/a.csv")
    up.settle()


def test_a_warning_about_data_is_printed_under_its_runs_line(shop, up):
    before = len(up.output)

    deliver(shop, day(5), file="copy\x1b[2J")
    deliver(shop, day(5), 50, file="news")
    up.wait_for(lambda: "  warning: " in up.output[before:], "the warning")
    up.settle()

    above, warning = up.output[before:].split("\n  warning: ")
    assert "success: lake.orders" in above.splitlines()[-1]
    assert warning.startswith(f"lake.orders {day(5)}: ")
    assert r"copy\x1b[2J.csv" in warning


def test_another_sites_page_can_neither_act_nor_read(up):
    foreign, api = {"Origin": "http://other.example"}, f"{up.url}/graphql"
    reload = {"query": "mutation { reloadWorkspace { __typename } }"}

    replies = [
        requests.get(api, params=reload, timeout=60),
        requests.post(api, params=reload, headers=foreign, timeout=60),
        requests.post(f"{up.url}/report_asset_materialization/a", headers=foreign, timeout=60),
        requests.post(api, json=reload, headers={"Host": "other.example"}, timeout=60),
    ]

    assert [reply.status_code for reply in replies] == [403] * 4
    with pytest.raises(InvalidStatus, match="403"):
        connect(api.replace("http", "ws"), origin=foreign["Origin"], proxy=None)


@pytest.mark.parametrize("host", ["0.0.0.0", ""])
def test_off_loopback_up_refuses_to_start_without_a_password(sandbox, host):
    # The port is taken, so that nothing can listen on it whatever `up` decides.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ["up", "--host", host, "--port", str(taken.getsockname()[1])]
        refusal = sandbox.cli(*arguments, exit_code=2).stderr
        assert "ui_password" in refusal
        assert "--behind-auth-proxy" in refusal

        assert "is in use" in sandbox.cli(*arguments, "--behind-auth-proxy", exit_code=2).stderr
        sandbox.configure(ui_password="${UI_PASSWORD}")
        sandbox.write(".env", "UI_PASSWORD=correct-horse")
        assert "is in use" in sandbox.cli(*arguments, exit_code=2).stderr


def test_a_second_up_is_told_of_the_first(shop, up):
    refusal = shop.cli("up", "--port", str(free_port()), exit_code=2)

    assert "already running" in refusal.stderr
    assert requests.get(f"{up.url}/server_info", timeout=60).ok


def test_a_port_that_is_taken_gets_a_plain_error(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refusal = sandbox.cli("up", "--port", str(port), exit_code=2)

    assert refusal.stderr == f"Port {port} is in use. Choose another with --port.\n"


def test_a_browser_shows_the_graph_from_lake_to_tableau_and_launches_a_backfill(shop, site, up):
    runs, jobs, before = len(up.runs()), len(site.jobs), total(shop)
    with browser_page() as page:
        groups = ",".join(f"global@global:{name.partition('.')[0]}" for name in CHAIN)
        page.goto(f"{up.url}/asset-groups?expanded={groups}")
        nodes = page.locator("foreignObject")
        lake, mart, tableau = (
            nodes.filter(has_text=kind).filter(has_text=name).first.bounding_box()["x"]
            for kind, name in [("File", "orders"), ("SQL", "orders_daily"), ("Tableau", "orders")]
        )
        assert lake < mart < tableau
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch").click()
        launched = up.wait_for(lambda: up.runs()[runs:], "the backfill's run")
    backfill = launched[0]["tags"]["dagster/backfill"]
    up.wait_for(lambda: "COMPLETED" in up.ask(BACKFILL_STATUS, id=backfill)["status"], "its end")
    up.settle()

    assert {run["status"] for run in up.runs()[runs:]} == {"SUCCESS"}
    # Days 7 to 9 wait, which keeps the backfill neither from Tableau nor from succeeding.
    assert up.ask(BACKFILL_STATUS, id=backfill)["status"] == "COMPLETED_SUCCESS"
    assert (total(shop), len(site.jobs)) == (before, jobs + 1)


def test_a_browser_sees_a_day_go_red_and_then_green_when_its_file_is_put_back(shop, up):
    file = shop.folder / f"landing/orders/dt={day(4)}/a.csv"
    good = file.read_text()

    def wait_until_the_day_is(status):
        def ranges():
            return up.ask(PARTITIONS)["assetPartitionStatuses"]["ranges"]

        label = day(4).label
        up.wait_for(
            lambda: (
                [r["status"] for r in ranges() if r["startKey"] <= label <= r["endKey"]] == [status]
            ),
            f"the day to be {status}",
        )
        page.goto(f"{up.url}/assets/lake/orders?view=partitions&partition={label}")

    with browser_page() as page:
        deliver(shop, day(4), "many")
        wait_until_the_day_is("FAILED")
        page.get_by_text("Failed (1)").wait_for()
        page.get_by_text('"many"').first.wait_for()

        shop.deliver(f"orders/dt={day(4)}/a.csv", good)
        wait_until_the_day_is("MATERIALIZED")
        page.get_by_text("Failed (0)").wait_for()
        page.get_by_text("nothing has changed since it was built").wait_for()
    up.settle()
