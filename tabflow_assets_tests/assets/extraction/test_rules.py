from datetime import datetime, timedelta

import pytest

from tabflow_assets.assets.extraction.rules import ExtractionRules, ObservedExtraction
from tabflow_assets.assets.extraction.state import Receipt
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.records import Failure, LoadedFile
from tabflow_assets.core.request import Mode, Request
from tabflow_assets_tests.assets.extraction.tables import DAY, TOKYO, lake_table

FORCED = Request(("extract.ads",), force=True)
AUTOMATIC = Request(mode=Mode.AUTOMATIC)
WEEK = {"refetch": "7d"}


def at(day, hour=0, minute=0):
    return datetime(2026, 3, day, hour, minute, tzinfo=TOKYO)


UNFETCHED = ObservedExtraction()
CLOSED = ObservedExtraction(Receipt(at(9), final=True))
FOREIGN = ObservedExtraction(foreign="landing/ads/embulk.json")
FETCHED_AHEAD = ObservedExtraction(Receipt(at(18), final=True, content="c"))


def rules_for(source=None, load=None, zone=TOKYO, **extract):
    table = lake_table((source or {"python": {"file": "a.py"}}) | extract, load=load, zone=zone)
    return ExtractionRules(table, table.settings.extract, TOKYO)


def automatic_fetches(rules, failing=False):
    """When a sensor that ticks each minute, from March 8 to 12, fetches the day."""
    day = DAY if rules.table.partitioning else WHOLE
    facts, failure, times = ObservedExtraction(), None, []
    for now in (at(8) + timedelta(minutes=minute) for minute in range(5 * 24 * 60)):
        need = rules.need(day, facts, AUTOMATIC, now)
        if need and not rules.is_held_back(day, need, facts, failure, now):
            times.append(now)
            if failing:
                failure = Failure(rules.attempt, "down", now, outage=True, count=len(times))
            else:
                facts = ObservedExtraction(Receipt(now, rules.is_final(day, now)))
    return times


CADENCES = {
    "a running day each hour, and once more after it ends": (
        {},
        [*(at(8, hour) for hour in range(24)), at(9)],
    ),
    "a restated day when complete, and then daily until its window closes": (
        {"every": "12h", "refetch": "2d", "load": {"complete_after": "3h"}},
        [at(8), at(8, 12), at(9), at(9, 3), at(10), at(11)],
    ),
    "a source with no report for today when the day is complete": (
        {"complete_only": True, "load": {"complete_after": "5h"}},
        [at(9, 5)],
    ),
    "a snapshot once on its day": ({"snapshot": True}, [at(8)]),
    "a whole table every day": ({"zone": None}, [at(day) for day in range(8, 13)]),
}


@pytest.mark.parametrize(("settings", "times"), CADENCES.values(), ids=CADENCES)
def test_automation_fetches(settings, times):
    assert automatic_fetches(rules_for(**settings)) == times


