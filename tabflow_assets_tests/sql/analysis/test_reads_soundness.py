"""Runs drawn queries with and without the rows that they are proved not to read."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.reads import (
    TICK,
    AddMonths,
    Floor,
    Side,
    ToClock,
    ToInstant,
)
from tabflow_assets.sql.analysis.reads import prove_reads
from tabflow_assets.sql.analysis.resolve import resolve
from tabflow_assets.sql.local.engine import connect, prepare
from tabflow_assets.sql.local.translate import translate
from tabflow_assets.sql.script import SqlError, split_script
from tabflow_assets_tests.sql.analysis.tables import INPUTS, by_day

CATALOG = {name: table.schema for name, table in INPUTS.items()}
# A month's ends, and the day on which New York's clocks go forward.
DAYS = [
    PartitionKey.of(date(2026, 2, 28)),
    PartitionKey.of(date(2026, 3, 1)),
    PartitionKey.of(date(2026, 3, 8)),
]
QUERIES = 150

# In these, ? is a date column and @d the day.
FILTERS = [
    *["? = @d", "? BETWEEN @d - 2 AND @d"] * 3,
    "? > @d - 3 AND ? < @d + 2",
    "? <= @d",
    "? IN (@d, @d - 5)",
    "? NOT IN (@d, @d - 1)",
    "(? = @d OR ? = @d - 4 AND ID > 0)",
    "(? = @d OR ID = 1)",
    "(? = @d OR ? IS NULL)",
    "NOT (? < @d - 1 OR ? > @d)",
    "NOT (? < @d - 1 AND ID > 0)",
    "IFNULL(?, @d) = @d",
    "DATE_DIFF(@d, ?, DAY) BETWEEN 1 AND 3",
    "DATE_DIFF(?, @d, WEEK) = -1",
    "DATE_TRUNC(?, ISOWEEK) = DATE_TRUNC(@d, ISOWEEK)",
    "DATE_ADD(?, INTERVAL 1 MONTH) = LAST_DAY(@d)",
    "DATE_SUB(?, INTERVAL 1 MONTH) < @d - 27",
    "FORMAT_DATE('%Y%m', ?) = FORMAT_DATE('%Y%m', @d)",
    "? BETWEEN GREATEST(@d - 5, DATE '2026-02-27') AND LEAST(@d, DATE '2026-03-06')",
    "? = IF(ID = 0, @d, @d - 3)",
    "TRUE",
]
TIMES = [
    "ts >= @start_time AND ts < @end_time",
    "ts BETWEEN @start_time AND @end_time",
    "TIMESTAMP_DIFF(@end_time, ts, HOUR) BETWEEN 0 AND 30",
    "TIMESTAMP_TRUNC(ts, DAY, 'ZONE') = @start_time",
    "DATETIME(ts, 'ZONE') BETWEEN @d - 1 AND DATETIME_ADD(@d, INTERVAL 3 HOUR)",
    "utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)",
    *["TRUE"] * 4,
]
# Each gives the columns day, id and n, from one or two relations that have them.
OPERATORS = [
    *["SELECT * FROM {x} x WHERE {fx}"] * 3,
    "SELECT day + 1 AS day, id, n FROM {x}",
    "SELECT DATE_TRUNC(day, WEEK) AS day, id, SUM(n) AS n FROM {x} GROUP BY 1, 2",
    "SELECT DISTINCT day, id, MOD(n, 2) AS n FROM {x}",
    "SELECT x.day, x.id, COUNT(*) AS n FROM {x} x GROUP BY ALL HAVING {fx}",
    "SELECT MAX(day) AS day, id, SUM(n) AS n FROM {x} GROUP BY id",
    "SELECT day, id, SUM(n) AS n FROM {x} GROUP BY ROLLUP (id, day)",
    "SELECT day, id, SUM(n) OVER (PARTITION BY {key} ORDER BY day) AS n FROM {x}",
    "SELECT MIN(day) OVER (PARTITION BY {key}) AS day, id, n FROM {x}",
    "SELECT MAX(x.day) OVER () AS day, id, n FROM {x} x QUALIFY {fx}",
    "SELECT * FROM {x} x QUALIFY RANK() OVER (PARTITION BY {key} ORDER BY n) = 1 AND {fx}",
    "SELECT * FROM {x} ORDER BY n, id, day LIMIT 9",
    "SELECT d AS day, id, n FROM {x}, UNNEST(GENERATE_DATE_ARRAY(day, day + 2)) AS d",
    *["SELECT {side} AS day, x.id, y.n FROM {x} x {join} JOIN {y} y ON {on}"] * 3,
    "SELECT {side} AS day, x.id, y.n FROM {x} x {join} JOIN {y} y ON {on} AND {fxy}",
    *["SELECT {side} AS day, x.id, y.n FROM {x} x {join} JOIN {y} y ON {on} WHERE {fxy}"] * 2,
    "SELECT day, x.id, y.n FROM {x} x {join} JOIN {y} y USING (day, id)",
    "SELECT {side} AS day, y.id, z.n FROM {x} x {join} JOIN {y} y ON {on} "
    "{join2} JOIN lake.b z ON z.day = {side2} AND z.id = y.id",
    "WITH c AS {x} SELECT {side} AS day, x.id, y.n FROM c x {join} JOIN c y ON {on}",
    "SELECT * FROM {x} x WHERE {no} EXISTS (SELECT 1 FROM {y} y WHERE {on} AND y.n > x.n)",
    "SELECT day, id, (SELECT SUM(y.n) FROM {y} y WHERE {on}) AS n FROM {x} x",
    "SELECT * FROM {x} WHERE day {no} IN (SELECT day FROM {y})",
    "SELECT * FROM {x} WHERE day >= (SELECT MAX(day) - 1 FROM {y})",
    "SELECT * FROM {x} {set} SELECT * FROM {y}",
]
JOINS, SIDES = ["INNER", "LEFT", "RIGHT", "FULL"], ["x.day", "y.day", "COALESCE(x.day, y.day)"]
CHOICES = {
    "key": ["day", "day, id", "id"],
    "no": ["", "NOT"],
    "join": JOINS,
    "join2": JOINS,
    "side": SIDES,
    "side2": SIDES,
    "on": [
        *["y.day = x.day AND x.id = y.id"] * 3,
        "x.id = y.id AND x.n = y.n",
        "x.day = y.day + 1 AND x.id = y.id",
        "x.id = y.id AND y.day BETWEEN x.day - 2 AND x.day",
    ],
    "set": ["UNION ALL", "UNION DISTINCT", "EXCEPT DISTINCT", "INTERSECT DISTINCT"],
}


def drawn_filter(draw, alias):
    return draw.choice(FILTERS).replace("?", f"{alias}.day").replace("ID", f"{alias}.id")


def drawn_query(draw, depth):
    if depth:
        parts = {name: draw.choice(choices) for name, choices in CHOICES.items()}
        parts |= {"fx": drawn_filter(draw, "x"), "fxy": drawn_filter(draw, draw.choice("xy"))}
        x, y = (f"({drawn_query(draw, below)})" for below in (depth - 1, draw.randrange(depth)))
        return draw.choice(OPERATORS).format(x=x, y=y, **parts)
    if (kind := draw.random()) < 0.1:
        return "SELECT day, 1 AS id, 2 AS n FROM UNNEST(GENERATE_DATE_ARRAY(@d - 1, @d)) AS day"
    if kind < 0.7:
        condition = drawn_filter(draw, "t") if draw.random() < 0.4 else "TRUE"
        return f"SELECT day, id, n FROM lake.{draw.choice('ab')} t WHERE {condition}"
    day = draw.choice(["DATE(ts, 'ZONE')", "DATE(ts)", "utc_day"])
    return f"SELECT {day} AS day, id, n FROM lake.log WHERE {draw.choice(TIMES)}"


@pytest.fixture(scope="module")
def engine():
    """Rows on and around the days, with gaps, NULLs, midnights, and deliveries that came late."""
    draw, start = random.Random(0), datetime(2026, 2, 20, tzinfo=UTC)
    connection = connect()
    connection.execute("SET threads = 1; CREATE SCHEMA lake")
    hours = [hour for hour in range(24 * 24) if hour % 24 in (0, 4, 5, 15) or draw.random() < 0.1]
    times = [start + timedelta(hours=hour) - draw.choice([0, 0, 1]) * TICK for hour in hours]
    tables = {
        "log (utc_day DATE, ts TIMESTAMPTZ": [
            "'2026-03-01', NULL",
            *(f"'{t.date() + timedelta(draw.choice([0, 0, 3, -3]))}', '{t}'" for t in times),
        ]
    }
    for name in "ab":
        days = [
            f"'{day}'"
            for day in KeyRange(
                PartitionKey.of(date(2026, 1, 26)), PartitionKey.of(date(2026, 4, 2))
            )
        ]
        tables[f"{name} (day DATE"] = ["NULL", *draw.sample(days * 3, 110)]
    for head, rows in tables.items():
        values = ", ".join(f"({row}, {draw.randrange(3)}, {draw.randrange(9)})" for row in rows)
        connection.execute(f"CREATE TABLE lake.{head}, id BIGINT, n BIGINT)")
        connection.execute(f"INSERT INTO lake.{head.split()[0]} VALUES {values}")
    yield connection
    connection.close()


def condition_for(scan, read, day):
    """That a row is within the read's bounds."""
    ends = zip((">=", "<="), read.days(day), strict=True)
    tests = [f"{scan.table.day_column} {sign} '{end}'" for sign, end in ends if end]
    if read.event_column:
        first, last = read.events(day)
        tests.append(f"epoch_us(ts) BETWEEN {first * 10**6} AND {last * 10**6 + 999_999}")
    return " AND ".join(tests) or "TRUE"


