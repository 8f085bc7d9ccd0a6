"""Expiry, and whatever else takes rows away, never takes more than was asked for."""

import pytest
from google.cloud import bigquery

from tabflow_assets.core.errors import UsageError
from tabflow_assets_tests.projects.orders_and_totals import migrate
from tabflow_assets_tests.sandbox import days_in
from tabflow_assets_tests.warehouse.bigquery.site import DAYS

DAY_MS = 86_400_000
IDS = "SELECT day, id FROM lake.orders WHERE day BETWEEN @start_date AND @end_date"


def dataset_with(site, key, **defaults):
    dataset = bigquery.Dataset(f"acme-data.{site.dataset(key)}")
    for name, value in defaults.items():
        setattr(dataset, name, value)
    site.client.create_dataset(dataset)


def states(site, name):
    found = site.status()["tables"][name].items()
    return {state: [int(day[-2:]) for day in days] for state, days in found if days}


def test_a_datasets_default_expiry_stops_a_run_until_the_table_says_what_it_means(site):
    site.follow_bigquerys_rules()
    for key in ("lake", "tabflow"):
        dataset_with(site, key, default_partition_expiration_ms=60 * DAY_MS)
    dataset_with(site, "mart", default_table_expiration_ms=60 * DAY_MS)
    site.define_orders()
    site.table("mart.one", "n INT64", "SELECT 1 AS n")
    site.deliver_day(1, "id\n1\n")

    with pytest.raises(UsageError, match=r"(?s)expire_after.*lake/orders\.yaml.*mart/one\.yaml"):
        site.run()
    assert {request.method for request in site.proxy.requests} == {"GET"}

    for name in ("lake.orders", "mart.one"):
        site.amend(name, bigquery={"expire_after": "0d"})
    site.built()
    assert (site.ids(), site.stored("mart.one").expires) == ([1], None)

    site.define_orders("day DATE, id STRING")
    migrate(site)
    assert site.ids() == ["1"]


def test_an_expired_day_is_not_loaded_and_empties_nothing_and_comes_back_if_it_may(site):
    rules = site.follow_bigquerys_rules()
    site.define_orders(bigquery={"expire_after": "77d"})
    site.table("mart.ids", "day DATE, id INT64", IDS, partition={"column": "day"})
    site.table("mart.total", "n INT64", "SELECT SUM(id) AS n FROM lake.orders")
    for day in (1, 2, 3):
        site.deliver_day(day, f"id\n{day}\n")
    assert site.built() == {"lake.orders": [2, 3], "mart.ids": [2, 3], "mart.total": ["all"]}
    assert states(site, "mart.ids") == {"expired": [1], "current": [2, 3]}

    site.wait(days=1)
    rules.expire(f"acme-data.{site.dataset('lake')}.orders")
    site.deliver_day(3, "id\n30\n")
    report = site.run("mart.ids", "mart.total", force=True)

    assert days_in(report, "built") == {"lake.orders": [3], "mart.ids": [3]}
    assert any("allow_expired_inputs" in warning["message"] for warning in report["warnings"])
    assert states(site, "lake.orders") == {"expired": [1, 2], "current": [3]}
    assert site.sql("SELECT id FROM {mart}.ids ORDER BY id") == [(2,), (30,)]
    assert days_in(site.run(accept_loss=True), "built") == {}

    site.amend("mart.total", bigquery={"allow_expired_inputs": True})
    assert site.built() == {"mart.total": ["all"]}

    site.amend("lake.orders", bigquery={"expire_after": "0d"})
    assert site.built() == {"lake.orders": [1, 2], "mart.ids": [1, 2], "mart.total": ["all"]}
    assert site.sql("SELECT n FROM {mart}.total") == [(33,)]


def test_a_shard_that_is_gone_empties_its_readers_only_if_that_is_accepted(site):
    site.client.create_dataset(site.dataset("warehouse"))
    source, days = f"{site.dataset('warehouse')}.orders_*", DAYS | {"end": "2026-01-01"}
    site.table("lake.orders", "day DATE, id INT64", external=source, partition=days)
    optional = {"inputs": {"lake.orders": {"optional": True}}}
    site.table("mart.ids", "day DATE, id INT64", IDS, partition=days, **optional)
    site.sql("CREATE TABLE {warehouse}.orders_20260101 AS SELECT 1 AS id")
    site.built()

    site.sql("DROP TABLE {warehouse}.orders_20260101")
    # A machine that never saw the shard can tell as much from the reader's record.
    assert "is gone, so it keeps its rows" in str(site.teammate().why("mart.ids", "2026-01-01"))
    assert days_in(site.run(force=True), "built") == {}
    assert site.sql("SELECT id FROM {mart}.ids") == [(1,)]

    site.run("mart.ids", first="2026-01-01", last="2026-01-01", accept_loss=True)
    assert (site.sql("SELECT id FROM {mart}.ids"), site.built()) == ([], {})
