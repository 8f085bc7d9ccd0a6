import pytest

from tabflow_assets import build_definitions
from tabflow_assets.assets.table.comparison import Figures
from tabflow_assets.core.errors import DataError, UsageError
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.results import Reporter
from tabflow_assets.state.notifications import Notifications
from tabflow_assets_tests.projects.orders_and_totals import (
    DAYS,
    NOTE,
    ROWS,
    TOTALS_SQL,
    define_orders,
    define_totals,
    deliver,
    lose_state,
    march,
    open_shop,
    restating,
    stored,
)
from tabflow_assets_tests.sandbox import days_in

FIGURES = [("2026-03-01", 1.5), ("2026-03-02", 4.0)]


def test_frozen_figures_hold_against_late_files_new_sql_force_and_lost_state(sandbox):
    freeze = {"freeze_after": "7d"}
    box = open_shop(sandbox, totals=freeze)
    deliver(box, 1, "3,x,100", name="late.csv")
    define_totals(box, sql=TOTALS_SQL.replace("SUM", "2 * SUM"), **freeze)
    assert days_in(box.run(outdated=True), "frozen") == {"mart.totals": [1, 2]}
    lose_state(box)
    box.run("mart.totals", first="2026-03-01", last="2026-03-02", force=True)
    box.run(mode=Mode.AUTOMATIC)
    assert box.rows("mart.totals") == FIGURES


def test_an_empty_day_is_frozen_too(sandbox):
    load = {"from": "landing/orders/{date}/*.csv", "if_missing": "empty"}
    define_orders(sandbox, load=load, freeze_after="7d")
    (sandbox.folder / "landing").mkdir()
    sandbox.run()
    lose_state(sandbox)
    deliver(sandbox, 1, "1,10,1.5")
    assert days_in(sandbox.run(force=True), "frozen") == {"lake.orders": [1, 2]}
    assert sandbox.rows("lake.orders") == []


def test_a_provisional_day_is_built_once_from_complete_inputs_before_it_freezes(sandbox):
    define_orders(sandbox, partition=DAYS | {"start": "2026-03-20", "end": "2026-03-20"})
    define_totals(sandbox, frozen_through="2026-03-31")
    deliver(sandbox, 20, "1,x,1")
    sandbox.run()
    sandbox.wait(days=9)
    for name in ("b.csv", "c.csv"):
        deliver(sandbox, 20, f"2,{name},2", name=name)
        sandbox.run()
        assert sandbox.rows("mart.totals") == [("2026-03-20", 3.0)]


def test_a_change_to_a_frozen_days_inputs_is_said_once(sandbox):
    open_shop(sandbox, freeze_after="7d")
    for name in ("late.csv", "later.csv"):
        deliver(sandbox, 1, f"3,{name},100", name=name)
        (warning,) = sandbox.run()["warnings"]
        assert (warning["table"], warning["day"]) == ("lake.orders", "2026-03-01")
        assert "late.csv" in warning["message"]
        again = sandbox.run()
        assert (again["warnings"], days_in(again, "frozen")) == ([], {"lake.orders": [1]})
    with sandbox.session() as session:
        notices = Notifications(session.state)
        first, second = notices.unsent()
        notices.mark_sent([first.id])
        assert notices.unsent() == [second]


def test_neither_force_nor_a_dimension_repeats_the_news_of_a_late_file(sandbox):
    sandbox.table("lake.rates", "rate FLOAT64", load={"from": "landing/rates.csv"})
    sandbox.deliver("rates.csv", "rate\n1\n")
    sql = TOTALS_SQL.replace("amount", "amount * (SELECT MAX(rate) FROM lake.rates)")
    open_shop(sandbox, totals={"sql": sql, "freeze_after": "7d"})
    deliver(sandbox, 1, "3,x,100", name="late.csv")
    assert len(sandbox.run()["warnings"]) == 1
    sandbox.deliver("rates.csv", "rate\n2\n")
    (news,) = sandbox.run()["warnings"]
    assert (news["day"], "lake.rates changed" in news["message"]) == ("2026-03-02", True)
    sandbox.deliver("rates.csv", "rate\n3\n")
    assert sandbox.run()["warnings"] == []
    assert sandbox.run(last="2026-03-01", force=True)["warnings"] == []
    deliver(sandbox, 1, "4,x,100", name="later.csv")
    assert len(sandbox.run()["warnings"]) == 1


