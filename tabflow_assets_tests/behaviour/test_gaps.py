"""A day that failed or is missing holds its readers, or marks them as provisional."""

import os

from tabflow_assets.core.request import Mode
from tabflow_assets_tests.projects.amounts import (
    BY_DAY,
    DAILY,
    amounts,
    attention,
    deliver,
    figures,
    reason,
    states,
    status_json,
)
from tabflow_assets_tests.sandbox import days_in

RANGE = "day BETWEEN @start_date AND @end_date"
BOTH = f"""SELECT day, a.total - b.total AS total
FROM (SELECT * FROM mart.a WHERE {RANGE}) AS a
JOIN (SELECT * FROM mart.b WHERE {RANGE}) AS b USING (day)"""


def two_marts(box, **datasource):
    """mart.b fails on a day above 100, which mart.a takes in."""
    amounts(box)
    small = {"custom": {"small": "SELECT * FROM mart.b WHERE total > 100"}}
    box.table("mart.a", "day DATE, total INT64", DAILY, **BY_DAY)
    box.table("mart.b", "day DATE, total INT64", DAILY, checks=small, **BY_DAY)
    box.table("mart.c", "day DATE, total INT64", BOTH, **BY_DAY)
    box.write("datasources/s.yaml", {"name": "S", "reads": ["mart.a", "mart.b"], **datasource})
    box.run()
    return box


def refreshed(report):
    return report["datasources"]["tableau.s"]["status"] == "refreshed"


def test_no_day_joins_new_figures_with_old(sandbox):
    box = two_marts(sandbox)
    deliver(box, 2, 500)
    deliver(box, 3, 50)

    report = box.run()
    assert days_in(report, "failed") == {"mart.b": [2]}
    assert days_in(report, "waiting") == {"mart.c": [2]}
    assert set(figures(box, "mart.c").values()) == {0}
    assert reason(box, "mart.c", 2) == "mart.b 2026-03-02 failed"
    assert days_in(box.run("mart.c", mode=Mode.AUTOMATIC), "built") == {}

    deliver(box, 2, 60)
    box.run()
    assert states(box, "mart.c") == {"current": [1, 2, 3, 4]}


def test_a_failed_day_holds_readers_whose_inputs_did_not_change(sandbox):
    box = two_marts(sandbox)
    deliver(box, 2, "oops")
    box.run()
    assert states(box, "mart.c") == {"current": [1, 3, 4], "waiting": [2]}
    assert figures(box, "mart.a")[2] == 2

    deliver(box, 2, 2)
    assert days_in(box.run(), "built") == {}
    assert (states(box, "mart.c"), attention(box)) == ({"current": [1, 2, 3, 4]}, [])


def test_a_datasource_is_held_while_its_tables_disagree(sandbox):
    box = two_marts(sandbox)
    deliver(box, 2, 500)
    assert not refreshed(box.run())
    assert not refreshed(box.run(mode=Mode.AUTOMATIC))
    assert "disagree" in status_json(box)["datasources"]["tableau.s"]["reason"]
    (concern,) = attention(box)
    assert (concern["holds_up"], concern["went_ahead"]) == (["tableau.s", "mart.c"], [])

    assert refreshed(box.run("tableau.s", mode=Mode.REFRESH))


def test_fresh_within_refreshes_it_all_the_same(sandbox):
    box = two_marts(sandbox, fresh_within="1h")
    deliver(box, 2, 500)
    box.wait(days=400)
    assert refreshed(box.run())


def test_a_datasource_goes_ahead_where_all_its_tables_lack_the_same_day(sandbox):
    box = two_marts(sandbox)
    deliver(box, 2, "oops")
    deliver(box, 3, 50)
    assert refreshed(box.run())
    (concern,) = attention(box)
    assert concern["holds_up"] == ["mart.a", "mart.b", "mart.c"]
    assert concern["went_ahead"] == ["tableau.s"]


def with_total(box):
    amounts(box)
    box.configure(storage={**box.environment["storage"], "outbox": "./outbox"})
    (box.folder / "outbox").mkdir()
    box.table("warehouse.all", "total INT64", "SELECT SUM(amount) AS total FROM lake.sales")
    box.table("mart.all", "total INT64", "SELECT total FROM warehouse.all")
    box.write("exports/all.yaml", {"table": "mart.all", "columns": "total", "to": "outbox/all"})
    return box


