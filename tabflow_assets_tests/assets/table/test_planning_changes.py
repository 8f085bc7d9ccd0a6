import json

import pytest

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.migration import ColumnSettings
from tabflow_assets.core.schema import schema_from_json
from tabflow_assets.core.schema_changes import schema_changes
from tabflow_assets_tests.projects.orders_and_totals import (
    ORDERS,
    define_orders,
    migrate,
    open_shop,
    plans,
    stored,
)
from tabflow_assets_tests.sandbox import Sandbox, schema_json
from tabflow_assets_tests.servers.google_proxy import proxy_to, refusal

JOB_LOG = """(
  SELECT
    user_email, job_id, CAST(NULL AS STRING) AS parent_job_id, CURRENT_TIMESTAMP() AS creation_time,
    [STRUCT(label AS key, 'looker_studio' AS value)] AS labels,
    [STRUCT('acme-data' AS project_id, '{dataset}' AS dataset_id, name AS table_id)]
      AS referenced_tables
  FROM UNNEST([
    STRUCT('ana' AS user_email, 'job1' AS job_id, 'requestor' AS label, 'orders' AS name),
    ('ana', 'job2', 'requestor', 'orders'),
    ('bo', 'job3', 'team', 'orders'),
    ('cy', 'job4', 'team', 'other'),
    ('us', 'tabflow_read_1', 'team', 'orders')
  ])
)"""


@pytest.mark.parametrize(
    ("declared", "settings", "expected"),
    [
        ("b STRING, A INT64!", {}, []),
        ("a INT64, b STRING, c DATE*", {}, [("relax", "a", False), ("add", "c", False)]),
        ("a INT64!, b STRING!, c DATE!", {}, [("mode", "b", True), ("fill", "c", True)]),
        ("a INT64!, b STRING, c DATE", {"c": {"fill": "NULL"}}, [("fill", "c", True)]),
        ("a NUMERIC!", {}, [("drop", "b", True), ("retype", "a", True)]),
        ("a INT64!, c STRING", {"c": {"renamed_from": "b"}}, [("rename", "c", True)]),
        ("a INT64!, b STRING", {"b": {"renamed_from": "z", "fill": "1", "convert": "1"}}, []),
        (
            "a INT64!, b DATE, c STRING",
            {"c": {"renamed_from": "b"}},
            [("add", "b", False), ("rename", "c", True)],
        ),
    ],
)
def test_changes_are_typed_as_safe_or_breaking(declared, settings, expected):
    old, new = (
        schema_from_json(json.loads(schema_json(s))) for s in ("a INT64!, b STRING", declared)
    )
    columns = {name: ColumnSettings(**given) for name, given in settings.items()}
    changes = schema_changes(old, new, columns)
    assert [(change.kind, change.column, change.breaking) for change in changes] == expected


def test_a_plan_names_only_those_that_read_the_changed_column(sandbox):
    open_shop(sandbox, totals={})
    sandbox.table("mart.year", "sales FLOAT64", "SELECT SUM(total) AS sales FROM mart.totals")
    sandbox.table("mart.big", "id INT64", "SELECT id FROM lake.orders WHERE amount > 2")
    sandbox.table("mart.codes", "code STRING", "SELECT code FROM lake.orders")
    for name in ("year", "codes"):
        sandbox.write(f"datasources/{name}.yaml", {"name": name, "reads": [f"mart.{name}"]})
    define_orders(sandbox, ORDERS.replace("FLOAT64", "NUMERIC"))
    ((change, readers),) = plans(sandbox)["lake.orders"].changes
    assert str(change) == 'column "amount" changes from FLOAT64 to NUMERIC'
    assert readers.names == ["mart.totals.total", "mart.year.sales", "mart.big", "tableau.year"]


@pytest.mark.thorough
def test_a_deprecated_column_shows_in_its_description_and_warns_its_readers(anywhere):
    box = open_shop(anywhere, totals={})
    box.amend("lake.orders", columns={"amount": {"deprecated": "Read cents"}})
    (warning,) = box.load().warnings
    assert str(warning) == (
        "mart/totals.sql: it reads lake.orders.amount, which is deprecated: Read cents."
    )
    assert box.run()["tables"]["lake.orders"]["built"] == []
    assert stored(box, "lake.orders").schema[3].description == "Deprecated: Read cents."
    assert plans(box) == {}


