"""Each store's SQL, in SQLite and in Postgres."""

import time
from dataclasses import replace
from datetime import UTC, date, datetime

from tabflow_assets.assets.extraction.state import Extractions
from tabflow_assets.assets.table.profiles import Profile, Profiles
from tabflow_assets.core.incidents import Incident, IssueKind, Subject
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.records import Failure
from tabflow_assets.monitoring.endpoints import is_due
from tabflow_assets.monitoring.state import Incidents, Outbox, TimedBuilds
from tabflow_assets.orchestration.liveness import LivenessLocks
from tabflow_assets.state.failures import Failures
from tabflow_assets.state.notifications import Notifications

AT = datetime(2026, 3, 14, 12, tzinfo=UTC)
DAY = PartitionKey.of(date(2026, 3, 1))


def test_failures_count_on_only_while_the_attempt_is_the_same(state):
    failures, first = Failures(state), Failure("a", "bad", AT, outage=True, run_id="r")
    failures.add("t", {DAY: first, WHOLE: first})
    failures.add("t", {DAY: first, WHOLE: replace(first, attempt="b")})
    assert failures.all() == {
        "t": {DAY: replace(first, count=2), WHOLE: replace(first, attempt="b")}
    }
    failures.clear("t", [DAY, WHOLE])
    assert failures.all() == {}


def test_one_tables_failures_are_read_and_forgotten_apart_from_the_others(state):
    failures, failure = Failures(state), Failure("a", "bad", AT)
    failures.add("t", {DAY: failure, WHOLE: failure})
    failures.add("other", {DAY: failure})
    assert failures.of("t") == {DAY: failure, WHOLE: failure}
    failures.forget("t")
    assert (failures.of("t"), failures.all()) == ({}, {"other": {DAY: failure}})


def test_receipts_and_tokens_are_replaced(state):
    store = Extractions(state)
    for text in ("old", "new"):
        store.receipts("t").put({"all": ("d", text)})
        store.keep_sealed_token("t", text)
    assert (store.receipts("t").entries(), store.sealed_token("t")) == (
        {"all": ("d", "new")},
        "new",
    )


def test_a_notice_is_kept_once_and_follows_a_renamed_table(state):
    notices = Notifications(state)
    for text in ("first", "second"):
        notices.add("old", {"subject": (DAY, text)}, AT)
    notices.rename("old", "new")
    (notice,) = notices.unsent()
    assert notice[1:] == ("new", DAY, "first")
    notices.mark_sent([notice.id])
    assert (notices.unsent(), notices.subjects(["new"])) == ([], {"new": {"subject"}})


def test_profiles_keep_their_stamps_and_the_time_that_they_began(state):
    profiles, profile = Profiles(state), Profile("v", 3, {"os": {"ios": 3}}, {})
    profiles.put("t", {DAY: ("s", profile), WHOLE: ("failed", None)})
    assert profiles.of("t") == {DAY: ("s", profile)}
    assert profiles.stamps("t") == {DAY: "s", WHOLE: "failed"}
    profiles.note_first_use(AT)
    assert profiles.since(AT.replace(year=2027)) == AT


def test_a_run_is_alive_while_it_holds_its_lock(state, connect):
    locks, seen = LivenessLocks(state), LivenessLocks(connect())
    with locks.holding("a"):
        with locks.holding("b"):
            assert seen.is_alive("b")
        assert (seen.is_alive("a"), seen.is_alive("b")) == (True, False)


def test_incidents_come_back_as_they_were_stored(state):
    subjects = frozenset({Subject("t", DAY), Subject("t", WHOLE, IssueKind.SLOW)})
    going_on = Incident(IssueKind.FAILED, "t", subjects, AT, "run", "t 2026-03-01")
    both = {going_on, replace(going_on, ended=AT)}
    for incidents in ([going_on], both):
        Incidents(state).replace(incidents)
    assert (set(Incidents(state).all()), len(Incidents(state).all())) == (both, 2)


def test_the_outbox_keeps_its_order_and_what_slack_said(state):
    outbox = Outbox(state)
    outbox.add(["a", "b"], 1.5)
    outbox.remove(outbox.first())
    outbox.add(["c"], 2.5)
    outbox.put_off(outbox.first(), "429", 3.5, 9.5)
    assert (outbox.first()[1:], outbox.count()) == (("b", 1.5, 1, 3.5, 9.5, "429"), 2)


def test_a_timed_build_runs_only_while_its_lock_is_held(state, connect):
    seen = TimedBuilds(connect())
    state.execute("INSERT INTO timed_builds VALUES ('killed', ?)", [AT.isoformat()])
    with TimedBuilds(state).timing("t", AT):
        assert seen.running() == {"t": AT}
    assert seen.running() == {}


def test_a_letter_that_was_put_off_while_the_clock_was_ahead_is_due(state):
    outbox = Outbox(state)
    outbox.add(["text"], time.time())
    for tried_at, due in ((time.time(), False), (time.time() + 86400, True)):
        outbox.put_off(outbox.first(), "Slack is down", tried_at, tried_at + 600)
        assert is_due(outbox.first()) is due
