from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tabflow_assets.assets.datasource.queue import open_queue
from tabflow_assets.assets.datasource.simulator.faults import InjectedFault
from tabflow_assets.assets.datasource.simulator.site import READ_LIMIT_NOTE
from tabflow_assets.assets.datasource.state import RefreshHistory, RefreshSlots
from tabflow_assets.core.environment import Environment
from tabflow_assets_tests.assets.datasource.bench import FOREVER, outcomes_of, statuses
from tabflow_assets_tests.servers.tools import wait_until


def remember(bench, key, *, seconds, hours_ago=0):
    RefreshHistory(bench.state).record_success(
        f"tableau.{key}",
        "v0",
        at=datetime.now(UTC) - timedelta(hours=hours_ago),
        duration=timedelta(seconds=seconds),
        wait=timedelta(0),
    )


def test_a_datasource_that_is_not_due_costs_no_request(bench):
    bench.publish("sales")
    bench.refresh()
    bench.simulator.visits.clear()
    outcome = bench.refresh_one(only_if_due=True)
    assert (outcome.status, outcome.attempts, bench.simulator.visits) == ("skipped", 0, [])


def test_datasources_may_be_submitted_while_others_run(bench):
    bench.publish("first", seconds=FOREVER)
    bench.publish("second")
    with bench.running("first") as queue:
        wait_until(lambda: bench.jobs, "the first job")
        queue.submit(list(bench.datasources.values()), only_if_due=False)
        outcomes = queue.finish()
        assert next(outcomes).name == "tableau.second"
        bench.site.hurry()
        assert [outcome.name for outcome in outcomes] == ["tableau.first"]


def test_deadlines_start_first_and_then_the_longest_jobs(bench):
    bench.settings["max_concurrent"] = 1
    for key, seconds in {"short": 1, "relaxed": 2, "long": 9, "middle": 5, "urgent": 0.5}.items():
        deadline = {"urgent": "2h", "relaxed": "7d"}.get(key)
        bench.publish(key, {"fresh_within": deadline}, seconds=0)
        remember(bench, key, seconds=seconds, hours_ago=1.9)
    bench.refresh()
    order = [job.content.name for job in bench.jobs]
    assert order == ["urgent", "long", "middle", "relaxed", "short"]


def test_a_deadline_takes_the_next_slot_from_another_runs_backlog(bench):
    bench.settings.update(max_concurrent=1, poll_interval="1s")
    bench.publish_many(3, seconds=FOREVER)
    bench.publish("urgent", {"fresh_within": "1h"})
    with bench.running("d0", "d1", "d2"):
        wait_until(lambda: bench.jobs, "the first job")
        with bench.running("urgent") as queue:
            wait_until(lambda: bench.said("hold every slot"), "the second run to wait")
            bench.site.hurry()
            outcomes_of(queue)
    assert [job.content.name for job in bench.jobs[:2]] == ["d0", "urgent"]


def test_overlapping_runs_share_the_cap_and_refresh_nothing_twice(bench):
    bench.settings["max_concurrent"] = 3
    bench.publish_many(10, seconds=0.1)
    with bench.running(only_if_due=True) as one, bench.running(only_if_due=True) as other:
        first, second = outcomes_of(one), outcomes_of(other)
    assert all({first[key].status, second[key].status} == {"refreshed", "skipped"} for key in first)
    assert len(bench.jobs) == 10
    assert bench.site.most_at_once <= 3
    assert len(bench.visits("sign_in")) == 1


def test_jobs_left_by_a_run_hold_their_slots_and_then_count(bench):
    bench.settings["max_concurrent"] = 2
    bench.publish_many(4, seconds=FOREVER)
    with bench.running("d2", "d3"):
        wait_until(lambda: len(bench.said("started job")) == 2, "two jobs")
    with bench.running(only_if_due=True) as queue:
        wait_until(lambda: len(bench.said("of an earlier run")) >= 2, "their adoption")
        assert len(bench.jobs) == 2
        bench.site.hurry()
        assert statuses(outcomes_of(queue)) == {"refreshed"}
    assert (len(bench.jobs), bench.site.most_at_once) == (4, 2)
    assert RefreshSlots(bench.state).all() == []


