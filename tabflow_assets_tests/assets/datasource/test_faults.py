"""What Tabflow does on each of Tableau's faults. docs/reference/tableau.md sums them up."""

import time

import pytest

from tabflow_assets.assets.datasource.policy import Policy
from tabflow_assets.assets.datasource.simulator import messages
from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, refusal, web_page
from tabflow_assets.assets.datasource.simulator.messages import Reply
from tabflow_assets_tests.assets.datasource.bench import FOREVER, outcomes_of, statuses
from tabflow_assets_tests.servers.tools import free_port, wait_until


@pytest.fixture(autouse=True)
def one_attempt(bench):
    """None of these faults may use up an attempt."""
    bench.settings["max_attempts"] = 1


@pytest.mark.parametrize("tasks", [("RefreshExtractTask",), ()])
@pytest.mark.parametrize("language", ["en", "ja"])
def test_a_job_that_was_already_queued_is_waited_out_and_not_counted(bench, tasks, language):
    bench.api.language = language
    theirs = bench.site.queue(bench.publish("sales", tasks=tasks, seconds=FOREVER))
    with bench.running() as queue:
        wait_until(lambda: bench.said("409093"), "the refusal")
        bench.site.hurry()
        outcome = outcomes_of(queue)["sales"]
    assert (outcome.status, outcome.attempts) == ("refreshed", 1)
    assert outcome.facts["job_id"] != theirs.id


def test_someone_elses_job_that_never_ends_fails_only_its_datasource(bench, little_patience):
    bench.settings.update(timeout="500ms", max_concurrent=1)
    bench.site.queue(bench.publish("busy", seconds=FOREVER))
    bench.publish("sales", seconds=0)
    outcomes = bench.refresh()
    assert [(name, o.status) for name, o in outcomes.items()] == [
        ("sales", "refreshed"),
        ("busy", "failed"),
    ]
    assert not bench.visits("cancel_job")


@pytest.mark.parametrize("reply", [None, web_page(504), Reply(200, b"<tsResp")])
@pytest.mark.parametrize(
    ("administrator", "refuses_while_running"), [(True, True), (True, False), (False, True)]
)
def test_a_start_with_no_reply_keeps_its_slot_and_is_not_counted_as_done(
    bench, reply, administrator, refuses_while_running
):
    bench.settings["max_concurrent"] = 1
    bench.api.accounts.administrator = administrator
    bench.site.refuses_while_running = refuses_while_running
    bench.publish_many(2, seconds=0.1)
    bench.faults.next("run_task", InjectedFault(reply, takes_effect=True))
    outcomes = bench.refresh()
    assert {(o.status, o.attempts) for o in outcomes.values()} == {("refreshed", 1)}
    assert [job.content.name for job in bench.jobs] == ["d0", "d0", "d1"]
    assert bench.site.most_at_once == 1


def test_a_lost_start_is_found_on_a_server_that_cannot_filter_its_jobs(bench):
    bench.site.refuses_while_running = False
    bench.publish("sales", seconds=0.3)
    bench.faults.next("run_task", InjectedFault(takes_effect=True))
    bench.faults.next("list_jobs", InjectedFault(refusal("400065")))
    assert bench.refresh_one().status == "refreshed"
    assert (len(bench.jobs), bench.site.most_at_once) == (2, 1)


def test_a_passing_fault_does_not_turn_the_job_list_off(bench, little_patience):
    bench.site.refuses_while_running = False
    bench.publish("first", seconds=0)
    bench.publish("second", seconds=0.3)
    bench.faults.next("run_task", InjectedFault())
    bench.faults.next("list_jobs", *[InjectedFault(web_page(502))] * 3)
    with bench.running("first") as queue:
        assert statuses(outcomes_of(queue)) == {"refreshed"}
        bench.faults.next("run_task", InjectedFault(takes_effect=True))
        queue.submit([bench.datasources["second"]], only_if_due=False)
        assert statuses(outcomes_of(queue)) == {"refreshed"}
    assert (len(bench.jobs), bench.site.most_at_once) == (3, 1)


def test_a_job_list_that_always_breaks_holds_no_slot_for_ever(bench, little_patience):
    bench.settings["max_concurrent"] = 1
    bench.publish_many(2, seconds=0)
    bench.faults.next("run_task", InjectedFault(refusal("403004")))
    bench.faults.always("list_jobs", InjectedFault(web_page(502)))
    assert bench.refresh()["d1"].status == "refreshed"


