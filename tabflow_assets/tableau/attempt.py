"""One job, from its start to its end, inside one slot."""

import random
import time
from collections.abc import Callable

from tabflow_assets.state.refresh_slots import Slot
from tabflow_assets.tableau import errors
from tabflow_assets.tableau.admission import Admission
from tabflow_assets.tableau.client import TableauClient
from tabflow_assets.tableau.content import Job, Target
from tabflow_assets.tableau.reporting import Voice, seconds_text

# After this many lost starts that are known to have made no job, others get the slot first.
_LOST_STARTS_PER_TURN = 3


class Attempt:
    """When its work is done or has raised, `leave` must be called."""

    def __init__(
        self,
        client: TableauClient,
        admission: Admission,
        slot: Slot,
        voice: Voice,
        typical: float | None,
    ) -> None:
        self._client, self._admission, self._voice = client, admission, voice
        self._policy, self._sleep = client.policy, client.connection.sleep
        self._typical = typical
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
                self._voice.warn(f"{error}. A job may exist, so it keeps its slot and asks again")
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
        if self._job_may_run:
            self._admission.update(self.slot, seat=None)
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
        answered_at = time.monotonic()
        while True:
            pause = self._policy.poll_pause(time.monotonic() - began, self._typical)
            self._sleep(min(pause, until - time.monotonic()))
            try:
                job = self._client.jobs.read(job_id)
            except errors.Transient as error:
                silence = time.monotonic() - answered_at
                if silence > self._policy.patience and self._client.connection.is_down():
                    raise self._given_up(error) from None
            except errors.Terminal as error:
                raise self._lost_sight(job_id, error) from None
            else:
                if job.ended:
                    return job
                answered_at = time.monotonic()
            if time.monotonic() >= until:
                return None

    def _cancel(self, job_id: str) -> None:
        self._voice.warn(f"job {job_id} has passed the timeout, so it is cancelled")
        try:
            self._client.jobs.cancel(job_id)
        except errors.TableauError as error:
            self._voice.warn(f"job {job_id} could not be cancelled: {error}")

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
