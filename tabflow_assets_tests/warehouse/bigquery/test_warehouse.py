import json
import time
from datetime import UTC, date, datetime
from datetime import time as time_of_day
from decimal import Decimal

import pytest

from tabflow_assets.core.errors import DataError, UsageError
from tabflow_assets.warehouse.bigquery import results, stage
from tabflow_assets_tests.warehouse.bigquery.site import DAYS, columns

IN_RANGE = "WHERE day BETWEEN @start_date AND @end_date"
BY_DAY = {"column": "day"}


def test_a_table_is_created_with_its_descriptions_and_options(site):
    schema = columns("day DATE, id INT64 REQUIRED")
    schema[1]["description"] = "注文"
    options = {"cluster_by": ["id"], "expire_after": "3650d", "labels": {"team": "sales"}}
    options["require_partition_filter"] = True
    site.define_orders(schema, description="Orders.", bigquery=options, checks={"unique": "id"})
    site.deliver_day(1, "id\n1\n")

    assert site.built() == {"lake.orders": [1]}

    table = site.stored("lake.orders")
    assert (table.description, table.schema[1].description) == ("Orders.", "注文")
    assert (table.time_partitioning.field, table.time_partitioning.type_) == ("day", "DAY")
    assert table.time_partitioning.expiration_ms == 3650 * 86_400_000
    assert (table.clustering_fields, table.require_partition_filter) == (["id"], True)
    assert (table.labels["team"], table.schema[1].mode) == ("sales", "REQUIRED")
    with site.session() as session:
        table = session.project.tables["lake.orders"]
        with session.warehouse.read(table, None) as rows:
            assert rows.as_dicts() == [{"day": date(2026, 1, 1), "id": 1}]


def test_a_run_with_nothing_to_do_starts_no_job_and_changes_nothing(orders):
    assert orders.built() == {}
    assert {request.method for request in orders.proxy.requests} == {"GET"}


def test_a_new_column_is_added_in_place_and_is_null_in_old_days(orders):
    orders.define_orders("day DATE, note STRING, id INT64")
    assert orders.dicts("SELECT note FROM lake.orders") == [{"note": None}]
    orders.deliver_day(2, "id,note\n2,new\n")

    assert orders.built() == {"lake.orders": [2]}

    rows = orders.dicts("SELECT * FROM lake.orders ORDER BY orders.id")
    assert [list(row.values())[1:] for row in rows] == [[None, 1], ["new", 2]]


def test_every_type_goes_in_and_out_exactly(site):
    scalars = "day DATE, i INT64, f FLOAT64, n NUMERIC, big BIGNUMERIC, b BYTES, ok BOOL, "
    scalars += "stamp TIMESTAMP, civil DATETIME, clock TIME, j JSON, tags STRING REPEATED"
    nested = {"name": "r", "type": "RECORD", "mode": "REPEATED"}
    site.define_orders([*columns(scalars), nested | {"fields": columns("k STRING, v BIGNUMERIC")}])
    exact = {"i": 2**63 - 1, "f": 0.1, "ok": True, "tags": ["a", "日本"]}
    exact |= {"big": "1234567890123456789.123456789012345678", "r": [{"k": "x", "v": "1.5"}]}
    spelled = {"n": "0.000000001", "b": "AP8=", "j": {"a": [1, None]}, "clock": "23:59:59.000001"}
    spelled |= {"stamp": "2026-01-01T09:00:00.000001+09:00", "civil": "0001-01-01T00:00:00"}
    site.deliver_day(1, json.dumps(exact | spelled) + '\n{"i": null}\n', "a.json")
    site.built()

    full, empty = site.dicts("SELECT * EXCEPT (day) FROM lake.orders ORDER BY i DESC")

    assert json.loads(full.pop("j")) == {"a": [1, None]}
    assert full == exact | {
        "n": Decimal("0.000000001"),
        "b": b"\x00\xff",
        "clock": time_of_day(23, 59, 59, 1),
        "stamp": datetime(2026, 1, 1, 0, 0, 0, 1, UTC),
        "civil": datetime.min,  # noqa: DTZ901
    }
    assert empty == dict.fromkeys(empty) | {"tags": [], "r": []}


def test_jobs_do_not_grow_with_the_days_and_all_carry_labels_and_limits(site):
    site.set_bigquery(maximum_bytes_billed="1GB", job_timeout="10m")
    site.define_orders(partition=DAYS | {"end": "2026-01-12"})
    site.table(
        "mart.ids", "day DATE, id INT64", f"SELECT * FROM lake.orders {IN_RANGE}", partition=BY_DAY
    )
    for day in range(1, 13):
        site.deliver_day(day, f"id\n{day}\n")

    facts = site.outcome("mart.ids").metadata

    assert [len(site.proxy.jobs(step)) for step in ("load", "build", "publish")] == [1, 1, 2]
    assert len(site.sql("SELECT * FROM {mart}.ids")) == 12
    assert "console.cloud.google.com" in facts["bigquery_job"]
    for job in site.proxy.jobs():
        assert job["labels"]["tabflow_table"] in ("lake-orders", "mart-ids")
        assert job["jobTimeoutMs"] == "600000"
        assert "load" in job or job["query"]["maximumBytesBilled"] == str(2**30)
    for job in site.proxy.jobs("publish"):
        assert job["labels"]["tabflow_run"] == "test"
        assert "BETWEEN DATE '2026-01-01' AND DATE '2026-01-12'" in job["query"]["query"]


