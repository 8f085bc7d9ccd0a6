"""What a day is proved to read, for the usual ways of writing a filter."""

import json
from dataclasses import fields
from datetime import UTC, date, datetime

import pytest

from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.reads import Read, from_json, to_json
from tabflow_assets_tests.sql.analysis.tables import check

DAY = PartitionKey.of(date(2026, 3, 18))  # A Wednesday.
RANGE = "BETWEEN @start_date AND @end_date"
A = f"(SELECT * FROM lake.a WHERE day {RANGE})"
TOTAL = "SELECT @partition_date AS day, SUM(n) AS n FROM"
OWN, ALL = "03-18..03-18", ".."


def reads(sql, name, **options):
    findings = check(sql.replace("@d", "@partition_date"), **options)
    assert findings.problems == ()
    return findings.reads[name]


def days(sql, name="lake.a"):
    ends = (read.days(DAY) for read in reads(sql, name))
    return " ".join(sorted(f"{a or ''}..{b or ''}".replace("2026-", "") for a, b in ends))


WINDOWS = {
    f"day {RANGE}": OWN,
    "day = @d": OWN,
    "day BETWEEN DATE_SUB(@d, INTERVAL 6 DAY) AND @d": "03-12..03-18",
    "day > @d - 7 AND @d >= day": "03-12..03-18",
    "day >= @d - INTERVAL 1 WEEK AND day < @d": "03-11..03-17",
    "DATE_ADD(day, INTERVAL 6 DAY) >= @d AND day <= @d": "03-12..03-18",
    "DATE_ADD(day, INTERVAL 1 MONTH) > @d AND day - 2 <= @d": "02-19..03-20",
    "DATE_DIFF(@d, day, DAY) BETWEEN 0 AND 6": "03-12..03-18",
    "DATE_DIFF(day, @d, DAY) > -3 AND DATE_DIFF(day, @d, DAY) < 2": "03-16..03-19",
    "DATE_DIFF(@d, day, MONTH) = 1": "02-01..02-28",
    "DATE_DIFF(@d, day, WEEK) = 0": "03-15..03-21",
    "DATE_TRUNC(day, WEEK) = DATE_TRUNC(@d, WEEK)": "03-15..03-21",
    "DATE_TRUNC(day, WEEK(MONDAY)) = DATE_TRUNC(@d, ISOWEEK)": "03-16..03-22",
    "DATE_TRUNC(day, MONTH) = DATE_TRUNC(@d, MONTH)": "03-01..03-31",
    "DATE_TRUNC(day, QUARTER) = DATE_TRUNC(@d, QUARTER)": "01-01..03-31",
    "DATE_TRUNC(day, YEAR) = DATE_TRUNC(@d, YEAR) AND day <= @d": "01-01..03-18",
    "day BETWEEN DATE_TRUNC(@d, MONTH) AND LAST_DAY(@d)": "03-01..03-31",
    "LAST_DAY(day) = LAST_DAY(@d)": "03-01..03-31",
    "LAST_DAY(day, WEEK) = LAST_DAY(@d, WEEK)": "03-15..03-21",
    "day IN (@d, DATE_SUB(@d, INTERVAL 1 YEAR))": "2025-03-18..03-18",
    "day IN UNNEST(GENERATE_DATE_ARRAY(@d - 2, @d))": "03-16..03-18",
    "day IN UNNEST([@d, @d - 1])": "03-17..03-18",
    "day = @d OR (day = @d - 7 AND n > 0)": "03-11..03-18",
    "NOT (day < @d - 1 OR day > @d)": "03-17..03-18",
    "FORMAT_DATE('%Y%m', day) = FORMAT_DATE('%Y%m', @d)": "03-01..03-31",
    "FORMAT_DATE('%F', day) = FORMAT_DATE('%F', @d)": OWN,
    "FORMAT_DATE('%Y-%m-%d', day) = FORMAT_DATE('%Y-%m-%d', @d)": OWN,
    "EXTRACT(YEAR FROM day) = EXTRACT(YEAR FROM @d)": "01-01..12-31",
    "EXTRACT(YEAR FROM day) = EXTRACT(YEAR FROM @d) "
    "AND EXTRACT(MONTH FROM day) = EXTRACT(MONTH FROM @d)": "03-01..03-31",
    "day BETWEEN '2026-02-01' AND @d": "02-01..03-18",
    "day BETWEEN DATE '2026-02-01' AND DATE(2026, 2, 3)": "02-01..02-03",
    "day BETWEEN GREATEST(@d - 30, DATE '2026-03-01') AND @d": "03-01..03-18",
    "day BETWEEN SAFE.DATE_SUB(@d, INTERVAL 1 DAY) AND @d": "03-17..03-18",
    "day >= DATETIME_SUB(@d, INTERVAL 30 HOUR) AND day <= @d": "03-17..03-18",
    "day = (SELECT @d)": OWN,
    "day BETWEEN @d AND '9999-12-31'": "03-18..",
    "day <= @d": "..03-18",
    "day = @d OR n > 0": ALL,
    "day = @d OR day IS NULL": ALL,
    "day NOT BETWEEN @d - 1 AND @d": ALL,
    "IFNULL(day, @d) = @d": ALL,
    "FORMAT_DATE('%m%d', day) = FORMAT_DATE('%m%d', @d)": ALL,
    "EXTRACT(MONTH FROM day) = EXTRACT(MONTH FROM @d)": ALL,
}


