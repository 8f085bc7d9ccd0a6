"""What an extract that only appends can take in, and what happens to the rest."""

from datetime import date

import pytest

from tabflow_assets.assets.datasource.simulator.faults import InjectedFault
from tabflow_assets.assets.datasource.simulator.messages import Refusal
from tabflow_assets.assets.datasource.simulator.server import serve
from tabflow_assets.assets.datasource.simulator.site import Rows, Site
from tabflow_assets.core.request import Mode
from tabflow_assets_tests.servers.tableau import TableauSite

pytest_plugins = ["tabflow_assets_tests.servers.tableau"]

VERIFY = {"field": "Day", "column": "day", "sums": {"Cost": "cost"}}
NAME = "tableau.ads"


class Ads:
    """A table of costs by day, and an incremental extract of it."""

    def __init__(self, sandbox, tableau=None, every="day"):
        self.box, self.tableau, self.costs = sandbox, tableau, {}
        spelling = "{date}" if every == "day" else "{date:%Y-%m}"
        sandbox.table(
            "lake.ads",
            "day DATE!, cost INT64",
            partition={"column": "day", "start": "2026-03-01", "every": every},
            load={"from": f"landing/ads/{spelling}.csv"},
        )
        self.file = slice(0, 10 if every == "day" else 7)
        if tableau:
            self.content = tableau.publish(
                "Ads",
                tasks=("IncrementExtractTask",),
                fields=("Day",),
                measures=("Cost",),
                source=self._rows,
                seconds=0,
            )

    def define(self, **settings):
        self.box.write("datasources/ads.yaml", {"name": "Ads", "reads": "lake.ads", **settings})

    def deliver(self, day, *costs):
        self.costs[date(2026, 3, day)] = costs
        file = str(date(2026, 3, day))[self.file]
        own = [(d, c) for d, cs in self.costs.items() for c in cs if str(d).startswith(file)]
        self.box.deliver(f"ads/{file}.csv", "day,cost\n" + "".join(f"{d},{c}\n" for d, c in own))

    def _rows(self, after):
        days = sorted(day for day in self.costs if after is None or day > after)
        return [Rows(len(self.costs[day]), day, {"Cost": sum(self.costs[day])}) for day in days]

    def run(self, *names, **flags):
        """The datasource's state after a run, and the kinds of the jobs that it started."""
        before = len(self.tableau.jobs) if self.tableau else 0
        self.report = self.box.run(*names, **flags)
        self.status = self.box.status()
        jobs = self.tableau.jobs[before:] if self.tableau else []
        kinds = ["increment" if job.incremental else "full" for job in jobs]
        return self.status["datasources"][NAME]["state"], *kinds

    @property
    def extract(self):
        return {part.latest.day: part.sums["Cost"] for part in self.content.extract}


@pytest.fixture
def ads(sandbox, tableau):
    ads = Ads(sandbox, tableau)
    ads.deliver(1, 10)
    ads.deliver(3, 30)
    return ads


@pytest.mark.parametrize("settings", [{}, {"verify": VERIFY}])
def test_a_corrected_day_leaves_it_stale_until_a_full_refresh_is_allowed(ads, settings):
    ads.define(**settings)
    assert ads.run() == ("current", "increment")
    ads.deliver(3, 999)
    assert ads.run() == ("stale",)
    assert "lake.ads 2026-03-03 changed" in ads.report["warnings"][0]["message"]
    ads.deliver(4, 40)
    assert ads.run() == ("stale", "increment")
    assert ads.run() == ("stale",)
    assert "`full_every`" in ads.report["warnings"][0]["message"]
    assert '"Ads": lake.ads 2026-03-03 changed' in ads.status["attention"][0]["message"]
    assert ads.extract == {1: 10, 3: 30, 4: 40}
    ads.define(**settings, full_every="7d")
    assert ads.run() == ("current", "full")
    ads.deliver(5, 50)
    assert ads.run() == ("current", "increment")
    ads.deliver(2, 20)
    assert ads.run() == ("current", "full")
    assert ads.extract == {1: 10, 2: 20, 3: 999, 4: 40, 5: 50}


def test_it_is_current_again_once_a_correction_is_undone_or_someone_refreshes_it_in_full(ads):
    ads.define(verify=VERIFY)
    ads.run()
    ads.deliver(1, 11)
    assert ads.run() == ("stale",)
    ads.deliver(1, 10)
    assert ads.run() == ("current", "increment")
    ads.deliver(1, 12)
    assert ads.run(NAME) == ("stale",)
    assert ads.run(NAME, mode=Mode.REFRESH) == ("stale", "increment")
    ads.tableau.site.queue(ads.content)
    assert ads.run(NAME, mode=Mode.REFRESH) == ("current", "increment")


