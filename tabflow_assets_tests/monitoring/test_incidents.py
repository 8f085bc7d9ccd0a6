"""Looks from several processes come in out of order."""

from datetime import UTC, datetime, timedelta

from tabflow_assets.core.incidents import Issue, IssueKind, Subject
from tabflow_assets.monitoring.incidents import Observation, review

NOON = datetime(2026, 3, 14, 12, tzinfo=UTC)
FAILING = [Issue(Subject("lake.a"), IssueKind.FAILED, "bad")]


def told(*looks):
    """Each look is the second at which it began, and what it found wrong."""
    incidents, said = [], []
    for second, troubles in looks:
        seen = Observation(NOON + timedelta(seconds=second), troubles, lambda _: True)
        result = review(incidents, seen)
        incidents = result.incidents
        said += ["began"] * len(result.begun) + ["ended"] * len(result.ended)
    return said


def test_a_look_from_before_a_failure_does_not_clear_it():
    assert told((5, FAILING), (4, []), (6, FAILING)) == ["began"]


def test_a_look_from_before_a_repair_does_not_open_it_again():
    assert told((1, FAILING), (5, []), (4, FAILING), (6, [])) == ["began", "ended"]


def test_a_clock_that_is_set_back_a_day_silences_nothing():
    day = 86400
    assert told((day, FAILING), (0, []), (-day, FAILING)) == ["began", "ended", "began"]


def test_a_trouble_that_passes_within_its_grace_is_never_mentioned():
    brief = [Issue(Subject("lake.a"), IssueKind.BEHIND, "", grace=timedelta(seconds=10))]
    assert told((0, brief), (9, brief), (10, []), (11, brief), (20, brief)) == []
    assert told((0, brief), (1, FAILING)) == ["began"]
