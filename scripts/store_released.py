"""Has the release store the projects that the upgrade tests open: python scripts/store_released.py

The release is taken from git, and this file is run again on top of it. So the imports inside the
functions name the release's modules, which today's code need not have.
"""
# ruff: noqa: I001

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from datetime import UTC, date, datetime
from pathlib import Path

RELEASE = "1761252"
ROOT = Path(__file__).resolve().parent.parent
SNAPSHOTS = Path("tabflow_assets_tests", "released")

BY_DAY = {"column": "day"}
IN_TOKYO = {"column": "day", "timezone": "Asia/Tokyo"}
DAYS = range(1, 6)
TOTALS = "day DATE!, amount INT64"
DAILY = """SELECT day, SUM(amount) AS amount FROM {}
WHERE day BETWEEN @start_date AND @end_date GROUP BY day
"""
WINDOW = """SELECT @partition_date AS day, SUM(amount) AS amount FROM lake.orders
WHERE day BETWEEN DATE_SUB(@partition_date, INTERVAL {} DAY) AND @partition_date
"""
NAMED = """SELECT o.day, o.id, d.name, o.amount FROM lake.orders AS o LEFT JOIN {} AS d USING (code)
WHERE o.day BETWEEN @start_date AND @end_date
"""
EVENT_TIME = """SELECT DATE(ts, 'Asia/Tokyo') AS day, id, ts FROM {}
WHERE ts >= @start_time AND ts < @end_time
"""
LARGEST = """import pandas


def build(inputs, day):
    return pandas.DataFrame({"day": [day], "amount": [inputs["lake.orders"]["amount"].max()]})
"""
RATES = """def extract(day):
    return [{"amount": day.day * 7}]
"""


def lake(box, name, columns, load=None, **settings):
    days = {"column": "day", "start": "2026-03-01", "end": "2026-03-05"}
    load = {"from": f"landing/{name}/dt={{date}}/*", **(load or {})}
    box.table(f"lake.{name}", f"day DATE!, {columns}", load=load, partition=days, **settings)


def deliver(box, name, day, *lines, file="a"):
    box.deliver(f"{name}/dt=2026-03-{day:02}/{file}.csv", "\n".join([*lines, ""]))


def orders(box, **load):
    lake(box, "orders", "id INT64!, code STRING, amount INT64", load)
    for day in DAYS:
        deliver(box, "orders", day, "id,code,amount", f"{day}1,a,{day}", f"{day}2,b,{day}0")


def events(box, name):
    """Two events in each UTC day, which fall on two days in Tokyo, and the plain query on them."""
    lake(box, name, "id INT64!, ts TIMESTAMP!")
    for day in DAYS:
        lines = [f"{day}{hour},2026-03-{day:02}T{hour}:00:00Z" for hour in ("03", "20")]
        deliver(box, name, day, "id,ts", *lines)
    sql = EVENT_TIME.format(f"lake.{name}")
    box.table(f"warehouse.{name}", "day DATE!, id INT64!, ts TIMESTAMP!", sql, partition=IN_TOKYO)


def dimension(box, name, reader, **settings):
    box.table(f"lake.{name}", "code STRING!, name STRING", load={"from": f"landing/{name}/*.csv"})
    box.deliver(f"{name}/all.csv", "code,name\na,Ant\nb,Bea\n")
    columns = "day DATE!, id INT64!, name STRING, amount INT64"
    box.table(reader, columns, NAMED.format(f"lake.{name}"), partition=BY_DAY, **settings)


def export(box, name, table):
    settings = {"table": table, "columns": ["day", "amount"], "to": f"landing/out/{name}/{{date}}/"}
    box.write(f"exports/{name}.yaml", settings)


def run_on(box, day):
    box.now = max(box.now, datetime(2026, 3, day, 12, tzinfo=UTC))
    assert box.run()["errors"] == []


def shop(box):
    """Every figure is right, or is kept by a freeze, a vanished file or a written `settle`."""
    from tabflow_assets.operations.run import bring_up_to_date, open_run
    from tabflow_assets.planning.request import Request
    from tabflow_assets_tests.projects.orders_and_totals import NOTE
    from tabflow_assets_tests.sandbox import run_steps

    orders(box, max_rejected_rows=5)
    deliver(box, "orders", 3, "id,code,amount", "33,a,300", "34,a,many", file="b")
    events(box, "views")
    events(box, "clicks")
    deliver(box, "clicks", 5, "id,ts", "999,2026-03-02T05:00:00Z", file="late")
    dimension(box, "products", "warehouse.sales", checks={"unique": ["id"]})
    dimension(box, "owners", "warehouse.owned", settle="3d")
    box.write("rates.py", RATES)
    lake(box, "rates", "amount INT64", extract={"python": {"file": "rates.py"}})
    books = DAILY.format("warehouse.sales")
    box.table("mart.books", TOTALS, books, partition=BY_DAY, frozen_through="2026-03-03")
    box.table("mart.two_days", TOTALS, WINDOW.format(1), partition=BY_DAY, lookback="1d")
    box.table("mart.largest", TOTALS, python=LARGEST, partition=BY_DAY, inputs=["lake.orders"])
    box.table("mart.total", "amount INT64", "SELECT SUM(amount) AS amount FROM warehouse.sales")
    export(box, "books", "mart.books")
    box.write("datasources/books.yaml", {"name": "Books", "reads": ["mart.books", "mart.total"]})
    run_on(box, 5)  # The last day is provisional, so the next run amends its records.

    deliver(box, "orders", 1, "id,code,amount", "13,a,1000", file="late")
    deliver(box, "orders", 2, "id,code,amount", "23,a,2000", file="late")
    run_on(box, 7)
    first = date(2026, 3, 1)
    request = Request(("mart.books",), first, first, restatement=NOTE)
    with box.session() as session, open_run(session, request) as run:
        assert bring_up_to_date(run, run_steps).to_json()["errors"] == []
    box.deliver("owners/all.csv", "code,name\na,Ann\nb,Bea\n")
    run_on(box, 8)

    # Added last, so that its window, which it does not declare, has missed nothing.
    box.table("mart.three_days", TOTALS, WINDOW.format(2), partition=BY_DAY)
    box.remove("orders/dt=2026-03-04/a.csv")
    run_on(box, 20)


