"""Alerts from real processes."""

import os

import pytest

from tabflow_assets.monitoring.state import TimedBuilds
from tabflow_assets_tests.projects.two_zones import (
    define_orders,
    deliver_orders,
)
from tabflow_assets_tests.servers.slack import SECRET
from tabflow_assets_tests.servers.tools import free_port, wait_until

WAITS_FOR_A_FILE = """
import pathlib, time

def build(inputs, day):
    while not pathlib.Path({gate!r}).exists():
        time.sleep(0.05)
    return inputs["lake.orders"][["id"]]
"""


@pytest.fixture
def gate(sandbox, slack):
    """`mart.slow` builds until this file exists."""
    gate = sandbox.folder / "gate"
    define_orders(sandbox, last=1)
    deliver_orders(sandbox, 1)
    python = WAITS_FOR_A_FILE.format(gate=str(gate))
    sandbox.table("mart.slow", "id INT64", python=python, inputs=["lake.orders"], sla="500ms")
    yield gate
    gate.touch()


def test_a_slow_build_is_told_of_while_it_runs_and_not_again_after_a_kill(
    sandbox, slack, watched, gate
):
    killed = sandbox.start("run")
    wait_until(lambda: slack.messages, "the alert")
    (message,) = watched.sent()
    assert "mart.slow is taking too long" in message
    assert "is taking too long" in sandbox.cli("status").stdout
    assert "it was never built" in sandbox.cli("why", "mart.slow").stdout
    killed.kill()
    killed.communicate()
    assert watched.tick() == []
    gate.touch()
    (cleared,) = watched.run()
    assert "mart.slow has ended its build" in cleared


def test_a_tick_tells_of_a_slow_build_whose_own_process_cannot(sandbox, watched, gate):
    with sandbox.session() as session, TimedBuilds(session.state).timing("mart.slow", sandbox.now):
        assert watched.tick() == []
        sandbox.wait(seconds=1)
        assert len(watched.tick() + watched.tick()) == 1


def test_slack_being_down_fails_no_run_and_shows_no_secret(sandbox, slack):
    define_orders(sandbox, last=2, due="1h")
    deliver_orders(sandbox, 1)
    down = f"http://127.0.0.1:{free_port()}/{SECRET}"
    sandbox.configure(alerts={"slack_webhook": down, "heartbeat": down})
    result = sandbox.cli("run", "--json")
    assert "Alerts are kept for Slack" in result.stderr
    shown = result.stdout + result.stderr + sandbox.cli("status").stdout
    assert "Alerts that Slack has not taken: 1" in shown
    assert SECRET not in shown
    sandbox.configure(alerts=slack.settings)
    sandbox.cli("run", "--dry-run")
    sandbox.cli("run", "lake.typo", exit_code=2)
    assert slack.messages + slack.pings == []
    sandbox.cli("run")
    assert (len(slack.messages), len(slack.pings)) == (1, 1)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"colour": "red"}, "The project is invalid"), ({"id": "STRING"}, "Tabflow cannot run")],
)
def test_a_run_that_cannot_begin_alerts_once_and_sends_no_heartbeat(sandbox, slack, change, words):
    def define(id="INT64", **settings):
        sandbox.table("lake.a", f"id {id}", load={"from": "landing/a/*.csv"}, **settings)

    define()
    sandbox.deliver("a/1.csv", "id\n1\n")
    sandbox.run()
    define(**change)
    for _ in range(2):
        sandbox.cli("run", exit_code=2)
    (message,) = slack.news()
    assert (words in message, slack.pings) == (True, [])
    define()
    sandbox.cli("run")
    assert ["Resolved" in message for message in slack.news()] == [True]


def test_a_typo_made_at_a_terminal_is_not_sent_to_slack(sandbox, slack):
    define_orders(sandbox, colour="red")
    ends = os.openpty()
    with os.fdopen(ends[0], "rb") as screen, os.fdopen(ends[1], "wb") as terminal:
        run = sandbox.start("run", stderr=terminal)
        run.communicate()
        assert (run.returncode, b"colour" in screen.read1(), slack.messages) == (2, True, [])
