"""Whatever happens, Dagster's API comes to say what `tabflow status --json` says."""

import random

import dagster as dg
import pytest

from tabflow_assets.core.errors import UsageError
from tabflow_assets.engine.session import UP_LOCK
from tabflow_assets.monitoring.alerts import project_invalid
from tabflow_assets.orchestration import status_sensor
from tabflow_assets.tools.adopt import adopt, plan_adoption
from tabflow_assets_tests.projects.feeds import DAILY, day, define_feed, deliver
from tabflow_assets_tests.sandbox import Sandbox, schema_json

pytest_plugins = ["tabflow_assets_tests.orchestration.deployment"]

LAKE, MART, TOTAL, DASHBOARD = "lake.orders", "mart.orders_daily", "mart.total", "tableau.orders"
DAYS = [day(number).label for number in range(1, 5)]
HAS_ROWS = ("current", "provisional", "outdated", "frozen")


@pytest.fixture
def shop(sandbox):
    define_feed(sandbox, last=day(4))
    sandbox.table(TOTAL, "total INT64", f"SELECT SUM(total) AS total FROM {MART}")
    for number in (1, 2):
        deliver(sandbox, day(number))
    return sandbox


def define_lake(box, *names):
    """Tables of one delivered day, which nothing reads."""
    for name in names:
        define_feed(box, name, last=day(1))
        deliver(box, day(1), name=name)
    for file in (*box.folder.glob("mart/*"), *box.folder.glob("datasources/*")):
        file.unlink()


def require_in_line(dagster):
    dagster.settle()
    box, pages = dagster.sandbox, dagster.pages()
    status = box.status()
    with box.session() as session:
        stored = {
            name: {k.label for k in session.catalog.records(name)} for name in status["tables"]
        }
    troubled = {entry["name"] for entry in status["attention"]}
    for name, days in status["tables"].items():
        page, failed = pages[name], dict.fromkeys(days["failed"], "FAILED")
        assert page["colours"] == dict.fromkeys(stored[name], "MATERIALIZED") | failed, name
        assert failed or not page["has_banner"], name
        assert {d for state in HAS_ROWS for d in days[state]} <= stored[name]
        if name == TOTAL:
            assert not (days["current"] and page["is_unsynced"])
        else:
            settled = days["current"] + days["outdated"]
            assert dagster.unsynced(name, sorted(settled)) == days["outdated"], name
            for state in ("failed", "waiting", "outdated"):
                assert all(page["said"][d]["state"] == state for d in days[state]), name
        answer = page["checks"]["up_to_date"]["status"]
        if failed or days["outdated"] or name in troubled:
            assert answer == "FAILED", name
        elif not days["waiting"]:
            assert answer == "SUCCEEDED", name
        assert (page["checks"]["schema"]["status"] == "FAILED") == bool(failed), name
    page, datasource = pages[DASHBOARD], status["datasources"][DASHBOARD]
    is_well = datasource["state"] == "current" and not troubled
    assert page["said"]["all"]["up to date"] == ("yes" if is_well else "no"), (status, page["said"])
    assert page["checks"]["up_to_date"]["status"] == ("SUCCEEDED" if is_well else "FAILED")
    assert page["colours"] == ({"all": "MATERIALIZED"} if datasource["refreshed_at"] else {})
    return pages


class History:
    """Each method is something that can happen to the shop."""

    def __init__(self, dagster, seed):
        self.dagster, self.box, self.random = dagster, dagster.sandbox, random.Random(seed)
        self.good, self.bad = {1: 1, 2: 1}, set()

    def deliver(self):
        number = self.random.randint(1, 4)
        self.good[number] = self.good.get(number, 0) + 1
        self.bad.discard(number)
        deliver(self.box, day(number), self.good[number])

    def spoil(self):
        self.bad.add(number := self.random.randint(1, 4))
        deliver(self.box, day(number), "many")

    def put_back(self):
        for number in self.bad:
            if number in self.good:
                deliver(self.box, day(number), self.good[number])
            else:
                self.box.remove(f"orders/dt={day(number)}/a.csv")
        self.bad.clear()

    def repair(self):
        schedule = self.dagster.repository.get_schedule_def("tabflow_repair")
        with dg.build_schedule_context(
            self.dagster.instance, repository_def=self.dagster.repository
        ) as context:
            self.dagster.launch_all(schedule.evaluate_tick(context).run_requests)

    def edit(self):
        sql = DAILY.format(source="orders").replace(
            "SUM(amount)", f"SUM(amount) + {self.random.randint(1, 10**6)}"
        )
        self.box.write("mart/orders_daily.sql", sql)
        self.dagster.reload()

    def cancel(self):
        self.random.choice([self.deliver, self.spoil])()
        self.dagster.instance.run_launcher.steps_until_cancel = self.random.randint(0, 2)
        self.dagster.start_work()

    def backfill(self):
        self.dagster.backfill([LAKE, MART], DAYS)

    def run_elsewhere(self):
        """As a command on another machine, of which this instance hears nothing."""
        self.deliver()
        self.box.run()

    def wipe(self):
        name = self.random.choice([LAKE, MART, TOTAL, DASHBOARD])
        self.dagster.instance.wipe_assets([dg.AssetKey(name.split("."))])

    def lose_storage(self):
        self.dagster.lose_storage()


