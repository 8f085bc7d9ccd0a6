"""A small project: orders by day, their daily and overall totals, and a datasource on each."""

from datetime import date

from tabflow_assets.core.partitions import PartitionKey

FIRST = date(2026, 1, 1)
DAILY = """
SELECT day, SUM(amount) AS total FROM lake.{source}
WHERE day BETWEEN @start_date AND @end_date GROUP BY day
"""


def day(number):
    """The first is number 1."""
    return PartitionKey.of(FIRST).shifted(number - 1)


def define_feed(sandbox, name="orders", last=None, **daily_settings):
    """lake.NAME, mart.NAME_daily and tableau.NAME."""
    partition = {"column": "day", "start": FIRST, **({"end": last.label} if last else {})}
    load = {"from": f"landing/{name}/dt={{date}}/*.csv"}
    sandbox.table(f"lake.{name}", "day DATE!, amount INT64", load=load, partition=partition)
    sandbox.table(
        f"mart.{name}_daily",
        "day DATE!, total INT64",
        DAILY.format(source=name),
        partition={"column": "day"},
        **daily_settings,
    )
    sandbox.write(f"datasources/{name}.yaml", {"name": name, "reads": [f"mart.{name}_daily"]})


def deliver(sandbox, when, amount=1, name="orders", file="a"):
    sandbox.deliver(f"{name}/dt={when}/{file}.csv", f"amount\n{amount}\n")


def total(sandbox, name="orders"):
    ((value,),) = sandbox.query(f"SELECT SUM(total) FROM mart.{name}_daily")
    return value
