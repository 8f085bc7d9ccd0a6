"""What a worker thread does with a slot: run a job, verify it, and decide what comes next."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from tabflow_assets.assets.datasource.admission import Admission
from tabflow_assets.assets.datasource.cadence import decide_refresh
from tabflow_assets.assets.datasource.incremental import Increments, JobPlan, find_target
from tabflow_assets.assets.datasource.outcomes import (
    Outcomes,
    RefreshLogger,
    RefreshRequest,
    seconds_text,
)
from tabflow_assets.assets.datasource.policy import MISMATCH
from tabflow_assets.assets.datasource.state import RefreshHistory, RefreshOutcome, Slot
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Content, Job, Target
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.errors import one_line
from tabflow_assets.assets.datasource.verification import TableSource, Verdict, Verifier
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project

# After this many lost starts that are known to have made no job, others get the slot first.
_LOST_STARTS_PER_TURN = 3
_POLLS_BETWEEN_COUNTS = 20
_TRIES_FOR_A_VANISHED_JOB = 3
_TIMED_OUT_FOR_GOOD_AFTER = 5
_PUT_OFF = ". It is tried again later, to leave `max_starts_per_hour` to healthy datasources"
_START_ADVICE = {
    errors.Forbidden: "The user must be an administrator or its owner, and the site must allow "
    "Run Now",
    errors.Gone: "It, or its task, was deleted during the run",
}


class Attempt:
    """When its work is done or has raised, `leave` must be called."""

    def __init__(
        self,
        client: TableauClient,
        admission: Admission,
        slot: Slot,
        logger: RefreshLogger,
        typical: float | None,
        content: Content | None,
    ) -> None:
        self._client, self._admission, self._logger = client, admission, logger
        self._policy, self._sleep = client.policy, client.connection.sleep
        self._typical, self._content = typical, content
        self._polls, self._least_pause = 0, admission.note_polls(0)
        self.slot = slot
        self.timed_out = False
        self._job_may_run = slot.sent_at is not None
        # Waits go by the monotonic clock, which nobody sets.
        earlier = 0.0 if slot.sent_at is None else max(0.0, time.time() - slot.sent_at)
        self._sent_at = self._lost_at = time.monotonic() - earlier

    @property
    def age(self) -> float:
        """Seconds since the start was last sent."""
        return time.monotonic() - self._sent_at

    def start(self, target: Target, tables_version: Callable[[], str | None]) -> str:
        """Gets a job of our own. While an earlier start is in doubt, it keeps the slot."""
        began, tries = time.monotonic(), 0
        if self._job_may_run:
            self._settle_doubt()
        while True:
            tries += 1
            try:
                return self._send(target, tables_version)
            except errors.Transient as error:
                if not self._job_may_run:
                    raise
                if self._policy.is_hopeless(error, tries, time.monotonic() - began):
                    raise self._given_up(error) from None
                self._logger.warn(f"{error}. A job may exist, so it keeps its slot and asks again")
                self._sleep(self._policy.retry_pause(min(tries, 3), random.random()))
                if self._settle_doubt() and tries >= _LOST_STARTS_PER_TURN:
                    raise errors.Unreachable(f"{error}, and no job was made", error.code) from None

    def follow(self, job_id: str) -> Job:
        """Waits for a job of ours to end, and cancels it once it is past `timeout`."""
        job = self._poll(job_id, self._sent_at, until=self._sent_at + self._policy.timeout)
        if job is None:
            self.timed_out = True
            self._cancel(job_id)
            # A cancelled job goes on reading for a while, so its slot is not free yet.
            now = time.monotonic()
            job = self._poll(job_id, now, until=now + self._policy.patience)
        self._job_may_run = False
        if job is None:
            raise errors.Terminal(
                f"job {job_id} passed the timeout of {seconds_text(self._policy.timeout)} and did "
                "not stop when it was cancelled. Cancel it on Tableau's Jobs page"
            )
        return job

    def see_out_unnamed_job(self) -> None:
        """For the slot of a process that has gone, when nobody will send its start again."""
        try:
            self._outwait_unnamed_job()
        except errors.Transient:
            # The list is asked again while the slot is held, but cannot hold it for ever.
            self._job_may_run = time.time() < self.slot.held_until

    def leave(self) -> None:
        """Frees the slot, unless a job may still be running in it."""
        self._admission.note_polls(self._polls)
        if self._job_may_run:
            self._admission.update(self.slot, owner=None)
        else:
            self._admission.release(self.slot)

    def _send(self, target: Target, tables_version: Callable[[], str | None]) -> str:
        hold = self._policy.unseen_job_lasts(self._typical)
        while not (sent := self._admission.note_sending(self.slot, tables_version(), hold)):
            self._sleep(self._admission.starts_resume_in())
        self.slot, self._sent_at = sent, time.monotonic()
        try:
            job_id = self._client.jobs.start(target)
        except errors.NoReply:
            self._job_may_run, self._lost_at = True, time.monotonic()
            raise
        except errors.Forbidden:
            # Tableau has been seen to queue the job all the same.
            self._job_may_run = True
            held_until = time.time() + (self._typical or self._policy.retry_delay)
            self.slot = self._admission.update(self.slot, held_until=held_until)
            raise
        except errors.TableauError as error:
            if isinstance(error, errors.Throttled):
                self._admission.pause_starts(error.wait or self._policy.retry_delay)
            self._admission.note_refusal(self.slot)
            raise
        self._job_may_run = True
        self.slot = self._admission.update(self.slot, job_id=job_id)
        return job_id

    def _settle_doubt(self) -> bool:
        """Waits out the job that a lost start may have made. True if it surely made none."""
        try:
            found = self._outwait_unnamed_job()
        except errors.Gone:
            return False
        except errors.Transient:
            found = False
        if self._job_may_run:
            # 409093 may cover only queued jobs, so let a running one have its usual time.
            self._sleep(self._lost_at + (self._typical or 0) - time.monotonic())
            return False
        return not found

    def _outwait_unnamed_job(self) -> bool:
        """Waits for any job on our content to end. Says whether there was one."""
        job_id = self._client.jobs.find_active(self.slot.content_id)
        if job_id:
            # It may be someone else's, so it is neither cancelled nor counted as done.
            until = time.monotonic() + self._policy.timeout + self._policy.patience
            self._poll(job_id, self._sent_at, until)
        if self._client.jobs.can_list:
            self._job_may_run = False
        return job_id is not None

    def _poll(self, job_id: str, began: float, until: float) -> Job | None:
        """The job once it has ended; None if it has not by then."""
        answered_at, misses = time.monotonic(), 0
        while True:
            pause = self._policy.poll_pause(time.monotonic() - began, self._typical)
            self._sleep(min(max(pause, self._least_pause), until - time.monotonic()))
            try:
                job = self._read(job_id)
            except errors.Transient as error:
                silence = time.monotonic() - answered_at
                if silence > self._policy.patience and self._client.connection.is_down():
                    raise self._given_up(error) from None
            except errors.Terminal as error:
                misses += 1
                if misses == _TRIES_FOR_A_VANISHED_JOB or not isinstance(error, errors.Gone):
                    raise self._lost_sight(job_id, error) from None
            else:
                if job.ended and not self._is_only_assigned(job):
                    return job
                answered_at = time.monotonic()
            if time.monotonic() >= until:
                return None

    def _read(self, job_id: str) -> Job:
        self._polls += 1
        if self._polls == _POLLS_BETWEEN_COUNTS:
            self._polls, self._least_pause = 0, self._admission.note_polls(self._polls)
        try:
            return self._client.jobs.read(job_id)
        except errors.Gone:
            # Tableau cleans up ended jobs, but goes on listing them.
            if job := self._client.jobs.read_from_list(job_id):
                return job
            raise

    def _is_only_assigned(self, job: Job) -> bool:
        """Whether a job that seems to have succeeded may still be with a Bridge client."""
        content = self._content
        if not (content and content.through_bridge and job.may_be_only_assigned):
            return False
        times = self._client.metadata.extract_times([content]).get(content.id)
        return not (times and times.updated and job.created_at and times.updated > job.created_at)

    def _cancel(self, job_id: str) -> None:
        self._logger.warn(f"job {job_id} has passed the timeout, so it is cancelled")
        try:
            self._client.jobs.cancel(job_id)
        except errors.TableauError as error:
            self._logger.warn(f"job {job_id} could not be cancelled: {error}")

    def _lost_sight(self, job_id: str, error: errors.Terminal) -> errors.Terminal:
        if isinstance(error, errors.Gone):
            self._job_may_run = False
        elif not isinstance(error, errors.SiteUnusable):
            self.slot = self._admission.update(self.slot, job_id=None)
        message = f"job {job_id} cannot be followed: {error}"
        if isinstance(error, errors.Forbidden):
            message += ". This user may not read jobs here: sign in as a site administrator"
        return type(error)(message, error.code)

    def _given_up(self, error: errors.Transient) -> errors.Terminal:
        kind = errors.SiteUnusable if self._client.connection.is_down() else errors.Terminal
        return kind(f"{error}, and it has stayed that way. A later run will try again", error.code)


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
        self._verifier = Verifier(project, client, tables)
        self._increments = Increments(project, client)
        self._wake = wake
        self._inherited: dict[str, RefreshOutcome] = {}
        self._site_error: errors.SiteUnusable | None = None

    @property
    def site_error(self) -> errors.SiteUnusable | None:
        """Why no more jobs are started in this run."""
        if error := None if self._site_error else self._admission.quota_error():
            self.give_up_on_site(error)
        return self._site_error

    def give_up_on_site(self, error: errors.SiteUnusable) -> None:
        self._site_error = error

    def outcome_if_not_due(self, request: RefreshRequest) -> RefreshOutcome | None:
        if not request.only_if_due:
            return None
        state = self._history.state_of(request.name)
        decision = decide_refresh(
            request.datasource,
            state,
            self._tables.version(request.datasource),
            now=datetime.now(UTC),
            zone=self._project.zone,
            tableau=self._project.environment.tableau,
            automatic=False,
        )
        request.check_only = decision.check_only
        if decision.due:
            return None
        if (
            request.last_error
            and request.jobs_started
            and state.succeeded_at == request.state.succeeded_at
        ):
            cause = f"{request.last_error}. It is not tried again now: {decision.reason}"
            return self._outcomes.failed(request, errors.Terminal(cause))
        inherited = self._inherited.pop(request.name, None)
        return inherited or self._outcomes.skipped(request, decision.reason)

    def run(
        self,
        request: RefreshRequest,
        target: Target,
        slot: Slot,
        start_answered: Callable[[], None],
    ) -> RefreshOutcome | None:
        """The outcome, or None if the request is to wait for another turn."""
        attempt = self._attempt(slot, request.typical_seconds, target)
        try:
            # Asked again now that the slot is ours, as another process may have just done it.
            if outcome := self.outcome_if_not_due(request):
                return outcome
            if request.check_only:
                return self._recheck(request, target, attempt)
            version = self._tables.version(request.datasource) if target.incremental else None
            plan = self._plan(request, target)
            if outcome := self._outcome_with_no_job(request, plan, version):
                return outcome
            job_id = self._start(request, target, attempt, plan, version)
            start_answered()
            number = f", attempt {request.jobs_started}" if request.jobs_started > 1 else ""
            self._outcomes.logger(request.name).info(f"started job {job_id}{number}")
            job = attempt.follow(job_id)
            return self._conclude(request, target, attempt, job, attempt.age, plan)
        except errors.TableauError as error:
            failure = error
        finally:
            self._leave(attempt)
            start_answered()
        return self._retry_or_fail(request, failure)

    def inherit(self, slot: Slot) -> None:
        """Sees out the job of a process that has gone. If it succeeded, that refresh counts."""
        request = self._request_for(slot)
        target = request.target if request else None
        attempt = self._attempt(slot, request.typical_seconds if request else None, target)
        try:
            if slot.job_id is None:
                attempt.see_out_unnamed_job()
                return
            self._outcomes.logger(slot.name).info(f"following job {slot.job_id}, of an earlier run")
            job = attempt.follow(slot.job_id)
            if request and target:
                # It may have ended long ago. Tableau's times are in whole seconds.
                seconds = attempt.age
                if job.lifetime is not None:
                    seconds = min(seconds, job.lifetime.total_seconds() + 1)
                request.jobs_started = 1
                unnoted = JobPlan(True) if target.incremental else None
                plan = self._increments.last_sent(target.content) or unnoted
                if outcome := self._conclude(request, target, attempt, job, seconds, plan):
                    self._inherited[slot.name] = outcome
        except errors.SiteUnusable as error:
            self.give_up_on_site(error)
        except TabflowError as error:
            self._outcomes.logger(slot.name).warn(f"left by an earlier run: {error}")
        finally:
            self._leave(attempt)

    def _request_for(self, slot: Slot) -> RefreshRequest | None:
        """None if the project no longer defines what that slot's job refreshes."""
        with suppress(KeyError, errors.TableauError):
            datasource = self._project.datasources[slot.name]
            target = find_target(self._client, datasource)
            if target.content.id == slot.content_id:
                return RefreshRequest(
                    datasource, False, self._history.state_of(slot.name), target=target
                )
        return None

    def _attempt(self, slot: Slot, typical: float | None, target: Target | None) -> Attempt:
        logger, content = self._outcomes.logger(slot.name), target.content if target else None
        return Attempt(self._client, self._admission, slot, logger, typical, content)

    def _leave(self, attempt: Attempt) -> None:
        with suppress(errors.Terminal):
            attempt.leave()
        self._wake()

    def _recheck(
        self, request: RefreshRequest, target: Target, attempt: Attempt
    ) -> RefreshOutcome | None:
        """Verifies the last refresh. A mismatch makes it due, or stale, as it would have then."""
        self._admission.update(attempt.slot, running=False)
        self._wake()
        state = request.state = self._history.state_of(request.name)
        appended = state.incremental and state.full_at != state.succeeded_at
        verdict = self._verifier.check(
            request.datasource, target.content, state.tables_version, appended=appended
        )
        if not verdict.mismatch:
            return self._outcomes.checked(request, verdict)
        self._history.amend(request.name, unverified="")
        if not appended:
            self._history.record_failure(request.name, verdict.mismatch, at=datetime.now(UTC))
        elif request.datasource.settings.allows_full:
            self._history.amend(request.name, behind=verdict.mismatch)
        else:
            return self._outcomes.left_behind(request, state.tables_version, verdict.mismatch)
        self._outcomes.logger(request.name).warn(f"{verdict.mismatch}, so it is refreshed again")
        return None

    def _plan(self, request: RefreshRequest, target: Target) -> JobPlan | None:
        """None unless the extract is incremental."""
        if not target.incremental:
            return None
        return self._increments.plan(
            request.datasource,
            target.content,
            self._history.state_of(request.name),
            self._tables.records(request.datasource),
            now=datetime.now(UTC),
            accept_loss=request.accept_loss,
        )

    def _outcome_with_no_job(
        self, request: RefreshRequest, plan: JobPlan | None, version: str | None
    ) -> RefreshOutcome | None:
        needs_job = request.state.failed_runs or request.is_urgent(self._client.settings)
        if request.only_if_due and plan and not (plan.appends or needs_job):
            return self._outcomes.left_behind(request, version, plan.missed)
        if request.counts.signature and not self._admission.take_retry():
            cause = str(request.last_error or request.state.failure).partition(_PUT_OFF)[0]
            return self._outcomes.failed(request, errors.Terminal(cause.rstrip(".") + _PUT_OFF))
        return None

    def _start(
        self,
        request: RefreshRequest,
        target: Target,
        attempt: Attempt,
        plan: JobPlan | None,
        version: str | None,
    ) -> str:
        """A plan holds for the `version` that it was made from, however late its job is sent."""
        self._increments.note_sending(target.content, plan)
        if plan and plan.why_full:
            self._outcomes.logger(request.name).info(f"it is refreshed in full, as {plan.why_full}")
            target = replace(target, incremental=False)
        try:
            job_id = attempt.start(
                target, lambda: version if plan else self._tables.version(request.datasource)
            )
        except (errors.Forbidden, errors.Gone) as error:
            raise errors.Terminal(f"{error}. {_START_ADVICE[type(error)]}", error.code) from None
        request.jobs_started += 1
        request.job_id, request.tables_version = job_id, attempt.slot.tables_version
        return job_id

    def _conclude(
        self,
        request: RefreshRequest,
        target: Target,
        attempt: Attempt,
        job: Job,
        seconds: float,
        plan: JobPlan | None,
    ) -> RefreshOutcome | None:
        """None if an increment fell short, and a full refresh is to follow."""
        logger, datasource = self._outcomes.logger(request.name), request.datasource
        limit = None if job.succeeded else self._client.policy.overload_in(job.note)
        if is_quota := not job.succeeded and self._client.policy.is_site_quota(job.note):
            self._admission.pause_for_quota()
        slot, new_level = self._admission.note_end(attempt.slot, job, overloaded=bool(limit))
        self._wake()
        if new_level:
            cause = f"{limit} was hit" if limit else "the read limit has room again"
            logger.info(f"{cause}, so refreshes now run {new_level} at a time")
        if is_quota and (error := self._admission.quota_error()):
            raise error
        if not job.succeeded:
            raise self._failure(job, limit if slot.peak > 1 else None, timed_out=attempt.timed_out)
        if plan or request.state.incremental:
            self._increments.note_success(target.content, plan)
        appended = bool(plan and plan.incremental)
        verdict = Verdict({"verified": False} if datasource.settings.verify else {})
        if not (plan and plan.missed):
            verdict = self._verifier.check(
                datasource,
                target.content,
                slot.tables_version,
                appended=appended,
                accept_loss=appended and request.accept_loss,
            )
        if verdict.mismatch and not appended:
            advice = f"If it filters or joins its rows, remove `verify` from {datasource.file}"
            raise errors.JobFailed(
                f"the job succeeded, but {verdict.mismatch}. {advice}", MISMATCH, 2
            )
        if verdict.mismatch and datasource.settings.allows_full:
            self._history.amend(request.name, behind=verdict.mismatch)
            return None
        return self._outcomes.refreshed(request, slot, job, seconds, plan, verdict)

    def _failure(self, job: Job, limit: str | None, *, timed_out: bool) -> errors.JobFailed:
        """`limit` is what it met, if that was because others ran beside it."""
        note = f": {one_line(job.note)}" if job.note else ", with no note from Tableau"
        if timed_out:
            timeout = seconds_text(self._client.policy.timeout)
            message = f"job {job.id} was cancelled at the timeout of {timeout}{note}"
            return errors.JobFailed(message, "timeout", _TIMED_OUT_FOR_GOOD_AFTER)
        if limit:
            return errors.ReadLimitHit(f"job {job.id} failed on {limit}{note}")
        if job.cancelled:
            return errors.JobFailed(f"job {job.id} was cancelled{note}")
        return self._client.policy.job_failure(f"job {job.id} failed{note}", job.note)

    def _retry_or_fail(
        self, request: RefreshRequest, error: errors.TableauError
    ) -> RefreshOutcome | None:
        if isinstance(error, errors.SiteUnusable):
            self.give_up_on_site(error)
        request.last_error = error
        request.counts, pause = self._client.policy.after_failure(
            error, request.counts, now=time.monotonic(), jitter=random.random()
        )
        if pause is None:
            return self._outcomes.failed(request, error)
        if isinstance(error, errors.Throttled) and not error.wait:
            self._admission.pause_starts(pause)
        request.not_before = time.monotonic() + pause
        self._outcomes.logger(request.name).warn(
            f"{str(error).rstrip('.')}. It will be retried in {seconds_text(pause)}"
        )
        return None
