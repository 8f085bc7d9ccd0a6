"""A small shop, whose orders feed one report. The sandbox's today is 20 March 2026."""

import shutil
from dataclasses import replace

from tabflow_assets.assets.table.migrate import apply_schemas
from tabflow_assets.assets.table.restate import Restating
from tabflow_assets.assets.table.schema_plan import plan_against_stored
from tabflow_assets.core.records import Restatement
from tabflow_assets.core.request import Request
from tabflow_assets_tests.sandbox import key_of

DAYS = {"column": "day", "start": "2026-03-01", "end": "2026-03-02"}
ORDERS = "day DATE!, id INT64!, code STRING, amount FLOAT64"
TOTALS = "day DATE, total FLOAT64"
TOTALS_SQL = (
    "SELECT day, SUM(amount) AS total FROM lake.orders "
    "WHERE day BETWEEN @start_date AND @end_date GROUP BY day"
)
ROWS = [("2026-03-01", 1, "10", 1.5), ("2026-03-02", 2, "20", 4.0)]
NOTE = Restatement("2026-03-20T12:00:00+00:00", "ana@laptop", "late refunds")


def define_orders(box, schema=ORDERS, name="lake.orders", **settings):
    usual = {"load": {"from": "landing/orders/{date}/*.csv"}, "partition": DAYS}
    box.table(name, schema)
    box.amend(name, **usual | settings)


def define_totals(box, schema=TOTALS, sql=TOTALS_SQL, **settings):
    box.table("mart.totals", schema, sql, **{"partition": {"column": "day"}} | settings)


def deliver(box, day, *lines, name="a.csv"):
    box.deliver(f"orders/2026-03-{day:02}/{name}", "\n".join(["id,code,amount", *lines, ""]))


def open_shop(box, *, totals=None, **settings):
    """Builds two days of orders, and the report too if it is given its settings."""
    define_orders(box, **settings)
    if totals is not None:
        define_totals(box, **totals)
    deliver(box, 1, "1,10,1.5")
    deliver(box, 2, "2,20,4")
    assert not box.run()["errors"]
    return box


def remove_definition(box, name):
    layer, stem = name.split(".")
    for file in (box.folder / layer).glob(f"{stem}.*"):
        file.unlink()


def migrate(box, *names, breaking=True, **flags):
    with box.session() as session:
        return list(apply_schemas(session, names, breaking=breaking, **flags))


def plans(box):
    with box.session() as session:
        return {plan.name: plan for plan in plan_against_stored(session)}


def stored(box, name):
    with box.session() as session:
        return session.migrator().stored(name)


def history(records):
    """What a migration must keep of each record: all but what describes the rows' values."""
    return {
        day: replace(record, version="", unchanged_since=None, content="", spans={})
        for day, record in records.items()
    }


def renewed(before, after):
    """The days of the month that have a new version, which their readers follow."""
    return sorted(day.value.day for day in after if after[day].version != before[day].version)


def march(day):
    return key_of(day)


def restating(session, name, first=1, last=1):
    return Restating(session, Request((name,), march(first), march(last), restatement=NOTE))


def lose_state(box):
    for path in (box.folder / ".tabflow" / "local").iterdir():
        if path.name != "warehouse":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
