import uuid
from datetime import date

import pytest
from tabflow_assets.operations.survey import survey
from tabflow_assets.planning.selection import select

from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.runner import bring_up_to_date, open_runner
from tabflow_assets.monitoring.alerts import run_ended, tick_ended
from tabflow_assets_tests.sandbox import run_steps
from tabflow_assets_tests.servers.slack import slack_server
from tabflow_assets_tests.servers.tools import wait_until


class Watched:
    """Runs and ticks on the sandbox's clock. Each returns the messages that it caused."""

    def __init__(self, sandbox, slack):
        self.sandbox, self.slack = sandbox, slack

    def run(self, *names, first=None, last=None, **flags):
        days = [date.fromisoformat(day) if day else None for day in (first, last)]
        request = Request(names, *days, **flags)
        with self.sandbox.session() as session:
            with open_runner(session, request) as run:
                report = bring_up_to_date(run, _steps_with_an_id)
            run_ended(session, request, report)
        return self.slack.news()

    def tick(self):
        request = Request(mode=Mode.AUTOMATIC)
        with self.sandbox.session() as session:
            found = survey(session, select(session.project, request, session.now()), request)
            tick_ended(session, found, ui_url="http://127.0.0.1:4321")
        return self.sent()

    def sent(self):
        with self.sandbox.session() as session:
            wait_until(lambda: not session.state.execute("SELECT 1 FROM outbox"), "the outbox")
        return self.slack.news()


def _steps_with_an_id(run, work):
    build, run_id = run.build, uuid.uuid4().hex
    run.build = lambda name, _: build(name, run_id)
    run_steps(run, work)


@pytest.fixture
def slack(sandbox):
    with slack_server() as server:
        sandbox.configure(alerts=server.settings)
        yield server


@pytest.fixture
def watched(sandbox, slack):
    return Watched(sandbox, slack)
