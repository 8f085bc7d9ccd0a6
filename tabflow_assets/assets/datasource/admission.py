"""Decides whether a job may start, under limits that hold across every run and process.

A job's *peak* is the most jobs that were in flight while it ran. A *probe* is a single job above
the level: if the limit still stands it costs one failure, not a wave of them.
"""

import math
import time
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any

from tabflow_assets.assets.datasource.state import RefreshSlots, SiteMemory, Slot, Starts
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import Job
from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.core.tableau import TableauSettings
from tabflow_assets.state.database import StateStore

_FIRST_PROBE_AFTER = 12
_RAREST_PROBE = 192
_HOUR = 3600.0
_DAY = 24 * _HOUR
_SHARE_OF_RETRIES = 1 / 3
# Of the day's looks, this share may go at any pace, and as many again are spread evenly.
_SHARE_OF_POLLS = 0.45
_NO_OWNER = -1
# A refused start says little about other requests, so running jobs are soon looked at again.
_LONGEST_SILENCE_SECONDS = 60.0


@dataclass(frozen=True)
class ReadLimit:
    level: int | None = None
    """Jobs to run at once; None until the limit has been met."""
    too_many: int | None = None
    """The lowest peak that is known to fail."""
    floor: int = 1
    """How far the present wave of failures may lower the level."""
    streak: int = 0
    """Successes at the full level since the last failure."""
    probe_after: int = _FIRST_PROBE_AFTER
    probe_passed: bool = False
    on_trial: bool = False
    """Whether probes have lifted the level past a known limit, with no failure since."""

    def allowed(self, cap: int) -> int:
        return cap if self.level is None else min(cap, self.level)

    @property
    def wants_probe(self) -> bool:
        if self.level is None:
            return False
        return self.streak >= (self.probe_after if self._at_known_limit else self.level)

    @property
    def _at_known_limit(self) -> bool:
        return self.level is not None and self.level + 1 == self.too_many

    def after_success(self, peak: int, *, probe: bool, cap: int) -> "ReadLimit":
        if self.level is None or peak < self.level:
            return self
        if not (probe and self.wants_probe):
            return replace(self, streak=self.streak + 1)
        if self._at_known_limit and not self.probe_passed:
            # Once may be luck: another job may have ended just before, unseen.
            return replace(self, probe_passed=True)
        if self.level + 1 >= cap:
            return ReadLimit()
        raised = replace(self, level=self.level + 1, probe_passed=False)
        if self._at_known_limit:
            return replace(raised, too_many=None, streak=0, on_trial=True)
        return raised

    def after_hit(self, peak: int) -> "ReadLimit":
        if peak == 1:
            # It fails with no company, so its earlier failures proved nothing about the limit.
            return replace(self, too_many=None)
        failed = replace(self, too_many=peak, streak=0, probe_passed=False, on_trial=False)
        rarer = min(_RAREST_PROBE, self.probe_after * 2)
        if self.on_trial and peak == self.level:
            return replace(failed, level=peak - 1, floor=peak - 1, probe_after=rarer)
        if self.level is None or peak <= self.level:
            return replace(failed, level=peak - 1, floor=math.ceil(peak / 2))
        if peak == self.level + 1 and self.wants_probe:
            probe_after = rarer if self._at_known_limit or self.on_trial else self.probe_after
            return replace(failed, floor=self.level, probe_after=probe_after)
        if peak == self.too_many:
            # Each further failure at this peak shows that it was too high by one more.
            return replace(failed, level=max(self.floor, self.level - 1))
        return self


