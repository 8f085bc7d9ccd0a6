"""What differs in BigQuery for views, `latest` and `history`: stored views, adoption and expiry."""

from datetime import UTC, datetime

import pytest

from tabflow_assets.tools.adopt import adopt, plan_adoption

HISTORY = {"of": "lake.orders", "key": ["id"], "track": ["plan"]}


def take_over(site, name):
    with site.session() as session:
        list(adopt(session, plan_adoption(session, [name])))


def test_a_view_is_adopted_and_stored_as_a_view_that_other_tools_can_read(orders):
    site = orders
    site.client.create_dataset(site.dataset("mart"), exists_ok=True)
    site.sql("CREATE VIEW {mart}.ids AS SELECT 0 AS id")
    functions = (
        "CREATE TEMP FUNCTION one() AS (1); CREATE TEMP FUNCTION up(n INT64) AS (n + one());"
    )
    site.write("functions/ids.sql", functions)
    sql = "SELECT up(id) AS id FROM lake.orders"
    site.table("mart.ids", "id INT64", sql, view=True, description="The next ids.")
    take_over(site, "mart.ids")
    assert site.built() == {"mart.ids": ["all"]}

    stored = site.stored("mart.ids")
    assert (stored.table_type, stored.description) == ("VIEW", "The next ids.")
    assert site.sql("SELECT id FROM {mart}.ids") == [(2,)]

    site.write("functions/ids.sql", functions.replace("(1)", "(5)"))
    site.write("mart/top.sql", "SELECT MAX(id) AS id FROM mart.ids")
    site.built()
    assert site.sql("SELECT id FROM {mart}.ids") == site.rows("mart.top") == [(6,)]


@pytest.mark.thorough
def test_an_adopted_history_keeps_its_past_and_goes_on_when_snapshots_expire(site):
    site.follow_bigquerys_rules()
    site.now = datetime(2026, 1, 3, 12, tzinfo=UTC)
    site.define_orders("day DATE, id INT64, plan STRING", bigquery={"expire_after": "3d"})
    site.write("mart/plans.yaml", {"history": HISTORY})
    site.write("mart/seen.sql", "SELECT id FROM lake.orders")
    site.write("mart/seen.yaml", {"view": True})
    code = "def build(inputs, day):\n    return inputs['mart.seen']"
    site.table("mart.copy", "id INT64", python=code, inputs=["mart.seen"])
    site.client.create_dataset(site.dataset("mart"), exists_ok=True)
    site.sql(
        "CREATE TABLE {mart}.plans AS SELECT 1 AS id, 'free' AS plan, "
        "DATE '2025-06-01' AS valid_from, CAST(NULL AS DATE) AS valid_to"
    )
    take_over(site, "mart.plans")
    site.deliver_day(1, "id,plan\n1,free\n")
    site.run("mart.plans")
    site.deliver_day(2, "id,plan\n1,pro\n")
    site.built()

    site.now = datetime(2026, 1, 5, 12, tzinfo=UTC)
    site.deliver_day(3, "id,plan\n1,team\n")
    assert site.built() == {"lake.orders": [3], "mart.plans": ["all"], "mart.seen": ["all"]}
    kept = [
        (1, "free", "2025-06-01", "2026-01-02"),
        (1, "pro", "2026-01-02", "2026-01-03"),
        (1, "team", "2026-01-03", None),
    ]
    assert site.rows("mart.plans") == kept

    (error,) = site.run("mart.plans", force=True)["errors"]
    assert "lake.orders 2026-01-01, now expired or gone" in error["message"]
    assert site.rows("mart.plans") == kept