def test_an_ended_job_that_is_still_listed_does_not_hide_a_lost_start(bench, monkeypatch):
    bench.site.refuses_while_running = False
    bench.publish("sales", seconds=0.3)
    bench.refresh_one()
    monkeypatch.setattr(messages, "job_status", lambda job: "InProgress")
    monkeypatch.setattr(messages, "job_row", lambda job: messages.node("backgroundJob", id=job.id))
    bench.faults.next("run_task", InjectedFault(takes_effect=True))
    assert bench.refresh_one().status == "refreshed"
    assert (len(bench.jobs), bench.site.most_at_once) == (3, 1)


def test_a_request_that_hangs_is_given_up_and_sent_again(bench, monkeypatch):
    monkeypatch.setattr(Policy, "request_timeout", 0.5)
    bench.publish("sales")
    bench.faults.next("run_task", InjectedFault(delay=60))
    assert bench.refresh_one().status == "refreshed"
    assert bench.said("did not answer in time")


def test_a_start_that_always_breaks_fails_alone_and_lets_the_others_pass(bench, little_patience):
    bench.settings["max_concurrent"] = 1
    bench.publish("broken", tasks=())
    bench.publish("sales", seconds=0)
    bench.faults.always("refresh", InjectedFault(web_page(500)))
    outcomes = bench.refresh()
    assert outcomes["sales"].status == "refreshed"
    assert (outcomes["broken"].status, outcomes["broken"].attempts) == ("failed", 0)
    assert "500" in outcomes["broken"].message


@pytest.mark.parametrize(
    "reply",
    [web_page(429, retry_after="1"), refusal("429000", "Please retry after 1 second.")],
)
def test_a_429_makes_every_datasource_wait_as_long_as_it_says(bench, reply):
    bench.settings["poll_interval"] = "200ms"
    bench.publish_many(3, seconds=0)
    bench.faults.next("run_task", InjectedFault(reply))
    assert statuses(bench.refresh()) == {"refreshed"}
    refused, *later = bench.visits("run_task")
    assert len(later) == 3
    assert later[0].at - refused.at >= 1


def test_the_wait_of_a_429_binds_the_next_run_too(bench):
    bench.publish("sales")
    bench.faults.next("run_task", InjectedFault(refusal("429000", "Retry after 29 minutes")))
    with bench.running():
        wait_until(lambda: bench.said("retried in 29m"), "the refusal")
    visits, bench.events = len(bench.simulator.visits), []
    with bench.running():
        wait_until(lambda: bench.said("needs a pause"), "the second run to wait")
    assert len(bench.simulator.visits) == visits
    assert bench.said("needs a pause")[0].message.startswith("Tableau: ")


@pytest.mark.parametrize(
    "route", ["server_info", "sign_in", "list_content", "list_tasks", "run_task", "read_job"]
)
def test_passing_faults_on_any_request_are_sat_out(bench, route):
    bench.publish("sales", seconds=0)
    replies = [web_page(429), web_page(502), None, web_page(200)]
    bench.faults.next(route, *map(InjectedFault, replies))
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.attempts) == ("refreshed", 1)
    assert "failure_count" in outcome.facts
    assert len(bench.jobs) == 1


def test_a_job_that_cannot_be_read_for_long_is_still_followed(bench, little_patience):
    bench.publish("sales")
    bench.faults.next("read_job", *[InjectedFault(web_page(503))] * 15)
    assert bench.refresh_one().status == "refreshed"
    assert len(bench.jobs) == 1


@pytest.mark.parametrize(("code", "advice"), [("403004", "its owner"), ("404026", "deleted")])
def test_a_refused_start_is_not_repeated_and_names_the_cause(bench, code, advice):
    bench.settings.update(max_attempts=5, max_concurrent=1)
    bench.publish_many(2)
    bench.faults.next("run_task", InjectedFault(refusal(code, "Not for you")))
    outcomes = bench.refresh()
    assert (outcomes["d0"].status, outcomes["d0"].attempts) == ("failed", 0)
    assert all(words in outcomes["d0"].message for words in (code, "Not for you", advice))
    assert outcomes["d1"].status == "refreshed"
    assert len(bench.visits("run_task")) == 2


def test_a_job_that_was_queued_despite_a_403_keeps_its_slot(bench):
    bench.settings["max_concurrent"] = 1
    bench.publish_many(2, seconds=0.3)
    bench.faults.next("run_task", InjectedFault(refusal("403004"), takes_effect=True))
    assert bench.refresh()["d1"].status == "refreshed"
    assert (len(bench.jobs), bench.site.most_at_once) == (2, 1)


