"""Orders by region, a branch that defers to them, and a record of all that is written."""

import re
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

from tabflow_assets_tests.sandbox import Sandbox
from tabflow_assets_tests.servers.google_proxy import proxy_to

BY_REGION = """SELECT day, region, SUM(amount) AS amount
FROM lake.orders JOIN lake.shops USING (shop)
WHERE day BETWEEN @start_date AND @end_date GROUP BY day, region"""
_WRITTEN = re.compile(
    r"(?:INSERT INTO|DELETE FROM|UPDATE|MERGE|(?:CREATE|ALTER|DROP|TRUNCATE)[A-Z ]+) `[^.`]+\.(\w+)"
)


def lay_out(box, days):
    """On day N, the east sells 10 N and the west 20 N."""
    box.table(
        "lake.orders",
        "day DATE, id INT64, shop STRING, amount INT64, email STRING",
        load={"from": "landing/orders/{date}.csv"},
        partition={"column": "day", "start": "2026-03-01", "end": f"2026-03-{days:02}"},
        personal=["email"],
    )
    box.table("lake.shops", "shop STRING, region STRING", load={"from": "./seeds/shops.csv"})
    box.write("seeds/shops.csv", "shop,region\na,east\nb,west\n")
    box.write("mart/sales.sql", BY_REGION)
    box.write("mart/sales.yaml", {"partition": {"column": "day"}})
    box.write("mart/total.sql", "SELECT SUM(amount) AS amount FROM mart.sales")
    for day in range(1, days + 1):
        rows = f"1,a,{10 * day},ann@example.test\n2,b,{20 * day},bob@example.test\n"
        box.deliver(f"orders/2026-03-{day:02}.csv", f"id,shop,amount,email\n{rows}")
    return box


class Branch(Sandbox):
    """The same folder, in an environment that defers to the sandbox's own."""

    def __init__(self, prod, **settings):
        vars(self).update(vars(prod))
        dev = {"defer_to": "local", **settings}
        if bigquery := prod.environment.get("bigquery"):
            dev["bigquery"] = {key: value for key, value in bigquery.items() if key != "datasets"}
            dev["bigquery"]["single_dataset"] = f"dev_{uuid.uuid4().hex[:8]}"
        environments = {"local": prod.environment, "dev": dev}
        self.write("tabflow.yaml", {**prod.head, "environments": environments})

    def load(self, **options):
        return super().load(env="dev", **options)


@contextmanager
def production_writes(box):
    """Afterwards has the files or datasets that were written: `to_production`, and `elsewhere`."""
    found = SimpleNamespace()
    if bigquery := box.environment.get("bigquery"):
        with proxy_to(bigquery["endpoint"]) as proxy:
            box.configure(bigquery=bigquery | {"endpoint": proxy.url})
            found.proxy = proxy
            yield found
        box.configure(bigquery=bigquery)
        written = [dataset for request in proxy.requests for dataset in _datasets_written(request)]
        is_production = set(bigquery["datasets"].values()).__contains__
    else:
        before = _files(box)
        yield found
        written = [path for path, _ in before.items() ^ _files(box).items()]
        # Its state has no rows, and SQLite touches that even to read it.
        written = [path for path in written if not path.startswith(".tabflow/local/state.db")]
        is_production = re.compile(r"\.tabflow/local/|landing/").match
    found.to_production = [place for place in written if is_production(place)]
    found.elsewhere = [place for place in written if not is_production(place)]


def _files(box):
    stats = {path: path.stat() for path in box.folder.rglob("*") if path.is_file()}
    return {
        path.relative_to(box.folder).as_posix(): (stat.st_ino, stat.st_size, stat.st_mtime_ns)
        for path, stat in stats.items()
        if path.suffix != ".lock"
    }


def _datasets_written(request):
    if request.method == "GET":
        return []
    if not request.job:
        return re.findall(r'(?:/datasets/|"datasetId": ")(\w+)', request.path + str(request.body))
    configuration = request.job["configuration"]
    work = configuration.get("query") or configuration.get("load") or configuration["copy"]
    target = work.get("destinationTable", {}).get("datasetId")
    return [*_WRITTEN.findall(work.get("query", "")), *filter(None, [target])]