def wrong(box):
    """Three changes that the release failed to carry to all the days that they alter."""
    orders(box)
    events(box, "clicks")
    dimension(box, "products", "warehouse.sales")
    box.table("mart.three_days", TOTALS, WINDOW.format(2), partition=BY_DAY)
    export(box, "three_days", "mart.three_days")
    run_on(box, 6)
    deliver(box, "orders", 2, "id,code,amount", "23,a,2000", file="late")
    deliver(box, "clicks", 5, "id,ts", "999,2026-03-02T05:00:00Z", file="late")
    run_on(box, 6)
    box.deliver("products/all.csv", "code,name\na,Ant\nb,Bee\n")
    run_on(box, 7)
    run_on(box, 20)


def demo(box):
    """The demo's own project, with a few events a day, run through Dagster."""
    from tabflow_assets.cli.perform import perform
    from tabflow_assets.example.install import install_example
    from tabflow_assets.planning.request import Request

    shutil.rmtree(box.folder)
    install_example(box.folder)
    for file in box.folder.glob("landing/server_log/*/*.gz"):
        lines = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
        launches = [line for line in lines if b"app_launch" in line]
        file.write_bytes(gzip.compress(b"".join(launches[::50]), mtime=0))
    box.now = datetime(2026, 4, 1, tzinfo=UTC)
    with box.session() as session:
        assert perform(session, Request()).to_json()["errors"] == []


def report(box, history):
    """What the release shows of the project."""
    from tabflow_assets.operations.monitoring.status import status
    from tabflow_assets.operations.monitoring.why import explain

    with box.session() as session:
        reported = {"status": status(session).to_json()}
        if history is not demo:
            reported["rows"] = {name: box.rows(name) for name in reported["status"]["tables"]}
        if history is shop:
            reported["rows"]["rejected.orders"] = box.rows("rejected.orders")
            reported["why"] = {
                str(day): explain(session, "mart.books", day).to_json()["chain"]
                for day in (date(2026, 3, number) for number in DAYS)
            }
    return {"now": box.now.isoformat(), **reported}


def store(folder):
    import tabflow_assets
    from tabflow_assets_tests.released.snapshots import DATASETS, save
    from tabflow_assets_tests.sandbox import Sandbox
    from tabflow_assets_tests.servers.google import run_emulators

    assert Path(tabflow_assets.__file__).is_relative_to(folder)
    local = [(history, "local") for history in (shop, wrong, demo)]
    for history, warehouse in [*local, (shop, "bigquery"), (wrong, "bigquery")]:
        name = f"{history.__name__}_{warehouse}"
        (work := folder / name).mkdir()
        with run_emulators(work) if warehouse == "bigquery" else nullcontext() as cloud:
            box = Sandbox(work / "project", cloud)
            box.now = datetime(2026, 3, 1, tzinfo=UTC)
            if cloud:
                os.environ["STORAGE_EMULATOR_HOST"] = cloud.storage_url
                box.configure(bigquery=box.environment["bigquery"] | {"datasets": DATASETS})
            history(box)
            reported = report(box, history)
            shutil.rmtree(ROOT / SNAPSHOTS / name, ignore_errors=True)
            save(box, cloud, ROOT / SNAPSHOTS / name, reported)
        print(f"Stored {SNAPSHOTS / name}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        archive = folder / "release.tar"
        subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(archive, folder)
        (folder / SNAPSHOTS).mkdir()
        shutil.copy(ROOT / SNAPSHOTS / "snapshots.py", folder / SNAPSHOTS)
        variables = {"TABFLOW_TEST_TOOLS": str(ROOT / ".tools"), **os.environ}
        variables |= {"PYTHONPATH": str(folder), "NO_GCE_CHECK": "true"}
        subprocess.run([sys.executable, __file__, folder], env=variables, check=True)


if __name__ == "__main__":
    store(Path(sys.argv[1])) if sys.argv[1:] else main()
