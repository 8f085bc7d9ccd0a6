import time

import pytest

from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, refusal
from tabflow_assets.assets.datasource.simulator.messages import node, xml_reply
from tabflow_assets_tests.assets.datasource.bench import FOREVER, outcomes_of, statuses
from tabflow_assets_tests.servers.tools import wait_until

FULL, INCREMENTAL = "RefreshExtractTask", "IncrementExtractTask"


def test_a_refresh_counts_only_once_its_job_has_completed(bench):
    bench.publish("sales", seconds=0.2)
    outcome = bench.refresh_one()
    (job,) = bench.jobs
    assert job.ended
    assert (outcome.status, outcome.attempts, outcome.simulated) == ("refreshed", 1, False)
    assert outcome.facts["job_id"] == job.id
    assert outcome.facts["duration_seconds"] >= 0.2
    assert bench.history("sales").tables_version == "v1"


def test_a_bridge_job_is_not_done_while_it_shows_code_0_and_is_done_with_code_3(bench):
    bench.publish("sales", bridge=True, seconds=0.3)
    assert bench.refresh_one().status == "refreshed"
    assert [(job.ended, job.finish_code) for job in bench.jobs] == [(True, 3)]


def test_a_bridge_job_with_code_0_and_an_end_counts_only_once_its_extract_is_newer(bench):
    content = bench.publish("sales", bridge=True, seconds=FOREVER)
    times = {"createdAt": "2026-03-14T12:00:00Z", "completedAt": "2026-03-14T12:00:01Z"}
    assigned = node("job", id="a", type="RefreshExtract", finishCode=0, **times)
    bench.faults.always("read_job", InjectedFault(xml_reply(assigned)))
    with bench.running() as queue:
        wait_until(lambda: len(bench.visits("read_job")) > 2, "more looks")
        assert bench.history("sales").succeeded_at is None
        content.extract_time = time.time()
        assert statuses(outcomes_of(queue)) == {"refreshed"}


@pytest.mark.parametrize(
    ("tasks", "asked", "route", "incremental"),
    [
        ((INCREMENTAL, FULL), None, "run_task", False),
        ((FULL, INCREMENTAL), True, "run_task", True),
        ((INCREMENTAL,), None, "run_task", True),
        ((INCREMENTAL,), False, "refresh", False),
        ((), None, "refresh", False),
        ((FULL,), True, "refresh", True),
    ],
)
@pytest.mark.parametrize("kind", ["datasource", "workbook"])
def test_the_right_kind_of_refresh_is_started(bench, kind, tasks, asked, route, incremental):
    bench.publish("sales", {"incremental": asked}, kind=kind, tasks=tasks, seconds=0)
    outcome = bench.refresh_one()
    assert outcome.status == "refreshed"
    assert "extract_updated_at" in outcome.facts
    assert len(bench.visits(route)) == 1
    assert [job.incremental for job in bench.jobs] == [incremental]


def test_an_old_server_is_never_asked_for_a_full_refresh_in_place_of_an_incremental_one(bench):
    bench.api.version = "3.19"
    bench.publish("sales", {"incremental": True}, tasks=())
    assert "needs an incremental task" in bench.refresh_one().message
    assert not bench.jobs


def test_a_failed_job_is_retried_after_a_growing_delay_and_its_note_is_logged(bench):
    bench.settings["retry_delay"] = "100ms"
    bench.publish("sales", failures=["Deadlock", "Deadlock"], seconds=0)
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.attempts) == ("refreshed", 3)
    first, second, third = bench.jobs
    assert second.created_at - first.ends_at >= 0.1
    assert third.created_at - second.ends_at >= 0.2
    assert [event.level for event in bench.said("Deadlock")] == ["warning", "warning"]
    assert all(event.message.startswith("tableau.sales: ") for event in bench.events)


def test_a_datasource_that_keeps_failing_fails_alone_with_tableaus_note(bench):
    bench.settings.update(max_attempts=3, max_concurrent=1)
    bench.publish("broken", failures=["列 price がありません"] * 9, failure_count=2, seconds=0)
    bench.publish_many(3, seconds=0)
    outcomes = bench.refresh()
    broken = outcomes.pop("broken")
    assert statuses(outcomes) == {"refreshed"}
    assert (broken.status, broken.attempts, broken.facts["failure_count"]) == ("failed", 3, 5)
    assert broken.message.startswith("tableau.broken: ")
    assert "列 price がありません" in broken.message
    assert "suspended" in broken.warnings[0]
    assert bench.history("broken").failed_runs == 1


def test_a_datasource_that_waits_to_be_retried_gives_up_its_slot(bench):
    bench.settings.update(retry_delay="1h", max_concurrent=1)
    bench.publish("broken", failures=["No"])
    bench.publish("sales")
    with bench.running() as queue:
        assert next(queue.finish()).name == "tableau.sales"


def test_a_job_past_its_timeout_is_cancelled_and_keeps_its_slot_until_it_stops(bench):
    bench.settings.update(timeout="300ms", max_attempts=2, max_concurrent=1)
    bench.site.seconds_to_cancel = 0.2
    bench.publish("stuck", seconds=FOREVER)
    bench.publish("sales", seconds=0)
    outcomes = bench.refresh()
    assert (outcomes["stuck"].status, outcomes["stuck"].attempts) == ("failed", 2)
    assert "timeout of 300ms" in outcomes["stuck"].message
    assert outcomes["sales"].status == "refreshed"
    assert sorted(job.finish_code for job in bench.jobs) == [0, 2, 2]
    assert bench.site.most_at_once == 1


def test_a_job_that_cannot_be_cancelled_fails_in_bounded_time(bench, little_patience):
    bench.settings["timeout"] = "100ms"
    bench.faults.always("cancel_job", InjectedFault(refusal("403004")))
    bench.publish("stuck", seconds=FOREVER)
    assert "did not stop" in bench.refresh_one().message
    assert bench.said("could not be cancelled")


def test_a_job_that_someone_cancels_is_a_failed_attempt(bench):
    content = bench.publish("sales", seconds=FOREVER)
    with bench.running() as queue:
        (job,) = wait_until(lambda: bench.jobs, "the job")
        content.seconds = 0
        bench.site.cancel(job)
        outcome = outcomes_of(queue)["sales"]
    assert (outcome.status, outcome.attempts) == ("refreshed", 2)


def test_a_long_job_is_looked_at_about_once_in_each_poll_interval(bench):
    bench.settings["poll_interval"] = "100ms"
    bench.publish("sales", seconds=1)
    seconds = bench.refresh_one().facts["duration_seconds"]
    assert len(bench.visits("read_job")) <= seconds / 0.1 + 8
