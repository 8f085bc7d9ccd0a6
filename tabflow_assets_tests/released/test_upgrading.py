"""What the release stored opens whole, and an upgrade rebuilds only the days that were wrong.

`scripts/store_released.py` tells each project's history.
"""

import json
from datetime import datetime, timedelta

import dagster as dg
import pytest

from tabflow_assets_tests.released.snapshots import (
    landed,
    restore,
    stored_labels,
    stored_records,
)
from tabflow_assets_tests.sandbox import days_in

KEPT = ("version", "definition", "built_at", "complete", "rows", "rejected_rows", "restatements")


@pytest.fixture(params=["local", "bigquery"])
def cloud(request):
    return request.getfixturevalue("google_cloud") if request.param == "bigquery" else None


def march(day):
    return f"2026-03-{day:02}"


def states(status):
    """Of each table, export and extraction, the states that have any days."""
    return {
        name: {state: days for state, days in own.items() if days}
        for kind in ("tables", "exports", "extractions")
        for name, own in status[kind].items()
    }


def work_done(report):
    """The days built, exported or extracted, and the datasources refreshed."""
    assert report["errors"] == []
    things = report["tables"] | report["exports"] | report["extractions"]
    refreshes = {name: one["status"] for name, one in report["datasources"].items()}
    return days_in({"tables": things}, "built") | {
        name: outcome for name, outcome in refreshes.items() if outcome != "skipped"
    }


def essentials(records):
    """An upgrade may add notes to a record, but these must stay as they were written."""
    return {
        (name, day): [*(record[key] for key in KEPT), [file[:2] for file in record["files"]]]
        for name, days in records.items()
        for day, record in days.items()
    }


def builds(chain):
    """From `why`, when and from which files each day was built, and its restatements."""
    return {
        (link["name"], one["day"]): [
            one["built"][k] for k in ("at", "rows", "files", "restatements")
        ]
        for link in chain
        for one in link["days"]
    }


def rows(box, name):
    return json.loads(json.dumps(box.rows(name)))


def test_a_released_project_opens_whole_and_needs_no_work(tmp_path, cloud):
    box, released = restore("shop", tmp_path, cloud)
    records, files = stored_records(box, cloud), landed(box)
    labels = cloud and stored_labels(cloud)
    assert records.keys() == released["status"]["tables"].keys()
    assert states(box.status()) == states(released["status"])

    report = box.run(outdated=True)
    assert work_done(report) == {}
    assert days_in(report, "frozen") == {"mart.books": [2]}

    status = box.status()
    assert states(status) == states(released["status"])
    for name, datasource in released["status"]["datasources"].items():
        for key in ("state", "refreshed_at"):
            assert status["datasources"][name][key] == datasource[key]
    assert {name: rows(box, name) for name in released["rows"]} == released["rows"]
    for day, chain in released["why"].items():
        assert builds(box.why("mart.books", day)["chain"]) == builds(chain)
    assert essentials(stored_records(box, cloud)) == essentials(records)
    assert landed(box) == files
    assert (cloud and stored_labels(cloud)) == labels


def test_a_released_project_needs_no_building_or_exporting_after_its_state_is_lost(tmp_path):
    box, released = restore("shop", tmp_path)
    (box.folder / ".tabflow/local/state.db").unlink()
    assert work_done(box.run()) == {"tableau.books": "refreshed"}
    assert states(box.status()) == states(released["status"])


def test_todays_builds_have_the_fingerprints_and_rows_that_the_release_gave(tmp_path):
    box, released = restore("shop", tmp_path)
    before = stored_records(box)
    report = box.run(*before, first=march(5), last=march(5), force=True)
    assert report["errors"] == []
    for name, days in stored_records(box).items():
        day = "all" if "all" in days else march(5)
        assert days[day]["format"] > before[name][day]["format"], f"{name} was not written again"
        assert days[day]["definition"] == before[name][day]["definition"]
        assert rows(box, name) == released["rows"][name]


