from datetime import date, datetime, timedelta

import pytest

from tabflow_assets.assets.extraction.rules import DayFacts, ExtractionRules
from tabflow_assets.assets.extraction.state import Receipt
from tabflow_assets.core.files import StoredFile
from tabflow_assets.core.records import Failure, LoadedFile
from tabflow_assets.core.request import Mode, Request
from tabflow_assets_tests.assets.extraction.tables import DAY, TOKYO, lake_table

FORCED = Request(("extract.ads",), force=True)


def at(day, hour=0, minute=0):
    return datetime(2026, 3, day, hour, minute, tzinfo=TOKYO)


def rules_for(source=None, load=None, zone=TOKYO, **extract):
    table = lake_table((source or {"python": {"file": "a.py"}}) | extract, load=load, zone=zone)
    return ExtractionRules(table, table.settings.extract, TOKYO)


def automatic_fetches(rules, day=DAY, failing=False):
    """When a sensor that ticks each minute, from March 8 to 12, fetches the day."""
    facts, failure, times = DayFacts(), None, []
    for now in (at(8) + timedelta(minutes=minute) for minute in range(5 * 24 * 60)):
        need = rules.need(day, facts, Request(mode=Mode.AUTOMATIC), now)
        if need and not rules.is_held_back(day, need, facts, failure, now):
            times.append(now)
            if failing:
                failure = Failure(rules.attempt, "down", now, outage=True, count=len(times))
            else:
                facts = DayFacts(Receipt(now, rules.is_final(day, now)))
    return times


def test_a_running_day_is_fetched_each_hour_and_once_more_after_it_ends():
    assert automatic_fetches(rules_for()) == [*(at(8, hour) for hour in range(24)), at(9)]


def test_a_restated_day_is_fetched_when_complete_and_then_daily_until_its_window_closes():
    rules = rules_for(every="12h", refetch="2d", load={"complete_after": "3h"})
    assert automatic_fetches(rules) == [at(8), at(8, 12), at(9), at(9, 3), at(10), at(11)]


def test_a_source_with_no_report_for_today_is_first_asked_when_the_day_is_complete():
    rules = rules_for(complete_only=True, load={"complete_after": "5h"})
    assert automatic_fetches(rules) == [at(9, 5)]


def test_a_snapshot_is_taken_once_on_its_day_and_a_whole_table_every_day():
    assert automatic_fetches(rules_for(snapshot=True)) == [at(8)]
    assert automatic_fetches(rules_for(zone=None), None) == [at(day) for day in range(8, 13)]


def test_after_failures_automation_waits_longer_and_longer_up_to_an_hour():
    times = automatic_fetches(rules_for(), failing=True)
    gaps = [(times[n + 1] - times[n]).seconds // 60 for n in range(8)]
    assert gaps == [1, 2, 4, 8, 16, 32, 60, 60]


def test_changed_settings_end_the_wait_after_a_failure():
    failure, rules = Failure(rules_for().attempt, "", at(9), count=9), rules_for(every="2h")
    need = rules.need(DAY, DayFacts(), Request(), at(9))
    assert not rules.is_held_back(DAY, need, DayFacts(), failure, at(9))


def test_only_naming_the_extraction_forces_a_closed_day():
    rules, facts = rules_for(), DayFacts(Receipt(at(9), final=True))
    for request in (Request(force=True), Request(("lake.ads",), force=True)):
        assert rules.need(DAY, facts, request, at(20)) is None
    assert "--force" in rules.need(DAY, facts, FORCED, at(20)).reason


def test_a_longer_window_does_not_fetch_all_of_history_again():
    facts = DayFacts(Receipt(at(9), final=True))
    assert rules_for(refetch="7d").need(DAY, facts, Request(), at(15))
    assert rules_for(refetch="7d").need(DAY, facts, Request(), at(20)) is None


def test_a_missed_snapshot_is_explained_and_not_fetched_even_by_force():
    rules = rules_for(snapshot=True)
    assert rules.need(DAY, DayFacts(), FORCED, at(9)) is None
    assert "no snapshot was taken on 2026-03-08" in rules.missed_snapshot(DAY, DayFacts(), at(9))
    assert rules.missed_snapshot(date(2026, 3, 9), DayFacts(), at(9)) is None


def test_a_day_is_unfinished_until_a_fetch_has_begun_after_it_was_complete():
    rules = rules_for(refetch="7d")
    assert rules.unfinished(DAY, DayFacts(), at(9))
    assert rules.unfinished(DAY, DayFacts(Receipt(at(8, 23, 59), final=False)), at(9, 1))
    assert not rules.unfinished(DAY, DayFacts(Receipt(at(9), final=False)), at(11))


def test_files_that_another_tool_delivered_are_never_doubled():
    rules, facts = rules_for(refetch="7d"), DayFacts(foreign="landing/ads/embulk.json")
    assert rules.need(DAY, facts, Request(), at(9)) is None
    assert "would double" in rules.need(DAY, facts, Request(), at(8, 12)).fault
    assert "would double" in rules.need(DAY, facts, FORCED, at(9)).fault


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
    facts = DayFacts(
        Receipt(at(9), final=True, sources=copied),
        offered=tuple(StoredFile(path, 1, digest, at(9)) for path, digest in offered.items()),
    )
    rules = rules_for({"files": {"from": "vendor/{date}/*"}})
    need = rules.need(DAY, facts, Request(accept_loss=accept_loss), at(30))
    assert (need and ("fail" if need.fault else "copy")) == outcome


def test_a_day_that_was_fetched_while_the_clock_was_ahead_is_not_final():
    rules, facts = rules_for(), DayFacts(Receipt(at(18), final=True, content="c"))
    assert "clock was ahead" in rules.need(DAY, facts, Request(), at(9)).reason
    assert "clock was ahead" in rules.unfinished(DAY, facts, at(9))


def test_a_failure_from_while_the_clock_was_ahead_is_tried_again_at_once():
    rules, automation = rules_for(), Request(mode=Mode.AUTOMATIC)
    need = rules.need(DAY, DayFacts(), automation, at(9))
    for failed_at, waits in ((at(9), True), (at(19), False)):
        failure = Failure(rules.attempt, "down", failed_at, outage=True)
        assert rules.is_held_back(DAY, need, DayFacts(), failure, at(9)) is waits
        assert automation.retries(failure, at(9)) is not waits
