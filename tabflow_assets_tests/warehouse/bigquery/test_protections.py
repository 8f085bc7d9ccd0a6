"""A migration or a rename keeps all that a table has, or leaves the table as it is."""

import json

import pytest
import requests

from tabflow_assets.core.backoff import Backoff
from tabflow_assets.core.errors import TabflowError, UsageError
from tabflow_assets.warehouse.bigquery import migrator
from tabflow_assets_tests.projects.orders_and_totals import migrate, plans, remove_definition
from tabflow_assets_tests.sandbox import days_in
from tabflow_assets_tests.servers.google_proxy import failed_job, refusal

DAY, ID = {"name": "day", "type": "DATE"}, {"name": "id", "type": "INT64"}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(migrator, "BETWEEN_RENAMES", Backoff.of_seconds(0, 0))
    monkeypatch.setattr(migrator, "_ATTEMPTS", 2)


def patch(site, **resource):
    path = f"bigquery/v2/projects/acme-data/datasets/{site.dataset('lake')}/tables/orders"
    requests.patch(f"{site.proxy.upstream}/{path}", json=resource, timeout=60).raise_for_status()


def tables(site, key):
    return sorted(table.table_id for table in site.client.list_tables(site.dataset(key)))


def test_what_a_copy_cannot_keep_refuses_a_migration_and_the_rest_is_kept(orders):
    orders.define_orders("day DATE, number INT64")
    orders.amend("lake.orders", columns={"number": {"renamed_from": "id"}})

    def refused(words):
        with pytest.raises(UsageError, match=words):
            migrate(orders)
        assert tables(orders, "lake") == ["orders"]

    patch(orders, tableConstraints={"primaryKey": {"columns": ["id"]}})
    refused("primary or a foreign key")
    masked = ID | {"dataPolicies": [{"name": "mask"}]}
    patch(orders, tableConstraints=None, schema={"fields": [DAY, masked]})
    refused('data policy on "id"')
    kept = {"resourceTags": {"acme/tier": "secret"}, "encryptionConfiguration": {"kmsKeyName": "k"}}
    patch(orders, schema={"fields": [DAY, ID | {"defaultValueExpression": "0"}]}, **kept)
    policy = {"rowAccessPolicies": [{"filterPredicate": "id = 1"}]}
    orders.proxy.intercept = lambda r: (200, policy) if "rowAccessPolicies" in r.path else None
    refused("row access policies")

    def tell_only_by_statistics(request):
        if "/jobs/tabflow_probe" in request.path:
            job = request.forward().json()
            job["statistics"]["rowLevelSecurityStatistics"] = {"rowLevelSecurityApplied": True}
            return 200, job
        return refusal(403, "accessDenied") if "rowAccessPolicies" in request.path else None

    orders.proxy.intercept = tell_only_by_statistics
    refused("row access policies")

    orders.proxy.intercept = lambda request: None
    orders.sql("CREATE MATERIALIZED VIEW {lake}.summary AS SELECT day FROM {lake}.orders")
    assert "lake_" in next(n for n in plans(orders)["lake.orders"].notes if "summary" in n)
    migrate(orders)

    table = orders.stored("lake.orders")
    assert table.schema[1].default_value_expression == "0"
    assert kept.items() <= table.to_api_repr().items()
    made = [r for r in orders.proxy.requests if r.method == "POST" and not r.job]
    (staging,) = (json.loads(r.body) for r in made if b"staging-" in r.body)
    assert staging["encryptionConfiguration"] == {"kmsKeyName": "k"}


def test_a_swap_that_would_lose_rows_or_is_refused_halfway_is_withdrawn(orders):
    orders.define_orders("day DATE, id STRING")
    orders.proxy.intercept_once("publish", lambda request: _then_lose_rows(orders, request))
    with pytest.raises(TabflowError, match="does not hold the rows"):
        migrate(orders)

    def refuse_the_second_rename(request):
        if request.step != "swap" or b"__tabflow_incoming`" not in request.body:
            return None
        if "orders" in tables(orders, "lake"):
            orders.sql("ALTER TABLE {lake}.orders RENAME TO orders__tabflow_backup")
        return failed_job(request, "invalidQuery", "It was streamed into")

    orders.proxy.intercept = refuse_the_second_rename
    with pytest.raises(TabflowError, match=r"streamed into.*left as it is"):
        migrate(orders)

    assert (tables(orders, "lake"), orders.ids()) == (["orders"], [1])
    assert tables(orders, "tabflow") == ["records-lake-orders", "writer"]
    orders.define_orders()
    assert orders.built() == {}


def _then_lose_rows(site, request):
    def lose(count):
        if count.step == "count":
            site.sql("DELETE FROM {lake}.orders__tabflow_incoming WHERE TRUE")

    site.proxy.intercept = lose


def test_a_rename_whose_copy_is_short_keeps_the_table_and_holds_up_only_its_readers(site):
    site.table("mart.old", "n INT64", "SELECT 1 AS n")
    site.built()
    remove_definition(site, "mart.old")
    site.table("warehouse.new", "n INT64", "SELECT 1 AS n", renamed_from="mart.old")
    optional = {"inputs": {"warehouse.new": {"optional": True}}}
    site.table("mart.reader", "n INT64", "SELECT n FROM warehouse.new", **optional)
    site.table("mart.other", "n INT64", "SELECT 2 AS n")

    def copy_nothing(request):
        if request.step == "rename":
            request.body = request.body.replace(b"WHERE TRUE", b"WHERE FALSE")

    site.proxy.intercept = copy_nothing
    report = site.run()

    (error,) = report["errors"]
    assert (error["name"], "has 1 rows" in error["message"]) == ("warehouse.new", True)
    assert days_in(report, "built") == {"mart.other": ["all"]}
    assert (tables(site, "mart"), tables(site, "warehouse")) == (["old", "other"], [])

    site.proxy.intercept = lambda request: None
    assert site.built() == {"mart.reader": ["all"]}
