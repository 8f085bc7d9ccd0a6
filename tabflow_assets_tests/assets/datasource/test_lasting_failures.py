import time
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from tabflow_assets.assets.datasource import admission
from tabflow_assets.assets.datasource.admission import Admission
from tabflow_assets.assets.datasource.cadence import decide_refresh
from tabflow_assets.assets.datasource.policy import Policy
from tabflow_assets.assets.datasource.simulator.site import Rows
from tabflow_assets.assets.datasource.state import RefreshHistory, SiteMemory
from tabflow_assets_tests.assets.datasource.bench import statuses

EXPIRED = "invalid_grant: Token has been expired or revoked."
DROPPED = "Not found: Table acme:mart.sales was not found in location US"
QUOTA = "No more non-interactive quota remaining for your site"


def is_due(bench, key, after=timedelta(0)):
    """As `tabflow up` decides, this long from now."""
    project, now = bench.project, datetime.now(UTC) + after
    where = {"zone": project.zone, "tableau": project.environment.tableau}
    datasource, state = bench.datasources[key], bench.history(key)
    version = bench.tables.published
    return decide_refresh(datasource, state, version, now=now, automatic=True, **where).due


def age(bench, key, by):
    RefreshHistory(bench.state).amend(f"tableau.{key}", failed_at=bench.history(key).failed_at - by)


def tries_in_a_day(bench, key):
    before, step = len(bench.jobs), timedelta(minutes=10)
    for _ in range(timedelta(days=1) // step):
        age(bench, key, step)
        if is_due(bench, key):
            bench.refresh(key, only_if_due=True)
    return len(bench.jobs) - before


@pytest.mark.parametrize("note", [EXPIRED, DROPPED, "Der Zugang ist  abgelaufen"])
def test_a_failure_that_no_job_can_mend_gets_one_job_and_then_a_few_a_day(bench, note):
    bench.settings["lasting_notes"] = ["zugang ist abgelaufen"]
    bench.publish("sales", failures=[note] * 99, seconds=0)
    assert (bench.refresh_one(only_if_due=True).attempts, is_due(bench, "sales")) == (1, False)
    assert [tries_in_a_day(bench, "sales") for _ in range(2)] == [5, 3]


def test_an_unknown_note_that_keeps_coming_is_taken_to_last(bench):
    bench.settings["retry_delay"] = "1ms"
    bench.publish("sales", failures=[f"列がありません (job_{n})" for n in range(99)], seconds=0)
    attempts = [bench.refresh_one(only_if_due=True).attempts for _ in range(8)]
    assert attempts == [5, 5, 1, 1, 1, 1, 1, 0]


def test_a_passing_failure_is_retried_until_it_succeeds(bench):
    bench.settings["retry_delay"] = "1ms"
    bench.publish("sales", failures=["Checking the credentials timed out"] * 18, seconds=0)
    outcomes = [bench.refresh_one(only_if_due=True) for _ in range(4)]
    assert [(o.status, o.attempts) for o in outcomes[2:]] == [("failed", 5), ("refreshed", 4)]


def test_the_same_mismatch_costs_two_jobs_until_the_table_or_the_file_changes(bench):
    verify = {"verify": {"field": "Day", "column": "day"}}
    bench.publish("sales", verify, source=lambda after: [Rows(7, date(2026, 3, 14))], seconds=0)

    def attempts():
        return bench.refresh_one(only_if_due=True).attempts

    assert [attempts(), attempts()] == [2, 0]
    bench.tables.published = "v2"
    assert [attempts(), attempts()] == [1, 0]
    bench.define("sales", name="sales")
    assert bench.refresh_one(only_if_due=True).status == "refreshed"
    assert bench.history("sales").setback is None


def test_new_rows_earn_a_lasting_failure_only_a_few_more_tries_and_a_person_any(bench):
    content = bench.publish("sales", failures=[EXPIRED] * 99, seconds=0)
    for number in range(10):
        bench.tables.published = f"v{number}"
        bench.refresh(only_if_due=True)
    assert len(bench.jobs) == 4
    content.failures = []
    assert bench.refresh_one().status == "refreshed"


def test_failing_datasources_go_last_and_take_a_third_of_the_hours_starts(bench):
    bench.settings.update(max_concurrent=1, max_attempts=1)
    bench.publish_many(6, failures=["Kaputt"] * 99, seconds=0)
    bench.refresh()
    bench.publish("healthy", seconds=0)
    bench.settings["max_starts_per_hour"] = 6
    outcomes = bench.refresh(only_if_due=True)
    assert [job.content.name for job in bench.jobs[6:]] == ["healthy", "d0", "d1"]
    assert "Kaputt. It is tried again later" in outcomes["d5"].message


def test_a_site_that_has_used_up_its_quota_is_paused_until_midnight(bench):
    bench.settings["max_concurrent"] = 1
    bench.publish_many(4, failures=[QUOTA], seconds=0)
    for _ in range(2):
        outcomes = bench.refresh()
        assert statuses(outcomes) == {"failed"}
        assert all("00:00 UTC" in outcome.message for outcome in outcomes.values())
    assert len(bench.jobs) == 1
    until = SiteMemory(bench.state).paused_until("quota")
    assert (until % 86400, 0 < until - time.time() <= 86400) == (0, True)


@pytest.mark.parametrize(
    "note", ["REMOTE_EXTRACT_REFRESH_ALL_AGENTS_BUSY", "Maximum concurrency reached", "Voll!"]
)
def test_overload_in_any_known_wording_lowers_the_number_of_jobs_at_once(bench, note):
    bench.settings.update(max_attempts=1, overload_notes=["voll!"])
    bench.site.read_limit, bench.site.overload_note = 2, note
    bench.publish_many(6, seconds=0.3)
    assert statuses(bench.refresh()) == {"refreshed"}
    assert bench.said("the source's limit was hit")


def test_four_busy_slots_keep_within_a_days_allowance_of_looks(bench, monkeypatch):
    settings = bench.simulator.settings()
    policy, gate = Policy.of(settings), Admission(bench.state, SiteMemory(bench.state), settings, 0)
    clock, looks = [0.0], []
    monkeypatch.setattr(admission, "time", type("Clock", (), {"time": lambda: clock[0]}))
    while clock[0] < 3 * 86400:
        least = gate.note_polls(100)
        looks.append(clock[0])
        clock[0] += 100 / 4 * max(least, policy.poll_pause(0, None))
    most = max(sum(start <= at < start + 86400 for at in looks) for start in looks)
    assert 10_000 < 100 * most <= settings.max_polls_per_day
    assert replace(policy, poll_interval=15).poll_pause(3600, None) == 120


def test_jobs_count_their_looks_and_slow_down_once_the_allowance_runs_low(bench, monkeypatch):
    monkeypatch.setattr(admission, "_DAY", 5)
    bench.settings.update(max_polls_per_day=100, poll_interval="5ms")
    bench.publish("sales", seconds=0.1)
    while len(bench.visits("read_job")) < 45:
        bench.refresh()
    before = len(bench.visits("read_job"))
    bench.refresh()
    assert len(bench.visits("read_job")) == before + 1