def test_after_any_history_dagster_shows_what_status_says(shop, deploy):
    history = History(deploy(shop), seed=0)
    events = [name for name in vars(History) if not name.startswith("_")]
    events += ["spoil", "put_back", "cancel"]
    history.random.shuffle(events)
    require_in_line(history.dagster)
    for event in events:
        print(event)
        getattr(history, event)()
        require_in_line(history.dagster)


def test_lost_storage_comes_back_with_true_times_failures_and_failed_checks(shop, deploy):
    dagster = deploy(shop)
    deliver(shop, day(3), "many")
    dagster.settle()
    deliver(shop, day(1), 5)
    before = require_in_line(dagster)
    assert before[DASHBOARD]["last"]["refreshed because"] == "a table that it reads has published"

    dagster.lose_storage()

    assert dagster.settle() == []
    after = require_in_line(dagster)
    assert after[LAKE]["colours"][day(3).label] == "FAILED"
    assert '"many"' in after[LAKE]["checks"]["schema"][day(3).label]
    for name in (LAKE, MART, DASHBOARD):
        assert int(after[name]["last"]["timestamp"]) <= int(before[name]["last"]["timestamp"])


def test_a_corrected_days_page_no_longer_leads_with_the_run_that_failed(shop, deploy):
    dagster = deploy(shop)
    query = """query($day: String!) { assetNodeOrError(assetKey: {path: ["lake", "orders"]}) {
        ... on AssetNode { latestRunForPartition(partition: $day) { status } } } }"""
    for amount, run in (("many", {"status": "FAILURE"}), (3, None)):
        deliver(shop, day(3), amount)
        dagster.settle()
        assert dagster.ask(query, day=day(3).label) == {"latestRunForPartition": run}


def test_a_day_that_is_no_longer_stored_no_longer_shows_as_built(shop, deploy):
    dagster = deploy(shop)
    dagster.settle()
    shop.remove(f"orders/dt={day(2)}/a.csv")
    with shop.session() as session:
        session.warehouse.drop(LAKE)

    assert require_in_line(dagster)[LAKE]["colours"] == {day(1).label: "MATERIALIZED"}


def test_months_restatements_and_days_outdated_through_an_input_show_as_they_stand(shop, deploy):
    copy, months = "mart.copy", "mart.months"
    in_range = f"FROM {MART} WHERE day BETWEEN @start_date AND @end_date"
    columns, days = "day DATE, total INT64", {"column": "day"}
    shop.table(copy, columns, f"SELECT day, total {in_range}", partition=days, freeze_after="9000d")
    sql = f"SELECT DATE_TRUNC(day, MONTH) AS day, SUM(total) AS total {in_range} GROUP BY 1"
    shop.table(months, columns, sql, partition=days | {"every": "month", "end": DAYS[0]})
    for number in (3, 4):
        deliver(shop, day(number))
    dagster = deploy(shop)
    assert require_in_line(dagster)[months]["colours"] == {DAYS[0]: "MATERIALIZED"}

    shop.write("mart/orders_daily.sql", DAILY.format(source="orders").replace(") AS", ") + 0 AS"))
    dagster.reload()
    require_in_line(dagster)
    assert (dagster.unsynced(copy, DAYS), dagster.unsynced(months, DAYS[:1])) == (DAYS, DAYS[:1])

    shop.run(MART, first=DAYS[1], last=DAYS[1])
    shop.restate(copy, DAYS[1], "the auditors asked")
    shop.run(MART, first=DAYS[0], last=DAYS[0])
    require_in_line(dagster)
    assert dagster.unsynced(copy, DAYS) == DAYS[2:]

    deliver(shop, day(2), "many")
    assert require_in_line(dagster)[months]["said"][DAYS[0]]["state"] == "waiting"


