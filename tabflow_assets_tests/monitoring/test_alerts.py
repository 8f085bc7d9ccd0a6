"""One message when an incident begins and one when it ends, whoever looks and however often."""

import shutil
from datetime import UTC, datetime

import pytest

from tabflow_assets.core.errors import TransientError, UsageError
from tabflow_assets.monitoring.alerts import project_invalid, run_crashed, tick_failed
from tabflow_assets_tests.projects.two_zones import (
    built_shop,
    define_orders,
    define_shop,
    deliver_orders,
    order_file,
    orders,
)
from tabflow_assets_tests.servers.api import Reply, api_server, in_turn

pytest_plugins = ["tabflow_assets_tests.servers.tableau"]


def spoil(box, *days, quantity="many"):
    for day in days:
        box.deliver(order_file(day), orders(day, quantity))


def headlines(messages):
    """The bold words, or those that follow them in a message that ends an incident."""
    lines = [message.partition("\n")[0] for message in messages]
    return [line.partition(" ")[2].replace("*", "").partition(", after")[0] for line in lines]


@pytest.fixture
def without_day_3(sandbox, watched):
    define_shop(sandbox)
    sandbox.amend("warehouse.sales", due="10h")
    deliver_orders(sandbox, 1, 2, 4)


def test_a_healthy_project_sends_only_its_heartbeat_even_before_its_first_load(
    sandbox, watched, slack, without_day_3
):
    deliver_orders(sandbox, 3)
    assert watched.tick() + watched.run() + watched.run() == []
    assert slack.pings == [("", "sandbox, local")] * 3


def test_a_failure_is_told_once_with_its_cause_and_what_it_holds_up(sandbox, watched):
    spoil(built_shop(sandbox), 2)
    (message,) = watched.run()
    for part in (
        "lake.orders 2026-03-02 failed",
        "landing/orders/dt=2026-03-02/a.csv, line 2",
        "Holds up: warehouse.sales",
        "Goes on without it: mart.total",
        "<http://127.0.0.1:3000/assets/lake/orders|",
        "tabflow why lake.orders 2026-03-02",
    ):
        assert part in message
    assert watched.run() + watched.tick() == []
    deliver_orders(sandbox, 2)
    (cleared,) = watched.run() + watched.run()
    assert "lake.orders 2026-03-02 no longer fails" in cleared
    assert "127.0.0.1:4321" in cleared
    spoil(sandbox, 2)
    assert headlines(watched.run()) == ["lake.orders 2026-03-02 failed"]


def test_a_retry_neither_clears_nor_repeats_a_failure(sandbox, watched):
    spoil(built_shop(sandbox), 2)
    watched.run()
    spoil(sandbox, 2, quantity="more")
    assert watched.tick() + watched.run() + watched.tick() == []


def test_a_late_day_names_the_file_and_clears_once_the_day_itself_is_built(
    sandbox, watched, without_day_3
):
    (message,) = watched.run() + watched.run()
    assert "no file matches landing/orders/dt=2026-03-03/*.csv" in message
    assert "Past due because of it: warehouse.sales 2026-03-03 to 2026-03-04" in message
    deliver_orders(sandbox, 3)
    sandbox.run("lake.orders")
    assert watched.tick() == []
    assert headlines(watched.run()) == ["Resolved: lake.orders 2026-03-03 is no longer late"]


def test_a_day_is_late_from_due_after_its_end_in_its_own_zone(sandbox, watched, without_day_3):
    sandbox.now = datetime(2026, 3, 4, 0, 59, tzinfo=UTC)
    assert watched.run() == []
    sandbox.wait(minutes=2)
    assert headlines(watched.tick()) == ["lake.orders 2026-03-03 is late"]


def test_a_day_built_early_from_half_of_its_inputs_is_still_late(sandbox, watched, without_day_3):
    sandbox.now = datetime(2026, 3, 2, 21, tzinfo=UTC)
    assert "2026-03-03" in sandbox.run()["tables"]["warehouse.sales"]["built"]
    sandbox.now = datetime(2026, 3, 4, 2, tzinfo=UTC)
    assert headlines(watched.run()) == ["lake.orders 2026-03-03 is late"]


