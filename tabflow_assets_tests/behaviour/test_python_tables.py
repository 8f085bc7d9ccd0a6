import pytest

from tabflow_assets_tests.projects.two_zones import built_shop, order_file, orders
from tabflow_assets_tests.sandbox import days_in

RECENT = '''
import pandas as pd

def build(inputs, day):
    """Orders of the last two days."""
    orders, products = inputs["lake.orders"], inputs["lake.products"]
    share = 6 // int(orders["quantity"].max())
    name = products.pop("name")[0]
    return pd.DataFrame({"day": [day], "n": [len(orders)], "name": [name], "share": [share]})
'''


def define_recent(box, code=RECENT):
    box.table(
        "mart.recent",
        "day DATE!, n INT64, name STRING, share INT64",
        python=code,
        partition={"column": "day", "timezone": "UTC"},
        inputs={"lake.orders": {"back": "1d"}, "lake.products": None},
    )


@pytest.mark.thorough
def test_a_python_table_gets_the_days_that_it_reads(anywhere):
    define_recent(built_shop(anywhere))
    anywhere.run()
    assert anywhere.rows("mart.recent") == [(f"2026-03-0{d}", 4, "Pen", 6) for d in (2, 3, 4)]


def test_an_exception_fails_its_day_and_names_the_line(sandbox):
    define_recent(built_shop(sandbox))
    for day in (3, 4):
        sandbox.deliver(order_file(day), orders(day, quantity=0))
    report = sandbox.run()
    assert days_in(report, "built")["mart.recent"] == [2, 3]
    assert "mart/recent.py, line 7: ZeroDivisionError" in report["errors"][0]["message"]


def test_only_a_change_of_meaning_outdates_a_python_table(sandbox):
    define_recent(built_shop(sandbox))
    sandbox.run()
    define_recent(
        sandbox, "# Why.\n" + RECENT.replace("two days", "48 hours").replace('"n"', "'n'")
    )
    assert days_in(sandbox.run(), "built") == {}
    define_recent(sandbox, RECENT.replace("6 //", "8 //"))
    assert days_in(sandbox.run(), "built") == {"mart.recent": [2, 3, 4]}


def test_an_unpartitioned_python_table_gets_everything_and_no_day(sandbox):
    code = (
        "def build(inputs, day):\n    return inputs['lake.orders'][['id']].assign(no_day=not day)"
    )
    built_shop(sandbox).table(
        "mart.all", "id INT64, no_day BOOL", python=code, inputs=["lake.orders"]
    )
    sandbox.run()
    assert sandbox.query("SELECT COUNTIF(no_day) FROM mart.all") == [(8,)]
