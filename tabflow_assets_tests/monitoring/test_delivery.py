"""A message reaches Slack once, whatever Slack does meanwhile."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tabflow_assets.monitoring.alerts import AlertManager
from tabflow_assets.monitoring.state import Outbox
from tabflow_assets_tests.projects.two_zones import (
    define_orders,
    deliver_orders,
    order_file,
    orders,
)
from tabflow_assets_tests.servers.slack import SECRET
from tabflow_assets_tests.servers.tools import free_port, wait_until


@pytest.fixture
def failing(sandbox, slack):
    define_orders(sandbox, last=1)
    sandbox.deliver(order_file(1), orders(1, quantity="<!channel> & ```co"))


def test_text_from_a_file_can_mention_nobody(watched, failing):
    (message,) = watched.run()
    assert "&lt;!channel&gt; &amp; '''co" in message


def test_a_brief_fault_and_a_rate_limit_are_waited_out(watched, slack, failing):
    slack.refusals += [(503, "", {}), (429, "rate_limited", {"Retry-After": 1})]
    began = time.monotonic()
    assert len(watched.run()) == 1
    assert time.monotonic() - began > 1


def test_a_long_retry_after_binds_later_runs_too(watched, slack, failing):
    slack.refusals.append((429, "", {"Retry-After": 600}))
    assert (watched.run() + watched.run(), slack.requests) == ([], 1)


@pytest.mark.parametrize("status", [302, 404, 410])
def test_a_refusal_is_not_hammered_and_loses_nothing(watched, slack, failing, status, caplog):
    slack.refusals.append((status, f"<p>No /services/{SECRET}", {"Location": slack.heartbeat}))
    assert (watched.run(), slack.requests) == ([], 1)
    assert f"it answered {status}." in caplog.text
    assert len(watched.run()) == 1


@pytest.mark.parametrize("address", ["http://127.0.0.1:{port}/{secret}", "{secret}"])
def test_messages_wait_in_order_for_slack_to_come_back(
    sandbox, watched, slack, failing, address, caplog
):
    sandbox.configure(alerts={"slack_webhook": address.format(port=free_port(), secret=SECRET)})
    watched.run()
    deliver_orders(sandbox, 1)
    watched.run()
    assert "Alerts are kept for Slack" in caplog.text
    assert SECRET not in caplog.text
    sandbox.configure(alerts=slack.settings)
    assert ["Resolved" in message for message in watched.run()] == [False, True]


def test_a_message_that_slack_can_never_take_holds_up_no_other(sandbox, watched, slack, failing):
    slack.refusals.append((400, "invalid_payload", {}))
    watched.run()
    deliver_orders(sandbox, 1)
    assert ["Resolved" in message for message in watched.run()] == [True]


@pytest.mark.parametrize("state", ["sqlite", "postgres"])
def test_two_senders_never_both_send(sandbox, slack, state, request):
    if state == "postgres":
        sandbox.configure(state=request.getfixturevalue("postgres").new_database())

    def send():
        with sandbox.session() as session:
            AlertManager(session).send_now()

    with sandbox.session() as session:
        Outbox(session.state).add(["a", "b", "c"], time.time())
    slack.answering.clear()
    with ThreadPoolExecutor(3) as pool:
        sending = [pool.submit(send) for _ in range(3)]
        wait_until(lambda: slack.requests, "the first message")
        slack.answering.set()
    assert [future.result() for future in sending] == [None] * 3
    assert slack.messages == ["a", "b", "c"]


def test_a_tick_does_not_wait_for_a_slack_that_hangs(sandbox, watched, slack):
    with sandbox.session() as session:
        Outbox(session.state).add(["a"], time.time())
        slack.answering.clear()
        AlertManager(session).send_soon()
        assert Outbox(session.state).first().tries == 0
    slack.answering.set()
    assert watched.sent() == ["a"]


def test_ticks_send_three_heartbeats_a_minute(sandbox, watched, slack):
    for _ in range(12):
        watched.tick()
        sandbox.wait(seconds=5)
    assert wait_until(lambda: len(slack.pings) >= 3, "the pings")
    assert len(slack.pings) == 3


def test_the_heartbeat_reports_failed_work_only_where_slack_cannot(
    sandbox, watched, slack, failing
):
    watched.run()
    sandbox.configure(alerts={"heartbeat": slack.heartbeat + "?create=1"})
    watched.run()
    assert slack.pings == [
        ("", "sandbox, local"),
        ("/fail?create=1", "sandbox, local. Failed: lake.orders."),
    ]


def test_the_heartbeat_fails_once_slack_has_long_taken_nothing(sandbox, watched, slack):
    slack.refusals.append((404, "no_service", {}))
    with sandbox.session() as session:
        Outbox(session.state).add(["a"], time.time() - 3600)
    watched.run()
    (late,) = watched.run()
    assert [path for path, _ in slack.pings] == ["/fail", ""]
    assert "could not be sent then" in late


def test_a_ping_that_was_not_counted_is_reported(watched, slack, caplog):
    slack.ping_answer = "OK (not found)"
    watched.run()
    assert "The heartbeat was not taken: it answered OK (not found)" in caplog.text
