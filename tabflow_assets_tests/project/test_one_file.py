"""Tables with no schema file, subfolders, and projects that are loaded in spite of a fault."""

import json

import pytest

from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.project.loader import load_project
from tabflow_assets_tests.projects.two_zones import define_shop


@pytest.fixture
def shop(sandbox):
    define_shop(sandbox)
    return sandbox


def problems(box, **options):
    with pytest.raises(InvalidProject) as raised:
        load_project(box.folder, **options)
    return "\n".join(map(str, raised.value.problems))


def types(table):
    return ", ".join(f"{column.name} {column.sql_type}" for column in table.schema)


def test_columns_come_from_the_query_and_the_fingerprint_is_that_of_the_pinned_table(shop):
    pinned = shop.load().tables
    (shop.folder / "warehouse/sales.schema.json").unlink()
    (shop.folder / "mart/total.schema.json").unlink()
    shop.write(
        "mart/nested.sql",
        "SELECT AVG(orders) AS mean, ARRAY_AGG(STRUCT(orders, 'a' AS tag)) AS parts, "
        "APPROX_COUNT_DISTINCT(orders) AS kinds FROM mart.total",
    )
    for _ in ("analysed", "cached"):
        tables = shop.load().tables
        assert all(tables[name].fingerprint == pinned[name].fingerprint for name in pinned)
        assert types(tables["mart.nested"]) == (
            "mean FLOAT64, parts ARRAY<STRUCT<orders INT64, tag STRING>>, kinds INT64"
        )
    shop.table("mart.total", "orders FLOAT64", "SELECT 1.5 AS orders")
    assert "STRUCT<orders FLOAT64" in types(shop.load().tables["mart.nested"])


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("SELECT COUNT(*) FROM mart.total", "Column 1 of the result has no name"),
        ("SELECT 1 AS a, 2 AS A", 'two columns named "A"'),
        ("SELECT ordrs FROM mart.total", 'Did you mean "orders"'),
        ("SELECT 1 + 'a' AS n", "mart/new.sql, line 1"),
        ("SELECT 1 AS _table_n", "this name is reserved"),
        ("SELECT ST_GEOGPOINT(1, 2) AS place", "list them in mart/new.schema.json"),
        ("SELECT 1 AS n FROM mart.new", "reads itself, in a cycle"),
    ],
)
def test_a_query_whose_columns_cannot_be_told_says_why(shop, sql, said):
    shop.write("mart/new.sql", sql)
    assert said in problems(shop)


def test_an_inferred_column_keeps_the_policy_tag_of_the_values_that_it_carries(shop):
    email = {"name": "email", "type": "STRING", "policyTags": {"names": ["restricted"]}}
    shop.write("lake/users.schema.json", json.dumps([email]))
    shop.write("lake/users.yaml", {"load": {"from": "landing/users.csv"}})
    shop.write("mart/mail.sql", "SELECT MAX(email) AS last, COUNT(email) AS n FROM lake.users")
    schema = shop.load().tables["mart.mail"].schema
    assert [column.policy_tags for column in schema] == [("restricted",), ()]


def test_a_subfolder_changes_neither_a_tables_name_nor_its_fingerprint(shop):
    before = shop.load().tables["mart.total"]
    (shop.folder / "mart/finance/daily").mkdir(parents=True)
    for file in shop.folder.glob("mart/total.*"):
        file.rename(shop.folder / "mart/finance/daily" / file.name)
    shop.write("lake/samples/order.json", "{}")
    after = shop.load().tables["mart.total"]
    assert after.fingerprint == before.fingerprint
    assert after.file(".sql") == "mart/finance/daily/total.sql"
    shop.write("mart/other/total.yaml", "freeze_after: 7d")
    assert "also defines mart.total" in problems(shop)


