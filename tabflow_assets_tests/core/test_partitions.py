import copy
import pickle
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabflow_assets.core.partitions import (
    FIRST_KEY,
    UNPARTITIONED,
    WHOLE,
    KeyRange,
    PartitionKey,
    Period,
    Periodic,
    describe_keys,
    start_of,
)
from tabflow_assets.core.table import Input
from tabflow_assets.project.tables import coverage
from tabflow_assets_tests.sandbox import key_of

NAMES = ["UTC", "Asia/Tokyo", "America/New_York", "Asia/Kolkata", "America/Santiago", "Etc/GMT+12"]
zones = st.sampled_from([*NAMES, "Pacific/Kiritimati"]).map(ZoneInfo)
days = st.dates(date(2020, 1, 1), date(2027, 1, 1)).map(PartitionKey.of)
NEW_YORK = ZoneInfo("America/New_York")
NOW = datetime(2026, 3, 10, 3, tzinfo=UTC)  # Still the 9th in New York.


def daily(zone, start=FIRST_KEY, end=None):
    return Periodic("day", zone, start, end)


@pytest.mark.parametrize(
    ("value", "label"),
    [(date(2026, 3, 2), "2026-03-02"), (date.min, "0001-01-01"), (None, "all")],
)
def test_a_key_keeps_its_value_and_the_label_that_is_stored(value, label):
    key = PartitionKey.of(value)
    assert (key.label, str(key), key.value_or_none, bool(key)) == (label, label, value, bool(value))
    assert PartitionKey.parse(label) is key
    assert pickle.loads(pickle.dumps(key)) is copy.deepcopy(key) is key


@given(days, days)
def test_keys_are_ordered_and_counted_as_their_days_are(one, other):
    a, b = one.value, other.value
    assert (one < other, one >= other, one == other) == (a < b, a >= b, a == b)
    assert one - other == (a - b).days
    assert other.shifted(one - other) is one


def test_a_key_is_formatted_as_a_date_or_as_its_label():
    assert f"{key_of(2):%Y/%m/%d} {key_of(2):>11} {WHOLE}" == "2026/03/02  2026-03-02 all"


@pytest.mark.parametrize(
    ("end", "last", "last_begun"),
    [(None, 9, 9), (5, 5, 5), (20, 20, 9), ("2099-01-01", "2028-03-09", 9)],
)
def test_days_run_to_today_or_to_their_end_but_at_most_two_years_ahead(end, last, last_begun):
    partitioning = daily(NEW_YORK, key_of(1), end and key_of(end))
    assert partitioning.keys(NOW) == KeyRange(key_of(1), key_of(last))
    assert partitioning.begun(NOW) == KeyRange(key_of(1), key_of(last_begun))


@pytest.mark.parametrize(
    ("day", "has", "begun", "ended"),
    [
        (1, False, True, True),
        (8, True, True, True),
        (9, True, True, False),
        (10, True, False, False),
        (11, False, False, False),
    ],
)
def test_a_day_begins_and_ends_in_its_own_zone(day, has, begun, ended):
    own, key = daily(NEW_YORK, key_of(2), key_of(10)), key_of(day)
    assert (own.has(key), own.has_begun(key, NOW), own.has_ended(key, NOW)) == (has, begun, ended)


def test_a_querys_parameters_are_plain_values_that_follow_a_change_of_the_clocks():
    assert daily(NEW_YORK).parameters(KeyRange(key_of(7), key_of(8))) == {
        "start_date": date(2026, 3, 7),
        "end_date": date(2026, 3, 8),
        "partition_date": date(2026, 3, 7),
        "start_time": datetime(2026, 3, 7, 5, tzinfo=UTC),
        "end_time": datetime(2026, 3, 9, 4, tzinfo=UTC),
    }


def test_what_is_unpartitioned_has_one_key_that_has_always_begun_and_ended():
    own = UNPARTITIONED
    assert (bool(own), bool(daily(NEW_YORK))) == (False, True)
    assert list(own.keys(NOW)) == list(own.begun(NOW)) == list(own.since(NOW, NOW)) == [WHOLE]
    assert (own.has(WHOLE), own.has(key_of(1)), daily(NEW_YORK).has(WHOLE)) == (True, False, False)
    assert (own.has_begun(WHOLE, NOW), own.has_ended(WHOLE, NOW)) == (True, True)
    assert own.parameters(own.keys(NOW)) == {}


@given(days, zones, zones)
def test_a_day_reads_exactly_the_days_of_another_zone_that_overlap_it(day, own, other):
    nearby = KeyRange(day.shifted(-3), day.shifted(3))
    overlapping = [
        candidate
        for candidate in nearby
        if start_of(candidate, other) < daily(own).end_of(day)
        and start_of(day, own) < daily(other).end_of(candidate)
    ]
    assert list(daily(other).overlapping(KeyRange(day, day), daily(own))) == overlapping


@given(days, zones, zones, st.integers(0, 3), st.integers(0, 3))
def test_default_days_are_the_first_and_last_that_an_input_covers(day, own, other, back, ahead):
    upstream = Periodic("day", other, day, day.shifted(20))
    window = Input(timedelta(back), timedelta(ahead))

    def is_covered(ours):
        read = upstream.overlapping(KeyRange(ours.shifted(-back), ours.shifted(ahead)), daily(own))
        return all(map(upstream.has, read))

    covered = list(filter(is_covered, KeyRange(day.shifted(-5), day.shifted(25))))
    found = coverage(own, Period.DAY, window, upstream)
    assert (found.first, found.last) == (covered[0], covered[-1])


def test_days_are_described_as_ranges():
    days = [PartitionKey.of(date(2026, 1, n)) for n in (3, 1, 2, 9)]
    assert describe_keys(days) == "2026-01-01 to 2026-01-03, 2026-01-09"
    assert describe_keys(days, most=1) == "2026-01-01 to 2026-01-03 and 1 more"
