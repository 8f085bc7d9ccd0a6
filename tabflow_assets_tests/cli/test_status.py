"""`status` and `why`, on the sandbox's clock except where the real command is the point."""

import re
from datetime import UTC, datetime

import pytest

from tabflow_assets.cli.status import calendar, calendar_rows
from tabflow_assets.cli.why import Chain
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Mode
from tabflow_assets.monitoring.status import status
from tabflow_assets.monitoring.why import explain
from tabflow_assets_tests.projects import feeds
from tabflow_assets_tests.projects.two_zones import (
    ORDER_COLUMNS,
    SALES,
    built_shop,
    define_orders,
    define_shop,
    deliver_orders,
    order_file,
    orders,
)
from tabflow_assets_tests.sandbox import key_of, schema_json
from tabflow_assets_tests.servers.api import Reply, api_server, in_turn

pytest_plugins = ["tabflow_assets_tests.servers.tableau"]


def unstyle(text):
    return re.sub(r"\x1b\[\d+m", "", text)


def status_of(box, *names):
    with box.session() as session:
        return status(session, names)


def states(box, name, section="tables"):
    entry = status_of(box).to_json()[section][name]
    return {state: [int(day[-2:]) for day in days] for state, days in entry.items() if days}


def attention(box):
    return [concern.headline for concern in status_of(box).attention]


def why(box, name, day=None):
    with box.session() as session:
        explanation = explain(session, name, day and key_of(day))
        return unstyle("\n".join(Chain(explanation, session.project.zone).lines()))


def drawn(box, last=None, columns=80):
    return [unstyle(line) for line in calendar(calendar_rows(status_of(box)), last, columns)]


def test_every_state_has_its_own_mark_without_colour(sandbox):
    sandbox.now = datetime(2026, 3, 7, 12, tzinfo=UTC)
    define_orders(sandbox, last=None, frozen_through="2026-03-01")
    deliver_orders(sandbox, 1, 2)
    sandbox.run()
    define_orders(sandbox, None, {"null_values": ["NA"]}, frozen_through="2026-03-01")
    deliver_orders(sandbox, 3, 7)
    sandbox.deliver(order_file(4), orders(4, quantity="many"))
    sandbox.run(mode=Mode.AUTOMATIC)
    deliver_orders(sandbox, 6)
    assert states(sandbox, "lake.orders") == {
        "frozen": [1],
        "outdated": [2],
        "current": [3],
        "failed": [4],
        "waiting": [5],
        "stale": [6],
        "provisional": [7],
    }
    assert drawn(sandbox)[2].startswith("lake.orders  =o#X.s+")
    assert attention(sandbox) == [
        "lake.orders 2026-03-04 failed",
        "lake.orders 2026-03-05 is a gap among built days",
        "lake.orders 2026-03-02 is outdated",
    ]


def test_years_of_days_fit_a_terminal_and_hide_no_old_failure(sandbox):
    define_orders(sandbox, last=None)
    sandbox.deliver(order_file(2), orders(2, quantity="many"))
    sandbox.run()
    sandbox.wait(days=3 * 365)
    lines = drawn(sandbox, columns=100)
    assert max(map(len, lines)) <= 100
    assert lines[2].startswith("lake.orders  X ....")
    assert lines[2].endswith("1,114 waiting, 1 failed")
    assert drawn(sandbox, last=key_of(4))[2].startswith("lake.orders  .X.. . ")


def test_days_behind_a_failure_wait_and_only_the_failure_needs_attention(sandbox):
    define_shop(sandbox)
    deliver_orders(sandbox, 1, 2, 3)
    sandbox.deliver(order_file(4), orders(4, quantity="many"))
    sandbox.run()
    assert states(sandbox, "warehouse.sales") == {"current": [2, 3], "waiting": [4]}
    (concern,) = status_of(sandbox).to_json()["attention"]
    assert concern["days"] == ["2026-03-04"]
    assert (concern["holds_up"], concern["went_ahead"]) == (["warehouse.sales"], ["mart.total"])
    assert list(sandbox.status()["tables"]["mart.total"]["provisional"]) == ["all"]


def test_a_breaking_schema_change_is_what_to_see_to_first(sandbox):
    built_shop(sandbox)
    columns = ORDER_COLUMNS.replace("id INT64!", "id INT64!, shop STRING!")
    sandbox.write("lake/orders.schema.json", schema_json(columns))
    assert attention(sandbox)[0] == "A schema change stops runs"
    assert "schema apply --breaking" in why(sandbox, "mart.total").partition("What to do:")[2]


def test_a_datasource_waits_then_is_stale_failed_and_current(sandbox, tableau):
    sandbox.now = datetime.now(UTC)
    define_shop(sandbox)
    tableau.configure(max_attempts=1)
    tableau.publish("total", failures=["No column price"])
    tableau.define("total", reads=["mart.total"])

    def state():
        return status_of(sandbox).to_json()["datasources"]["tableau.total"]["state"]

    assert state() == "waiting"
    deliver_orders(sandbox, 1, 2, 3, 4)
    assert state() == "stale"
    sandbox.run()
    assert (state(), "No column price" in why(sandbox, "total")) == ("failed", True)
    sandbox.run()
    assert (state(), attention(sandbox)) == ("current", [])


