import uuid

import pytest

from tabflow_assets.core.request import Request
from tabflow_assets.engine.runner import bring_up_to_date, open_runner
from tabflow_assets.engine.scheduler import Scheduler
from tabflow_assets.monitoring.alerts import SlaTimer, run_ended, tick_ended
from tabflow_assets_tests.sandbox import key_of
from tabflow_assets_tests.servers.slack import slack_server
from tabflow_assets_tests.servers.tools import wait_until


class Watched:
    """Runs and ticks on the sandbox's clock. Each returns the messages that it caused."""

    def __init__(self, sandbox, slack):
        self.sandbox, self.slack = sandbox, slack

    def run(self, *names, first=None, last=None, **flags):
        days = [key_of(day) if day else None for day in (first, last)]
        request = Request(names, *days, **flags)
        with self.sandbox.session() as session:
            with open_runner(session, request) as runner:
                runner.reporters.listeners.append(SlaTimer(session))
                run_id = uuid.uuid4().hex
                report = bring_up_to_date(runner, lambda _, work: runner.run_here(work, run_id))
            run_ended(session, request, report)
        return self.slack.news()

    def tick(self):
        with self.sandbox.session() as session:
            tick_ended(session, Scheduler(session).tick(), ui_url="http://127.0.0.1:4321")
        return self.sent()

    def sent(self):
        with self.sandbox.session() as session:
            wait_until(lambda: not session.state.execute("SELECT 1 FROM outbox"), "the outbox")
        return self.slack.news()


@pytest.fixture
def slack(sandbox):
    with slack_server() as server:
        sandbox.configure(alerts=server.settings)
        yield server


@pytest.fixture
def watched(sandbox, slack):
    return Watched(sandbox, slack)
