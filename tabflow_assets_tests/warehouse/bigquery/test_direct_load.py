import gzip
import json
from datetime import UTC, date, datetime

import pyarrow as pa

from tabflow_assets.core.request import Request
from tabflow_assets.engine.runner import open_runner
from tabflow_assets.warehouse.bigquery import direct_load
from tabflow_assets_tests.ingest.files import parquet
from tabflow_assets_tests.servers.google_proxy import refusal
from tabflow_assets_tests.warehouse.bigquery.site import DAYS

ALWAYS = {"direct_load": "always"}


def direct_loads(site):
    return [job["load"] for job in site.proxy.jobs("load") if "sourceUris" in job["load"]]


def test_large_deliveries_go_straight_from_the_bucket_with_the_declared_schema(site, monkeypatch):
    monkeypatch.setattr(direct_load, "LARGE_DELIVERY_BYTES", 20)
    site.define_orders()
    site.deliver_day(1, gzip.compress(b'{"id": 1}\n{"id": 2, "day": "2026-01-01"}\n'), "a.json.gz")
    site.deliver_day(2, parquet(id=pa.array([3], pa.int32())), "a.parquet")
    site.deliver_day(3, '{"id": 4}\n', "small.json")

    site.built()

    loads = {load["sourceFormat"]: load["schema"]["fields"] for load in direct_loads(site)}
    assert {kind: [field["name"] for field in fields] for kind, fields in loads.items()} == {
        "NEWLINE_DELIMITED_JSON": ["day", "id"],
        "PARQUET": ["id"],
    }
    assert len(direct_loads(site)) == 2
    rows = site.sql("SELECT EXTRACT(DAY FROM day), id FROM {lake}.orders ORDER BY id")
    assert rows == [(1, 1), (1, 2), (2, 3), (3, 4)]


def test_each_bad_delivery_gets_the_readers_own_error(site):
    site.define_orders(bigquery=ALWAYS, partition=DAYS | {"end": "2026-01-04"})
    site.deliver_day(1, '{"id": 1}\n{"id": "x"}\n', "a.json")
    site.deliver_day(2, '{"id": 1}\n{"id": 2, "day": "2026-01-09"}\n', "a.json")
    site.deliver_day(3, '{"id": 1, "extra": 2}\n', "a.json")
    site.deliver_day(4, parquet(id=[1.5]), "a.parquet")

    bad_value, other_day, unknown_key, fraction = (e["message"] for e in site.run()["errors"])

    assert "2026-01-01/a.json, line 2" in bad_value
    assert "2026-01-02/a.json, line 2" in other_day
    assert "orders.schema.json" in unknown_key
    assert "1.5" in fraction
    assert site.ids() == []


def test_a_time_with_no_offset_is_never_taken_for_utc(site):
    site.configure(timezone="Asia/Tokyo")
    load = {"from": "landing/orders/{date}/*", "timezone": "Asia/Tokyo"}
    site.define_orders("day DATE, seen TIMESTAMP", bigquery=ALWAYS, load=load)
    site.deliver_day(1, '{"seen": "2026-01-01T09:00:00+09:00"}\n', "a.json")
    site.deliver_day(2, '{"seen": "2026-01-02 09:00:00"}\n', "a.json")

    site.built()

    assert len(site.proxy.jobs("load")) - len(direct_loads(site)) == 1
    assert site.sql("SELECT day, seen FROM {lake}.orders ORDER BY day") == [
        (date(2026, 1, day), datetime(2026, 1, day, tzinfo=UTC)) for day in (1, 2)
    ]


def test_an_object_replaced_during_its_load_is_loaded_again_under_its_own_record(site):
    site.define_orders(bigquery=ALWAYS)
    site.deliver_day(1, '{"id": 1}\n', "a.json")
    site.proxy.intercept_once("load", lambda request: site.deliver_day(1, '{"id": 2}\n', "a.json"))

    site.built()

    assert site.ids() == [2]
    assert site.built() == {}


def test_the_readers_serve_where_bigquery_may_not_read_the_bucket(site):
    site.define_orders(bigquery=ALWAYS)
    site.deliver_day(1, '{"id": 1}\n', "a.json")
    site.proxy.intercept_once("load", lambda r: refusal(403, "accessDenied", "storage.buckets.get"))

    site.built()

    assert site.ids() == [1]


def test_files_that_may_repeat_each_other_are_left_to_the_readers(site):
    site.define_orders(bigquery=ALWAYS)
    for day, second in ((1, [4, 5, 6]), (2, [3, 2, 9])):
        site.deliver_day(day, parquet(id=[1, 2, 3]), "a.parquet")
        site.deliver_day(day, parquet(id=second), "b.parquet")

    (error,) = site.run()["errors"]

    assert "2026-01-02/a.parquet and landing/orders/2026-01-02/b.parquet" in error["message"]
    assert len(site.proxy.jobs("load")) == len(direct_loads(site)) == 2
    assert site.ids() == [1, 2, 3, 4, 5, 6]


def test_a_column_that_stops_coming_fails_a_direct_load_too(site):
    site.define_orders("day DATE, id INT64, coupon STRING", bigquery=ALWAYS)
    site.deliver_day(1, parquet(id=[1], coupon=["a"]), "a.parquet")
    site.deliver_day(2, parquet(id=[2]), "a.parquet")

    (error,) = site.run()["errors"]

    assert "load.may_lack" in error["message"]
    assert len(direct_loads(site)) == 2
    assert site.ids() == [1]


def test_a_json_integer_that_bigquery_might_round_is_left_to_the_readers(site):
    site.define_orders(bigquery=ALWAYS)
    line = {"name": "lines", "type": "RECORD", "mode": "REPEATED"}
    line["fields"] = [{"name": "sku", "type": "INT64"}]
    columns = [{"name": "day", "type": "DATE"}, {"name": "id", "type": "INT64"}, line]
    site.write("lake/orders.schema.json", json.dumps(columns))
    safe, huge = 2**53 - 1, 2**53 + 1
    for day, (id_, sku) in enumerate([(safe, -safe), (huge, 1), (1, -huge)], 1):
        site.deliver_day(day, json.dumps({"id": id_, "lines": [{"sku": sku}]}), "a.json")

    with site.session() as session, open_runner(session, Request()) as runner:
        result = runner.run_step("lake.orders", "test")

    assert (len(direct_loads(site)), result.metadata["days_loaded_directly"]) == (3, 1)
    rows = site.sql("SELECT id, lines[OFFSET(0)].sku FROM {lake}.orders ORDER BY day")
    assert rows == [(safe, -safe), (huge, 1), (1, -huge)]