@pytest.mark.thorough
def test_a_released_project_takes_late_files_and_keeps_its_freezes(tmp_path, cloud):
    box, _ = restore("shop", tmp_path, cloud)
    box.deliver(f"orders/dt={march(1)}/later.csv", "id,code,amount\n14,a,5000\n")
    report = box.run()
    done = work_done(report)
    assert done.pop("tableau.books", None) == (None if cloud else "refreshed")
    assert done == {
        "lake.orders": [1],
        "warehouse.sales": [1],
        "warehouse.owned": [1],
        "mart.largest": [1],
        "mart.two_days": [2],
        "mart.three_days": [1, 2, 3],
        "mart.total": ["all"],
    }
    assert days_in(report, "frozen") == {"mart.books": [1, 2]}
    assert box.rows("mart.books")[:2] == [(march(1), 1011), (march(2), 22)]

    box.restate("mart.books", march(1), "a later order")
    assert work_done(box.run("export.books")) == {"export.books": [1]}
    assert box.rows("mart.books")[:2] == [(march(1), 6011), (march(2), 22)]
    (day,) = box.why("mart.books", march(1))["chain"][0]["days"]
    reasons = [one["reason"] for one in day["built"]["restatements"]]
    assert reasons == ["late refunds", "a later order"]


def test_a_released_day_whose_file_vanished_keeps_its_rows_when_forced(tmp_path):
    box, released = restore("shop", tmp_path)
    assert f"orders/dt={march(4)}/a.csv" not in landed(box)
    box.run("lake.orders", force=True)
    for name in ("lake.orders", "rejected.orders"):
        assert rows(box, name) == released["rows"][name]


def test_the_released_demo_plans_nothing(tmp_path):
    box, released = restore("demo", tmp_path)
    # Refreshes are noted on the real clock, and one datasource must be fresh within two hours.
    refreshes = [one["refreshed_at"] for one in released["status"]["datasources"].values()]
    box.now = datetime.fromisoformat(max(refreshes)) + timedelta(minutes=1)
    status = box.status()
    assert states(status) == states(released["status"])
    assert [one["state"] for one in status["datasources"].values()] == ["current"] * 12
    assert status["attention"] == []
    assert work_done(box.run()) == {}


def test_the_released_dagster_home_keeps_its_runs_and_takes_a_new_one(tmp_path):
    box, _ = restore("demo", tmp_path)
    days = ("--from", march(9), "--to", march(9))
    report = box.cli_json("run", "mart.weekly_habits", *days, "--force")
    assert work_done(report) == {"mart.weekly_habits": [9]}
    with dg.DagsterInstance.from_config(str(box.folder / ".tabflow/local/dagster")) as instance:
        new, old = instance.get_runs()
        assert (new.is_success, old.is_success) == (True, True)
        assert instance.all_logs(old.run_id)[-1].dagster_event.is_job_success
        habits = instance.fetch_materializations(dg.AssetKey(["mart", "weekly_habits"]), limit=99)
        assert {record.run_id for record in habits.records} == {new.run_id, old.run_id}
        assert len(instance.get_materialized_partitions(dg.AssetKey(["lake", "server_log"]))) == 22


def test_an_upgrade_rebuilds_exactly_the_days_that_the_release_left_wrong(tmp_path, cloud):
    box, released = restore("wrong", tmp_path, cloud)
    wrong = {"mart.three_days": [3, 4], "warehouse.clicks": [2], "warehouse.sales": [1, 2, 3]}
    amounts = {1: 11, 2: 2022, 3: 33, 4: 44, 5: 55}
    right = {
        "mart.three_days": [
            [march(day), sum(amounts.get(day - back, 0) for back in range(3))] for day in amounts
        ],
        "warehouse.clicks": [
            *released["rows"]["warehouse.clicks"],
            [march(2), 999, "2026-03-02T05:00:00Z"],
        ],
        "warehouse.sales": [
            [day, number, name.replace("Bea", "Bee"), amount]
            for day, number, name, amount in released["rows"]["warehouse.sales"]
        ],
    }
    status = box.status()
    for name, days in wrong.items():
        differing = {row[0] for row in right[name] if row not in released["rows"][name]}
        assert differing == set(map(march, days))
        was_current = set(released["status"]["tables"][name]["current"])
        assert was_current - set(status["tables"][name]["current"]) == differing

    assert work_done(box.run()) == wrong | {"export.three_days": [3, 4]}
    for name, expected in (released["rows"] | right).items():
        assert sorted(rows(box, name)) == sorted(expected)
    assert work_done(box.run()) == {}
    assert states(box.status()) == states(released["status"])
