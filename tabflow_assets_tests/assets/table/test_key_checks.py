"""`unique_ever` and `references`, and checks that read a table which is no input."""

import pytest

from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.core.request import Mode
from tabflow_assets_tests.sandbox import days_in

KNOWN = {"references": {"customer": "warehouse.customers.id"}}


def shop(box, checks, **days):
    partition = {"column": "day", "start": "2026-03-01", "end": "2026-03-04"}
    settings = {"load": {"from": "landing/{date}/*.csv"}, "partition": partition, "checks": checks}
    box.table("lake.orders", "day DATE, id INT64, customer INT64", **settings)
    box.table("lake.people", "id INT64", load={"from": "landing/people.csv"})
    box.write("warehouse/customers.sql", "SELECT id FROM lake.people")
    return box


def deliver(box, day, *lines):
    lines = (line if isinstance(line, str) else f"{line}," for line in lines)
    box.deliver(f"2026-03-0{day}/a.csv", "\n".join(["id,customer", *lines]) + "\n")


def outcomes(report):
    return [days_in(report, outcome).get("lake.orders", []) for outcome in ("built", "failed")]


def test_a_key_stays_with_the_day_that_had_it_first(anywhere):
    box = shop(anywhere, {"unique_ever": ["id"]})
    for day, ids in {1: [1, 2], 2: [2, 3], 3: [3], 4: [4, 4]}.items():
        deliver(box, day, *ids)
    report = box.run("lake.orders")
    assert outcomes(report) == [[1, 3], [2, 4]]
    assert 'repeats a (id) of 2026-03-01 in 1 row, such as "2"' in str(report["errors"])

    # The first day gives up a key but fails, so it keeps that key, and the second cannot have it.
    deliver(box, 1, 3)
    deliver(box, 2, 2)
    deliver(box, 4, 4)
    assert outcomes(box.run("lake.orders")) == [[4], [1, 2]]
    deliver(box, 1, 1)
    assert outcomes(box.run("lake.orders")) == [[1, 2], []]
    assert [key for _, key, _ in box.rows("lake.orders")] == [1, 2, 3, 4]


def test_automation_tries_a_repeating_day_again_once_the_other_day_changes(sandbox):
    box = shop(sandbox, {"unique_ever": ["id"]})
    deliver(box, 1, 1)
    deliver(box, 2, 1)
    assert outcomes(box.run(mode=Mode.AUTOMATIC)) == [[1], [2]]
    assert outcomes(box.run(mode=Mode.AUTOMATIC)) == [[], []]
    deliver(box, 1, 5)
    box.run(mode=Mode.AUTOMATIC)
    box.run(mode=Mode.AUTOMATIC)
    assert [key for _, key, _ in box.rows("lake.orders")] == [5, 1]


@pytest.mark.thorough
def test_a_day_waits_for_the_table_that_it_refers_to_and_passes_once_that_has_its_values(anywhere):
    box = shop(anywhere, KNOWN)
    deliver(box, 1, "1,7", "2,")
    deliver(box, 2, "3,8")
    assert outcomes(box.run("lake.orders")) == [[], []]
    assert "which its checks read" in box.why("lake.orders", 1)["chain"][0]["days"][0]["reason"]

    box.deliver("people.csv", "id\n7\n")
    report = box.run("lake.orders")
    assert outcomes(report) == [[1], [2]]
    assert 'not in warehouse.customers.id in 1 row, such as "8"' in str(report["errors"])
    assert outcomes(box.run(mode=Mode.AUTOMATIC)) == [[], []]
    box.deliver("people.csv", "id\n7\n8\n")
    assert outcomes(box.run(mode=Mode.AUTOMATIC)) == [[2], []]


def test_a_table_may_refer_to_its_own_rows_of_any_day_and_no_personal_value_is_shown(sandbox):
    box = shop(sandbox, {"references": {"customer": "lake.orders.id"}})
    box.amend("lake.orders", personal=["id"])
    deliver(box, 1, "1,1")
    box.run()
    deliver(box, 2, "2,1")
    deliver(box, 3, "3,987654")
    report = box.run()
    assert outcomes(report) == [[2], [3]]
    assert "987654" not in str(report)


def test_a_custom_check_may_read_a_view_of_another_layer(sandbox):
    sql = "SELECT * FROM lake.orders WHERE customer NOT IN (SELECT id FROM warehouse.customers)"
    box = shop(sandbox, {"custom": {"known": sql}})
    box.write("warehouse/customers.yaml", {"view": True})
    box.deliver("people.csv", "id\n7\n")
    deliver(box, 1, "1,7")
    deliver(box, 2, "2,8")
    assert outcomes(box.run("lake.orders")) == [[1], [2]]


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        ({"unique_ever": ["idd"]}, '"idd" is not a column'),
        ({"references": {"customer": "customers.id"}}, "Write it like lake.customers.id"),
        ({"references": {"customer": "warehouse.customer.id"}}, '"warehouse.customers"'),
        ({"references": {"customer": "warehouse.customers.idd"}}, '"idd" is not a column'),
        ({"references": {"day": "warehouse.customers.id"}}, '"day" is DATE, and .* is INT64'),
        ({"references": {"id": "mart.ids.id"}}, "mart.ids is built from lake.orders"),
        ({"custom": {"c": "SELECT 1 FROM lake.orders, mart.ids"}}, "mart.ids is built from"),
    ],
)
def test_a_check_that_cannot_work_is_refused(sandbox, checks, said):
    shop(sandbox, checks).write("mart/ids.sql", "SELECT id FROM lake.orders")
    with pytest.raises(InvalidProject, match=said):
        sandbox.load()
