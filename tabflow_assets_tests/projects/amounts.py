"""One lake table of four days, each with one amount, and ways to ask how things stand."""

from tabflow_assets.monitoring.status import status
from tabflow_assets.monitoring.why import explain
from tabflow_assets_tests.sandbox import key_of

BY_DAY = {"partition": {"column": "day"}}
DAILY = """SELECT day, SUM(amount) AS total FROM lake.sales
WHERE day BETWEEN @start_date AND @end_date GROUP BY day"""


def amounts(box):
    days = {"column": "day", "start": "2026-03-01", "end": "2026-03-04"}
    load = {"from": "landing/sales/{date}/*.csv"}
    box.table("lake.sales", "day DATE, amount INT64", partition=days, load=load)
    for day in range(1, 5):
        deliver(box, day, day)
    return box


def deliver(box, day, amount, name="a"):
    box.deliver(f"sales/2026-03-0{day}/{name}.csv", f"amount\n{amount}\n")


def figures(box, name):
    return {int(day[-2:]): total for day, total in box.rows(name)}


def status_json(box):
    with box.session() as session:
        return status(session).to_json()


def states(box, name):
    """The states that have days, with those days of the month."""
    found = status_json(box)
    days = (found["tables"] | found["exports"])[name]
    return {
        state: [day if day == "all" else int(day[-2:]) for day in own]
        for state, own in days.items()
        if own
    }


def attention(box):
    return status_json(box)["attention"]


def reason(box, name, day=None):
    with box.session() as session:
        chain = explain(session, name, day and key_of(day)).to_json()["chain"]
    return chain[0]["days"][0]["reason"]