def test_an_export_has_days_like_a_table(sandbox):
    define_shop(sandbox)
    sandbox.configure(storage={"landing": "./landing", "out": "./out"})
    export = {"table": "warehouse.sales", "columns": ["day", "id"], "to": "out/sales/dt={date}/"}
    sandbox.write("exports/sales.yaml", export)
    deliver_orders(sandbox, 1, 2)
    sandbox.run()
    deliver_orders(sandbox, 3)
    expected = {"current": [2], "stale": [3], "waiting": [4]}
    assert states(sandbox, "export.sales", "exports") == expected
    assert "no file matches landing/orders/dt=2026-03-04" in why(sandbox, "export.sales", 4)


def test_a_failed_extraction_is_the_cause_and_no_delivery_is_asked_for(sandbox):
    with api_server() as api:
        api.answer = in_turn(Reply(status=400))
        define_orders(sandbox, last=1, extract={"http": {"url": api.url + "?d={date}"}})
        sandbox.run()
    assert states(sandbox, "extract.orders", "extractions") == {"failed": [1]}
    shown = why(sandbox, "lake.orders")
    assert ("reads extract.orders" in shown, "400" in shown, "Deliver" in shown) == (1, 1, 0)
    assert why(sandbox, "extract.orders", 1).startswith("extract.orders\n  failed 2026-03-01")


def test_why_leads_from_a_dashboard_to_the_missing_and_the_bad_file(sandbox):
    define_shop(sandbox)
    sandbox.write("datasources/total.yaml", {"name": "Total", "reads": ["mart.total"]})
    deliver_orders(sandbox, 1, 2)
    sandbox.deliver(order_file(4), orders(4, quantity="many"))
    sandbox.run("mart.total")
    chain, _, steps = why(sandbox, "tableau.total").partition("What to do:")
    assert "\n      reads lake.orders\n" in chain
    assert "waiting 2026-03-03: no file matches landing/orders/dt=2026-03-03/*.csv" in chain
    assert "failed 2026-03-04: landing/orders/dt=2026-03-04/a.csv, line 2" in chain
    assert "reads lake.products, which is up to date" in chain
    assert [step.split()[0] for step in steps.strip().splitlines()] == ["Correct", "Deliver"]


def test_why_shows_the_files_behind_one_day_and_no_others(sandbox):
    shown = why(built_shop(sandbox), "warehouse.sales", 3)
    assert "from lake.orders 2026-03-02 to 2026-03-03" in shown
    assert [f"from landing/{order_file(day)}" in shown for day in (1, 2, 3, 4)] == [0, 1, 1, 0]
    assert shown.endswith("There is nothing to do now.")


def test_why_offers_a_restatement_and_then_shows_its_reason(sandbox):
    built_shop(sandbox, freeze_after="7d").deliver(order_file(2), orders(2, quantity=5))
    assert "restate lake.orders --from 2026-03-02 --to 2026-03-02" in why(sandbox, "mart.total")
    note = Restatement(sandbox.now.isoformat(), "ann@desk", "Late refunds")
    sandbox.run("lake.orders", first="2026-03-02", last="2026-03-02", restatement=note)
    sandbox.run()
    for asked in (("lake.orders", 2), ("lake.orders",), ("mart.total",)):
        assert "by ann@desk: Late refunds" in why(sandbox, *asked)
    assert "Late refunds" not in why(sandbox, "lake.orders", 3)


def test_why_tells_how_to_rebuild_what_is_outdated(sandbox):
    built_shop(sandbox).write("warehouse/sales.sql", SALES + " AND o.id > 0")
    assert "tabflow run warehouse.sales --outdated" in why(sandbox, "mart.total")


@pytest.mark.parametrize(
    ("asked", "words"),
    [(("orders",), 'Did you mean "lake.orders"'), (("lake.orders", 9), "Its days are 2026-03-01")],
)
def test_why_refuses_what_the_project_does_not_have(sandbox, asked, words):
    define_shop(sandbox)
    with pytest.raises(UsageError, match=words):
        why(sandbox, *asked)


def test_the_commands_write_json_and_leave_all_the_work_to_a_run(sandbox):
    built_shop(sandbox).deliver(order_file(2), orders(2, quantity=5))
    assert sandbox.cli_json("status")["tables"]["lake.orders"]["stale"] == ["2026-03-02"]
    chain = sandbox.cli_json("why", "lake.orders", "2026-03-02")["chain"]
    assert chain[0]["days"][0]["built"]["files"] == [f"landing/{order_file(2)}"]
    assert sandbox.run()["tables"]["lake.orders"]["built"] == ["2026-03-02"]


def test_a_datasource_that_was_never_refreshed_is_said_so_once(sandbox, tableau):
    tableau.define("sales", fresh_within="1d")
    assert "tableau.sales  stale    never refreshed\n" in sandbox.cli("status").stdout
    assert why(sandbox, "sales").count("refreshed") == 1


def test_failed_days_that_share_a_concern_say_whose_cause_is_shown(sandbox):
    feeds.define_feed(sandbox, last=feeds.day(2))
    feeds.deliver(sandbox, feeds.day(1), "many")
    feeds.deliver(sandbox, feeds.day(2), "1,2")
    sandbox.run()
    concern = sandbox.cli_json("status")["attention"][0]
    assert concern["days"] == ["2026-01-01", "2026-01-02"]
    assert "On 2026-01-02: landing/orders/dt=2026-01-02" in concern["message"]