@pytest.mark.parametrize(("condition", "expected"), WINDOWS.items())
def test_a_filter_on_the_partition_column_gives_the_days_read(condition, expected):
    assert days(f"{TOTAL} lake.a WHERE {condition}") == expected


SPINE = "UNNEST(GENERATE_DATE_ARRAY(@start_date, @end_date))"
PASSED_ON = {
    "WITH p AS (SELECT @d AS x, COUNT(*) FROM lake.a WHERE day = @d AND day > '2026-06-01') "
    "SELECT day, n FROM lake.b JOIN p ON day = x": OWN,
    f"SELECT * FROM (SELECT day, SUM(n) AS n FROM lake.b GROUP BY day) WHERE day {RANGE}": OWN,
    f"SELECT day, SUM(n) AS n FROM lake.b GROUP BY day HAVING day {RANGE}": OWN,
    f"SELECT * FROM (SELECT day + 1 AS day, n FROM lake.b) WHERE day {RANGE}": "03-17..03-17",
    f"{TOTAL} (SELECT * FROM lake.a UNION ALL SELECT * FROM lake.b) WHERE day = @d": OWN,
    f"SELECT day, b.n FROM {A} LEFT JOIN lake.b USING (day)": OWN,
    f"SELECT day, b.n FROM lake.a FULL JOIN lake.b USING (day) WHERE day {RANGE}": OWN,
    f"SELECT day, b.n FROM lake.b LEFT JOIN lake.a USING (day) WHERE a.day {RANGE}": OWN,
    f"SELECT a.day, b.n FROM {A} a LEFT JOIN lake.orders o ON o.day = a.day "
    "LEFT JOIN lake.b ON b.day = o.day - 1": "03-17..03-17",
    f"SELECT a.day, b.n FROM {A} a JOIN lake.b "
    "ON b.day BETWEEN a.day - 9 AND a.day": "03-09..03-18",
    f"SELECT d AS day, n FROM {SPINE} d LEFT JOIN lake.b "
    "ON day BETWEEN d - 6 AND d": "03-12..03-18",
    "SELECT d AS day, n FROM lake.b, UNNEST(GENERATE_DATE_ARRAY(day, day + 6)) d "
    f"WHERE d {RANGE}": "03-12..03-18",
    f"SELECT day, n FROM {A} a WHERE NOT EXISTS (SELECT 1 FROM lake.b WHERE b.day = a.day)": OWN,
    f"SELECT day, n FROM {A} WHERE day IN (SELECT day FROM lake.b)": OWN,
    f"SELECT day, n FROM lake.b WHERE day IN (SELECT day FROM {A})": OWN,
    f"{TOTAL} lake.b WHERE day = (SELECT MAX(day) FROM {A})": OWN,
    "WITH p AS (SELECT @d - 1 AS x) SELECT @d AS day, n FROM lake.b, p "
    "WHERE day = x": "03-17..03-17",
    f"SELECT day, RANK() OVER (PARTITION BY day ORDER BY n) n FROM lake.b QUALIFY day {RANGE}": OWN,
    "WITH c AS (SELECT * FROM lake.b) SELECT x.day, y.n FROM c x JOIN c y ON y.day = x.day - 7 "
    f"WHERE x.day {RANGE}": f"03-11..03-11 {OWN}",
    "CREATE TEMP FUNCTION total(x DATE) AS ((SELECT SUM(n) FROM lake.b WHERE day = x)); "
    f"SELECT day, total(day) AS n FROM {A}": OWN,
    "WITH RECURSIVE r AS (SELECT day, n FROM lake.b WHERE day = @d "
    "UNION ALL SELECT day, n + 1 FROM r WHERE n < 3) SELECT * FROM r": OWN,
}
HELD_BACK = [
    "SELECT day, (SELECT COUNT(*) + (SELECT SUM(n) FROM lake.b WHERE b.day = a.day) "
    "FROM lake.users WHERE a.day = @d) AS n FROM lake.a",
    f"SELECT day, b.n FROM {A} a JOIN (SELECT id, n FROM lake.b) b USING (id)",
    f"SELECT b.day, a.n FROM lake.b LEFT JOIN {A} a USING (day)",
    f"SELECT a.day, a.n FROM lake.b LEFT JOIN lake.a ON b.day {RANGE}",
    f"SELECT day, b.n FROM {A} FULL JOIN lake.b USING (day)",
    f"SELECT day, n FROM {A} WHERE day NOT IN (SELECT day FROM lake.b)",
    f"SELECT day, SUM(n) OVER (ORDER BY day) AS n FROM lake.b QUALIFY day {RANGE}",
    f"SELECT * FROM (SELECT day, n FROM lake.b ORDER BY n LIMIT 5) WHERE day {RANGE}",
    f"SELECT MAX(day) AS day, SUM(n) AS n FROM lake.b GROUP BY id HAVING day {RANGE}",
    f"{TOTAL} (SELECT day, SUM(n) n FROM lake.b GROUP BY ROLLUP (day)) WHERE IFNULL(day, @d) = @d",
    f"CREATE TEMP FUNCTION most() AS ((SELECT MAX(n) FROM lake.b)); SELECT day, most() n FROM {A}",
    "CREATE TEMP FUNCTION same(x INT64) AS ((SELECT x)); "
    f"SELECT * FROM (SELECT day, same(SUM(n) OVER ()) AS n FROM lake.b) WHERE day {RANGE}",
    "WITH RECURSIVE r AS (SELECT day, n FROM lake.b UNION ALL SELECT day + 1, n - 1 FROM r "
    f"WHERE n > 0) SELECT * FROM r WHERE day {RANGE}",
]