def rows_of(engine, query, partition, day):
    values = partition.parameters(KeyRange(day, day))
    return Counter(engine.execute(query.sql, {n: values[n] for n in query.parameters}).fetchall())


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_rows_outside_the_proved_bounds_cannot_change_the_result(engine, zone):
    draw, partition, telling = random.Random(zone), by_day("day", zone), 0
    for _ in range(QUERIES):
        sql = drawn_query(draw, draw.choice([1, 1, 2, 2, 3]))
        if draw.random() < 0.7:
            sql = f"SELECT * FROM ({sql}) t WHERE {drawn_filter(draw, 't')}"
        sql, day = sql.replace("ZONE", zone).replace("@d", "@partition_date"), draw.choice(DAYS)
        try:
            query = translate(sql, CATALOG)
        except SqlError:
            continue
        needed = {}
        resolved = resolve("t.sql", split_script(sql), INPUTS).source.relation
        for scan, read in prove_reads(resolved, partition):
            needed.setdefault(scan.table.name, []).append(condition_for(scan, read, day))
        if all("TRUE" in conditions for conditions in needed.values()):
            continue
        prepare(engine, query)
        expected = rows_of(engine, query, partition, day)
        engine.begin()
        try:
            for name, conditions in needed.items():
                engine.execute(f"DELETE FROM {name} WHERE ({' OR '.join(conditions)}) IS NOT TRUE")
            assert rows_of(engine, query, partition, day) == expected, f"{day}: {sql}"
        finally:
            engine.rollback()
        telling += bool(expected)
    assert telling > QUERIES // 4