def test_a_user_who_may_not_read_jobs_is_told_what_to_do(bench):
    bench.publish("sales")
    bench.faults.always("read_job", InjectedFault(refusal("403004")))
    assert "sign in as a site administrator" in bench.refresh_one().message


@pytest.mark.parametrize("code", ["404031", "400031"])
@pytest.mark.parametrize(
    ("administrator", "failures", "words"),
    [(True, [], "refreshed in"), (True, ["No"], "failed"), (False, [], "cannot be followed")],
)
def test_a_job_that_was_cleaned_up_is_taken_from_the_list(
    bench, code, administrator, failures, words
):
    bench.api.accounts.administrator = administrator
    bench.publish("sales", failures=list(failures))
    bench.faults.always("read_job", InjectedFault(refusal(code)))
    assert words in bench.refresh_one().message
    assert len(bench.jobs) == 1


def test_other_peoples_jobs_that_cannot_be_read_do_not_hide_a_lost_start(bench):
    bench.api.other_jobs = {"a": "create_extracts", **dict.fromkeys("bcdefghij", "run_flow")}
    bench.site.refuses_while_running = False
    bench.settings["poll_interval"] = "1s"
    bench.publish("sales", seconds=0.2)
    bench.faults.next("run_task", InjectedFault(takes_effect=True))
    assert bench.refresh_one().status == "refreshed"
    assert (len(bench.jobs), bench.site.most_at_once) == (2, 1)
    assert len(bench.visits("read_job")) < 9


@pytest.mark.parametrize("route", ["metadata", "list_projects", "list_tasks", "read_task"])
@pytest.mark.parametrize("reply", [web_page(404), refusal("403000"), refusal("401002")])
def test_an_optional_endpoint_that_is_missing_breaks_no_refresh(bench, route, reply):
    bench.publish("sales", {"project": ["Top", "Daily"]}, project=("Top", "Daily"), seconds=0)
    bench.faults.always(route, InjectedFault(reply))
    outcome = bench.refresh_one()
    assert (outcome.status, outcome.warnings) == ("refreshed", ())


def test_a_server_that_cannot_be_reached_fails_every_datasource(bench, little_patience):
    bench.settings["server"] = f"http://127.0.0.1:{free_port()}"
    bench.publish_many(3)
    outcomes = bench.refresh()
    assert statuses(outcomes) == {"failed"}
    assert "cannot be reached. Check `tableau.server`" in outcomes["d2"].message


def test_a_server_that_stays_down_ends_the_run_and_the_next_finds_its_job(bench, little_patience):
    bench.settings["max_concurrent"] = 1
    bench.publish_many(3, seconds=FOREVER)
    with bench.running(only_if_due=True) as queue:
        wait_until(lambda: bench.said("started job"), "a job")
        bench.faults.always("*", InjectedFault(web_page(503)))
        assert statuses(outcomes_of(queue)) == {"failed"}
    bench.faults.clear()
    bench.site.hurry()
    assert statuses(bench.refresh(only_if_due=True)) == {"refreshed"}
    assert len(bench.jobs) == 3


def test_leaving_the_queue_does_not_wait_for_a_request_that_hangs(bench):
    bench.settings["poll_interval"] = "15s"
    bench.publish("sales")
    bench.faults.next("run_task", InjectedFault(delay=60))
    with bench.running():
        wait_until(lambda: bench.visits("run_task"), "the start")
        left_at = time.monotonic()
    assert time.monotonic() - left_at < 30


def test_200_datasources_are_all_verified_with_a_fault_in_one_request_of_five(bench):
    bench.settings.update(max_concurrent=6, poll_interval="20ms", retry_delay="2ms")
    verify = {"verify": {"field": "Day", "column": "day"}}
    for number in range(200):
        tasks = ("RefreshExtractTask",) if number % 4 else ()
        bench.publish(f"d{number}", verify, seconds=0.01 * (number % 5), tasks=tasks)
    bench.api.largest_page = 50
    bench.faults.at_random(0.2, seed=3)
    outcomes = bench.refresh()
    assert [o.message for o in outcomes.values() if not o.facts.get("verified")] == []
    assert len(outcomes) == 200
    assert all(bench.site.jobs[o.facts["job_id"]].ended for o in outcomes.values())
    assert bench.site.most_at_once <= 6
    visits = bench.simulator.visits
    assert 0.15 < sum(visit.faulty for visit in visits) / len(visits) < 0.25
