"""Hands free slots to waiting datasources. Each job gets a thread, so none can delay another."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tabflow_assets.model.errors import TabflowError
from tabflow_assets.model.refresh import RefreshOutcome
from tabflow_assets.state.refresh_slots import Slot
from tabflow_assets.tableau import errors
from tabflow_assets.tableau.admission import Admission
from tabflow_assets.tableau.client import TableauClient
from tabflow_assets.tableau.connection import LONG_PAUSE_SECONDS
from tabflow_assets.tableau.content import Target
from tabflow_assets.tableau.mailbox import Mailbox
from tabflow_assets.tableau.outcomes import Outcomes
from tabflow_assets.tableau.refresher import Refresher
from tabflow_assets.tableau.reporting import seconds_text
from tabflow_assets.tableau.ticket import Ticket

_LONGEST_WAIT_FOR_A_START = 1.0


class Dispatcher:
    def __init__(
        self,
        client: TableauClient,
        admission: Admission,
        refresher: Refresher,
        outcomes: Outcomes,
        mailbox: Mailbox,
    ) -> None:
        self._client, self._admission = client, admission
        self._refresher, self._outcomes, self._mailbox = refresher, outcomes, mailbox
        self._waiting: list[Ticket] = []
        self._workers: list[threading.Thread] = []
        self._told_of_pause = self._told_of_other_runs = False
        # Only other processes' slots need looking for: our own workers wake us.
        self._tick = min(0.5, max(0.01, client.policy.poll_interval / 4))

    def run(self) -> None:
        """Until the connection is stopped."""
        with suppress(errors.Stopped):
            while True:
                arrived = self._mailbox.collect(self._tick if self._waiting else None)
                self._client.connection.raise_if_stopped()
                self._waiting += [ticket for ticket in arrived if self._accept(ticket)]
                if error := self._refresher.site_error:
                    self._fail_waiting(error)
                if self._waiting:
                    self._start_what_may_start()
                    self._adopt_orphans()

    def wait_for_workers(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for worker in self._workers:
            worker.join(max(0, deadline - time.monotonic()))

    def _accept(self, ticket: Ticket) -> bool:
        """Whether it is to wait for a slot. If not, its outcome has been delivered."""
        if ticket.target:
            return True
        try:
            if outcome := self._refresher.outcome_if_not_due(ticket):
                self._mailbox.deliver(outcome)
                return False
            if not self._refresher.site_error:
                ticket.target = self._client.catalog.target(ticket.datasource)
                if ticket.target.caution:
                    self._outcomes.voice(ticket.name).warn(ticket.target.caution)
        except errors.SiteUnusable as error:
            self._refresher.give_up_on_site(error)
        except errors.Transient as error:
            advice = "Check `tableau.server` in tabflow.yaml, and that the server is up"
            self._refresher.give_up_on_site(errors.SiteUnusable(f"{error}. {advice}"))
        except TabflowError as error:
            self._mailbox.deliver(self._outcomes.failed(ticket, error))
            return False
        return True

    def _fail_waiting(self, error: errors.SiteUnusable) -> None:
        while self._waiting:
            self._mailbox.deliver(self._outcomes.failed(self._waiting.pop(0), error))

    def _start_what_may_start(self) -> None:
        settings, busy = self._client.settings, self._admission.busy_content()
        ready = [ticket for ticket in self._waiting if ticket.not_before <= time.monotonic()]
        for ticket in sorted(ready, key=lambda ticket: ticket.rank(settings)):
            target = ticket.target
            if target is None or target.content.id in busy:
                continue
            if self._refresher.site_error or self._is_paused(ticket):
                return
            urgent = ticket.is_urgent(settings)
            slot = self._admission.claim(target.content.id, ticket.name, urgent=urgent)
            if slot is None:
                self._wait_for_slot(ticket, urgent=urgent)
                return
            busy.add(slot.content_id)
            self._waiting.remove(ticket)
            answered = threading.Event()
            self._spawn(partial(self._work, ticket, target, slot, answered.set))
            # One start at a time keeps their order, and lets a 429 stop those behind it.
            answered.wait(min(_LONGEST_WAIT_FOR_A_START, 5 * self._client.policy.poll_interval))

    def _wait_for_slot(self, next_up: Ticket, *, urgent: bool) -> None:
        if urgent:
            self._admission.reserve_next_slot(3 * self._tick)
        if not self._workers and not self._told_of_other_runs:
            self._told_of_other_runs = True
            self._outcomes.voice(next_up.name).tell("it waits, as other runs' jobs hold every slot")

    def _is_paused(self, next_up: Ticket) -> bool:
        pause = self._admission.starts_resume_in()
        if pause > self._client.policy.poll_interval and not self._told_of_pause:
            voice = self._outcomes.voice(next_up.name)
            say = voice.warn if pause > LONG_PAUSE_SECONDS else voice.tell
            say(f"it waits {seconds_text(pause)}, with all others, for the limit on starts")
        self._told_of_pause = pause > 0
        return pause > 0

    def _adopt_orphans(self) -> None:
        self._client.connection.raise_if_stopped()
        for slot in self._admission.adopt_orphans(can_list_jobs=self._client.jobs.can_list):
            self._spawn(partial(self._refresher.inherit, slot))

    def _work(
        self, ticket: Ticket, target: Target, slot: Slot, start_answered: Callable[[], None]
    ) -> None:
        outcome: RefreshOutcome | None
        try:
            outcome = self._refresher.run(ticket, target, slot, start_answered)
        except errors.Stopped:
            raise
        except Exception as error:  # Whatever broke this one must not stop the others.
            outcome = self._outcomes.failed(ticket, error)
        if outcome:
            self._mailbox.deliver(outcome)
        else:
            self._mailbox.post([ticket])

    def _spawn(self, work: Callable[[], None]) -> None:
        self._workers = [worker for worker in self._workers if worker.is_alive()]
        self._workers.append(self._mailbox.spawn(work))