class Admission:
    """One queue's view of the shared slots. `owner` is that queue's number."""

    def __init__(
        self, state: StateStore, memory: SiteMemory, settings: TableauSettings, owner: int
    ) -> None:
        self._state, self._memory, self._settings, self._owner = state, memory, settings, owner
        self._slots = RefreshSlots(state)

    @property
    def limit(self) -> ReadLimit:
        return ReadLimit(**self._memory.recall("read_limit"))

    def starts_resume_in(self) -> float:
        """Seconds until a 429's wait is over and `max_starts_per_hour` has room."""
        resume_at = max(self._memory.paused_until("starts"), self._memory.paused_until("requests"))
        most = self._settings.max_starts_per_hour
        if most and len(starts := self._recent_starts()) >= most:
            resume_at = max(resume_at, starts[-most] + _HOUR)
        return max(0.0, resume_at - time.time())

    def busy_content(self) -> set[str]:
        """What cannot be claimed now, however many slots are free."""
        self._slots.release_dead_owners(self._owner)
        return {slot.content_id for slot in self._slots.all() if not _can_take_over(slot)}

    def claim(self, content_id: str, name: str, *, urgent: bool) -> Slot | None:
        with self._state.transaction():
            slots = self._slots.all()
            if held := next((slot for slot in slots if slot.content_id == content_id), None):
                return self._take(replace(held, name=name)) if _can_take_over(held) else None
            if not urgent and self._memory.paused_until("unhurried_starts") > time.time():
                return None
            running = [slot for slot in slots if slot.running]
            limit, cap = self.limit, self._settings.max_concurrent
            if len(running) < limit.allowed(cap):
                return self._take(Slot(content_id, name, self._owner))
            has_room = len(running) == limit.level and len(running) < cap
            if has_room and limit.wants_probe and not any(slot.probe for slot in running):
                return self._take(Slot(content_id, name, self._owner, probe=True))
            return None

    def reserve_next_slot(self, seconds: float) -> None:
        """Keeps other processes from giving it to a datasource that is in no hurry."""
        self._memory.pause("unhurried_starts", time.time() + seconds)

    def adopt_orphans(self, *, can_list_jobs: bool) -> list[Slot]:
        """Takes the slots whose queue has gone, if there is a way to learn when their jobs end."""
        adopted = []
        with self._state.transaction():
            for slot in map(self._on_this_clock, self._slots.all()):
                if slot.owner is None and (slot.job_id or can_list_jobs):
                    adopted.append(self._take(slot))
                elif slot.owner is None and slot.held_until < time.time():
                    self._slots.remove(slot.content_id)
        return adopted

    def note_sending(self, slot: Slot, tables_version: str | None, hold: float) -> Slot | None:
        """Written before a start is sent, so that a kill cannot hide it. None if it must wait."""
        with self._state.transaction():
            if self.starts_resume_in():
                return None
            now = time.time()
            if self._settings.max_starts_per_hour:
                self._memory.set_starts([*self._recent_starts(), now])
            sent = self.update(
                slot, tables_version=tables_version, sent_at=now, held_until=now + hold
            )
            self._slots.note_peak()
            return sent

    def note_refusal(self, slot: Slot) -> None:
        """A start that made no job does not count towards `max_starts_per_hour`."""
        with self._state.transaction():
            self._memory.set_starts([t for t in self._recent_starts() if t != slot.sent_at])

    def pause_starts(self, seconds: float) -> None:
        self._memory.pause("starts", time.time() + seconds)
        self._memory.pause("requests", time.time() + min(seconds, _LONGEST_SILENCE_SECONDS))

    def take_retry(self) -> bool:
        """Whether a failing datasource may start, which leaves most of the hour to healthy ones."""
        if (most := self._settings.max_starts_per_hour) is None:
            return True
        with self._state.transaction():
            recent = self._recent_starts("retries")
            if has_room := len(recent) < math.ceil(most * _SHARE_OF_RETRIES):
                self._memory.set_starts([*recent, time.time()], "retries")
        return has_room

    def note_polls(self, polls: int) -> float:
        """Counts looks at jobs. Gives the least pause that keeps within `max_polls_per_day`."""
        hour = int(time.time() // _HOUR)
        with self._state.transaction() if polls else nullcontext():
            stored = self._memory.recall("polls")
            by_hour = {at: n for at, n in stored.items() if 0 <= hour - int(at) <= 24}
            if polls:
                by_hour[str(hour)] = by_hour.get(str(hour), 0) + polls
                self._memory.remember("polls", by_hour)
        share = self._settings.max_polls_per_day * _SHARE_OF_POLLS
        return self._settings.max_concurrent * _DAY / share if sum(by_hour.values()) >= share else 0

    def pause_for_quota(self) -> None:
        """Tableau Cloud gives a site new backgrounder time at midnight, UTC."""
        self._memory.pause("quota", (time.time() // _DAY + 1) * _DAY)

    def quota_error(self) -> errors.SiteUnusable | None:
        if self._memory.paused_until("quota") <= time.time():
            return None
        return errors.SiteUnusable(
            "the site has used up its time for refreshes today, so no job is started until "
            "00:00 UTC. Refresh less often, or ask Tableau for more capacity"
        )

    def note_end(self, slot: Slot, job: Job, *, overloaded: bool) -> tuple[Slot, int | None]:
        """Frees the job's place under the cap. Also gives the new level, if this changed it."""
        cap = self._settings.max_concurrent
        with self._state.transaction():
            ended = self.update(slot, running=False)
            before = after = self.limit
            if job.succeeded:
                after = before.after_success(ended.peak, probe=ended.probe, cap=cap)
            elif overloaded:
                after = before.after_hit(ended.peak)
            if after != before:
                self._memory.remember("read_limit", asdict(after))
        return ended, after.allowed(cap) if after.allowed(cap) != before.allowed(cap) else None

    def update(self, slot: Slot, **changes: Any) -> Slot:
        with self._state.transaction():
            stored = self._slots.find(slot.content_id)
            if stored is None or stored.owner != self._owner:
                raise errors.Terminal("another process took over its job")
            changed = replace(stored, **changes)
            self._slots.put(changed)
            return changed

    def release(self, slot: Slot) -> None:
        """Does nothing to a slot that was handed on."""
        with self._state.transaction():
            stored = self._slots.find(slot.content_id)
            if stored and stored.owner == self._owner:
                self._slots.remove(slot.content_id)

    def retire(self) -> None:
        """Precedes the lease's end, so that a late worker cannot touch the next owner's slots."""
        self._owner = _NO_OWNER

    def _take(self, slot: Slot) -> Slot:
        taken = replace(self._on_this_clock(slot), owner=self._owner)
        self._slots.put(taken)
        return taken

    def _on_this_clock(self, slot: Slot) -> Slot:
        """A start from before the clock was set back counts as sent now, since its job may run."""
        now = time.time()
        if slot.sent_at is not None and is_ahead(slot.sent_at, now):
            slot = replace(slot, sent_at=now, held_until=now + slot.held_until - slot.sent_at)
            self._slots.put(slot)
        return slot

    def _recent_starts(self, which: Starts = "starts") -> list[float]:
        return [at for at in self._memory.starts(which) if at > time.time() - _HOUR]


def _can_take_over(slot: Slot) -> bool:
    """Sending the start again is how to learn whether the last one made a job."""
    return slot.owner is None and slot.job_id is None