def test_a_preview_shows_both_figures_and_publishes_nothing(anywhere):
    box = open_shop(anywhere, freeze_after="7d", personal=["id"])
    deliver(box, 1, "3,x,100", name="late.csv")
    with box.session() as session:
        preview = restating(session, "lake.orders").preview(Reporter())
    assert preview.comparison.days == {march(1): Figures(1, 2, 1, 0, {"amount": (1.5, 101.5)})}
    assert box.rows("lake.orders") == ROWS


@pytest.mark.thorough
def test_a_restatement_is_recorded_with_its_day_which_is_then_frozen_again(anywhere):
    box = open_shop(anywhere, freeze_after="7d", totals={"frozen_through": "2026-03-01"})
    for day in (1, 2):
        deliver(box, day, "3,x,100", name="late.csv")
    box.run("lake.orders", first="2026-03-01", last="2026-03-02", restatement=NOTE)
    lose_state(box)
    deliver(box, 2, "4,x,1000", name="later.csv")
    assert days_in(box.run(), "frozen") == {"lake.orders": [2], "mart.totals": [1]}
    assert box.rows("mart.totals") == [("2026-03-01", 1.5), ("2026-03-02", 104.0)]
    assert stored(box, "lake.orders").records[march(2)].restatements == (NOTE,)


def test_a_restatement_waits_for_inputs_that_are_behind_and_names_frozen_ones(sandbox):
    open_shop(sandbox, frozen_through="2026-03-01", totals={"freeze_after": "7d"})
    for day in (1, 2):
        deliver(sandbox, day, "3,x,100", name="late.csv")
    with sandbox.session() as session:
        runs, (warning,) = restating(session, "mart.totals", 1, 2).inputs_behind()
    assert runs == [Request(("lake.orders",), march(1), march(2))]
    assert warning.startswith("lake.orders is frozen on 2026-03-01")


def test_the_run_after_a_restatement_covers_the_days_that_look_back_to_it(sandbox):
    so_far = (
        "SELECT @partition_date AS day, SUM(amount) AS total FROM lake.orders "
        "WHERE day <= @partition_date"
    )
    open_shop(sandbox, totals={"sql": so_far}, freeze_after="7d")
    deliver(sandbox, 1, "3,x,100", name="late.csv")
    sandbox.restate("lake.orders", "2026-03-01", "late")
    with sandbox.session() as session:
        follow_up = restating(session, "lake.orders").follow_up()
    assert follow_up == Request(("mart.totals",))
    sandbox.run(*follow_up.names)
    assert sandbox.rows("mart.totals") == [("2026-03-01", 101.5), ("2026-03-02", 105.5)]


def test_what_cannot_be_restated_is_refused(sandbox):
    open_shop(sandbox, freeze_after="7d").remove("orders/2026-03-01/a.csv")
    deliver(sandbox, 2, "oops,x,1")
    with sandbox.session() as session:
        with pytest.raises(DataError, match="can no longer be found"):
            restating(session, "lake.orders").preview(Reporter())
        with pytest.raises(DataError, match=r"(?s)2026-03-02.*oops.*Nothing was restated"):
            restating(session, "lake.orders", 1, 2).preview(Reporter())
        with pytest.raises(UsageError, match="has no day from 2026-03-05"):
            restating(session, "lake.orders", 5, 6)


def test_materializing_from_dagsters_ui_leaves_a_frozen_day(sandbox):
    open_shop(sandbox, frozen_through="2026-03-01")
    job = build_definitions(sandbox.folder).resolve_implicit_global_asset_job_def()
    for day in (1, 2):
        deliver(sandbox, day, "3,x,100", name="late.csv")
        assert job.execute_in_process(partition_key=str(march(day))).success
    assert sandbox.rows("lake.orders") == [*ROWS, ("2026-03-02", 3, "x", 100.0)]
