import pytest

from tabflow_assets_tests.sql.analysis.batched_queries import (
    BATCHED,
    FILES,
    LOCAL_DAY,
    RANGE,
    SPINE,
    TIMES,
    A,
    B,
)
from tabflow_assets_tests.sql.analysis.tables import check

PER_DAY = [
    ("SELECT day, n FROM lake.a WHERE day = @partition_date", "@partition_date"),
    ("SELECT day, n FROM lake.a WHERE day = @start_date", "@start_date is used other"),
    (
        "SELECT day, n FROM lake.a WHERE day BETWEEN @end_date AND @end_date",
        "@end_date is used other",
    ),
    (f"SELECT day, n FROM lake.a WHERE day {RANGE} OR n = 1", "is used other"),
    (f"SELECT @end_date AS day, SUM(n) AS n FROM {A}", "@end_date is used other"),
    (f"SELECT day, DATE_DIFF(@end_date, day, DAY) AS n FROM {A}", "@end_date is used other"),
    ("SELECT day, n FROM lake.a WHERE day >= @start_date", "no filter is known"),
    ("SELECT day, n FROM lake.a WHERE day BETWEEN @start_date - 1 AND @end_date", "no filter"),
    ("SELECT DATE(ts) AS day, n FROM lake.log WHERE ts >= @start_time", "those of Asia/Tokyo"),
    (
        f"SELECT {LOCAL_DAY} AS day, n FROM lake.log WHERE ts BETWEEN @start_time AND @end_time",
        "no filter",
    ),
    (f"SELECT {LOCAL_DAY} AS day, n FROM lake.log WHERE utc_day {RANGE}", "no filter"),
    (f"SELECT DATE_TRUNC(day, MONTH) AS day, n FROM {A}", "no filter"),
    (f"SELECT MIN(day) AS day, COUNT(*) AS n FROM {A} GROUP BY id", "aggregate"),
    (f"SELECT day, SUM(n) AS n FROM {A} GROUP BY ROLLUP (day, id)", "GROUP BY mixes"),
    (f"SELECT day, SUM(n) OVER (ORDER BY day) AS n FROM {A}", "window"),
    (f"SELECT day, n FROM {A} QUALIFY RANK() OVER (PARTITION BY id ORDER BY day) = 1", "window"),
    (f"SELECT day, n FROM {A} ORDER BY n, day LIMIT 3", "LIMIT"),
    (f"(SELECT day, n FROM {A} UNION ALL SELECT day, n FROM {B}) ORDER BY n, day LIMIT 3", "LIMIT"),
    (f"SELECT a.day, b.n FROM {A} a JOIN {B} b USING (id)", "join"),
    (f"SELECT a.day, b.n FROM {A} a JOIN {B} b ON b.day <= a.day", "join"),
    (f"SELECT b.day, b.n FROM {A} a LEFT JOIN {B} b USING (day)", "join"),
    (f"SELECT a.day, b.n FROM {A} a FULL JOIN {B} b USING (day)", "join"),
    (
        f"WITH c AS {A} SELECT a.day, b.n FROM c a LEFT JOIN c b ON b.day + 1 = a.day",
        "different days",
    ),
    (f"SELECT day, n FROM {A} WHERE id IN (SELECT id FROM {B})", "subquery"),
    (f"SELECT day, n - (SELECT MAX(n) FROM {A}) AS n FROM {A}", "subquery"),
    (f"SELECT day, n FROM {A} UNION ALL SELECT day, n FROM lake.b", "no filter"),
    (f"SELECT day, n FROM {SPINE} AS day WITH OFFSET AS n", "array"),
]


@pytest.mark.parametrize("sql", BATCHED)
def test_a_query_that_keeps_days_apart_runs_once_for_a_range(sql):
    findings = check(sql)
    assert (findings.problems, findings.per_day_reason) == ((), None)


@pytest.mark.parametrize(("sql", "reason"), PER_DAY)
def test_a_query_that_could_mix_days_runs_once_per_day(sql, reason):
    findings = check(sql)
    assert findings.problems == ()
    assert reason in findings.per_day_reason


def test_the_reason_names_its_line():
    sql = f"-- Running total.\nSELECT day,\n  SUM(n) OVER (ORDER BY day) AS n\nFROM {A}"
    assert check(sql).per_day_reason == "a window is not partitioned by the day (line 3)"


@pytest.mark.parametrize("zone", ["America/New_York", "America/Santiago", "Australia/Lord_Howe"])
def test_days_of_uneven_length_batch(zone):
    sql = f"SELECT DATE(ts, '{zone}') AS day, n FROM lake.log WHERE {FILES} AND {TIMES}"
    assert check(sql, zone=zone).per_day_reason is None


def test_a_filter_on_delivery_days_is_repeated_for_each_row_and_nothing_else_changes():
    head = f"-- WHERE\n\nSELECT {LOCAL_DAY} AS day, n\nFROM lake.log\nWHERE "
    tail = f"(n > 0)\n  AND {FILES} AND {TIMES}; -- The end."
    guarded = check(head + tail).guarded_text
    added = guarded.removeprefix(head).removesuffix(tail)
    assert added.startswith("(@start_date = @end_date OR (`log`.`utc_day` = DATE(`log`.`ts`) OR ")
    assert added.endswith(") AND ")
    assert "\n" not in added


def test_aligned_bounds_need_no_added_filter():
    assert check(f"SELECT {LOCAL_DAY} AS day, n FROM lake.log WHERE {TIMES}").guarded_text is None