def test_rows_are_loaded_as_soon_as_enough_wait_and_read_page_by_page(site, monkeypatch):
    monkeypatch.setattr(stage, "SPOOLED_BYTES_PER_LOAD", 5000)
    monkeypatch.setattr(results, "ROWS_PER_PAGE", 700)
    site.define_orders()
    for day in (1, 2, 3):
        site.deliver_day(day, "id\n" + "".join(f"{day * 2000 + n}\n" for n in range(2000)))

    site.built()

    assert len(site.proxy.jobs("load")) > 1
    rows = site.dicts("SELECT id FROM lake.orders ORDER BY id")
    assert [row["id"] for row in rows] == list(range(2000, 8000))


def test_staging_is_removed_and_would_expire(orders):
    orders.deliver_day(2, "id\n2\n")
    orders.built()

    created = [r for r in orders.proxy.requests if r.method == "POST" and b"staging-" in r.body]
    assert 0 < int(json.loads(created[0].body)["expirationTime"]) / 1000 - time.time() < 2 * 86400
    left = orders.client.list_tables(orders.dataset("tabflow"))
    assert sorted(table.table_id for table in left) == ["records-lake-orders", "writer"]


def test_a_day_whose_query_fails_fails_alone_and_names_the_file(orders):
    orders.deliver_day(2, "id\n2\n")
    orders.deliver_day(3, "id\n3\n")
    sql = f"""CREATE TEMP FUNCTION checked(n INT64) AS (IF(n = 2, ERROR('two is bad'), n));
    SELECT checked(id) AS id, day FROM lake.orders {IN_RANGE} -- the end"""
    orders.table("mart.ids", "day DATE, id INT64", sql, partition=BY_DAY)

    assert orders.failure("mart.ids").startswith("mart/ids.sql: two is bad")
    assert sorted(orders.sql("SELECT id FROM {mart}.ids")) == [(1,), (3,)]


def test_a_recursive_query_stays_at_the_top_of_its_statement(site):
    clause = "WITH RECURSIVE up AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM up WHERE n < 3)"
    site.table("mart.numbers", "n INT64", f"{clause}, two AS (SELECT 2) SELECT n FROM up")

    site.built()

    assert f"(`n`) {clause}" in site.proxy.jobs("build")[0]["query"]["query"]
    assert site.stored("mart.numbers").num_rows == 3


def test_a_row_outside_the_days_asked_for_fails_them(orders):
    sql = f"SELECT DATE_ADD(day, INTERVAL 9 DAY) AS day FROM lake.orders {IN_RANGE}"
    orders.table("mart.late", "day DATE", sql, partition=BY_DAY)

    assert '"day" is 2026-01-10, outside' in orders.failure("mart.late")
    assert orders.sql("SELECT * FROM {mart}.late") == []


def test_queries_tell_bad_sql_from_bad_rows_and_withhold_personal_values(site):
    site.define_orders("day DATE, id INT64, email STRING", personal=["email"])
    assert site.dicts("SELECT * FROM lake.orders") == []
    site.deliver_day(1, "id,email\n1,ann@example.com\n")
    site.built()

    with pytest.raises(UsageError, match="nothing"):
        site.dicts("SELECT nothing FROM lake.orders")
    with pytest.raises(UsageError, match=r'Did you mean "lake\.orders"'):
        site.dicts("SELECT * FROM lake.order")
    with pytest.raises(UsageError, match="only reads"):
        site.dicts("DELETE FROM lake.orders WHERE TRUE")
    with pytest.raises(DataError, match="personal") as failure:
        site.dicts("SELECT CAST(email AS INT64) AS n FROM lake.orders")
    assert "ann@" not in str(failure.value)


def test_a_dropped_table_takes_its_records_with_it_wherever_it_was_stored(site):
    site.define_orders(table=f"{site.dataset('mart')}.orders_v2")
    site.deliver_day(1, "id\n1\n")
    site.built()
    assert site.sql("SELECT id FROM {mart}.orders_v2") == [(1,)]

    with site.session() as session:
        assert session.warehouse.stored_tables() == ["lake.orders"]
        session.warehouse.drop("lake.orders")
        assert session.warehouse.stored_tables() == []

    assert list(site.client.list_tables(site.dataset("mart"))) == []


def test_a_table_that_was_deleted_by_hand_is_built_again(orders):
    orders.sql("DROP TABLE {lake}.orders")

    assert orders.built() == {"lake.orders": [1]}
    assert orders.ids() == [1]