@pytest.mark.parametrize("was_missing", [False, True])
def test_a_failed_day_that_is_also_past_due_is_one_incident(
    sandbox, watched, without_day_3, was_missing
):
    sandbox.amend("lake.orders", due="1h")
    told = watched.run() if was_missing else []
    spoil(sandbox, 3)
    assert len(told + watched.run() + watched.run() + watched.tick()) == 1
    deliver_orders(sandbox, 3)
    assert len(watched.run()) == 1


def test_hundreds_of_missing_days_are_one_message_and_hide_no_failure(sandbox, watched):
    define_orders(sandbox, last=None, due="1h")
    deliver_orders(sandbox, 1)
    sandbox.wait(days=300)
    assert headlines(watched.run()) == ["lake.orders 2026-03-02 to 2027-01-13 is late"]
    spoil(sandbox, 5, 6)
    assert headlines(watched.run()) == ["lake.orders 2026-03-05 to 2026-03-06 failed"]
    spoil(sandbox, 9)
    assert headlines(watched.run()) == ["lake.orders 2026-03-09 failed"]


def test_days_that_fail_in_one_run_are_one_incident_though_noticed_apart(sandbox, watched):
    built_shop(sandbox)
    told = []
    for day in (2, 3):
        spoil(sandbox, day)
        sandbox.run()
        told += watched.tick()
    assert len(told) == 1


def test_a_partial_run_clears_nothing_that_it_did_not_look_at(sandbox, watched, without_day_3):
    spoil(sandbox, 1)
    assert len(watched.run()) == 2
    assert watched.run("lake.products") + watched.run("lake.orders") == []
    assert watched.run(first="2026-03-04") + watched.run() == []


def test_days_that_nothing_builds_are_told_of_after_time_to_catch_up(
    sandbox, watched, without_day_3
):
    deliver_orders(sandbox, 3)
    assert watched.tick() == []
    sandbox.wait(minutes=16)
    assert "lake.orders 2026-03-01 to 2026-03-04 is not built in time" in headlines(watched.tick())


def test_a_root_that_cannot_be_listed_is_one_incident_and_clears_no_other(sandbox, watched):
    spoil(built_shop(sandbox), 2)
    watched.run()
    landing, away = sandbox.folder / "landing", sandbox.folder / "away"
    shutil.move(landing, away)
    landing.symlink_to(landing)
    assert watched.tick() == []
    sandbox.wait(seconds=20)
    assert headlines(watched.tick() + watched.run()) == ["lake.orders, lake.products is blocked"]
    landing.unlink()
    shutil.move(away, landing)
    assert headlines(watched.run()) == ["Resolved: lake.orders, lake.products is no longer blocked"]


def test_a_table_that_is_removed_ends_its_incident(sandbox, watched):
    spoil(built_shop(sandbox), 2)
    watched.run()
    for path in ("warehouse", "mart"):
        shutil.rmtree(sandbox.folder / path)
    for file in (sandbox.folder / "lake").glob("orders.*"):
        file.unlink()
    assert headlines(watched.run()) == ["Resolved: lake.orders 2026-03-02 has left the project"]


def test_a_datasource_that_fails_and_grows_old_is_one_incident(sandbox, watched, tableau):
    sandbox.now = datetime.now(UTC)
    tableau.configure(max_attempts=1)
    published = tableau.publish("sales")
    tableau.define("sales", fresh_within="2h")
    assert watched.run() == []
    sandbox.wait(hours=3)
    assert headlines(watched.tick()) == ["tableau.sales is not fresh"]
    published.failures.append("No column price")
    assert watched.run() + watched.tick() == []
    tableau.define("sales", fresh_within="5h")
    assert headlines(watched.run()) == ["Resolved: tableau.sales is fresh again"]


