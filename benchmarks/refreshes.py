"""Forty refreshes of mixed length against a read limit of 4, on the simulator.

    python -m benchmarks.refreshes [--scale 1.0]

Each time is shown as a ratio to the least possible: all the work spread evenly over 4 slots.

    python -m benchmarks.refreshes --day

A day on a simulated clock: 16 of 40 datasources fail for good, the site allows 60 starts an
hour, and the other 24 must keep `fresh_within: 2h`.

Exits 1 if Tabflow misses a target.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from benchmarks.virtual_clock import VirtualClock
from tabflow_assets.assets.datasource.cadence import decide_refresh
from tabflow_assets.assets.datasource.queue import open_queue
from tabflow_assets.assets.datasource.simulator.server import Simulator, serve
from tabflow_assets.assets.datasource.simulator.site import Published, SimulatedJob, Site
from tabflow_assets.assets.datasource.state import RefreshHistory
from tabflow_assets.core.environment import Environment
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Datasource, DatasourceSettings
from tabflow_assets.state.sqlite import SqliteState

EXTRACTS = 40
READ_LIMIT = 4
# Against jobs of about a second, as the defaults of 15s and 1m are against jobs of 3 minutes.
POLL_SECONDS, RETRY_SECONDS = 0.08, 0.33
FAILING, STARTS_AN_HOUR, HOUR, SECONDS_OF_A_USUAL_JOB = 16, 60, 3600, 180
# Tabflow knows the first two at sight, and the last only by its repeats.
LASTING_NOTES = (
    "invalid_grant: Token has been expired or revoked.",
    "Not found: Table acme:mart.sales was not found in location US",
    "データ ソースに接続できません。",
)


class Result(NamedTuple):
    ratio: float
    failed_jobs: int
    refreshed: int


class NoTables:
    def version(self, datasource: Datasource) -> str:
        return ""


def mixed_extracts(scale: float) -> list[Published]:
    lengths = random.Random(1)
    seconds = [min(4.0, lengths.lognormvariate(-0.3, 0.8)) for _ in range(EXTRACTS)]
    return [Published(f"Extract {n}", seconds=s * scale) for n, s in enumerate(seconds)]


def fixed_cap(simulator: Simulator, scale: float, *, cap: int, retries: bool) -> None:
    """A script that starts extracts in the order listed. It pays nothing for HTTP."""
    site = simulator.site
    waiting = deque((0.0, content) for content in site.content)
    running: list[SimulatedJob] = []
    while waiting or running:
        while waiting and len(running) < cap and waiting[0][0] <= time.monotonic():
            running += filter(None, [site.queue(waiting.popleft()[1])])
        time.sleep(POLL_SECONDS * scale)
        site.advance()
        for job in [job for job in running if job.ended]:
            running.remove(job)
            if job.finish_code and retries:
                waiting.append((time.monotonic() + RETRY_SECONDS * scale, job.content))


def tabflow(simulator: Simulator, scale: float, *, cap: int, folder: Path) -> None:
    settings = simulator.settings(
        max_concurrent=cap,
        poll_interval=f"{POLL_SECONDS * scale:f}s",
        retry_delay=f"{RETRY_SECONDS * scale:f}s",
    )
    datasources = [
        Datasource(f"tableau.d{number}", DatasourceSettings(name=content.name))
        for number, content in enumerate(simulator.site.content)
    ]
    by_name = {datasource.name: datasource for datasource in datasources}
    environment = Environment(tableau=settings)
    project = Project(folder, "bench", ZoneInfo("UTC"), "local", environment, {}, by_name)
    with (
        closing(SqliteState(folder / f"cap-{cap}.db")) as state,
        open_queue(project, state, NoTables(), lambda _: None) as queue,
    ):
        queue.submit(datasources, only_if_due=False)
        deque(queue.finish(), maxlen=0)


def measure(label: str, strategy: Callable[[Simulator, float], None], scale: float) -> Result:
    site = Site(mixed_extracts(scale), read_limit=READ_LIMIT)
    lengths = [content.seconds for content in site.content]
    least = max(sum(lengths) / READ_LIMIT, *lengths)
    with serve(site) as simulator:
        began = time.monotonic()
        strategy(simulator, scale)
        seconds = time.monotonic() - began
    failed = sum(bool(job.finish_code) for job in site.jobs.values())
    result = Result(seconds / least, failed, len(site.jobs) - failed)
    print(f"{label:<42}{seconds:>8.1f}{result.ratio:>8.2f}{failed:>13}{result.refreshed:>11}")
    return result


def against_the_read_limit(scale: float) -> bool:
    run = partial(measure, scale=scale)
    print(f"{'':<42}{'seconds':>8}{'ratio':>8}{'failed jobs':>13}{'refreshed':>11}")
    run("all at once, no retries", partial(fixed_cap, cap=EXTRACTS, retries=False))
    run("all at once, with retries", partial(fixed_cap, cap=EXTRACTS, retries=True))
    run("one at a time", partial(fixed_cap, cap=1, retries=True))
    run("a fixed cap of 4", partial(fixed_cap, cap=READ_LIMIT, retries=True))
    met = True
    with tempfile.TemporaryDirectory() as folder:
        for cap, target, most_failures in ((READ_LIMIT, 1.10, 0), (12, 1.25, 3)):
            strategy = partial(tabflow, cap=cap, folder=Path(folder))
            run(f"Tabflow, max_concurrent {cap}, first run", strategy)
            result = run(f"Tabflow, max_concurrent {cap}, with history", strategy)
            met &= result.ratio <= target and result.failed_jobs <= most_failures
            met &= result.refreshed == EXTRACTS
    return met


class HourlyTables:
    """A table that publishes at half past each hour of the simulation."""

    def __init__(self) -> None:
        self._began = time.time()

    def version(self, datasource: Datasource) -> str:
        return str(round((time.time() - self._began) / HOUR)) if datasource.reads else ""


def run_for_a_day(project: Project, state: SqliteState, clock: VirtualClock) -> None:
    """As `tabflow up` does: each minute, one run for all that is due and is pending in no other."""
    tables, history = HourlyTables(), RefreshHistory.of(project, state)
    site, pending, runs = project.environment.tableau, set[str](), list[threading.Thread]()

    def is_due(datasource: Datasource) -> bool:
        last, version = history.state_of(datasource.name), tables.version(datasource)
        when = {"now": datetime.fromtimestamp(clock.now, UTC), "zone": project.zone}
        return decide_refresh(datasource, last, version, tableau=site, automatic=True, **when).due

    def refresh(due: list[Datasource]) -> None:
        with open_queue(project, state, tables, lambda _: None) as queue:
            queue.submit(due, only_if_due=True)
            for outcome in queue.finish():
                pending.remove(outcome.name)

    ends_at = clock.now + 24 * HOUR
    while (runs := [run for run in runs if run.is_alive()]) or clock.now < ends_at:
        due = [d for name, d in project.datasources.items() if name not in pending and is_due(d)]
        if due and len(runs) < 2 * site.max_concurrent and clock.now < ends_at:
            pending.update(datasource.name for datasource in due)
            runs.append(clock.spawn(partial(refresh, due)))
        clock.advance(60)


def failing_day() -> bool:
    site, clock = Site(mixed_extracts(SECONDS_OF_A_USUAL_JOB)), VirtualClock()
    failing, healthy = site.content[:FAILING], site.content[FAILING:]
    for number, content in enumerate(failing):
        content.failures = [LASTING_NOTES[number % len(LASTING_NOTES)]] * 1000
    datasources = {
        f"tableau.d{number}": Datasource(
            f"tableau.d{number}",
            DatasourceSettings(
                name=content.name, fresh_within="2h", reads=["mart.sales"] * (number % 2)
            ),
        )
        for number, content in enumerate(site.content)
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(SqliteState(Path(folder, "state.db"))) as state,
        serve(site) as simulator,
        clock.installed(),
    ):
        settings = simulator.settings(poll_interval="1m", max_starts_per_hour=STARTS_AN_HOUR)
        environment, began = Environment(tableau=settings), clock.now
        project = Project(Path(folder), "day", ZoneInfo("UTC"), "x", environment, {}, datasources)
        run_for_a_day(project, state, clock)
    jobs, ended = list(site.jobs.values()), began + 24 * HOUR
    oldest = max(
        (later - earlier) / HOUR
        for content in healthy
        for ends in [[j.ends_at for j in jobs if j.content is content and j.ends_at < ended]]
        for earlier, later in pairwise([began, *ends, ended])
    )
    starts = [job.created_at for job in jobs]
    busiest = max(sum(first <= at < first + HOUR for at in starts) for first in starts)
    print(f"The oldest that a healthy datasource got: {oldest:.2f} hours")
    print(f"Starts in the busiest hour: {busiest}, of {len(starts)} in all")
    for note, tries in Counter(job.note for job in jobs if job.note).items():
        each = tries / sum(content.failures[0] == note for content in failing)
        print(f"{each:>4.1f} jobs for each that fails with: {note}")
    return oldest <= 2 and busiest <= STARTS_AN_HOUR


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every duration")
    parser.add_argument("--day", action="store_true", help="simulate a day with lasting failures")
    given = parser.parse_args()
    met = failing_day() if given.day else against_the_read_limit(given.scale)
    print("Targets met." if met else "A target was missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
