"""What was noted while the clock was ten days ahead."""

import time

from tabflow_assets.assets.datasource.admission import Admission
from tabflow_assets.assets.datasource.state import RefreshSlots, SiteMemory, Slot

AHEAD = 10 * 86400


def admission(bench, **settings):
    return Admission(bench.state, SiteMemory(bench.state), bench.simulator.settings(**settings), 0)


def test_neither_a_pause_nor_the_limit_on_starts_outlasts_the_wrong_clock(bench, monkeypatch):
    gate, later = admission(bench, max_starts_per_hour=1), time.time() + AHEAD
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", lambda: later)
        gate.note_sending(gate.claim("1", "a", urgent=False), "v1", hold=60)
        gate.pause_starts(30)
        gate.reserve_next_slot(1)
        assert gate.starts_resume_in() == 3600
    assert gate.starts_resume_in() == 0
    assert gate.claim("2", "b", urgent=False)


def test_a_slot_whose_job_cannot_be_seen_is_held_for_its_usual_time(bench):
    slots, later = RefreshSlots(bench.state), time.time() + AHEAD
    slots.put(Slot("1", "a", None, sent_at=later, held_until=later + 900))
    admission(bench).adopt_orphans(can_list_jobs=False)
    assert 0 < slots.find("1").held_until - time.time() <= 900
