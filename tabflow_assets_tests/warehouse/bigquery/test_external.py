import pytest

from tabflow_assets.core.errors import UsageError
from tabflow_assets.warehouse.bigquery import external, queries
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


def test_partitions_are_dated_by_metadata_where_bigquery_gives_it(partitioned):
    site = partitioned
    timed = b"SELECT *, TIMESTAMP '2026-02-01' AS last_modified_time FROM"

    def add_the_column_that_the_emulator_lacks(request):
        request.body = request.body.replace(b"SELECT * FROM `acme", timed + b" `acme")

    site.proxy.intercept = add_the_column_that_the_emulator_lacks
    with site.session() as session:
        (records,) = session.warehouse.records([session.project.tables["lake.events"]]).values()

    assert [(day.value.day, r.rows, r.built_at.month) for day, r in records.items()] == [
        (1, 1, 2),
        (2, 1, 2),
    ]
    (job,) = site.proxy.jobs()
    assert "INFORMATION_SCHEMA.PARTITIONS" in job["query"]["query"]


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


def test_a_view_is_refused_because_its_changes_cannot_be_seen(site):
    observe(site, "events")
    site.sql("CREATE VIEW {warehouse}.events AS SELECT DATE '2026-01-01' AS day, 1 AS id")

    with pytest.raises(UsageError, match=r"lake/events\.yaml.*VIEW"):
        site.run()
