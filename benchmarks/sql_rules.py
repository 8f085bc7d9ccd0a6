"""What the local SQL rules cost, against sqlglot's plain translation, on an application's log.

python -m benchmarks.sql_rules [--rows 5000000]

Two queries turn server logs into launches by Tokyo day, and those into daily users. Each is
translated and run on the same Parquet file both ways, in turns. The target is at most 1.10 times
the CPU time, by the median of the turns' ratios. Exits 1 if it is missed.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb
import sqlglot

from tabflow_assets.core.schema import Column, ColumnType
from tabflow_assets.sql.local.engine import connect, prepare
from tabflow_assets.sql.local.translate import translate

TARGET_RATIO = 1.10
TURNS = 9
LOG = """
SELECT CAST(ts AS DATE) AS utc_day, ts, CAST(hash(n) % 200000 AS BIGINT) AS user_id,
  ['app_launch', 'view', 'view', 'tap'][n % 4 + 1] AS event,
  ['ios', 'android', 'web'][n % 3 + 1] AS os
FROM (SELECT n, TIMESTAMPTZ '2026-01-01' + to_seconds(n * 2592000 // {rows}) AS ts
      FROM range({rows}) AS numbers(n))
"""
LAUNCHES = """
SELECT DATE(ts, 'Asia/Tokyo') AS day, ts, user_id, os FROM lake.log
WHERE utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)
  AND ts >= @start_time AND ts < @end_time AND event = 'app_launch'
"""
USERS = """
SELECT day, os, COUNT(DISTINCT user_id) AS users FROM warehouse.launches
WHERE day BETWEEN @start_date AND @end_date GROUP BY day, os
"""
TIMES = {
    "start_time": datetime(2026, 1, 1, 15, tzinfo=UTC),
    "end_time": datetime(2026, 1, 29, 15, tzinfo=UTC),
}
DAYS = {"start_date": date(2026, 1, 2), "end_date": date(2026, 1, 29)}
SHARED = (
    Column("ts", ColumnType.TIMESTAMP),
    Column("user_id", ColumnType.INT64),
    Column("os", ColumnType.STRING),
)
CATALOG = {
    "lake.log": (Column("utc_day", ColumnType.DATE), Column("event", ColumnType.STRING), *SHARED),
    "warehouse.launches": (Column("day", ColumnType.DATE), *SHARED),
}

Translator = Callable[[duckdb.DuckDBPyConnection, str], str]


def with_rules(connection: duckdb.DuckDBPyConnection, sql: str) -> str:
    query = translate(sql, CATALOG)
    prepare(connection, query)
    return query.sql


def plainly(connection: duckdb.DuckDBPyConnection, sql: str) -> str:
    return sqlglot.transpile(sql, read="bigquery", write="duckdb")[0]


def run(translator: Translator, folder: Path) -> tuple[float, list[object]]:
    """CPU seconds, and the daily users."""
    connection = connect()
    log, launches = folder / "log.parquet", folder / "launches.parquet"
    connection.execute("CREATE SCHEMA lake; CREATE SCHEMA warehouse")
    connection.execute(f"CREATE VIEW lake.log AS FROM '{log}'")
    start = time.process_time()
    connection.execute(f"COPY ({translator(connection, LAUNCHES)}) TO '{launches}'", TIMES)
    connection.execute(f"CREATE VIEW warehouse.launches AS FROM '{launches}'")
    rows = connection.execute(translator(connection, USERS), DAYS).fetchall()
    return time.process_time() - start, sorted(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        connect().execute(f"COPY ({LOG.format(rows=rows)}) TO '{folder / 'log.parquet'}'")
        assert run(with_rules, folder)[1] == run(plainly, folder)[1] != []
        turns = [(run(with_rules, folder)[0], run(plainly, folder)[0]) for _ in range(TURNS)]
    ours, plain = map(statistics.median, zip(*turns, strict=True))
    ratio = statistics.median(a / b for a, b in turns)
    print(f"{rows:,} rows: rules {ours:.2f} s, plain {plain:.2f} s of CPU, ratio {ratio:.2f}")
    return int(ratio > TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