@pytest.mark.parametrize(("sql", "expected"), PASSED_ON.items())
def test_a_bound_is_followed_through_the_query(sql, expected):
    assert days(sql, "lake.b") == expected


@pytest.mark.parametrize("sql", HELD_BACK)
def test_an_input_whose_other_days_can_count_is_read_whole(sql):
    assert ALL in days(sql, "lake.b").split()


TOKYO_DAY = ("03-17 15:00:00", "03-18 14:59:59")
EVENTS = {
    "ts >= @start_time AND ts < @end_time": TOKYO_DAY,
    f"DATE(ts, 'Asia/Tokyo') {RANGE}": TOKYO_DAY,
    "DATE(ts, '+09:00') = @d": TOKYO_DAY,
    "EXTRACT(DATE FROM ts AT TIME ZONE 'Asia/Tokyo') = @d": TOKYO_DAY,
    "TIMESTAMP_TRUNC(ts, DAY, 'Asia/Tokyo') = @start_time": TOKYO_DAY,
    "DATE(TIMESTAMP_ADD(ts, INTERVAL 9 HOUR)) = @d": TOKYO_DAY,
    "DATETIME(ts, 'Asia/Tokyo') >= @d AND DATETIME(ts, 'Asia/Tokyo') < @d + 1": TOKYO_DAY,
    "TIMESTAMP_TRUNC(ts, HOUR) = @start_time": ("03-17 15:00:00", "03-17 15:59:59"),
    "DATETIME(ts) >= @d AND DATETIME(ts) < @d + 1": ("03-18 00:00:00", "03-18 23:59:59"),
    "DATE(ts) = @d": ("03-18 00:00:00", "03-18 23:59:59"),
    "DATE(ts, 'America/New_York') = @d - 10": ("03-08 05:00:00", "03-09 03:59:59"),
    "TIMESTAMP_DIFF(@end_time, ts, HOUR) < 2 AND ts < @end_time": ("03-18 13:00:00", TOKYO_DAY[1]),
}


@pytest.mark.parametrize(("condition", "expected"), EVENTS.items())
def test_a_filter_on_another_time_gives_the_seconds_read(condition, expected):
    (read,) = reads(f"{TOTAL} lake.log WHERE {condition}", "lake.log")
    times = tuple(f"{datetime.fromtimestamp(s, UTC):%m-%d %T}" for s in read.events(DAY))
    assert (read.event_column, times, read.days(DAY)) == ("ts", expected, (None, None))


