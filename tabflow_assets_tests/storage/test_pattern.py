from datetime import date

import pytest

from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.storage.pattern import PathPattern

DAY = PartitionKey.of(date(2026, 3, 2))


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("l/dt={date}/*.csv", "l/dt=2026-03-02/a.csv", (True, DAY)),
        ("l/dt={date}/*.csv", "l/dt=2026-03-02/A.CSV", (True, DAY)),
        ("l/{date:%Y/%m/%d}/*", "l/2026/03/02/a", (True, DAY)),
        ("l/{date:%Y}/x_{date:%y%m%d}.csv", "l/2026/x_260302.csv", (True, DAY)),
        ("l/{date:%Y/%-m/%-d}/a", "l/2026/3/2/a", (True, DAY)),
        ("l/{date}/**/*.csv", "l/2026-03-02/hour=1/a.csv", (True, DAY)),
        ("l/*{date:%Y%m%d}*.csv", "l/o_20260302093000_sent20260303.csv", (True, DAY)),
        ("l/*{date:%Y%m%d}*.csv", "l/1234_20260302_12345678.csv", (True, DAY)),
        ("l/[a] (1).csv", "l/[a] (1).csv", (True, WHOLE)),
        ("l/{date}/*.csv", "l/2026-03-02/deeper/a.csv", (False, WHOLE)),
        ("l/{date}/*.csv", "l/2026-02-30/a.csv", (False, WHOLE)),
        ("l/{date}/x_{date}.csv", "l/2026-03-02/x_2026-03-03.csv", (False, WHOLE)),
        ("l/*", "l/_SUCCESS", (False, WHOLE)),
        ("l/*.csv", "l/._a.csv", (False, WHOLE)),
        ("l/*.xlsx", "l/~$a.xlsx", (False, WHOLE)),
        ("l/*", "l/a.csv.part", (False, WHOLE)),
        ("l/**/*.csv", "l/_temporary/a.csv", (False, WHOLE)),
    ],
)
def test_a_path_matches_for_its_day_or_not_at_all(pattern, path, expected):
    assert PathPattern(pattern).day_of(path) == expected


@pytest.mark.parametrize("text", ["l", "l/../x", "l/{day}/x", "l/{date:%Y%d}/x", "l/{date:%j}/x"])
def test_a_pattern_that_cannot_work_is_refused(text):
    with pytest.raises(ValueError, match=r"must|may|knows"):
        PathPattern(text)


def test_a_marker_lies_in_the_days_own_folder():
    marker = PathPattern("l/{date:%Y/%m/%d}/*/*.csv").sibling("_SUCCESS")
    assert marker.for_day(DAY) == "l/2026/03/02/_SUCCESS"
