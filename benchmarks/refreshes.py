"""Forty refreshes of mixed length against a read limit of 4, on the simulator.

    python -m benchmarks.refreshes [--scale 1.0]

Each time is shown as a ratio to the least possible: all the work spread evenly over 4 slots.
Exits 1 if Tabflow misses a target.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tabflow_assets.assets.datasource.queue import open_queue
from tabflow_assets.assets.datasource.simulator.server import Simulator, serve
from tabflow_assets.assets.datasource.simulator.site import Published, SimulatedJob, Site
from tabflow_assets.core.environment import Environment
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Datasource, DatasourceSettings
from tabflow_assets.state.sqlite import SqliteState

EXTRACTS = 40
READ_LIMIT = 4
# Against jobs of about a second, as the defaults of 15s and 1m are against jobs of 3 minutes.
POLL_SECONDS, RETRY_SECONDS = 0.08, 0.33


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every duration")
    run = partial(measure, scale=parser.parse_args().scale)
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
    print("Targets met." if met else "A target was missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
