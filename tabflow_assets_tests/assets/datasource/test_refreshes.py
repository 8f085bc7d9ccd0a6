from datetime import UTC, datetime, timedelta

from tabflow_assets.assets.datasource.state import (
    RefreshHistory,
    RefreshSlots,
    RefreshState,
    SiteMemory,
    Slot,
)

AT = datetime(2026, 3, 14, 12, 0, 0, 250_000, UTC)
MINUTE = timedelta(minutes=1)


def test_failures_add_up_until_a_success_and_durations_are_blended(state):
    history = RefreshHistory(state)
    history.record_success("a", "v1", at=AT, duration=2 * MINUTE, wait=0 * MINUTE)
    for note in ("first", "second"):
        history.record_failure("a", note, at=AT + MINUTE)
    failing = RefreshState("v1", AT, AT + MINUTE, "second", 2, 2 * MINUTE, 0 * MINUTE)
    assert history.states(["a"]) == {"a": failing}
    history.record_success("a", "v2", at=AT, duration=4 * MINUTE, wait=2 * MINUTE)
    assert history.state_of("a") == RefreshState("v2", AT, None, None, 0, 3 * MINUTE, MINUTE)


def test_what_the_simulator_taught_is_forgotten_on_a_real_site(state):
    history = RefreshHistory(state)
    simulated = RefreshHistory(state, simulated=True)
    simulated.record_success("a", "v1", at=AT, duration=MINUTE, wait=MINUTE)
    assert history.states(["a"]) == {"a": RefreshState()}
    history.record_failure("a", "no", at=AT)
    assert history.state_of("a") == RefreshState(failed_at=AT, failure="no", failed_runs=1)
    SiteMemory(state, simulated=True).remember("read_limit", {"level": 1})
    assert SiteMemory(state).recall("read_limit") == {}


def test_a_pause_is_never_shortened(state):
    memory = SiteMemory(state)
    for until in (5.0, 9.5, 7.0):
        memory.pause("starts", until)
    assert (memory.paused_until("starts"), memory.paused_until("requests")) == (9.5, 0)


def test_a_queue_that_has_gone_leaves_only_the_slots_that_may_hold_a_job(state):
    slots = RefreshSlots(state)
    with slots.lease() as mine:
        with slots.lease() as theirs:
            sent = Slot("1", "a", theirs, "job", "v1", 1.5, 2.5, peak=2, probe=True)
            slots.put(sent)
            slots.put(Slot("2", "b", theirs))
            slots.release_dead_owners(mine)
            assert slots.find("1") == sent
        slots.release_dead_owners(mine)
        assert [(slot.job_id, slot.owner) for slot in slots.all()] == [("job", None)]
