"""Filters that lose rows of the day are refused, and those that only look like them are not."""

import re

import pytest

from tabflow_assets_tests.sql.analysis.tables import check

RANGE = "BETWEEN @start_date AND @end_date"
TIMES = "ts >= @start_time AND ts < @end_time"
A = "SELECT day, n FROM lake.a WHERE"
LOG = "SELECT DATE(ts, 'Asia/Tokyo') AS day, n FROM lake.log WHERE"
HITS = "SELECT DATE(local) AS day, n FROM lake.hits WHERE"
TOTAL = "SELECT @partition_date AS day, SUM(n) AS n FROM"
CLOCK = "DATETIME(ts, 'Asia/Tokyo')"

# What comes before the filter, the filter, and the one that was meant.
SLIPS = [
    (A, "day >= @start_date AND day < @end_date", f"day {RANGE}"),
    (A, "day > @start_date AND day <= @end_date", f"day {RANGE}"),
    (A, "@end_date > day", f"day {RANGE}"),
    (A, "day >= DATE(@start_time) AND day < DATE(@end_time)", f"day {RANGE}"),
    (f"{TOTAL} lake.a WHERE", "day >= @start_date AND day < @end_date", f"day {RANGE}"),
    (
        "SELECT a.day, b.n FROM lake.a JOIN lake.b USING (day) WHERE",
        "b.day < @end_date",
        f"b.day {RANGE}",
    ),
    (HITS, f"local {RANGE}", f"DATE(local) {RANGE}"),
    (HITS, "local <= @end_date", f"DATE(local) {RANGE}"),
    (
        HITS,
        "local >= DATETIME(@start_time) AND local < DATETIME(@end_time)",
        f"DATE(local) {RANGE}",
    ),
    (
        HITS,
        "TIMESTAMP(local) >= @start_time AND TIMESTAMP(local) < @end_time",
        f"DATE(local) {RANGE}",
    ),
    (f"{TOTAL} lake.hits WHERE", f"local {RANGE}", f"DATE(local) {RANGE}"),
    (LOG, f"ts {RANGE}", TIMES),
    (LOG, "ts BETWEEN TIMESTAMP(@start_date, 'Asia/Tokyo') AND TIMESTAMP(@end_date, '+09')", TIMES),
    (LOG, "ts >= TIMESTAMP(@start_date) AND ts < TIMESTAMP(@end_date + 1)", TIMES),
    (LOG, "ts > @start_time AND ts < @end_time", TIMES),
    (LOG, f"DATE(ts) {RANGE}", TIMES),
    (LOG, "DATE(ts) = @partition_date", TIMES),
    (LOG, f"utc_day {RANGE} AND {TIMES}", TIMES),
    (LOG, f"utc_day = @partition_date AND {TIMES}", TIMES),
    (LOG, f"utc_day >= DATE(@start_time) AND utc_day < DATE(@end_time) AND {TIMES}", TIMES),
    ("SELECT DATE(ts) AS day, n FROM lake.log WHERE", TIMES, f"DATE(ts) {RANGE}"),
    (f"{TOTAL} lake.log WHERE", "ts >= TIMESTAMP(@start_date) AND ts < @end_time", TIMES),
    (
        f"{TOTAL} lake.log WHERE",
        f"{CLOCK} >= DATETIME(@start_time) AND {CLOCK} < DATETIME(@end_time)",
        TIMES,
    ),
]


@pytest.mark.parametrize(("head", "written", "meant"), SLIPS)
def test_a_filter_that_loses_rows_is_refused_with_the_one_that_was_meant(head, written, meant):
    (problem,) = check(f"{head}\n{written}").problems
    assert (problem.line, re.findall("`(.*?)`", problem.message)[-1]) == (2, meant)
    assert check(f"{head}\n{meant}").problems == ()


def test_the_error_quotes_the_filter_and_says_why():
    (problem,) = check(f"{A} day >= @start_date AND day < @end_date").problems
    assert problem.message == (
        "`day < @end_date` loses the whole day: @start_date and @end_date are both days to build. "
        "Write `day BETWEEN @start_date AND @end_date`."
    )


@pytest.mark.parametrize(
    "sql",
    [
        f"WITH e AS (SELECT * FROM lake.log WHERE DATE(ts) {RANGE}) "
        "SELECT DATE(ts, 'Asia/Tokyo') AS day, COUNT(*) AS n FROM e GROUP BY day",
        f"{A} day {RANGE} UNION ALL {LOG} DATE(ts) {RANGE}",
        f"{A} day < @end_date UNION ALL {A} day < @end_date",
        f"SELECT day, e.n FROM ({A} day {RANGE}) LEFT JOIN ({LOG} DATE(ts) {RANGE}) e USING (day)",
    ],
)
def test_a_slip_is_found_wherever_the_day_comes_from(sql):
    assert " loses " in check(sql).problems[0].message


