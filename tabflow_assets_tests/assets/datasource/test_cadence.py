from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tabflow_assets.assets.datasource.cadence import decide_refresh, overdue_by
from tabflow_assets.assets.datasource.state import RefreshState
from tabflow_assets.core.tableau import Datasource, DatasourceSettings, TableauSettings

TOKYO = ZoneInfo("Asia/Tokyo")
NOON = datetime(2026, 3, 14, 12, tzinfo=TOKYO).astimezone(UTC)
SERVER = TableauSettings(server="127.0.0.1", token_name="a", token_secret="b")
MINUTE = timedelta(minutes=1)


def datasource(**settings):
    settings = {"name": "Sales", "reads": ["mart.sales"], **settings}
    return Datasource("tableau.sales", DatasourceSettings(**settings))


def refreshed(minutes_ago, now=NOON, **more):
    return RefreshState("v1", now - minutes_ago * MINUTE, **{"typical_duration": MINUTE, **more})


def is_due(state, version="v1", *, now=NOON, automatic=False, tableau=SERVER, **settings):
    context = {"now": now, "zone": TOKYO, "tableau": tableau, "automatic": automatic}
    return decide_refresh(datasource(**settings), state, version, **context).due


def test_it_is_due_when_its_tables_differ_from_those_of_its_last_refresh():
    assert is_due(RefreshState())
    assert is_due(refreshed(-60), "v2")
    assert not is_due(refreshed(10_000))


def test_it_is_never_due_while_a_table_is_unbuilt():
    assert not is_due(RefreshState(failed_runs=1), None, fresh_within="1h")


def test_with_no_tables_only_a_deadline_or_a_failure_makes_it_due():
    assert not is_due(RefreshState(), "", reads=[])
    assert is_due(RefreshState(), "", reads=[], fresh_within="2h")
    assert is_due(RefreshState(failed_at=NOON, failed_runs=1), "", reads=[])
    assert not is_due(refreshed(5), "", reads=[], fresh_within="2h")


@pytest.mark.parametrize(
    ("duration", "wait", "starts_after"), [(1, 0, 104), (10, 0, 86), (1, 40, 76), (100, 0, 60)]
)
def test_a_deadline_starts_it_early_enough_but_not_before_half_time(duration, wait, starts_after):
    history = {"typical_duration": duration * MINUTE, "typical_wait": wait * MINUTE}
    assert is_due(refreshed(starts_after, **history), fresh_within="2h")
    assert not is_due(refreshed(starts_after - 1, **history), fresh_within="2h")


def test_min_interval_holds_changes_back_but_not_a_deadline():
    assert not is_due(refreshed(29), "v2", min_interval="30m")
    assert is_due(refreshed(30), "v2", min_interval="30m")
    assert is_due(refreshed(19), "v2", min_interval="30m", fresh_within="20m")


@pytest.mark.parametrize(
    ("hours", "due"),
    [
        ("09:00-21:00", True),
        ("12:00-12:01", True),
        ("09:00-12:00", False),
        ("22:00-13:00", True),
        ("22:00-06:00", False),
        ("00:00-24:00", True),
    ],
)
def test_hours_are_in_the_projects_zone_and_may_pass_midnight(hours, due):
    assert is_due(RefreshState(), hours=hours) is due


@pytest.mark.parametrize(("failed_runs", "minutes"), [(1, 1), (2, 2), (4, 8), (5000, 64)])
def test_automation_waits_longer_after_each_failed_run_and_a_person_does_not(failed_runs, minutes):
    state = replace(refreshed(500), failed_at=NOON, failed_runs=failed_runs)
    retry_at = NOON + minutes * MINUTE
    assert is_due(state)
    assert not is_due(state, now=retry_at - timedelta(seconds=1), automatic=True)
    assert is_due(state, now=retry_at, automatic=True)


@pytest.mark.parametrize(
    ("clock", "age", "late"),
    [
        (15, 119, None),
        (15, 130, 10),
        (3, 400, None),
        (9.5, 780, None),
        (10, 810, 690),
        (3, 1620, 1500),
    ],
)
def test_it_is_overdue_only_when_its_hours_gave_it_the_chance(clock, age, late):
    now = NOON + timedelta(hours=clock - 12)
    sales = datasource(fresh_within="2h", hours="09:00-21:00")
    assert overdue_by(sales, refreshed(age, now), now=now, zone=TOKYO) == (late and late * MINUTE)


def test_what_was_noted_while_the_clock_was_ahead_holds_no_refresh_back():
    ahead = refreshed(-14_400)
    assert is_due(ahead, "v2", min_interval="1h")
    assert is_due(ahead, fresh_within="2h")
    assert is_due(RefreshState(failed_at=ahead.succeeded_at, failed_runs=3), automatic=True)
    assert not is_due(ahead)


def test_a_clock_that_is_a_few_seconds_behind_another_machines_changes_nothing():
    assert not is_due(refreshed(-0.2), "v2", min_interval="1h", fresh_within="2h")


@pytest.mark.parametrize(("failed_checks", "minutes"), [(1, 5), (3, 20), (99, 480)])
def test_automation_repeats_a_check_ever_later_whatever_the_hours(failed_checks, minutes):
    state = refreshed(0, unverified="429", failed_checks=failed_checks, checked_at=NOON)
    settings = {"verify": {"field": "Day", "column": "day"}, "hours": "01:00-02:00"}
    for after, due in ((minutes - 1, False), (minutes, True)):
        assert is_due(state, now=NOON + after * MINUTE, automatic=True, **settings) is due
