from datetime import date, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from tabflow_assets.core.partitions import KeyRange, day_end, describe_keys, start_of
from tabflow_assets.core.table import Daily, Input
from tabflow_assets.project.tables import coverage

NAMES = ["UTC", "Asia/Tokyo", "America/New_York", "Asia/Kolkata", "America/Santiago", "Etc/GMT+12"]
zones = st.sampled_from([*NAMES, "Pacific/Kiritimati"]).map(ZoneInfo)
days = st.dates(date(2020, 1, 1), date(2027, 1, 1))


@given(days, zones, zones)
def test_a_day_reads_exactly_the_days_of_another_zone_that_overlap_it(day, own, other):
    nearby = KeyRange(day - timedelta(3), day + timedelta(3))
    overlapping = [
        candidate
        for candidate in nearby
        if start_of(candidate, other) < day_end(day, own)
        and start_of(day, own) < day_end(candidate, other)
    ]
    assert list(KeyRange(day, day).in_zone(own, other)) == overlapping


@given(days, zones, zones, st.integers(0, 3), st.integers(0, 3))
def test_default_days_are_the_first_and_last_that_an_input_covers(day, own, other, back, ahead):
    upstream = Daily("day", other, day, day + timedelta(20))
    window = Input(timedelta(back), timedelta(ahead))

    def is_covered(ours):
        read = KeyRange(ours - window.back, ours + window.ahead).in_zone(own, other)
        return all(map(upstream.has, read))

    covered = list(filter(is_covered, KeyRange(day - timedelta(5), day + timedelta(25))))
    found = coverage(own, window, upstream)
    assert (found.first, found.last) == (covered[0], covered[-1])


def test_days_are_described_as_ranges():
    days = [date(2026, 1, n) for n in (3, 1, 2, 9)]
    assert describe_keys(days) == "2026-01-01 to 2026-01-03, 2026-01-09"
    assert describe_keys(days, most=1) == "2026-01-01 to 2026-01-03 and 1 more"