def test_alerts_and_why_give_published_names_and_the_workbooks(sandbox, watched, tableau):
    published = tableau.publish("売上", failures=["Bad credentials"])
    tableau.define("sales", name=published.name, fresh_within="2h")
    sandbox.write("workbooks/board.yaml", {"name": "Board", "datasources": "tableau.sales"})
    (message,) = watched.run()
    assert headlines([message]) == ['tableau.sales "売上" failed']
    assert 'Shown in: workbook.board "Board"' in message
    assert sandbox.why("sales")["workbooks"] == ["workbook.board"]
    assert headlines(watched.run()) == ['Resolved: tableau.sales "売上" no longer fails']


def test_many_incidents_at_once_share_a_message(sandbox, watched, tableau):
    for number in range(12):
        tableau.define(f"d{number}", fresh_within="2h")
    (message,) = watched.run()
    assert all(f"tableau.d{number} failed" in message for number in range(12))


def test_a_failed_extraction_explains_the_days_that_are_late(sandbox, watched):
    with api_server() as api:
        api.answer = in_turn(Reply(status=400))
        define_orders(sandbox, last=2, due="1h", extract={"http": {"url": api.url + "?d={date}"}})
        (message,) = watched.run() + watched.run() + watched.tick()
    assert "extract.orders 2026-03-01 to 2026-03-02 failed" in message
    assert "Holds up: lake.orders" in message


def test_a_missed_snapshot_is_told_once_and_leaves_no_incident(sandbox, watched):
    extract = {"http": {"url": "http://127.0.0.1:9/unused"}, "snapshot": True}
    define_orders(sandbox, last=2, due="1h", extract=extract)
    (message,) = watched.run() + watched.run() + watched.tick()
    assert message.startswith(":warning:")
    assert "no snapshot was taken on 2026-03-02" in message


def test_an_export_whose_folder_cannot_be_listed_is_told_of(sandbox, watched):
    built_shop(sandbox).configure(storage={"landing": "./landing", "out": "./out"})
    export = {"table": "warehouse.sales", "columns": ["day", "id"], "to": "out/sales/dt={date}/"}
    sandbox.write("exports/sales.yaml", export)
    out = sandbox.folder / "out"
    out.symlink_to(out)
    assert headlines(watched.run() + watched.run()) == ["export.sales is blocked"]
    out.unlink()
    assert headlines(watched.run()) == ["Resolved: export.sales is no longer blocked"]


def test_a_change_to_a_frozen_day_is_told_once(sandbox, watched):
    built_shop(sandbox, freeze_after="7d").deliver(order_file(2), orders(2, quantity=5))
    (message,) = watched.run() + watched.run() + watched.tick()
    assert "tabflow restate lake.orders --from 2026-03-02" in message


def test_an_invalid_project_is_told_once_and_a_tick_does_not_clear_it(sandbox, watched):
    with built_shop(sandbox).session() as session:
        for text in ("mart/a.sql: no column x", "mart/a.sql: no column y"):
            project_invalid(session, UsageError(text))
        (message,) = watched.sent() + watched.tick()
        assert "no column x" in message
        for _ in range(2):
            project_invalid(session, None)
    assert headlines(watched.sent()) == ["Resolved: The project is valid again"]


def test_ticks_that_fail_alert_after_a_minute_and_send_no_heartbeat(sandbox, watched, slack):
    with built_shop(sandbox).session() as session:
        tick_failed(session, TransientError("BigQuery is down"))
        assert watched.sent() == []
        sandbox.wait(seconds=61)
        tick_failed(session, TransientError("BigQuery is down"))
    assert (headlines(watched.sent()), slack.pings) == (["Tabflow cannot run"], [])
    assert headlines(watched.tick()) == ["Resolved: Tabflow runs again"]


def test_a_crash_clears_once_the_work_is_done(sandbox, watched):
    built_shop(sandbox).deliver(order_file(2), orders(2, quantity=5))
    with sandbox.session() as session:
        run_crashed(session, ["lake.orders", "mart.total"], "its process died")
    assert len(watched.sent() + watched.tick()) == 1
    assert watched.run("lake.orders") == []
    (cleared,) = headlines(watched.run("mart.total"))
    assert cleared == "Resolved: lake.orders, mart.total has no work left"
