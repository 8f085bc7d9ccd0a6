"""Independent marts over one lake table on BigQuery, built side by side and one at a time.

    python -m benchmarks.side_by_side [--marts 24] [--max-builds 4] [--delay 1] [--serial-marts 6]

It times `tabflow run` on the emulators, behind a proxy that delays each job. The least possible
time is that of the delays alone: the lake table's jobs in turn, and then the marts' in rounds of
`max_builds`. The target is 1.5 times that. Exits 1 if it is missed.
One at a time is timed on `--serial-marts` marts, or with 0 not at all, and compared by the mart.

The emulator answers on one core, and takes longer with each table that it holds. The time for
which it was answering is shown too, since no concurrency can shorten that. A longer `--delay`
makes it count for less.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tabflow_assets_tests.servers.google import run_emulators
from tabflow_assets_tests.servers.google_proxy import Request, proxy_to
from tabflow_assets_tests.warehouse.bigquery.site import Site

TARGET_RATIO = 1.5
TOTAL = """SELECT day, SUM(id) + {number} AS total FROM lake.orders
WHERE day BETWEEN @start_date AND @end_date GROUP BY day"""


class Timing(NamedTuple):
    seconds: float
    least: float
    jobs: int
    emulator_seconds: float
    requests: int

    def __str__(self) -> str:
        ratio = self.seconds / self.least
        return (
            f"{self.seconds:6.1f} s, {ratio:.2f} times the {self.least:.0f} s that {self.jobs} "
            f"jobs allow; the emulator took {self.emulator_seconds:.0f} s to answer "
            f"{self.requests} requests"
        )


def write_project(site: Site, marts: int) -> None:
    site.define_orders()
    for day in (1, 2, 3):
        site.deliver_day(day, "id\n1\n2\n")
    for number in range(marts):
        sql = TOTAL.format(number=number)
        site.table(f"mart.m{number}", "day DATE, total INT64", sql, partition={"column": "day"})


def time_run(marts: int, max_builds: int, delay: float) -> Timing:
    """On emulators of its own, since every table that they hold slows them down."""
    tables: list[str] = []

    answers: list[tuple[float, float]] = []

    def delay_job(request: Request) -> tuple[int, object]:
        if request.step:
            tables.append(request.job["configuration"]["labels"].get("tabflow_table", ""))
            time.sleep(delay)
        began, reply = time.perf_counter(), request.forward()
        answers.append((began, time.perf_counter()))
        return (reply.status_code, reply.json()) if reply.content else (200, {})

    with (
        tempfile.TemporaryDirectory() as scratch,
        run_emulators(Path(scratch)) as emulators,
        proxy_to(emulators.bigquery_url) as proxy,
    ):
        os.environ.update(STORAGE_EMULATOR_HOST=emulators.storage_url, NO_GCE_CHECK="true")
        site = Site(Path(scratch) / "project", emulators, proxy)
        site.configure(automation={"max_builds": max_builds})
        write_project(site, marts)
        proxy.intercept = delay_job
        started = time.perf_counter()
        site.cli("run", env={})
        seconds, requests = time.perf_counter() - started, len(answers)
        for number in range(marts):
            assert site.sql(f"SELECT total FROM {{mart}}.m{number}") == [(3 + number,)] * 3

    of_marts = Counter(table for table in tables if table.startswith("mart"))
    rounds = math.ceil(marts / max_builds)
    in_turn = len(tables) - of_marts.total() + rounds * min(of_marts.values())
    return Timing(seconds, in_turn * delay, len(tables), covered(answers), requests)


def covered(spans: list[tuple[float, float]]) -> float:
    """The time that lies in at least one of them."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--marts", type=int, default=24)
    parser.add_argument("--max-builds", type=int, default=4)
    parser.add_argument("--delay", type=float, default=1, help="of each job, in seconds")
    parser.add_argument("--serial-marts", type=int, default=6, help="to build one at a time")
    options = parser.parse_args()
    wide = time_run(options.marts, options.max_builds, options.delay)
    print(f"{options.max_builds} at once:    {wide}", flush=True)
    if few := options.serial_marts:
        serial = time_run(few, 1, options.delay)
        print(f"one at a time: {serial}")
        print(
            f"A mart took {wide.seconds / options.marts:.1f} s among {options.marts} side by side, "
            f"and {serial.seconds / few:.1f} s among {few} in turn, the run's start included."
        )
    return int(wide.seconds > wide.least * TARGET_RATIO)


if __name__ == "__main__":
    sys.exit(main())
