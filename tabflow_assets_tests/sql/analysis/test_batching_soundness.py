"""Runs queries over a range and day by day, wherever the analysis says that the two agree."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest

from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.sql.local.engine import connect, prepare
from tabflow_assets.sql.local.translate import translate
from tabflow_assets_tests.sql.analysis.batched_queries import BATCHED
from tabflow_assets_tests.sql.analysis.tables import INPUTS, by_day, check

# New York's clocks go forward on the 8th.
DAYS = KeyRange(PartitionKey.of(date(2026, 3, 7)), PartitionKey.of(date(2026, 3, 10)))
CATALOG = {name: table.schema for name, table in INPUTS.items()}

DATE_FILTERS = [
    *["day BETWEEN @start_date AND @end_date"] * 6,
    "day >= @start_date AND day < DATE_ADD(@end_date, INTERVAL 1 DAY)",
    "day BETWEEN @start_date - 1 AND @end_date",
    "day BETWEEN @start_date - 1 AND @end_date - 1",
    "day > @start_date AND day <= @end_date",
    "day BETWEEN DATE_TRUNC(@start_date, WEEK) AND @end_date",
    "day <= @end_date",
    "day = @end_date",
    "TRUE",
]
TIME_FILTERS = [
    *["ts >= @start_time AND ts < @end_time"] * 4,
    "ts BETWEEN @start_time AND @end_time",
    "ts >= TIMESTAMP_ADD(@start_time, INTERVAL 5 HOUR) AND ts < @end_time",
    "DATE(ts) BETWEEN @start_date AND @end_date",
    "ts >= TIMESTAMP(@start_date, 'ZONE') AND DATE(ts, 'ZONE') <= @end_date",
]
FILE_FILTERS = [
    "TRUE",
    "utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)",
    "utc_day BETWEEN @start_date - 1 AND @end_date + 1",
    "utc_day <= @end_date",
]
DAY_EXPRESSIONS = [*["DATE(ts, 'ZONE')"] * 4, "DATE(ts)", "DATE(ts, '-05:00')", "utc_day"]
# Each gives the columns day, id and n, from one or two relations that have them.
OPERATORS = [
    "SELECT * FROM {x} WHERE {filter}",
    "SELECT day + 1 AS day, id, n FROM {x}",
    "SELECT DISTINCT day, id, MOD(n, 2) AS n FROM {x}",
    "SELECT day, 0 AS id, SUM(n) AS n FROM {x} GROUP BY day",
    "SELECT day, id, COUNT(*) AS n FROM {x} GROUP BY ALL HAVING {filter}",
    "SELECT MAX(day) AS day, id, SUM(n) AS n FROM {x} GROUP BY id",
    "SELECT day, id, SUM(n) AS n FROM {x} GROUP BY ROLLUP (day, id)",
    "SELECT day, id, SUM(n) AS n FROM {x} GROUP BY GROUPING SETS ((day, id), (day))",
    "SELECT day, id, SUM(n) OVER (PARTITION BY {key} ORDER BY day) AS n FROM {x}",
    "SELECT * FROM {x} QUALIFY RANK() OVER (PARTITION BY {key} ORDER BY n) = 1",
    "SELECT * FROM {x} ORDER BY n, id, day LIMIT 5",
    "SELECT {side} AS day, x.id, y.n FROM {x} x {join} JOIN {y} y ON {on}",
    "SELECT {side} AS day, x.id, y.n FROM {x} x {join} JOIN {y} y ON {on} AND y.{filter}",
    "SELECT {side} AS day, x.id, y.n FROM {x} x {join} JOIN {y} y ON {on} WHERE x.{filter}",
    "SELECT day, x.id, y.n FROM {x} x {join} JOIN {y} y USING (day)",
    "WITH c AS {x} SELECT {side} AS day, x.id, y.n FROM c x {join} JOIN c y ON {on}",
    "SELECT * FROM {x} x WHERE NOT EXISTS (SELECT 1 FROM {y} y WHERE {on} AND y.n > x.n + 5)",
    "SELECT day, id, (SELECT SUM(y.n) FROM {y} y WHERE {on}) AS n FROM {x} x",
    "SELECT * FROM {x} WHERE n IN (SELECT n FROM {y})",
    "SELECT * FROM {x} {set} SELECT * FROM {y}",
]
CHOICES = {
    "key": ["day", "day, id", "id"],
    "join": ["INNER", "LEFT", "RIGHT", "FULL"],
    "side": ["x.day", "x.day", "y.day", "COALESCE(x.day, y.day)"],
    "on": [
        *["x.day = y.day", "y.day = x.day AND x.id = y.id"] * 2,
        "x.id = y.id",
        "x.day = y.day + 1",
    ],
    "set": ["UNION ALL", "UNION DISTINCT", "EXCEPT DISTINCT", "INTERSECT DISTINCT"],
    "filter": [each for each in DATE_FILTERS if each.count("day") == 1],
}


def generated_query(draw, depth):
    if depth:
        parts = {name: draw.choice(choices) for name, choices in CHOICES.items()}
        x, y = (f"({generated_query(draw, below)})" for below in (depth - 1, draw.randrange(depth)))
        return draw.choice(OPERATORS).format(x=x, y=y, **parts)
    if draw.random() < 0.1:
        days = "UNNEST(GENERATE_DATE_ARRAY(@start_date, @end_date))"
        return f"SELECT day, 1 AS id, 2 AS n FROM {days} AS day"
    if draw.random() < 0.6:
        return f"SELECT day, id, n FROM lake.{draw.choice('ab')} WHERE {draw.choice(DATE_FILTERS)}"
    filters = f"{draw.choice(FILE_FILTERS)} AND {draw.choice(TIME_FILTERS)}"
    return f"SELECT {draw.choice(DAY_EXPRESSIONS)} AS day, id, n FROM lake.log WHERE {filters}"


@pytest.fixture(scope="module")
def engine():
    """Rows on and around the days, with gaps, NULLs, midnights, and deliveries that came late."""
    draw, start = random.Random(0), datetime(2026, 3, 4, tzinfo=UTC)
    connection = connect()
    connection.execute("SET threads = 1; CREATE SCHEMA lake")
    connection.execute("CREATE TABLE lake.log (utc_day DATE, ts TIMESTAMPTZ, id BIGINT, n BIGINT)")
    times = [start + timedelta(hours=hour) for hour in range(240) if hour % 24 in (0, 4, 5, 15, 20)]
    rows = [(t.date() + timedelta(draw.choice([0, 0, 0, 2, -2])), t) for t in times]
    values = (f"('{day}', '{t}', {draw.randrange(3)}, {draw.randrange(9)})" for day, t in rows)
    connection.execute(f"INSERT INTO lake.log VALUES {', '.join(values)}")
    for name, gap in [("a", 8), ("b", 9)]:
        days = ["NULL", *(f"'2026-03-{day:02}'" for day in range(4, 14) if day != gap)] * 2
        values = (f"({day}, {draw.randrange(3)}, {draw.randrange(9)})" for day in days)
        connection.execute(f"CREATE TABLE lake.{name} (day DATE, id BIGINT, n BIGINT)")
        connection.execute(f"INSERT INTO lake.{name} VALUES {', '.join(values)}")
    yield connection
    connection.close()


def run(engine, sql, zone, ranges):
    query = translate(sql, CATALOG)
    prepare(engine, query)
    for days in ranges:
        values = by_day("day", zone).parameters(days)
        rows = engine.execute(query.sql, {name: values[name] for name in query.parameters})
        yield Counter(rows.fetchall())


def assert_same_both_ways(engine, sql, guarded, zone):
    singles = list(run(engine, sql, zone, [KeyRange(day, day) for day in DAYS]))
    for day, rows in zip(DAYS, singles, strict=True):
        assert {row[0] for row in rows} <= {day.value}, sql
    assert next(run(engine, guarded or sql, zone, [DAYS])) == sum(singles, Counter()), sql


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "UTC"])
def test_a_generated_query_that_batches_gives_the_rows_of_its_single_days(engine, zone):
    draw, batched = random.Random(zone), 0
    for _ in range(120):
        sql = generated_query(draw, draw.choice([1, 1, 2, 3])).replace("ZONE", zone)
        findings = check(sql, "day DATE, id INT64, n INT64", zone)
        if not (findings.problems or findings.local_refusal or findings.per_day_reason):
            assert_same_both_ways(engine, sql, findings.guarded_text, zone)
            batched += 1
    assert batched > 20


@pytest.mark.parametrize("sql", [sql for sql in BATCHED if not ("users" in sql or "orders" in sql)])
def test_an_ordinary_query_gives_the_rows_of_its_single_days(engine, sql):
    assert_same_both_ways(engine, sql, check(sql).guarded_text, "Asia/Tokyo")


def test_without_its_added_filter_a_range_would_let_in_rows_delivered_late(engine):
    sql = f"SELECT DATE(ts) AS day, n FROM lake.log WHERE {FILE_FILTERS[1]} AND {TIME_FILTERS[0]}"
    with pytest.raises(AssertionError):
        assert_same_both_ways(engine, sql, None, "UTC")
