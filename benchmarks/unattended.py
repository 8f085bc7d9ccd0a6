"""What `tabflow up` costs while idle, and how soon a late file reaches Tableau.

    python -m benchmarks.unattended [late] [idle] [stock] [definitions] [tick]
                                    [--tables 1000] [--days 365] [--repeats 5] [--seconds 60]

`stock` repeats the first two under a plain code server, `dagster-daemon` and `dagster-webserver`,
with a 5 s sensor and a 1 s dequeue.

Each figure is shown as a share of its target. Exits 1 if one is missed.
`idle` and `stock` need Linux.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import TABFLOW, measure, median
from tabflow_assets.assets import open_session
from tabflow_assets.assets.datasource.cadence import tables_version
from tabflow_assets.assets.datasource.simulator.server import serve
from tabflow_assets.assets.datasource.simulator.site import Published, Site
from tabflow_assets.assets.datasource.state import RefreshHistory
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.plan import observe_and_plan, select
from tabflow_assets.engine.scheduler import Scheduler
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.runs import RunMonitor, queue_settings
from tabflow_assets.project.loader import load_project
from tabflow_assets.warehouse.local.folder import RECORD_KEY
from tabflow_assets.warehouse.local.store import TableStore
from tabflow_assets_tests.servers.dagster import stock_deployment

LAYERS = ("lake", "warehouse", "mart", "mart")
SCHEMA = [{"name": "day", "type": "DATE"}, {"name": "amount", "type": "INT64"}]
QUERY = "SELECT day, amount FROM {} WHERE day BETWEEN @start_date AND @end_date"
LOAD_DEFINITIONS = [
    sys.executable,
    "-c",
    "from tabflow_assets import build_definitions; "
    "build_definitions('.').get_repository_def().load_all_definitions()",
]

Figure = tuple[str, float, float]
"""What was measured, its value, and its target."""


def write(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def write_project(
    folder: Path, chains: int, datasources: int, length: int, tableau: object = None
) -> list[date]:
    """Chains of four tables, each fed with a file for every day up to today."""
    days = [datetime.now(UTC).date() - timedelta(days=back) for back in reversed(range(length))]
    local = {"storage": {"landing": "./landing"}, "tableau": tableau}
    write(folder / "tabflow.yaml", {"name": "bench", "environments": {"local": local}})
    for chain in range(chains):
        names = [f"{layer}.t{chain}_{depth}" for depth, layer in enumerate(LAYERS)]
        for source, name in zip([None, *names], names, strict=False):
            stem = name.replace(".", "/")
            settings: dict[str, object] = {"partition": {"column": "day", "start": str(days[0])}}
            if source:
                write(folder / f"{stem}.sql", QUERY.format(source))
            else:
                settings["load"] = {"from": f"landing/{chain}/dt={{date}}/*.csv"}
            write(folder / f"{stem}.yaml", settings)
            write(folder / f"{stem}.schema.json", SCHEMA)
        for day in days:
            write(folder / f"landing/{chain}/dt={day}/a.csv", "amount\n1\n")
        if chain < datasources:
            write(folder / f"datasources/d{chain}.yaml", {"name": f"d{chain}", "reads": names[-1:]})
    return days


@contextmanager
def built_project(folder: Path, length: int) -> Iterator[tuple[Site, list[date]]]:
    with serve(Site([Published("d0"), Published("d1")])) as simulator:
        accounts = simulator.api.accounts
        tableau = {"server": simulator.url, "site": accounts.site, "poll_interval": "1s"}
        tableau |= {"token_name": accounts.user, "token_secret": accounts.secret}
        days = write_project(folder, chains=2, datasources=2, length=length, tableau=tableau)
        subprocess.run([*TABFLOW, "run"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        yield simulator.site, days


@contextmanager
def running_up(folder: Path) -> Iterator[set[int]]:
    """Gives the ids of its sessions, once it has settled."""
    command = [*TABFLOW, "up", "--port", "0"]
    options = {"cwd": folder, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **options) as process:
        try:
            process.stdout.readline()
            time.sleep(15)
            yield {process.pid}
        finally:
            process.terminate()


def late(folder: Path, options: Namespace) -> Iterator[Figure]:
    with built_project(folder, options.days) as (site, days), running_up(folder):
        yield from late_files(folder, site, days, options.repeats, target=20)


def idle(folder: Path, options: Namespace) -> Iterator[Figure]:
    with built_project(folder, options.days), running_up(folder) as sessions:
        share = idle_share(sessions, options.seconds)
        yield f"idle, 8 tables of {options.days} days (% of a core)", share, 10


def stock(folder: Path, options: Namespace) -> Iterator[Figure]:
    with built_project(folder, options.days) as (site, days):
        settings = {"run_queue": queue_settings(load_project(folder))}
        with stock_deployment(folder, folder / "dagster", settings) as deployment:
            time.sleep(15)
            for what, value, target in late_files(folder, site, days, options.repeats, target=12):
                yield f"stock: {what}", value, target
            share = idle_share({process.pid for process in deployment.processes}, options.seconds)
            print(f"Idle, the stock deployment took {share:.1f}% of a core.")


def late_files(
    folder: Path, site: Site, days: list[date], repeats: int, target: float
) -> Iterator[Figure]:
    chance, waits = random.Random(1), []
    for number in range(repeats):
        jobs, dropped = len(site.jobs), time.monotonic()
        rows = f"amount\n{number + 2}\n"
        write(folder / f"landing/0/dt={chance.choice(days)}/late{number}.csv", rows)
        while len(site.jobs) == jobs and time.monotonic() < dropped + 120:
            time.sleep(0.05)
        waits.append(time.monotonic() - dropped)
        time.sleep(10 + 5 * chance.random())
        assert len(site.jobs) == jobs + 1, "a late file must cause exactly one refresh"
    yield "late file to started refresh, median (s)", statistics.median(waits), target
    yield f"late file to started refresh, slowest of {repeats} (s)", max(waits), target


def idle_share(sessions: set[int], seconds: float) -> float:
    """The percentage of a core that their processes take in that time."""
    before, started = cpu_seconds(sessions), time.monotonic()
    time.sleep(seconds)
    return 100 * (cpu_seconds(sessions) - before) / (time.monotonic() - started)


def cpu_seconds(sessions: set[int]) -> float:
    ticks = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = stat.read_text().rpartition(")")[2].split()
            if int(fields[3]) in sessions:
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def write_large_project(folder: Path, options: Namespace) -> str:
    """Returns its size in words."""
    write_project(folder, options.tables // len(LAYERS), options.tables // 5, options.days)
    return f"{options.tables:,} tables of {options.days} days"


def definitions(folder: Path, options: Namespace) -> Iterator[Figure]:
    what, first, again = write_large_project(folder, options), [], []
    for _ in range(options.repeats):
        shutil.rmtree(folder / ".tabflow", ignore_errors=True)
        first.append(measure(LOAD_DEFINITIONS, folder))
        again.append(measure(LOAD_DEFINITIONS, folder))
    yield f"definitions, {what}, first time (s)", median(first).wall, 5
    yield f"definitions, {what}, again (s)", median(again).wall, 5


def tick(folder: Path, options: Namespace) -> Iterator[Figure]:
    what = write_large_project(folder, options)
    project = load_project(folder)
    store_as_built(project)
    with open_session(project) as session, open_instance(project) as instance:
        monitor, scheduler = RunMonitor(session), Scheduler(session)

        def look() -> None:
            found = scheduler.tick(monitor.active(instance), monitor.touched(instance))
            assert not found.launches, "the project must be idle"

        print(f"The first tick, which reads everything, took {cost(look):.1f} CPU s.")
        costs = [cost(look) for _ in range(20)]
    yield f"idle tick, {what}, median (CPU s)", statistics.median(costs), 2
    yield f"idle tick, {what}, slowest of 20 (CPU s)", max(costs), 2


def store_as_built(project: Project) -> None:
    """Stores each planned day's record over no rows, since building them all would take an hour."""
    request = Request(mode=Mode.AUTOMATIC)
    with open_session(project) as session:
        records = observe_and_plan(session, select(session, request), request).records
        store = TableStore(project.home, session.state)
        for name, table in project.tables.items():
            session.warehouse.prepare(table)
            staged = {
                day: (store.folder(name).path / f".{day}", r) for day, r in records[name].items()
            }
            for file, record in staged.values():
                pq.write_metadata(pa.schema([], {RECORD_KEY: record.to_json()}), file)
            store.publish(name, staged)
        for name, datasource in project.datasources.items():
            RefreshHistory(session.state, simulated=True).record_success(
                name,
                tables_version(datasource, records),
                at=session.now(),
                duration=timedelta(0),
                wait=timedelta(0),
            )


def cost(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> int:
    parts = {part.__name__: part for part in (late, idle, stock, definitions, tick)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; by default all"
    )
    parser.add_argument("--tables", type=int, default=1000, help="for definitions and tick")
    parser.add_argument("--days", type=int, default=365, help="of each table")
    parser.add_argument(
        "--repeats", type=int, default=5, help="late files, or loads of definitions"
    )
    parser.add_argument("--seconds", type=float, default=60, help="for which idling is measured")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part named {unknown.pop()}")
    warnings.simplefilter("ignore")
    missed = False
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            for what, value, target in parts[name](Path(folder), options):
                print(f"{what:<62}{value:7.2f}   {value / target:4.0%} of {target}", flush=True)
                missed |= value > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