def test_a_filter_on_both_columns_bounds_both():
    both = "utc_day BETWEEN DATE(@start_time) AND DATE(@end_time) AND ts >= @start_time"
    (read,) = reads(f"{TOTAL} lake.log WHERE {both} AND ts < @end_time", "lake.log")
    assert (read.event_column, read.days(DAY)) == ("ts", (PartitionKey.of(date(2026, 3, 17)), DAY))
    assert reads(f"{TOTAL} lake.log WHERE {both}", "lake.log")[0].event_column is None


def test_the_narrowest_time_is_the_event_column_and_may_be_a_field():
    wide = "local BETWEEN '2000-01-01' AND '2100-01-01'"
    (read,) = reads(f"{TOTAL} lake.hits WHERE {wide} AND SENT.on_day = @d", "lake.hits")
    midnight = datetime(2026, 3, 18, tzinfo=UTC).timestamp()
    assert (read.event_column, read.events(DAY)) == ("sent.On_Day", (midnight, midnight))


@pytest.mark.parametrize(
    ("condition", "is_unknown"),
    [
        ("day <= @d", False),
        ("day <= @d AND day IS NOT NULL AND n > 0", False),
        ("day <= @d AND UNIX_DATE(day) > UNIX_DATE(@d) - 7", True),
        ("day <= @d AND day >= DATE_SUB(@d, INTERVAL id DAY)", True),
        ("day = @d OR n > 0", True),
    ],
)
def test_a_condition_on_the_day_that_proves_nothing_is_noted(condition, is_unknown):
    (read,) = reads(f"{TOTAL} (SELECT * FROM lake.a) WHERE {condition}", "lake.a")
    assert read.has_unknown_filter is is_unknown


def test_every_bound_survives_the_cache():
    found = [reads(f"{TOTAL} lake.a WHERE {each}", "lake.a")[0] for each in WINDOWS]
    found += [reads(f"{TOTAL} lake.log WHERE {each}", "lake.log")[0] for each in EVENTS]
    for read in found:
        stored = json.dumps([to_json(getattr(read, each.name)) for each in fields(read)])
        assert Read(*map(from_json, json.loads(stored))) == read


@pytest.mark.parametrize(
    ("sql", "zones"),
    [
        ("SELECT CURRENT_TIMESTAMP() AS x", ()),
        (
            "SELECT DATE(CURRENT_TIMESTAMP(), 'Asia/Tokyo') AS x FROM lake.a GROUP BY 1",
            (),
        ),
        ("WITH c AS (SELECT CURRENT_DATE AS x) SELECT CAST(x AS STRING) AS x FROM c", ()),
        ("SELECT COUNTIF(day < CURRENT_DATE()) AS x FROM lake.a", ("UTC",)),
        ("SELECT CURRENT_DATE('Asia/Tokyo') - 1 AS x", ("Asia/Tokyo",)),
        ("SELECT CURRENT_DATE('+09:00') - 1 AS x", ("Etc/GMT-9",)),
        (
            "SELECT 1 x FROM lake.a WHERE day = DATE(CURRENT_TIMESTAMP(), 'Asia/Dubai')",
            ("Asia/Dubai",),
        ),
        ("SELECT 1 x FROM lake.a WHERE day = DATE(CURRENT_TIMESTAMP())", ("UTC",)),
        ("SELECT 1 x FROM lake.log WHERE ts > CURRENT_TIMESTAMP() - INTERVAL 1 DAY", ("",)),
        ("WITH c AS (SELECT CURRENT_DATE() x) SELECT x FROM c JOIN lake.a ON day = x", ("UTC",)),
        ("SELECT 1 x FROM lake.a WHERE day IN (SELECT CURRENT_DATE())", ("UTC",)),
        ("SELECT day x FROM lake.a EXCEPT DISTINCT SELECT CURRENT_DATE()", ("UTC",)),
        ("SELECT EXTRACT(YEAR FROM CURRENT_DATETIME('Asia/Tokyo')) AS x", ("Asia/Tokyo",)),
        (
            "CREATE TEMP FUNCTION age(d DATE) AS (DATE_DIFF(CURRENT_DATE(), d, DAY)); "
            "SELECT age(day) AS x FROM lake.a",
            ("UTC",),
        ),
        ("FROM lake.a |> SELECT CURRENT_DATE('Asia/Tokyo') AS x", ("Asia/Tokyo",)),
    ],
)
def test_the_clock_is_an_input_where_it_is_computed_with(sql, zones):
    assert check(sql, zone=None).clock_zones == zones
