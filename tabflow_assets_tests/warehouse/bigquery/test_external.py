import pytest

from tabflow_assets.core.request import Mode
from tabflow_assets.warehouse.bigquery import external, queries
from tabflow_assets_tests.sandbox import days_in
from tabflow_assets_tests.warehouse.bigquery.site import DAYS, columns

COUNTS = """SELECT day, COUNT(*) AS n FROM (SELECT * FROM lake.events)
WHERE day BETWEEN @start_date AND @end_date GROUP BY day"""


def observe(site, name, schema="day DATE, id INT64"):
    site.client.create_dataset(site.dataset("warehouse"), exists_ok=True)
    source = f"{site.dataset('warehouse')}.{name}"
    site.table("lake.events", schema, external=source, partition=DAYS)
    site.table("mart.counts", "day DATE, n INT64", COUNTS, partition={"column": "day"})


def counts(site):
    return [n for (n,) in site.sql("SELECT n FROM {mart}.counts ORDER BY day")]


@pytest.fixture
def partitioned(site):
    observe(site, "events")
    site.sql("CREATE TABLE {warehouse}.events (day DATE, id INT64) PARTITION BY day")
    site.sql("INSERT {warehouse}.events VALUES ('2026-01-01', 1), ('2026-01-02', 2)")
    return site


def test_a_changed_partition_rebuilds_its_day_and_a_new_column_nothing(partitioned):
    site = partitioned
    assert site.built() == {"mart.counts": [1, 2]}
    site.proxy.requests.clear()
    assert (site.built(), site.proxy.jobs()) == ({}, [])

    site.sql("ALTER TABLE {warehouse}.events ADD COLUMN extra STRING")
    site.sql("INSERT {warehouse}.events VALUES ('2026-01-02', 3, 'x')")

    assert site.built() == {"mart.counts": [2]}
    assert counts(site) == [1, 2]
    assert list(site.dicts("SELECT * FROM lake.events")[0]) == ["day", "id"]


def versions(site):
    with site.session() as session:
        records = session.catalog.records("lake.events")
    return {day.label[5:]: (record.version, record.gone) for day, record in records.items()}


@pytest.mark.parametrize(
    ("unit", "days", "moved", "scans"),
    [
        ("DAY", ["01-01", "01-02", "02-10", "02-11"], ["02-10", "02-11"], 0),
        ("MONTH", ["01-02", "02-11"], ["02-11"], 2),
    ],
)
def test_partitions_of_any_length_tell_which_days_moved_in_any_zone(site, unit, days, moved, scans):
    site.follow_bigquerys_rules()
    site.configure(timezone="Asia/Tokyo")
    observe(site, "events")
    site.amend("lake.events", partition=DAYS | {"end": "2026-02-28"})
    layout = f"PARTITION BY TIMESTAMP_TRUNC(seen, {unit})"
    site.sql(f"CREATE TABLE {{warehouse}}.events (seen TIMESTAMP, id INT64) {layout}")
    site.sql(
        "INSERT {warehouse}.events VALUES ('2026-01-01 20:00:00', 1), ('2026-02-10 20:00:00', 2)"
    )
    before = versions(site)

    site.sql("INSERT {warehouse}.events VALUES ('2026-02-10 20:30:00', 3)")
    after = versions(site)

    assert sorted(before) == days
    assert sorted(day for day in after if after[day] != before[day]) == moved
    scanned = [j["query"]["query"] for j in site.proxy.jobs() if "FARM_" in j["query"]["query"]]
    assert len(scanned) == scans
    assert all("BETWEEN DATE '2026-02-01' AND DATE '2026-03-01'" in sql for sql in scanned[1:])


def test_a_new_label_on_a_shard_changes_no_day(site):
    site.follow_bigquerys_rules()
    observe(site, "events_*")
    site.sql("CREATE TABLE {warehouse}.events_20260101 AS SELECT 1 AS id")
    before, shard = versions(site), site.stored("warehouse.events_20260101")

    shard.labels = {"team": "sales"}
    assert site.client.update_table(shard, ["labels"]).modified > shard.modified

    assert versions(site) == versions(site) == before
    assert len(site.proxy.jobs("observe")) == 1


