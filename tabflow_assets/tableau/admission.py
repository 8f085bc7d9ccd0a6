"""Decides whether a job may start, under limits that hold across every run and process."""

import time
from dataclasses import asdict, replace
from typing import Any

from tabflow_assets.model.clock import is_ahead
from tabflow_assets.model.tableau import TableauSettings
from tabflow_assets.state.database import StateDatabase
from tabflow_assets.state.refresh_slots import RefreshSlots, Slot
from tabflow_assets.state.site_memory import SiteMemory
from tabflow_assets.tableau import errors
from tabflow_assets.tableau.content import Job
from tabflow_assets.tableau.read_limit import ReadLimit

_HOUR = 3600.0
_NO_SEAT = -1
# A refused start says little about other requests, so running jobs are soon looked at again.
_LONGEST_SILENCE_SECONDS = 60.0


class Admission:
    """One queue's view of the shared slots. `seat` is that queue's number."""

    def __init__(
        self, state: StateDatabase, memory: SiteMemory, settings: TableauSettings, seat: int
    ) -> None:
        self._state, self._memory, self._settings, self._seat = state, memory, settings, seat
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
        self._slots.vacate_dead_seats(self._seat)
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
                return self._take(Slot(content_id, name, self._seat))
            has_room = len(running) == limit.level and len(running) < cap
            if has_room and limit.wants_probe and not any(slot.probe for slot in running):
                return self._take(Slot(content_id, name, self._seat, probe=True))
            return None

    def reserve_next_slot(self, seconds: float) -> None:
        """Keeps other processes from giving it to a datasource that is in no hurry."""
        self._memory.pause("unhurried_starts", time.time() + seconds)

    def adopt_orphans(self, *, can_list_jobs: bool) -> list[Slot]:
        """Takes the slots whose queue has gone, if there is a way to learn when their jobs end."""
        adopted = []
        with self._state.transaction():
            for slot in map(self._on_this_clock, self._slots.all()):
                if slot.seat is None and (slot.job_id or can_list_jobs):
                    adopted.append(self._take(slot))
                elif slot.seat is None and slot.held_until < time.time():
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
            self._slots.note_crowd()
            return sent

    def note_refusal(self, slot: Slot) -> None:
        """A start that made no job does not count towards `max_starts_per_hour`."""
        with self._state.transaction():
            self._memory.set_starts([t for t in self._recent_starts() if t != slot.sent_at])

    def pause_starts(self, seconds: float) -> None:
        self._memory.pause("starts", time.time() + seconds)
        self._memory.pause("requests", time.time() + min(seconds, _LONGEST_SILENCE_SECONDS))

    def note_end(self, slot: Slot, job: Job) -> tuple[Slot, int | None]:
        """Frees the job's place under the cap. Also gives the new level, if this changed it."""
        cap = self._settings.max_concurrent
        with self._state.transaction():
            ended = self.update(slot, running=False)
            before = after = self.limit
            if job.succeeded:
                after = before.after_success(ended.crowd, probe=ended.probe, cap=cap)
            elif job.hit_read_limit:
                after = before.after_hit(ended.crowd)
            if after != before:
                self._memory.remember("read_limit", asdict(after))
        return ended, after.allowed(cap) if after.allowed(cap) != before.allowed(cap) else None

    def update(self, slot: Slot, **changes: Any) -> Slot:
        with self._state.transaction():
            stored = self._slots.find(slot.content_id)
            if stored is None or stored.seat != self._seat:
                raise errors.Terminal("another process took over its job")
            changed = replace(stored, **changes)
            self._slots.put(changed)
            return changed

    def release(self, slot: Slot) -> None:
        """Does nothing to a slot that was handed on."""
        with self._state.transaction():
            stored = self._slots.find(slot.content_id)
            if stored and stored.seat == self._seat:
                self._slots.remove(slot.content_id)

    def retire(self) -> None:
        """Before the seat is left, so that a late worker cannot touch its next owner's slots."""
        self._seat = _NO_SEAT

    def _take(self, slot: Slot) -> Slot:
        taken = replace(self._on_this_clock(slot), seat=self._seat)
        self._slots.put(taken)
        return taken

    def _on_this_clock(self, slot: Slot) -> Slot:
        """A start from before the clock was set back counts as sent now, since its job may run."""
        now = time.time()
        if slot.sent_at is not None and is_ahead(slot.sent_at, now):
            slot = replace(slot, sent_at=now, held_until=now + slot.held_until - slot.sent_at)
            self._slots.put(slot)
        return slot

    def _recent_starts(self) -> list[float]:
        return [at for at in self._memory.starts() if at > time.time() - _HOUR]


def _can_take_over(slot: Slot) -> bool:
    """Sending the start again is how to learn whether the last one made a job."""
    return slot.seat is None and slot.job_id is None