def every(step, first, last):
    return [first + step * n for n in range((last - first) // step + 1)]


QUARTER_HOUR, ONE_DAY = timedelta(minutes=15), timedelta(1)
CHANGES = {
    "America/New_York": ["2026-03-08", "2026-11-01"],
    "America/Santiago": ["2026-04-05", "2026-09-06"],
    "Australia/Lord_Howe": ["2026-04-04", "2026-10-03"],
}
STEPS = [
    *(
        (kind(ZoneInfo(zone)), day, QUARTER_HOUR)
        for kind in (ToClock, ToInstant)
        for zone, days in CHANGES.items()
        for day in days
    ),
    *((step, "2028-03-01", ONE_DAY) for step in (AddMonths(1), AddMonths(-1), Floor("MONTH"))),
]


@pytest.mark.parametrize(("step", "around", "stride"), STEPS)
def test_a_bound_holds_across_clock_changes_and_month_ends(step, around, stride):
    middle = datetime.fromisoformat(around)
    values = every(stride, middle - stride * 60, middle + stride * 130)
    pairs = [(value, step(value)) for value in values]
    for side in Side:
        inside = (lambda a, b: a >= b) if side is Side.LOWER else (lambda a, b: a <= b)
        after = [step.result_bound(value, side) for value in values]
        before = [step.input_bound(value, side) for value in values]
        assert (after, before) == (sorted(after), sorted(before))
        for bound, on_result, on_input in zip(values, after, before, strict=True):
            assert all(inside(y, on_result) for x, y in pairs if inside(x, bound))
            assert all(inside(x, on_input) for x, y in pairs if inside(y, bound))
