import pytest
import yaml

from tabflow_assets.core.errors import UsageError
from tabflow_assets.tools.import_bigquery import import_bigquery
from tabflow_assets.warehouse.bigquery import discovery


def imported(site, layer="lake", patterns=(), dataset=None):
    with site.session() as session:
        tables = import_bigquery(session, [dataset or site.dataset("lake")], layer, patterns)
        return {table.place.name: table.name for table in tables}


@pytest.fixture
def dataset(site):
    site.client.create_dataset(site.dataset("lake"))
    site.sql(
        "CREATE TABLE {lake}.`daily-sales` (sold DATE, n INT64) PARTITION BY sold CLUSTER BY n "
        "OPTIONS (description = '売上')"
    )
    site.sql("INSERT {lake}.`daily-sales` VALUES ('2026-01-05', 1)")
    site.sql("CREATE TABLE {lake}.events_20260102 AS SELECT 'x' AS day")
    site.sql("CREATE TABLE {lake}.events_intraday_20260103 AS SELECT 'y' AS day")
    site.sql("CREATE TABLE {lake}.clicks (seen TIMESTAMP) PARTITION BY DATE(seen)")
    site.sql("INSERT {lake}.clicks VALUES ('2026-01-07 23:00:00')")
    site.sql("CREATE VIEW {lake}.summary AS SELECT 1 AS n")
    return site


def test_a_dataset_becomes_lake_tables_that_can_be_queried_at_once(dataset):
    assert imported(dataset) == {
        "clicks": "lake.clicks",
        "daily-sales": "lake.daily_sales",
        "events_*": "lake.events",
        "summary": None,
    }

    days = dataset.dicts(
        "SELECT sold, partition_day, clicks.day FROM lake.daily_sales, lake.events, lake.clicks"
    )
    assert [day.day for row in days for day in row.values()] == [5, 2, 7]
    with dataset.session() as session:
        assert [t.partitioning.start.value.day for t in session.project.tables.values()] == [
            7,
            5,
            2,
        ]
    assert set(imported(dataset).values()) == {None}


def test_partitions_are_asked_for_by_table_since_bigquery_limits_their_number(dataset, monkeypatch):
    monkeypatch.setattr(discovery, "_TABLES_PER_QUERY", 1)

    imported(dataset)

    first, second = (job["query"]["query"] for job in dataset.proxy.jobs("import"))
    assert "table_name IN ('clicks')" in first
    assert "table_name IN ('daily-sales')" in second


def test_a_mart_table_keeps_the_name_that_readers_know(dataset):
    assert imported(dataset, "mart", ["daily*"]) == {"daily-sales": "mart.daily_sales"}

    settings = yaml.safe_load((dataset.folder / "mart/daily_sales.yaml").read_text())
    assert settings["table"] == f"{dataset.dataset('lake')}.daily-sales"
    assert (settings["description"], settings["bigquery"]) == ("売上", {"cluster_by": ["n"]})


@pytest.mark.parametrize(
    ("name", "fault"), [("absent", "does not exist"), ("a`b", "not a dataset")]
)
def test_a_wrong_dataset_is_named(site, name, fault):
    with pytest.raises(UsageError, match=fault):
        imported(site, dataset=name)
