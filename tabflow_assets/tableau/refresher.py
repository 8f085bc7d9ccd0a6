"""What a worker thread does with a slot: run a job, verify it, and decide what comes next."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from tabflow_assets.model.errors import TabflowError
from tabflow_assets.model.project import Project
from tabflow_assets.model.refresh import RefreshOutcome
from tabflow_assets.planning.cadence import decide_refresh
from tabflow_assets.state.refresh_history import RefreshHistory
from tabflow_assets.state.refresh_slots import Slot
from tabflow_assets.tableau import errors
from tabflow_assets.tableau.admission import Admission
from tabflow_assets.tableau.attempt import Attempt
from tabflow_assets.tableau.client import TableauClient
from tabflow_assets.tableau.content import Job, Target
from tabflow_assets.tableau.outcomes import Outcomes
from tabflow_assets.tableau.replies import one_line
from tabflow_assets.tableau.reporting import seconds_text
from tabflow_assets.tableau.ticket import Ticket
from tabflow_assets.tableau.verification import TableSource, Verifier

_START_ADVICE = {
    errors.Forbidden: "The user must be an administrator or its owner, and the site must allow "
    "Run Now",
    errors.Gone: "It, or its task, was deleted during the run",
}


class Refresher:
    def __init__(
        self,
        project: Project,
        client: TableauClient,
        admission: Admission,
        history: RefreshHistory,
        tables: TableSource,
        outcomes: Outcomes,
        wake: Callable[[], None],
    ) -> None:
        self._project, self._client, self._admission = project, client, admission
        self._history, self._tables, self._outcomes = history, tables, outcomes
        self._verifier = Verifier(project, client.extracts, tables)
        self._wake = wake
        self._inherited: dict[str, RefreshOutcome] = {}
        self._site_error: errors.SiteUnusable | None = None

    @property
    def site_error(self) -> errors.SiteUnusable | None:
        """Why no more jobs are started in this run."""
        return self._site_error

    def give_up_on_site(self, error: errors.SiteUnusable) -> None:
        self._site_error = error

    def outcome_if_not_due(self, ticket: Ticket) -> RefreshOutcome | None:
        if not ticket.only_if_due:
            return None
        state = self._history.state_of(ticket.name)
        decision = decide_refresh(
            ticket.datasource,
            state,
            self._tables.version(ticket.datasource),
            now=datetime.now(UTC),
            zone=self._project.zone,
            tableau=self._project.environment.tableau,
            automatic=False,
        )
        if decision.due:
            return None
        if ticket.jobs_started and state.succeeded_at == ticket.state.succeeded_at:
            cause = f"{ticket.last_error}. It is not tried again now: {decision.reason}"
            return self._outcomes.failed(ticket, errors.Terminal(cause))
        inherited = self._inherited.pop(ticket.name, None)
        return inherited or self._outcomes.skipped(ticket, decision.reason)

    def run(
        self, ticket: Ticket, target: Target, slot: Slot, start_answered: Callable[[], None]
    ) -> RefreshOutcome | None:
        """The outcome, or None if the ticket is to wait for another turn."""
        attempt = self._attempt(slot, ticket.typical_seconds)
        try:
            # Asked again now that the slot is ours, as another process may have just done it.
            if outcome := self.outcome_if_not_due(ticket):
                return outcome
            job_id = self._start(ticket, target, attempt)
            start_answered()
            number = f", attempt {ticket.jobs_started}" if ticket.jobs_started > 1 else ""
            self._outcomes.voice(ticket.name).tell(f"started job {job_id}{number}")
            job = attempt.follow(job_id)
            return self._conclude(ticket, target, attempt, job, attempt.age)
        except errors.TableauError as error:
            failure = error
        finally:
            self._leave(attempt)
            start_answered()
        return self._retry_or_fail(ticket, failure)

    def inherit(self, slot: Slot) -> None:
        """Sees out the job of a process that has gone. If it succeeded, that refresh counts."""
        ticket = self._ticket_for(slot)
        attempt = self._attempt(slot, ticket.typical_seconds if ticket else None)
        try:
            if slot.job_id is None:
                attempt.see_out_unnamed_job()
                return
            self._outcomes.voice(slot.name).tell(f"following job {slot.job_id}, of an earlier run")
            job = attempt.follow(slot.job_id)
            if ticket and ticket.target:
                # It may have ended long ago. Tableau's times are in whole seconds.
                seconds = attempt.age
                if job.lifetime is not None:
                    seconds = min(seconds, job.lifetime.total_seconds() + 1)
                ticket.jobs_started = 1
                outcome = self._conclude(ticket, ticket.target, attempt, job, seconds)
                self._inherited[slot.name] = outcome
        except errors.SiteUnusable as error:
            self.give_up_on_site(error)
        except TabflowError as error:
            self._outcomes.voice(slot.name).warn(f"left by an earlier run: {error}")
        finally:
            self._leave(attempt)

    def _ticket_for(self, slot: Slot) -> Ticket | None:
        """None if the project no longer defines what that slot's job refreshes."""
        with suppress(KeyError, errors.TableauError):
            datasource = self._project.datasources[slot.name]
            target = self._client.catalog.target(datasource)
            if target.content.id == slot.content_id:
                return Ticket(datasource, False, self._history.state_of(slot.name), target=target)
        return None

    def _attempt(self, slot: Slot, typical: float | None) -> Attempt:
        return Attempt(
            self._client, self._admission, slot, self._outcomes.voice(slot.name), typical
        )

    def _leave(self, attempt: Attempt) -> None:
        with suppress(errors.Terminal):
            attempt.leave()
        self._wake()

    def _start(self, ticket: Ticket, target: Target, attempt: Attempt) -> str:
        try:
            job_id = attempt.start(target, lambda: self._tables.version(ticket.datasource))
        except (errors.Forbidden, errors.Gone) as error:
            raise errors.Terminal(f"{error}. {_START_ADVICE[type(error)]}", error.code) from None
        ticket.jobs_started += 1
        ticket.job_id = job_id
        return job_id

    def _conclude(
        self, ticket: Ticket, target: Target, attempt: Attempt, job: Job, seconds: float
    ) -> RefreshOutcome:
        slot, new_level = self._admission.note_end(attempt.slot, job)
        self._wake()
        if new_level:
            cause = "has room again" if job.succeeded else "was hit"
            self._outcomes.voice(ticket.name).tell(
                f"BigQuery's read limit {cause}, so refreshes now run {new_level} at a time"
            )
        if not job.succeeded:
            raise self._failure(job, slot, timed_out=attempt.timed_out)
        checked = self._verifier.check(ticket.datasource, target.content, slot.tables_version)
        return self._outcomes.refreshed(ticket, slot, job, seconds, checked)

    def _failure(self, job: Job, slot: Slot, *, timed_out: bool) -> errors.JobFailed:
        note = f": {one_line(job.note)}" if job.note else ", with no note from Tableau"
        if timed_out:
            limit = seconds_text(self._client.policy.timeout)
            return errors.JobFailed(f"job {job.id} was cancelled at the timeout of {limit}{note}")
        if job.hit_read_limit and slot.crowd > 1:
            return errors.ReadLimitHit(f"job {job.id} failed on BigQuery's read limit{note}")
        return errors.JobFailed(
            f"job {job.id} {'was cancelled' if job.cancelled else 'failed'}{note}"
        )

    def _retry_or_fail(self, ticket: Ticket, error: errors.TableauError) -> RefreshOutcome | None:
        if isinstance(error, errors.SiteUnusable):
            self.give_up_on_site(error)
        ticket.last_error = error
        ticket.tally, pause = self._client.policy.after_failure(
            error, ticket.tally, now=time.monotonic(), jitter=random.random()
        )
        if pause is None:
            return self._outcomes.failed(ticket, error)
        if isinstance(error, errors.Throttled) and not error.wait:
            self._admission.pause_starts(pause)
        ticket.not_before = time.monotonic() + pause
        self._outcomes.voice(ticket.name).warn(
            f"{str(error).rstrip('.')}. It will be retried in {seconds_text(pause)}"
        )
        return None