def test_a_damaged_local_file_is_reported(sandbox):
    open_shop(sandbox).write(".tabflow/local/warehouse/lake/orders/2026-03-01.parquet", "edited")
    (finding,) = plans(sandbox)["lake.orders"].altered
    assert "2026-03-01.parquet is damaged" in finding


@pytest.fixture
def cloud_shop(google_cloud, tmp_path):
    box = Sandbox(tmp_path / "project", google_cloud)
    place = box.environment["bigquery"]["datasets"]["lake"] + ".orders"
    with proxy_to(google_cloud.bigquery_url) as proxy:
        box.configure(bigquery=box.environment["bigquery"] | {"endpoint": proxy.url})
        yield open_shop(box), google_cloud.bigquery(), place, proxy


def test_a_bigquery_table_that_was_altered_by_hand_is_reported(cloud_shop):
    box, client, place, _ = cloud_shop
    client.query(f"ALTER TABLE {place} ADD COLUMN note STRING").result()
    client.query(f"DELETE FROM {place} WHERE id = 1").result()
    columns, rows = plans(box)["lake.orders"].altered
    assert '"note"' in columns
    assert "is 1, and Tabflow wrote 2" in rows


def test_a_migrated_bigquery_table_keeps_its_tags_options_and_access(cloud_shop):
    box, client, place, proxy = cloud_shop
    resource = client.get_table(place).to_api_repr()
    resource["schema"]["fields"][2]["policyTags"] = {"names": ["projects/p/policyTags/1"]}
    resource |= {"clustering": {"fields": ["code"]}, "labels": resource["labels"] | {"team": "a"}}
    table = type(client.get_table(place)).from_api_repr(resource)
    client.update_table(table, ["schema", "clustering_fields", "labels"])
    policy = client.get_iam_policy(place)
    policy.bindings = [{"role": "roles/bigquery.dataViewer", "members": {"user:ana@example.com"}}]
    client.set_iam_policy(place, policy)

    define_orders(box, ORDERS.replace("code", "sku"), columns={"sku": {"renamed_from": "code"}})
    migrate(box)
    table = client.get_table(place)
    assert table.schema[2].policy_tags.names == ("projects/p/policyTags/1",)
    assert (table.clustering_fields, table.time_partitioning.field) == (["sku"], "day")
    assert table.labels["team"] == "a"
    # BigQuery keeps a table's policy through a rename, and the emulator does not.
    (granted,) = (r for r in proxy.requests if r.path.split("?")[0].endswith(":setIamPolicy"))
    assert "orders__tabflow_incoming" in granted.path
    assert b"ana@example.com" in granted.body


def test_no_table_is_renamed_in_a_dataset_whose_expiry_could_then_delete_it(cloud_shop):
    box, client, place, _ = cloud_shop
    dataset = client.get_dataset(place.split(".")[0])
    dataset.default_table_expiration_ms = 86_400_000
    client.update_dataset(dataset, ["default_table_expiration_ms"])
    define_orders(box, ORDERS.replace(", code STRING", ""))
    with pytest.raises(UsageError, match="default table expiration"):
        migrate(box)


def test_a_plan_lists_who_queried_the_table_lately_or_says_that_it_cannot(cloud_shop):
    box, _, _, proxy = cloud_shop
    define_orders(box, ORDERS.replace(", code STRING", ""))
    proxy.intercept_once("readers", lambda request: refusal(403, "accessDenied", "jobs.listAll"))
    assert "roles/bigquery.resourceViewer" in plans(box)["lake.orders"].notes[-1]

    def with_a_log_of_jobs(request):
        """The emulator's own log has no labels or tables."""
        query = request.job["configuration"]["query"]
        log = JOB_LOG.format(dataset=box.environment["bigquery"]["datasets"]["lake"])
        jobs = "`acme-data`.`region-us`.INFORMATION_SCHEMA.JOBS"
        query["query"] = query["query"].replace(jobs, log)
        request.body = json.dumps(request.job).encode()

    proxy.intercept_once("readers", with_a_log_of_jobs)
    readers = plans(box)["lake.orders"].outside_readers
    assert [reader[:3] for reader in readers] == [("ana", "looker_studio", 2), ("bo", None, 1)]