def test_a_partial_load_sets_apart_what_is_faulty_and_all_that_reads_it(shop):
    shop.write("mart/apart.sql", "SELECT COUNT(*) AS n FROM lake.products")
    shop.write("datasources/d.yaml", "name: D\nproject: P\nreads: [mart.total]\n")
    shop.write("warehouse/sales.yml", "freeze_after: 7d")
    project = load_project(shop.folder, partial=True)
    assert sorted(project.names) == ["lake.orders", "lake.products", "mart.apart"]
    faulty = {name: each.is_faulty for name, each in project.broken.items()}
    assert faulty == {"warehouse.sales": True, "mart.total": False, "tableau.d": False}
    # One table's fault must not hide another's, which would then run with wrong settings.
    shop.write("mart/days.sql", "SELECT DATE '2026-03-01' AS day")
    shop.write("mart/days.yaml", "partition: {column: day}")
    assert "mart.days" in load_project(shop.folder, partial=True).broken
    shop.write("functions/f.sql", "CREATE FUNCTION")
    assert "functions/f.sql" in problems(shop, partial=True)


def test_an_environment_is_checked_offline_with_none_of_its_variables(shop):
    prod = {
        "storage": {"landing": "${LANDING}"},
        "bigquery": {"project": "${GCP}", "maximum_bytes_billed": "${MOST}"},
        "state": "${STATE}",
        "ui_password": "${PW}",
        "alerts": {"slack_webhook": "${SLACK}", "ui_url": "${UI}"},
        "automation": {"max_builds": "${BUILDS}", "look_every": "${EVERY}"},
    }
    shop.write("tabflow.yaml", {**shop.head, "environments": {"prod": prod}})
    source = {"database": {"url": "${DB}", "query": "SELECT 1"}}
    shop.amend("lake.products", extract=source, load={"from": "landing/products/*"})
    project = load_project(shop.folder, "prod", offline=True)
    assert project.environment.bigquery
    assert "extract.products" in project.names
    assert any("${DB} must be set" in warning.message for warning in project.warnings)
    shop.amend("lake.products", extract=source | {"evry": "1h"})
    assert '"evry" is not a known key' in problems(shop, env="prod", offline=True)


EARLIER = "FROM mart.own WHERE day = @partition_date - 1"
TODAY = "FROM lake.visits WHERE day = @partition_date"


def own_columns(box, sql):
    days = {"column": "day", "start": "2026-03-01"}
    columns = "day DATE, who STRING, paid NUMERIC, seen TIMESTAMP"
    box.table("lake.visits", columns, load={"from": "landing/{date}.csv"}, partition=days)
    box.write("mart/own.sql", sql)
    box.write("mart/own.yaml", {"partition": {"column": "day"}})
    return ", ".join(f"{c.name} {c.sql_type}" for c in box.load().tables["mart.own"].schema)


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        (
            f"""SELECT @partition_date AS day, who, SUM(total) AS total FROM (
              SELECT who, total {EARLIER} UNION ALL SELECT who, paid {TODAY}) GROUP BY who""",
            "day DATE, who STRING, total NUMERIC",
        ),
        (
            f"""WITH old AS (SELECT * {EARLIER}), now AS (SELECT * {TODAY})
            SELECT @partition_date AS day, who, COALESCE(old.first_seen, now.seen) AS first_seen,
              (IFNULL(old.bits, 0) << 1) | IF(now.who IS NULL, 0, 1) AS bits,
              IFNULL(old.ratio, 0) / 2 AS ratio, old.ratio AS earlier_ratio
            FROM now FULL JOIN old USING (who)""",
            "day DATE, who STRING, first_seen TIMESTAMP, bits INT64, ratio FLOAT64, "
            "earlier_ratio FLOAT64",
        ),
        (
            f"""WITH now AS (SELECT * {TODAY}), old AS (SELECT * {EARLIER})
            SELECT @partition_date AS day, IF(now.who IS NULL, old, now).* EXCEPT (day)
            FROM now FULL JOIN old USING (who)""",
            "day DATE, who STRING, paid NUMERIC, seen TIMESTAMP",
        ),
    ],
)
def test_a_cumulative_table_takes_its_columns_from_its_query(sandbox, sql, columns):
    assert own_columns(sandbox, sql) == columns


def test_a_query_that_only_copies_its_own_columns_needs_a_schema_file(sandbox):
    with pytest.raises(InvalidProject, match=r"list its columns in mart/own.schema.json"):
        own_columns(sandbox, f"SELECT * {EARLIER}")