def test_the_days_of_an_adopted_table_show_as_built(google_cloud, tmp_path, deploy):
    box = Sandbox(tmp_path / "project", google_cloud)
    define_lake(box, "orders")
    box.run(LAKE)
    box.remove(f"orders/dt={day(1)}/a.csv")
    with box.session() as session:
        session.warehouse.ledger(LAKE).delete()
    dagster = deploy(box)
    dagster.tick("tabflow_arrivals")
    dagster.tick("tabflow_status")
    assert dagster.page(LAKE)["colours"] == {}
    assert "tabflow adopt" in dagster.page(LAKE)["checks"]["up_to_date"]["says"]

    with box.session() as session:
        list(adopt(session, plan_adoption(session, [LAKE])))
    dagster.settle()

    page = dagster.page(LAKE)
    assert page["colours"] == {DAYS[0]: "MATERIALIZED"}
    assert "tabflow adopt" not in page["checks"]["up_to_date"]["says"]


def test_a_datasources_page_says_why_it_is_not_up_to_date(shop, deploy):
    dagster = deploy(shop)

    def answer():
        dagster.settle()
        page = dagster.page(DASHBOARD)
        return page["said"]["all"]["up to date"], page["checks"]["up_to_date"]["says"]

    assert answer()[0] == "yes"
    assert f"{LAKE} {day(3)} to {day(4)} waits" in answer()[1]

    deliver(shop, day(2), "many")
    is_up_to_date, why = answer()
    assert (is_up_to_date, f"{LAKE} {day(2)} failed" in why, '"many"' in why) == ("no", True, True)

    shop.write("datasources/orders.yaml", {"name": "orders", "reads": [MART], "min_interval": "2h"})
    dagster.reload()
    deliver(shop, day(2), 9)
    assert "`min_interval` holds it" in answer()[1]

    shop.write("lake/orders.schema.json", schema_json("day DATE!, amount INT64, shop STRING!"))
    dagster.reload()
    assert f"{LAKE} is blocked" in answer()[1]

    with shop.session() as session, session.state.lock(UP_LOCK):
        project_invalid(session, UsageError("mart/total.sql, line 1: no such column"))
        assert "mart/total.sql, line 1" in answer()[1]


def test_a_large_project_is_vetted_over_several_ticks(sandbox, deploy, monkeypatch):
    monkeypatch.setattr(status_sensor, "_ASSETS_VETTED_IN_A_TICK", 1)
    define_lake(sandbox, "orders", "returns")
    sandbox.run()
    sandbox.write("lake/returns.schema.json", schema_json("day DATE!, amount INT64, shop STRING!"))
    dagster = deploy(sandbox)
    dagster.tick("tabflow_arrivals")

    for is_vetted in (False, True):
        assert dagster.tick("tabflow_status").skip_message.endswith("so far.") != is_vetted
        says = dagster.page("lake.returns")["checks"]["up_to_date"]["says"]
        assert ("is blocked" in says) == is_vetted


def test_with_the_arrival_sensor_off_the_page_still_follows_the_files(shop, deploy):
    dagster = deploy(shop)
    dagster.settle()
    dagster.stop_arrivals()
    deliver(shop, day(1), 5)

    dagster.tick("tabflow_status")

    said = dagster.page(DASHBOARD)["said"]["all"]
    assert said["up to date"] == "no"
    assert "The arrival sensor is stopped" in said["why"]
    assert f"{LAKE} {day(1)} is yet to be built" in said["why"]


def test_an_old_plan_does_not_undo_what_a_run_has_done_since(shop, deploy):
    dagster = deploy(shop)
    deliver(shop, day(3), "many")
    dagster.settle()
    for number in (3, 4):
        deliver(shop, day(number))
    dagster.backfill([LAKE], DAYS)
    built = dagster.page(LAKE)

    dagster.tick("tabflow_status")
    dagster.tick("tabflow_status")

    assert dagster.page(LAKE) == built
    assert built["colours"] == dict.fromkeys(DAYS, "MATERIALIZED")