def test_what_reads_everything_is_provisional_over_a_gap_and_is_not_exported(sandbox):
    box = with_total(sandbox)
    box.remove("sales/2026-03-02/a.csv")
    deliver(box, 3, "oops")

    assert box.run()["exports"]["export.all"]["built"] == []
    assert box.rows("mart.all") == [(5,)]
    assert states(box, "mart.all") == {"provisional": ["all"]}
    assert "lake.sales 2026-03-02 to 2026-03-03" in reason(box, "mart.all")

    deliver(box, 2, 0)
    deliver(box, 3, 0)
    report = box.run()
    assert "mart.all" not in days_in(report, "built")
    assert report["exports"]["export.all"]["built"] == ["all"]


def test_a_datasource_tells_of_a_gap_further_upstream(sandbox):
    box = with_total(sandbox)
    box.write("datasources/all.yaml", {"name": "all", "reads": ["mart.all"]})
    box.remove("sales/2026-03-02/a.csv")
    box.run()
    said = box.status()["datasources"]["tableau.all"]["reason"]
    assert said.endswith("they still wait for days of lake.sales")


def test_a_bad_file_that_has_just_come_is_told_as_failed_and_blames_no_refresh(sandbox):
    box = two_marts(sandbox)
    box.write("landing/sales/2026-03-02/a.csv", "amount\noops\n")

    def just_written(name):
        os.utime(box.folder / "landing/sales/2026-03-02/a.csv", (box.now.timestamp(),) * 2)
        return box.why(name)

    before = just_written("lake.sales")
    assert "is still being written" in before["chain"][0]["days"][1]["reason"]
    assert "Deliver" not in " ".join(before["next"])

    assert not refreshed(box.run())
    after = just_written("tableau.s")
    day = after["chain"][-1]["days"][1]
    assert (day["state"], '"oops" is not an INT64' in day["reason"]) == ("failed", True)
    assert after["next"][0].startswith("Correct the files")
    assert after["chain"][0]["reason"].endswith("they still wait for days of lake.sales")


def test_days_that_fail_alike_are_told_of_once(sandbox):
    days = {"column": "day", "start": "2026-03-01", "end": "2026-03-04"}
    load = {"from": "landing/*.csv", "keep": "latest"}
    sandbox.table("lake.ads", "day DATE, cost INT64", partition=days, load=load)
    sandbox.deliver("ads.csv", "day,cost\n2026-03-01,1\n2026-03-04,$2\n")
    said = sandbox.cli("run", exit_code=1).stderr
    assert "error: lake.ads 2026-03-01 to 2026-03-04: landing/ads.csv, line 3" in said
    assert said.count('"$2"') == sandbox.cli("why", "lake.ads").stdout.count('"$2"') == 1


def test_a_day_that_has_yet_to_come_is_no_gap(sandbox):
    box = with_total(sandbox)
    box.remove("sales/2026-03-04/a.csv")
    box.run()
    assert states(box, "mart.all") == {"current": ["all"]}


def test_a_run_of_other_days_knows_of_the_gap(sandbox):
    box = with_total(sandbox)
    box.run()
    deliver(box, 1, "oops")
    box.run()
    deliver(box, 4, 40)
    report = box.run(first="2026-03-04", last="2026-03-04")
    assert box.rows("mart.all") == [(46,)]
    assert report["exports"]["export.all"]["built"] == []


def test_a_day_that_a_wrong_clock_called_complete_is_provisional_again(sandbox):
    box = amounts(sandbox)
    box.run()
    box.wait(days=-16)
    box.run()
    assert states(box, "lake.sales") == {"current": [1, 2, 3], "provisional": [4]}


def test_a_warning_about_data_stays_in_status_until_the_day_changes(sandbox):
    box = amounts(sandbox)
    box.amend("lake.sales", load={"from": "landing/sales/{date}/*.csv", "unknown_columns": "warn"})
    box.deliver("sales/2026-03-02/a.csv", "amount,coupon\n2,x\n")
    box.run()
    (concern,) = attention(box)
    assert (concern["days"], "coupon" in concern["message"]) == (["2026-03-02"], True)

    box.wait(hours=1)
    deliver(box, 2, 20)
    box.run()
    assert attention(box) == []