def test_a_job_left_by_a_run_does_not_count_for_tables_that_published_since(bench):
    bench.publish("sales", seconds=FOREVER)
    with bench.running():
        wait_until(lambda: bench.said("started job"), "the job")
    bench.tables.published = "v2"
    bench.site.hurry()
    assert bench.refresh_one(only_if_due=True).facts["job_id"] == bench.jobs[1].id
    assert bench.history("sales").tables_version == "v2"


@pytest.mark.parametrize("administrator", [True, False])
@pytest.mark.parametrize("next_up", ["d0", "d1"])
def test_a_start_whose_run_ended_before_the_reply_still_holds_its_slot(
    bench, little_patience, administrator, next_up
):
    bench.settings.update(max_concurrent=1, retry_delay="1h")
    bench.api.accounts.administrator = administrator
    bench.publish_many(2, seconds=0.25)
    bench.faults.next("run_task", InjectedFault(takes_effect=True))
    with bench.running("d0"):
        wait_until(lambda: bench.said("keeps its slot"), "the lost start")
    bench.settings["retry_delay"] = "20ms"
    assert bench.refresh_one(next_up).status == "refreshed"
    assert (len(bench.jobs), bench.site.most_at_once) == (2, 1)


def test_the_hourly_cap_on_starts_holds_across_runs(bench):
    bench.settings["max_starts_per_hour"] = 2
    bench.publish_many(3, seconds=0)
    assert statuses(bench.refresh("d0", "d1")) == {"refreshed"}
    with bench.running("d2"):
        wait_until(lambda: bench.said("it waits 59m"), "the wait")
    assert len(bench.jobs) == 2
    # A log shows warnings alone, and a command that is silent for an hour looks hung.
    assert bench.said("it waits 59m")[0].level == "warning"


def test_the_read_limit_uses_up_no_attempt_and_is_remembered(bench):
    bench.settings.update(max_concurrent=8, max_attempts=1)
    bench.site.read_limit = 2
    bench.publish_many(8, seconds=0.4)
    assert statuses(bench.refresh()) == {"refreshed"}
    assert bench.said("tabledata.list")
    assert bench.said("read limit was hit")
    bench.site.most_at_once = 0
    bench.refresh("d0", "d1", "d2", "d3", "d4")
    assert bench.site.most_at_once <= 4


def test_a_job_that_meets_the_read_limit_alone_uses_up_its_attempts(bench):
    bench.settings["max_attempts"] = 2
    bench.publish("huge", failures=[READ_LIMIT_NOTE] * 9)
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.attempts) == ("failed", 2)


def test_an_extract_too_big_for_any_company_does_not_make_the_others_run_singly(bench):
    bench.settings.update(max_attempts=1, retry_delay="1ms")
    bench.publish("huge", failures=[READ_LIMIT_NOTE] * 99, seconds=0)
    for content in bench.publish_many(8, seconds=0.2):
        remember(bench, content.name, seconds=0.2)
    outcomes = bench.refresh()
    assert outcomes.pop("huge").status == "failed"
    assert statuses(outcomes) == {"refreshed"}
    names = [job.content.name for job in bench.jobs]
    assert names[: names.index("d7")].count("huge") <= 2


def test_losing_the_state_database_fails_the_datasources_and_does_not_hang(bench):
    bench.publish("sales", seconds=FOREVER)
    with bench.running() as queue:
        wait_until(lambda: bench.said("started job"), "the job")
        bench.state.close()
        assert "the refresh queue stopped" in outcomes_of(queue)["sales"].message


def test_with_no_server_the_simulator_stands_in_and_says_so(bench):
    for number in range(3):
        bench.define(f"d{number}", name=f"D{number}", verify={"field": "Day", "column": "day"})
    project = replace(bench.project, environment=Environment())
    with open_queue(project, bench.state, bench.tables, bench.events.append) as queue:
        queue.submit(list(project.datasources.values()), only_if_due=True)
        outcomes = outcomes_of(queue)
    assert all(o.simulated and o.facts["verified"] for o in outcomes.values())
    assert all("simulated" in said.message for said in [*bench.events, *outcomes.values()])
    assert not bench.simulator.visits