def test_a_fixed_offset_loses_an_hour_where_the_clocks_change():
    sql = f"SELECT DATE(ts, '-05:00') AS day, n FROM lake.log WHERE {TIMES}"
    (problem,) = check(sql, zone="America/New_York").problems
    assert "use DATE(ts, 'America/New_York')" in problem.message


@pytest.mark.parametrize(
    "sql",
    [
        f"{TOTAL} lake.a WHERE day < @partition_date",
        f"{TOTAL} lake.a WHERE day < @start_date",
        f"{TOTAL} lake.a WHERE day >= DATE_SUB(@end_date, INTERVAL 7 DAY) AND day < @end_date",
        f"{TOTAL} lake.a WHERE day > @start_date - 7 AND day <= @end_date",
        f"{TOTAL} lake.a WHERE day >= DATE_TRUNC(@start_date, MONTH) AND day < @end_date",
        f"{TOTAL} lake.hits WHERE local <= @end_date",
        f"{TOTAL} lake.log WHERE ts = @start_time",
        f"{TOTAL} lake.log WHERE ts > @start_time AND ts <= @end_time",
        f"{TOTAL} lake.log WHERE DATE(ts) {RANGE}",
        f"{A} day {RANGE} AND id NOT IN (SELECT id FROM lake.a WHERE day < @start_date)",
        f"SELECT a.day, a.n FROM lake.a LEFT JOIN lake.b ON a.id = b.id AND b.day < @start_date "
        f"WHERE a.day {RANGE} AND b.id IS NULL",
        f"SELECT day, SUM(n) OVER (ORDER BY day) AS n FROM ({A} day < @start_date "
        f"UNION ALL {A} day {RANGE}) QUALIFY day {RANGE}",
        "SELECT day + 1 AS day, n FROM lake.a WHERE day >= @start_date - 1 AND day < @end_date",
        "SELECT DATE_TRUNC(day, MONTH) AS day, n FROM lake.a WHERE day = @partition_date",
        f"SELECT utc_day AS day, n FROM lake.log WHERE utc_day {RANGE}",
        f"{A} day >= @start_date AND day < @end_date + 1",
        pytest.param(" UNION ALL ".join([f"{A} day {RANGE}"] * 40), id="many branches"),
        f"{HITS} local >= @start_date AND local < @end_date + 1",
        f"{HITS} DATETIME_TRUNC(local, DAY) {RANGE}",
        f"{LOG} ts >= TIMESTAMP_ADD(@start_time, INTERVAL 9 HOUR) AND ts < @end_time",
        f"{LOG} ts BETWEEN @start_time AND TIMESTAMP_SUB(@end_time, INTERVAL 1 SECOND)",
        f"{LOG} DATE(ts, '+09:00') {RANGE}",
        f"{LOG} utc_day BETWEEN DATE(@start_time) AND DATE(@end_time) AND {TIMES}",
        f"{LOG} utc_day BETWEEN @start_date - 1 AND @end_date AND {TIMES}",
        f"{LOG} DATE(ts) BETWEEN DATE(@start_time) AND DATE(@end_time) AND {TIMES}",
    ],
)
def test_a_filter_that_keeps_history_or_some_hours_on_purpose_is_valid(sql):
    assert check(sql).problems == ()


@pytest.mark.parametrize("zone", ["UTC", "America/Santiago", "America/Havana", "Asia/Kathmandu"])
def test_the_plain_query_is_valid_in_any_zone(zone):
    assert check(f"{LOG} {TIMES}".replace("Asia/Tokyo", zone), zone=zone).problems == ()


@pytest.mark.parametrize("zone", ["UTC", None])
@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("${session_date}", "`@partition_date`"),
        ("dt=${session_date_compact}", "FORMAT_DATE('%Y%m%d', @partition_date)"),
        ("${moment(session_time).format()}", "BETWEEN @start_date AND @end_date"),
        ("{{ ds }}", "`@partition_date`"),
    ],
)
def test_a_placeholder_left_in_a_string_is_refused(zone, text, meant):
    problem, *_ = check(f"{A}\nCAST(day AS STRING) = '{text}'", zone=zone).problems
    assert problem.line == 2
    assert meant in problem.message


@pytest.mark.parametrize("text", ["r'${id}'", "'{{campaign.name}}'", "'${1}'", "'$' -- ${x}\n"])
def test_text_that_only_looks_like_a_placeholder_is_valid(text):
    assert check(f"{A} CAST(n AS STRING) != {text}", zone=None).problems == ()
