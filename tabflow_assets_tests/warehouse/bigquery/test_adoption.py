import pytest
from google.cloud import bigquery

from tabflow_assets.core.errors import UsageError
from tabflow_assets.tools.adopt import adopt, plan_adoption
from tabflow_assets.warehouse.bigquery.ownership import Claimant

TAG = "projects/acme-data/locations/us/taxonomies/1/policyTags/2"


def adopted(site, *names):
    with site.session() as session:
        taken = adopt(session, plan_adoption(session, names))
        return {ownership.table.name: days for ownership, days in taken}


@pytest.fixture
def existing(site):
    """Another tool has filled lake.orders, with a row that the first day's file does not have."""
    site.define_orders()
    site.deliver_day(1, "id\n1\n")
    site.client.create_dataset(site.dataset("lake"))
    tagged = bigquery.SchemaField(
        "id", "INT64", description="Theirs.", policy_tags=bigquery.PolicyTagList([TAG])
    )
    table = bigquery.Table(f"acme-data.{site.dataset('lake')}.orders")
    table.schema, table.labels = [tagged, bigquery.SchemaField("day", "DATE")], {"team": "sales"}
    table.time_partitioning = bigquery.TimePartitioning(field="day")
    site.client.create_table(table)
    site.sql("INSERT {lake}.orders VALUES (100, '2026-01-01')")
    return site


def test_nothing_is_written_before_adoption(existing):
    with pytest.raises(UsageError, match=r"tabflow adopt lake\.orders"):
        existing.run()

    assert {request.method for request in existing.proxy.requests} == {"GET"}


def test_adoption_keeps_rows_and_policy_tags_and_rebuilds_nothing(existing):
    assert adopted(existing) == {"lake.orders": 1}
    assert (existing.built(), adopted(existing)) == ({}, {})

    existing.define_orders("day DATE, id INT64, note STRING")
    existing.deliver_day(2, "id\n2\n")

    assert existing.built() == {"lake.orders": [2]}
    assert existing.ids() == [2, 100]
    table = existing.stored("lake.orders")
    assert (table.schema[0].policy_tags.names, table.schema[0].description) == ((TAG,), "Theirs.")
    assert table.labels["team"] == "sales"


def test_a_table_that_is_partitioned_by_the_month_of_a_time_is_observed_and_adopted(site):
    site.client.create_dataset(site.dataset("lake"))
    table = bigquery.Table(f"acme-data.{site.dataset('lake')}.orders")
    table.schema = [bigquery.SchemaField("ts", "TIMESTAMP"), bigquery.SchemaField("id", "INT64")]
    table.time_partitioning = bigquery.TimePartitioning("MONTH", field="ts")
    site.client.create_table(table)
    site.sql("INSERT {lake}.orders VALUES ('2026-01-31 23:59:59', 100), ('2026-02-03 01:00:00', 7)")
    months = {"column": "ts", "every": "month", "start": "2026-01-01", "end": "2026-02-28"}
    columns, theirs = "ts TIMESTAMP, id INT64", f"{site.dataset('lake')}.orders"
    site.table("lake.orders", columns, external=theirs, partition=months)
    assert site.status()["tables"]["lake.orders"]["current"] == ["2026-01-01", "2026-02-01"]

    load, direct = {"from": "landing/orders/{date:%Y-%m}/*"}, {"direct_load": "always"}
    site.define_orders(columns, load=load, partition=months, bigquery=direct)
    with site.session() as session:
        assert plan_adoption(session, ()).warnings == []
    assert adopted(site) == {"lake.orders": 2}
    assert site.built() == {}

    site.deliver("orders/2026-02/a.jsonl", '{"ts": "2026-02-28T12:00:00Z", "id": 8}\n')
    assert site.built() == {"lake.orders": [1]}
    assert site.rows("lake.orders") == [("2026-01-31T23:59:59Z", 100), ("2026-02-28T12:00:00Z", 8)]


def test_a_table_whose_columns_differ_is_not_adopted(existing):
    existing.define_orders("day DATE, id STRING")

    with pytest.raises(UsageError, match='"id" changes from INT64 to STRING'):
        adopted(existing, "lake.orders")
    with pytest.raises(UsageError, match=r'Did you mean "lake\.orders"'):
        adopted(existing, "lake.order")


def test_a_partitioned_table_is_not_adopted_as_one_that_is_rebuilt_whole(site):
    site.client.create_dataset(site.dataset("mart"))
    site.sql("CREATE TABLE {mart}.sales (day DATE) PARTITION BY DATE_TRUNC(day, MONTH)")
    site.table("mart.sales", "day DATE", "SELECT DATE '2026-01-01' AS day")

    with pytest.raises(UsageError, match="would replace all of its history"):
        adopted(site)


def test_another_state_store_may_read_but_must_adopt_to_write(orders):
    teammate = orders.teammate()
    orders.deliver_day(2, "id\n2\n")

    assert teammate.dicts("SELECT id FROM lake.orders") == [{"id": 1}]
    with pytest.raises(UsageError, match=r"`state:`.*tabflow adopt"):
        teammate.run()

    adopted(teammate)

    assert teammate.built() == {"lake.orders": [2]}
    with pytest.raises(UsageError, match="teammate"):
        orders.run()


def test_a_table_that_another_tool_replaced_is_no_longer_ours(orders):
    orders.sql("DROP TABLE {lake}.orders")
    orders.sql("CREATE TABLE {lake}.orders AS SELECT DATE '2026-01-02' AS day, 7 AS id")

    with pytest.raises(UsageError, match="did not create"):
        orders.run()
    assert adopted(orders) == {"lake.orders": 1}
    assert orders.built() == {"lake.orders": [1]}
    assert orders.ids() == [1, 7]


def test_a_moved_table_is_not_abandoned_and_keeps_its_records_once_adopted(orders):
    orders.define_orders(table=f"{orders.dataset('lake')}.orders_v2")
    with pytest.raises(UsageError, match="settings now name"):
        orders.run()

    orders.sql("CREATE TABLE {lake}.orders_v2 AS SELECT * FROM {lake}.orders")
    adopted(orders)

    with orders.session() as session:
        (records,) = session.warehouse.records([session.project.tables["lake.orders"]]).values()
    assert [(len(record.files), record.adopted) for record in records.values()] == [(1, False)]


def test_two_tables_may_not_share_a_place(site):
    site.define_orders()
    site.table("mart.one", "n INT64", "SELECT 1 AS n", table=f"{site.dataset('lake')}.orders")

    with pytest.raises(UsageError, match="would both be stored as"):
        site.run()


@pytest.mark.parametrize(
    ("now", "same"),
    [
        (Claimant("new", "vm", "/"), True),
        (Claimant("old", "container", "/"), True),
        (Claimant("new", "laptop", "/"), False),
        (Claimant("old", "vm", "/copy"), False),
        (Claimant("new", "", ""), False),
    ],
    ids=["database lost", "same volume", "other machine", "copied folder", "postgres"],
)
def test_a_store_succeeds_only_one_whose_locks_it_shares(now, same):
    assert now.succeeds(Claimant("old", "vm", "/")) is same