def test_after_failures_automation_waits_longer_and_longer_up_to_an_hour():
    times = automatic_fetches(rules_for(), failing=True)
    gaps = [(times[n + 1] - times[n]).seconds // 60 for n in range(8)]
    assert gaps == [1, 2, 4, 8, 16, 32, 60, 60]


WAITS = {
    "it has just failed": ({}, at(9), 1, True),
    "its settings changed since": ({"every": "2h"}, at(9), 9, False),
    "it failed while the clock was ahead": ({}, at(19), 1, False),
}


@pytest.mark.parametrize(("settings", "failed_at", "count", "waits"), WAITS.values(), ids=WAITS)
def test_whether_automation_waits_after_a_failure(settings, failed_at, count, waits):
    failure = Failure(rules_for().attempt, "down", failed_at, outage=True, count=count)
    rules = rules_for(**settings)
    need = rules.need(DAY, UNFETCHED, AUTOMATIC, at(9))
    assert rules.is_held_back(DAY, need, UNFETCHED, failure, at(9)) is waits


@pytest.mark.parametrize(("failed_at", "retries"), [(at(9), False), (at(19), True)])
def test_an_outage_from_while_the_clock_was_ahead_is_retried_at_once(failed_at, retries):
    assert AUTOMATIC.retries(Failure("a", "down", failed_at, outage=True), at(9)) is retries


NOT_NEEDED = {
    "a closed day, when everything is forced": ({}, CLOSED, Request(force=True), at(20)),
    "a closed day, when its table is forced": (
        {},
        CLOSED,
        Request(("lake.ads",), force=True),
        at(20),
    ),
    "history beyond a window that was made longer": (WEEK, CLOSED, Request(), at(20)),
    "a missed snapshot, even by force": ({"snapshot": True}, UNFETCHED, FORCED, at(9)),
    "an ended day that another tool delivered": (WEEK, FOREIGN, Request(), at(9)),
}


@pytest.mark.parametrize(("settings", "facts", "asked", "now"), NOT_NEEDED.values(), ids=NOT_NEEDED)
def test_there_is_no_fetch_of(settings, facts, asked, now):
    assert rules_for(**settings).need(DAY, facts, asked, now) is None


NEEDED = {
    "a closed day, when its extraction is forced": ({}, CLOSED, FORCED, at(20), "--force"),
    "a day within a window that was made longer": (WEEK, CLOSED, Request(), at(15), "may still"),
    "a day fetched while the clock was ahead": ({}, FETCHED_AHEAD, Request(), at(9), "was ahead"),
}


@pytest.mark.parametrize(("settings", "facts", "asked", "now", "why"), NEEDED.values(), ids=NEEDED)
def test_there_is_a_fetch_of(settings, facts, asked, now, why):
    need = rules_for(**settings).need(DAY, facts, asked, now)
    assert why in need.reason
    assert need.fault is None


@pytest.mark.parametrize(("asked", "now"), [(Request(), at(8, 12)), (FORCED, at(9))])
def test_files_that_another_tool_delivered_are_never_doubled(asked, now):
    assert "would double" in rules_for(**WEEK).need(DAY, FOREIGN, asked, now).fault


def test_a_snapshot_is_missed_only_once_its_day_is_over():
    rules = rules_for(snapshot=True)
    assert "no snapshot was taken on 2026-03-08" in rules.missed_snapshot(DAY, UNFETCHED, at(9))
    assert rules.missed_snapshot(DAY.shifted(1), UNFETCHED, at(9)) is None


@pytest.mark.parametrize(
    ("facts", "now", "why"),
    [
        (UNFETCHED, at(9), "it has not been fetched yet"),
        (
            ObservedExtraction(Receipt(at(8, 23, 59), final=False)),
            at(9, 1),
            "it was last fetched before it was complete",
        ),
        (FETCHED_AHEAD, at(9), "it was last fetched while the clock was ahead"),
        (ObservedExtraction(Receipt(at(9), final=False)), at(11), None),
    ],
)
def test_a_day_is_unfinished_until_a_fetch_has_begun_after_it_was_complete(facts, now, why):
    assert rules_for(**WEEK).unfinished(DAY, facts, now) == why


@pytest.mark.parametrize(
    ("offered", "accept_loss", "outcome"),
    [
        ({"a": "1", "b": "2"}, False, None),
        ({"a": "1", "renamed": "2"}, False, None),
        ({"a": "1"}, False, None),
        ({}, False, None),
        ({"a": "1", "b": "3"}, False, "copy"),
        ({"a": "1", "b": "2", "c": "3"}, False, "copy"),
        ({"a": "1", "c": "3"}, False, "fail"),
        ({"a": "1", "c": "3"}, True, "copy"),
    ],
)
def test_a_buckets_files_follow_the_rules_for_late_and_vanished_files(
    offered, accept_loss, outcome
):
    copied = tuple(LoadedFile(path, digest, at(9).isoformat()) for path, digest in ("a1", "b2"))
    facts = ObservedExtraction(
        Receipt(at(9), final=True, sources=copied),
        offered=tuple(StoredFile(path, 1, digest, at(9)) for path, digest in offered.items()),
    )
    rules = rules_for({"files": {"from": "vendor/{date}/*"}})
    need = rules.need(DAY, facts, Request(accept_loss=accept_loss), at(30))
    assert (need and ("fail" if need.fault else "copy")) == outcome
