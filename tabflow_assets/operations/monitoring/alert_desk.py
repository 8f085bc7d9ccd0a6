"""Turns observations into stored incidents and queued messages, and gets those sent."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tabflow_assets.alerts.delivery import deliver, is_due
from tabflow_assets.alerts.wording import Wording
from tabflow_assets.model.errors import TabflowError
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.incidents import Observation, review
from tabflow_assets.state.database import LockBusy
from tabflow_assets.state.incidents import Incidents
from tabflow_assets.state.notices import Notices
from tabflow_assets.state.outbox import Outbox

_DEFAULT_UI = "http://127.0.0.1:3000"
_SECONDS_TO_START_SENDING = 12
_SECONDS_TO_SEND = 25
SECONDS_OF_A_TICK = 0.5

logger = logging.getLogger(__name__)


@contextmanager
def never_raising() -> Iterator[None]:
    """No fault of alerting may stop the work that it tells of."""
    try:
        yield
    except Exception as error:
        logger.debug("Alerting failed", exc_info=True)
        said = error if isinstance(error, TabflowError) else f"unexpected {type(error).__name__}"
        logger.warning("Alerts could not be worked out or sent: %s", said)


def in_background(work: Callable[[], None], *, wait: float = SECONDS_OF_A_TICK) -> None:
    """A time-out bounds each read from a socket, but only this bounds their sum."""
    thread = threading.Thread(target=never_raising()(work), name="alerts", daemon=True)
    thread.start()
    thread.join(wait)


class AlertDesk:
    """For an environment that has a Slack webhook."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._incidents = Incidents(session.state)
        self._outbox = Outbox(session.state)

    def note(self, seen: Observation) -> None:
        """An incident and its message are stored together, so a kill loses and repeats neither."""
        with self._session.state.transaction():
            before = self._incidents.all()
            after = review(before, seen)
            if set(after.incidents) != set(before):
                self._incidents.replace(after.incidents)
                self._outbox.add(self._wording().of_review(after, seen), time.time())

    def pass_on_notices(self) -> None:
        notices = Notices(self._session.state)
        with self._session.state.transaction():
            if unsent := notices.unsent():
                self._outbox.add(self._wording().of_notices(unsent), time.time())
                notices.mark_sent(notice.id for notice in unsent)

    def send_now(self) -> None:
        """For a process that is about to end: waits for its turn, and for Slack."""
        if self._outbox.first():
            in_background(lambda: self._send(wait=True), wait=_SECONDS_TO_SEND)

    def send_soon(self) -> None:
        """For a process that will soon be here again."""
        if (letter := self._outbox.first()) and is_due(letter):
            in_background(lambda: self._send(wait=False))

    def _send(self, *, wait: bool) -> None:
        project, deadline = self._session.project, time.time() + _SECONDS_TO_START_SENDING
        assert project.environment.alerts.slack_webhook is not None
        webhook = project.environment.alerts.slack_webhook.get_secret_value()
        # A session of its own: the caller's may close between Slack's answer and our note of it.
        with Session(project) as session, suppress(LockBusy):
            outbox = Outbox(session.state)
            with outbox.sending(wait=wait):
                deliver(outbox, webhook, deadline)
                if (left := outbox.first()) and left.error:
                    logger.warning("Alerts are kept for Slack, since %s.", left.error)

    def _wording(self) -> Wording:
        project = self._session.project
        given = project.environment.alerts.ui_url
        return Wording(project, given or self._incidents.recall("ui_url") or _DEFAULT_UI)
