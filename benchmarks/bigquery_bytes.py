"""Bytes that BigQuery would bill for five kinds of day, each over the least possible.

python -m benchmarks.bigquery_bytes [--days 8] [--files 3]

Files go to a lake table, a copy of it, and a daily total. The least possible is to read each
input once and write each output once, for the days concerned. `--files 288` is a whole day of
five-minute files. It runs on the emulators, and a proxy bills by BigQuery's documented rules.

The targets are at most 1.1 times the least for a new day, checks aside, and nothing downstream for
a redelivery. Exits 1 if one is missed.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from tabflow_assets.core.bigquery import format_size
from tabflow_assets.core.request import Mode
from tabflow_assets_tests.servers.google import run_emulators
from tabflow_assets_tests.servers.google_proxy import proxy_to
from tabflow_assets_tests.warehouse.bigquery.site import Site

TARGET_RATIO = 1.1
FIRST_DAY = date(2026, 1, 1)
ROWS_A_DAY = 288
BYTES_PER_VALUE = 1024**2
CHECKS = ("check", "compare", "read")
IN_RANGE = "WHERE day BETWEEN @start_date AND @end_date"


def write_project(site: Site) -> None:
    schema, by_day = "day DATE, id INT64, amount INT64", {"column": "day"}
    site.define_orders(schema, partition=by_day | {"start": FIRST_DAY}, checks={"unique": ["id"]})
    copy = f"SELECT day, id, amount FROM lake.orders {IN_RANGE}"
    site.table("warehouse.sales", schema, copy, partition=by_day)
    total = f"SELECT day, SUM(amount) AS amount FROM warehouse.sales {IN_RANGE} GROUP BY day"
    site.table("mart.daily", "day DATE, amount INT64", total, partition=by_day)


def least(rows: int, days: int) -> int:
    lake, copy, total = 3 * rows, 3 * rows + 3 * rows, 2 * rows + 2 * days
    return (lake + copy + total) * BYTES_PER_VALUE


def deliver(site: Site, day: int, name: str, ids: range) -> None:
    rows = "".join(f"{n},1\n" for n in ids)
    site.deliver(f"orders/{FIRST_DAY + timedelta(day)}/{name}.csv", f"id,amount\n{rows}")


def run(site: Site, day: int, minutes: int = 1) -> None:
    """As automation would, this many minutes into that day."""
    site.now = datetime(*FIRST_DAY.timetuple()[:3], tzinfo=UTC) + timedelta(day, minutes=minutes)
    assert not (errors := site.run(mode=Mode.AUTOMATIC)["errors"]), errors


def report(title: str, billed: Counter, floor: int) -> tuple[float, int]:
    """Returns the ratio without checks, and the bytes billed downstream of the lake."""
    total = billed.total()
    bare = sum(size for (_, step), size in billed.items() if step not in CHECKS)
    downstream = sum(size for (table, _), size in billed.items() if table != "lake-orders")
    print(
        f"{title:24} {format_size(total):>9} {format_size(floor):>9} {bare / floor:13.2f} "
        f"{total / floor:12.2f} {format_size(downstream):>11}"
    )
    billed.clear()
    return bare / floor, downstream


def measure(site: Site, days: int, files: int) -> bool:
    billed, whole = site.follow_bigquerys_rules(BYTES_PER_VALUE).billed, range(ROWS_A_DAY)
    write_project(site)
    print(f"{'':24}    billed     least  checks aside  with checks  downstream")
    for day in range(days):
        deliver(site, day, "a", whole)
    run(site, days)
    report(f"backfill of {days} days", billed, least(ROWS_A_DAY * days, days))

    deliver(site, days, "a", whole)
    run(site, days + 1)
    new_day, _ = report("new day", billed, least(ROWS_A_DAY, 1))

    deliver(site, 0, "late", range(ROWS_A_DAY, ROWS_A_DAY + 10))
    run(site, days + 1, 2)
    report("late file", billed, least(ROWS_A_DAY + 10, 1))

    deliver(site, 1, "a", whole[::-1])
    run(site, days + 1, 3)
    _, downstream = report("the same rows again", billed, 3 * ROWS_A_DAY * BYTES_PER_VALUE)

    for number in range(files):
        deliver(site, days + 1, f"part{number}", whole[number::files])
        run(site, days + 1, 5 * number + 4)
    run(site, days + 2)
    report(f"{files} five-minute files", billed, least(ROWS_A_DAY, 1))
    assert site.sql("SELECT SUM(amount) FROM {mart}.daily") == [(ROWS_A_DAY * (days + 2) + 10,)]
    return new_day <= TARGET_RATIO and not downstream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=8, help="of the backfill")
    parser.add_argument("--files", type=int, default=3, help="that come five minutes apart")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        run_emulators(Path(scratch)) as emulators,
        proxy_to(emulators.bigquery_url) as proxy,
    ):
        os.environ.update(STORAGE_EMULATOR_HOST=emulators.storage_url, NO_GCE_CHECK="true")
        is_met = measure(Site(Path(scratch) / "p", emulators, proxy), options.days, options.files)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