def test_automation_spaces_costly_scans_and_one_that_is_refused_stops_only_its_readers(site):
    site.follow_bigquerys_rules(bytes_per_value=25 * 1024**3)
    observe(site, "events")
    site.amend("mart.counts", inputs={"lake.events": {"optional": True}})
    site.sql("CREATE TABLE {warehouse}.events AS SELECT DATE '2026-01-01' AS day, 1 AS id")
    site.built()
    site.sql("INSERT {warehouse}.events VALUES ('2026-01-01', 2)")
    site.set_bigquery(maximum_bytes_billed="60GB")
    site.wait(hours=11)
    assert site.run(mode=Mode.AUTOMATIC)["errors"] == []

    site.table("mart.other", "n INT64", "SELECT 1 AS n")
    site.wait(hours=2)
    report = site.run(mode=Mode.AUTOMATIC)

    (error,) = report["errors"]
    assert (error["name"], "maximum_bytes_billed" in error["message"]) == ("lake.events", True)
    assert (days_in(report, "built"), counts(site)) == ({"mart.other": ["all"]}, [1])
    assert len(site.proxy.jobs("observe")) == 2


def test_daily_shards_are_days_and_fields_added_to_them_do_no_harm(site):
    device = {"name": "device", "type": "RECORD", "fields": columns("os STRING")}
    observe(site, "events_*", [*columns("day DATE, id INT64"), device])
    first = "SELECT 1 AS id, STRUCT('ios' AS os) AS device"
    site.sql(f"CREATE TABLE {{warehouse}}.events_20260101 AS {first} UNION ALL {first}")
    site.sql(f"CREATE TABLE {{warehouse}}.events_intraday_20260103 AS {first}")
    assert site.built() == {"mart.counts": [1]}

    wider = "SELECT 'x' AS extra, 2 AS id, STRUCT('p' AS model, 'web' AS os) AS device"
    site.sql(f"CREATE TABLE {{warehouse}}.events_20260102 AS {wider}")
    assert site.built() == {"mart.counts": [2]}
    site.sql("INSERT {warehouse}.events_20260101 (id) VALUES (3)")
    assert site.built() == {"mart.counts": [1]}

    assert counts(site) == [3, 1]
    assert site.dicts("SELECT device FROM lake.events WHERE id = 2") == [{"device": {"os": "web"}}]
    assert site.proxy.jobs("observe") == []


def test_many_shards_are_read_by_wildcard_and_old_ones_are_seldom_looked_at(site, monkeypatch):
    monkeypatch.setattr(queries, "MOST_NAMED_SHARDS", 1)
    monkeypatch.setattr(external, "RECENT_SHARDS", 1)
    observe(site, "events_*")
    for number, suffix in enumerate(["20260101", "20260102", "intraday_20260102"]):
        site.sql(f"CREATE TABLE {{warehouse}}.events_{suffix} AS SELECT {number} AS id")

    site.built()

    assert counts(site) == [1, 1]
    assert "events_*" in site.proxy.jobs("build")[0]["query"]["query"]
    assert sum("tables/events_20260101" in request.path for request in site.proxy.requests) == 1

    site.sql("DROP TABLE {warehouse}.events_20260101")
    site.sql("CREATE TABLE {warehouse}.events_20260101 AS SELECT 'exported again' AS note")
    assert site.dicts("SELECT id FROM lake.events ORDER BY day") == [{"id": None}, {"id": 1}]


def test_a_view_is_observed_through_the_views_and_tables_behind_it(partitioned):
    site = partitioned
    observe(site, "outer")
    for name, source in (("inner", "events"), ("outer", "inner")):
        query = f"SELECT day, id FROM `{site.dataset('warehouse')}.{source}` WHERE id < 9"
        site.sql(f"CREATE VIEW `{{warehouse}}.{name}` AS {query}")
    assert site.built() == {"mart.counts": [1, 2]}
    site.proxy.requests.clear()
    assert (site.built(), site.proxy.jobs()) == ({}, [])

    site.sql("INSERT {warehouse}.events VALUES ('2026-01-01', 9), ('2026-01-02', 3)")
    assert site.built() == {"mart.counts": [2]}
    assert counts(site) == [1, 2]

    tables = f"`{site.dataset('warehouse')}`.INFORMATION_SCHEMA.TABLES"
    query = f"SELECT DATE '2026-01-01' AS day, 1 AS id FROM {tables}"
    site.sql(f"CREATE OR REPLACE VIEW `{{warehouse}}.outer` AS {query}")
    assert "lake/events.yaml" in (failure := site.failure("lake.events"))
    assert "whose changes BigQuery does not report" in failure
    assert counts(site) == [1, 2]
