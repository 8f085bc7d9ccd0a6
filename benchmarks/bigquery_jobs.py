"""BigQuery jobs that `tabflow run` starts for 5 days, for 50, and with nothing to do.

python -m benchmarks.bigquery_jobs [--days 5]

The targets are at most 1.5 times the jobs for ten times the days, and none with nothing to do.
It runs on the emulators, and a proxy counts the jobs. Exits 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

from tabflow_assets_tests.servers.google import Emulators, run_emulators
from tabflow_assets_tests.servers.google_proxy import proxy_to
from tabflow_assets_tests.warehouse.bigquery.site import Site

TARGET_RATIO = 1.5
FIRST_DAY = date(2025, 1, 1)
DAILY_SALES = """SELECT day, shop, SUM(amount) AS amount FROM lake.orders
WHERE day BETWEEN @start_date AND @end_date GROUP BY day, shop"""


def write_project(site: Site, days: int) -> None:
    last = FIRST_DAY + timedelta(days - 1)
    site.define_orders(
        "day DATE, id INT64!, shop STRING, amount NUMERIC",
        partition={"column": "day", "start": FIRST_DAY, "end": last},
        checks={"unique": ["id"], "accepted_values": {"shop": ["north", "south"]}},
    )
    schema, by_day = "day DATE!, shop STRING, amount NUMERIC", {"column": "day"}
    site.table("warehouse.sales", schema, DAILY_SALES, partition=by_day)
    site.table("mart.total", "amount NUMERIC", "SELECT SUM(amount) AS amount FROM warehouse.sales")
    rows = "".join(f"{n},{'north' if n % 2 else 'south'},1.5\n" for n in range(1000))
    for offset in range(days):
        site.deliver(f"orders/{FIRST_DAY + timedelta(offset)}/a.csv", f"id,shop,amount\n{rows}")


def count_jobs(emulators: Emulators, folder: Path, days: int) -> tuple[int, int]:
    """Of the first run, and of a second."""
    with proxy_to(emulators.bigquery_url) as proxy:
        site = Site(folder, emulators, proxy)
        write_project(site, days)
        totals = []
        for _ in range(2):
            site.cli("run")
            totals.append(sum(request.job is not None for request in proxy.requests))
        assert site.sql("SELECT amount FROM {mart}.total") == [(1500 * days,)]
    return totals[0], totals[1] - totals[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=5, help="of the shorter backfill")
    days = parser.parse_args().days
    with tempfile.TemporaryDirectory() as scratch, run_emulators(Path(scratch)) as emulators:
        os.environ.update(STORAGE_EMULATOR_HOST=emulators.storage_url, NO_GCE_CHECK="true")
        few, _ = count_jobs(emulators, Path(scratch) / "few", days)
        many, idle = count_jobs(emulators, Path(scratch) / "many", days * 10)
    print(f"{days} days: {few} jobs")
    print(f"{days * 10} days: {many} jobs, {many / few:.2f} times as many (at most {TARGET_RATIO})")
    print(f"nothing to do: {idle} jobs")
    sys.exit(many > few * TARGET_RATIO or idle > 0)


if __name__ == "__main__":
    main()