def test_history_that_only_the_extract_holds_is_kept_and_a_difference_can_be_accepted(ads):
    ads.content.extract = [Rows(500, date(2020, 1, 31), {"Cost": 7})]
    ads.define(verify=VERIFY)
    assert ads.run() == ("current", "increment")
    ads.deliver(1, 10, 11)
    assert ads.run(accept_loss=True) == ("stale",)
    assert ads.run(NAME, accept_loss=True) == ("current", "increment")
    ads.deliver(4, 40)
    assert ads.run() == ("current", "increment")
    assert ads.extract == {31: 7, 1: 10, 3: 30, 4: 40}


def test_days_that_tableau_is_set_to_read_again_need_no_full_refresh(ads):
    ads.define(rereads="36500d")
    ads.run()
    ads.deliver(1, 11)
    assert ads.run() == ("current", "increment")
    ads.define(rereads="1ms")
    ads.deliver(1, 12)
    assert ads.run() == ("stale",)


def test_verify_decides_whether_rows_added_to_a_running_month_were_taken_in(sandbox, tableau):
    ads = Ads(sandbox, tableau, every="month")
    ads.define(verify=VERIFY, full_every="7d")
    ads.deliver(1, 10)
    assert ads.run() == ("current", "full")
    ads.deliver(2, 20)
    assert ads.run() == ("current", "increment")
    ads.deliver(2, 20, 21)
    assert ads.run() == ("current", "increment", "full")
    ads.define(verify=VERIFY)
    ads.deliver(2, 20, 21, 22)
    assert ads.run() == ("stale", "increment")
    assert '"Cost" adds up to 51, and cost to 73' in ads.status["datasources"][NAME]["reason"]


def test_status_says_refreshed_not_verified_until_the_check_is_made(ads):
    ads.deliver(2, 20)
    ads.define(verify=VERIFY)
    ads.tableau.faults.always("query", InjectedFault(Refusal("403800").as_json()))
    assert ads.run() == ("current", "increment")
    assert ads.report["datasources"][NAME] == {
        "status": "refreshed",
        "attempts": 1,
        "verified": False,
    }
    assert ads.status["datasources"][NAME]["reason"].startswith("refreshed, not verified")
    assert "API Access" in ads.status["attention"][0]["message"]
    ads.tableau.faults.clear()
    assert ads.run() == ("current",)
    assert (ads.status["attention"], ads.status["datasources"][NAME]["reason"]) == (
        [],
        "it is up to date",
    )


def test_a_run_that_leaves_a_lasting_failure_alone_still_fails(ads):
    ads.define()
    ads.content.failures = ["Invalid username or password"] * 9
    assert [ads.run() for _ in range(3)] == [*[("failed", "increment")] * 2, ("failed",)]
    assert "Invalid username or password" in ads.report["errors"][0]["message"]


def test_the_built_in_simulator_appends_from_run_to_run(sandbox):
    ads = Ads(sandbox)
    ads.define(incremental=True, rereads="36500d", verify=VERIFY)
    ads.deliver(1, 10)
    ads.run()
    ads.deliver(2, 20)
    assert ads.run() == ("current",)
    ads.deliver(1, 999)
    assert ads.run() == ("stale",)
    assert '"Cost" adds up to 30, and cost to 1019' in ads.status["datasources"][NAME]["reason"]


def test_sums_and_the_first_day_are_read_from_either_warehouse(anywhere):
    with serve(Site()) as simulator:
        ads = Ads(anywhere, TableauSite(anywhere, simulator))
        ads.content.extract = [Rows(500, date(2020, 1, 31), {"Cost": 7})]
        ads.define(verify=VERIFY)
        ads.deliver(1, 2**62, 2**62)
        assert anywhere.run()["datasources"][NAME] == {"status": "refreshed", "attempts": 1}
        assert anywhere.status()["datasources"][NAME]["state"] == "current"


def test_a_view_is_seen_through_where_verify_can_check_what_was_appended(ads):
    ads.deliver(2, 20)
    ads.box.table("mart.costs", "day DATE, cost INT64", "SELECT * FROM lake.ads", view=True)
    ads.define(reads="mart.costs", verify=VERIFY, full_every="7d")
    assert ads.run() == ("current", "full")
    ads.deliver(4, 40)
    assert ads.run() == ("current", "increment")
    ads.deliver(1, 11)
    assert ads.run() == ("current", "full")
    ads.define(reads="mart.costs", incremental=True)
    ads.deliver(1, 12)
    assert ads.run() == ("stale",)
