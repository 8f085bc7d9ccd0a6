"""Changing tables day to day: one file each, faults that stay local, branches, and the log."""

import json
import subprocess
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from tabflow_assets.cli.app import build_app
from tabflow_assets.core.errors import InvalidProject, UsageError
from tabflow_assets.core.incidents import Subject
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.request import Request
from tabflow_assets.engine.runner import Runner, bring_up_to_date, open_runner
from tabflow_assets.engine.scheduler import Scheduler
from tabflow_assets.monitoring.issues import Issues
from tabflow_assets.monitoring.log import log_of
from tabflow_assets.monitoring.status import plan_as_it_stands
from tabflow_assets.orchestration.definitions import automated_definitions
from tabflow_assets.state import history
from tabflow_assets_tests.sandbox import days_in, key_of

DAILY = """SELECT day, region, SUM(n) AS total FROM lake.sales JOIN lake.shops USING (shop)
WHERE day BETWEEN @start_date AND @end_date GROUP BY day, region"""
DAYS = {"column": "day", "start": "2026-03-01", "end": "2026-03-02"}


def open_shop(box):
    load = {"from": "landing/sales/{date}/*.csv", "columns": {"Units": "n"}}
    box.table("lake.sales", "day DATE, shop STRING, n INT64", load=load, partition=DAYS)
    box.table("lake.shops", "shop STRING, region STRING", load={"from": "landing/shops.csv"})
    box.write("warehouse/sales/daily.sql", DAILY)
    box.write("warehouse/sales/daily.yaml", {"partition": {"column": "day"}})
    box.write("mart/total.sql", "SELECT SUM(total) AS total FROM warehouse.daily")
    box.write("mart/shops.sql", "SELECT COUNT(*) AS shops FROM lake.shops")
    box.write("datasources/sales.yaml", {"name": "Sales", "reads": ["mart.total"]})
    box.write("workbooks/board.yaml", {"name": "board", "datasources": ["tableau.sales"]})
    box.deliver("shops.csv", "shop,region\na,east\n")
    for day in (1, 2):
        box.deliver(f"sales/2026-03-0{day}/a.csv", f"day,shop,Units\n2026-03-0{day},a,{day}\n")
    return box


@pytest.fixture
def shop(sandbox):
    return open_shop(sandbox)


def tabflow(box, *words, exit_code=0):
    result = CliRunner().invoke(
        build_app(words[0]), [*words, "--project", str(box.folder)], catch_exceptions=False
    )
    assert result.exit_code == exit_code, result.output
    return result


def commit(box, subject):
    git = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", subject]):
        subprocess.run([*git, *words], cwd=box.folder, check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], cwd=box.folder, text=True).strip()


def test_tables_with_no_schema_file_are_built_and_a_change_that_could_lose_rows_is_stopped(
    sandbox,
):
    box = open_shop(sandbox)
    box.write("warehouse/sales/daily.yaml", {"partition": {"column": "day"}, "freeze_after": "1d"})
    assert box.run()["errors"] == []
    assert box.rows("mart.total") == [(3,)]
    box.write("warehouse/sales/daily.sql", DAILY.replace("SUM(n)", "AVG(n)"))
    with pytest.raises(InvalidProject, match=r'daily\.sql: column "total" changes from INT64'):
        box.run()
    assert box.rows("mart.shops") == [(1,)]


def test_schema_infer_pins_in_order_and_then_keeps_what_a_person_added(shop):
    before = {name: table.fingerprint for name, table in shop.load().tables.items()}
    said = tabflow(shop, "schema", "infer", "mart.total", "warehouse.*").stdout
    assert said == "Wrote warehouse/sales/daily.schema.json.\nWrote mart/total.schema.json.\n"
    assert {name: table.fingerprint for name, table in shop.load().tables.items()} == before

    file = shop.folder / "warehouse/sales/daily.schema.json"
    day, region, total = json.loads(file.read_text())
    region |= {"mode": "REQUIRED", "maxLength": 9}
    total |= {"mode": "REQUIRED", "description": "Units", "policyTags": {"names": ["tag"]}}
    file.write_text(json.dumps([day, region, total]))
    shop.write("warehouse/sales/daily.sql", DAILY.replace("SUM(n)", "1 AS one, AVG(n)"))
    tabflow(shop, "schema", "infer", "warehouse.daily+")
    one = {"name": "one", "type": "INT64", "mode": "NULLABLE"}
    assert json.loads(file.read_text()) == [day, region, one, total | {"type": "FLOAT64"}]
    assert shop.load().tables["mart.total"].schema[0].type == "FLOAT64"

    shop.write("mart/total.sql", "SELECT SUM(totl) AS total FROM warehouse.daily")
    with pytest.raises(InvalidProject, match="totl"):
        tabflow(shop, "schema", "infer", "mart.total")
    with pytest.raises(UsageError, match="give a sample file"):
        tabflow(shop, "schema", "infer", "lake.sales")


def test_a_plus_selects_all_downstream_and_a_star_a_layer(shop):
    shop.run()
    assert set(days_in(shop.run("mart.*", force=True), "built")) == {"mart.total", "mart.shops"}
    report = shop.run("warehouse.daily+", force=True)
    assert set(days_in(report, "built")) == {"warehouse.daily", "mart.total"}
    assert report["datasources"]["tableau.sales"]["status"] == "refreshed"
    with pytest.raises(UsageError, match=r'Did you mean "mart\.total"'):
        shop.run("mart.totl+")
    shop.head["schedules"] = {"nightly": {"cron": "0 3 * * *", "run": ["mart.*", "lake.shops+"]}}
    shop.configure()
    assert shop.load().schedules["nightly"]


def test_query_gives_a_tables_parameters_their_days(shop):
    shop.run("lake.*")
    tried = tabflow(shop, "query", "warehouse.daily", "--from", "2026-03-02", "--json")
    assert json.loads(tried.stdout) == [{"day": "2026-03-02", "region": "east", "total": 2}]
    shop.configure(timezone="Asia/Tokyo")
    days = ("--from", "2026-03-01", "--to", "2026-03-02", "--json")
    (row,) = json.loads(tabflow(shop, "query", "SELECT @end_time AS t", *days).stdout)
    assert row["t"] == "2026-03-02T15:00:00Z"
    with pytest.raises(UsageError, match="--from and --to"):
        tabflow(shop, "query", DAILY)
    with pytest.raises(UsageError, match="is one day"):
        tabflow(shop, "query", "SELECT @partition_date AS d", *days)


def test_a_fault_stops_only_its_table_and_the_readers_and_nothing_looks_removed(shop):
    shop.run()
    shop.write("warehouse/sales/daily.sql", DAILY.replace("SUM(n)", "SUM(m)"))
    shop.deliver("shops.csv", "shop,region\na,east\nb,west\n")
    shop.deliver("sales/2026-03-01/b.csv", "day,shop,Units\n2026-03-01,b,10\n")
    with shop.session(partial=True) as session:
        with open_runner(session, Request()) as runner:
            report = bring_up_to_date(runner, Runner.run_here).to_json()
        issues = Issues(plan_as_it_stands(session), whole=True)
    assert set(days_in(report, "built")) == {"lake.sales", "lake.shops", "mart.shops"}
    assert days_in(report, "waiting") == {"mart.total": ["all"]}
    assert report["datasources"]["tableau.sales"]["status"] == "skipped"
    assert [error["name"] for error in report["errors"]] == ["warehouse.daily"]
    assert report["warnings"] == []
    assert issues.consequences(issues.all) == (["mart.total", "tableau.sales"], [])
    assert not issues.is_well(Subject("warehouse.daily", key_of(1)))

    assert "warehouse/sales/daily.sql, line 1" in tabflow(shop, "run", exit_code=2).stderr
    assert "daily.sql has a fault" in tabflow(shop, "run", "mart.shops").stderr
    assert "daily.sql has a fault" in tabflow(shop, "query", "SELECT * FROM mart.shops").stderr
    status = json.loads(tabflow(shop, "status", "--json").stdout)
    assert status["tables"]["mart.total"]["waiting"] == ["all"]
    assert status["datasources"]["tableau.sales"]["state"] == "waiting"
    assert "Correct warehouse/sales/daily.sql" in tabflow(shop, "why", "tableau.sales").stdout
    assert "refreshed" not in tabflow(shop, "refresh", exit_code=2).stdout
    kept = "SELECT day, total FROM warehouse.daily WHERE total < (SELECT * FROM mart.total) - 1"
    assert json.loads(tabflow(shop, "query", kept, "--json").stdout) == [
        {"day": "2026-03-01", "total": 1}
    ]
    for words in (["drop", "mart.total", "--yes"], ["query", "mart.total"]):
        with pytest.raises(InvalidProject, match=r"daily\.sql"):
            tabflow(shop, *words)
    with pytest.raises(InvalidProject):
        tabflow(shop, "schema", "plan")

    shop.write("warehouse/sales/daily.sql", DAILY)
    assert set(days_in(shop.run(), "built")) == {"warehouse.daily", "mart.total"}
    assert shop.rows("mart.total") == [(13,)]


def test_a_laptop_follows_a_branch_whose_tables_have_other_columns_and_comes_back(shop):
    shop.run()
    shop.write("warehouse/named.sql", "SELECT shop, UPPER(region) AS area FROM lake.shops")
    branch = DAILY.replace("lake.shops", "warehouse.named").replace("region", "area")
    shop.write("warehouse/sales/daily.sql", branch)
    shop.write("mart/total.sql", "SELECT MAX(area) AS total FROM warehouse.daily")
    assert not any("stops runs" in each["message"] for each in shop.status()["attention"])
    assert "The next run makes these changes" in tabflow(shop, "schema", "plan").stdout
    report = shop.run()
    assert [w["table"] for w in report["warnings"]] == ["warehouse.daily", "mart.total"]
    assert shop.rows("mart.total") == [("EAST",)]

    open_shop(shop)
    assert shop.run()["errors"] == []
    assert shop.rows("mart.total") == [(3,)]

    shop.write(
        "mart/total.sql",
        "SELECT day, SUM(total) AS total FROM warehouse.daily "
        "WHERE day BETWEEN @start_date AND @end_date GROUP BY day",
    )
    shop.write("mart/total.yaml", {"partition": {"column": "day"}})
    assert shop.run()["errors"] == []
    assert shop.rows("mart.total") == [("2026-03-01", 1), ("2026-03-02", 2)]

    # Days that the new definition would not build are a loss.
    late = {"column": "day", "start": "2026-03-02"}
    shop.write("warehouse/sales/daily.yaml", {"partition": late})
    shop.write("warehouse/sales/daily.sql", branch)
    with pytest.raises(InvalidProject, match="--breaking"):
        shop.run("warehouse.daily")


def test_a_lake_table_goes_back_unasked_only_to_a_shape_that_it_had_and_with_all_its_files(shop):
    def define(columns):
        load = {"from": "landing/shops.csv", "unknown_columns": "warn"}
        shop.table("lake.shops", f"shop STRING, region STRING{columns}", load=load)

    shop.deliver("shops.csv", "shop,region,size\na,east,1\n")
    for columns in ("", ", size INT64", "", ", size INT64"):
        define(columns)
        assert shop.run("lake.shops")["errors"] == []
    assert shop.rows("lake.shops") == [("a", "east", 1)]
    define(", size FLOAT64")
    with pytest.raises(InvalidProject, match="--breaking"):
        shop.run("lake.shops")
    shop.remove("shops.csv")
    define("")
    with pytest.raises(InvalidProject, match="--breaking"):
        shop.run("lake.shops")


def test_a_plan_against_a_commit_lists_changed_sql_and_settings_with_all_downstream(shop):
    def plan(*flags):
        return tabflow(shop, "schema", "plan", "--against", "HEAD", *flags).stdout

    shop.write("warehouse/sales/daily.yaml", {"partition": {"column": "day"}, "freeze_after": "1d"})
    shop.write("functions/f.sql", "CREATE FUNCTION scaled(n INT64) AS (n)")
    shop.write("mart/shops.sql", "SELECT scaled(COUNT(*)) AS shops FROM lake.shops")
    commit(shop, "Start")
    (shop.folder / "warehouse/sales").rename(shop.folder / "warehouse/moved")
    shop.write("warehouse/moved/daily.sql", f"-- By region.\n{DAILY.lower()}")
    assert plan() == "No changes since HEAD.\n"

    shop.write("warehouse/moved/daily.sql", DAILY.replace("SUM(n)", "SUM(n) * 100"))
    shop.write("warehouse/moved/daily.yaml", {"partition": {"column": "day"}})
    shop.write("functions/f.sql", "CREATE FUNCTION scaled(n INT64) AS (n * 2)")
    shop.write("datasources/sales.yaml", {"name": "Sold", "reads": ["mart.total"]})
    shop.configure(ui_password="written-out-secret")
    found = json.loads(plan("--json", "--check"))
    daily = found["tables"]["warehouse.daily"]
    assert [edit["subject"] for edit in daily["edits"]] == [
        "warehouse/moved/daily.sql",
        "freeze_after",
    ]
    assert daily["downstream"] == ["mart.total", "tableau.sales", "workbook.board"]
    assert found["tables"]["mart.shops"]["edits"][0]["subject"] == "functions/f.sql"
    assert set(found["others"]) == {"tabflow.yaml", "tableau.sales"}
    said = plan()
    assert "freeze_after is removed; it was 1d" in said
    assert "written-out-secret" not in said

    shop.write("warehouse/moved/daily.sql", DAILY.replace("AS total", "AS units"))
    words = ["schema", "plan", "--against", "HEAD", "--project", str(shop.folder)]
    result = CliRunner().invoke(build_app("schema"), words)
    assert isinstance(result.exception, InvalidProject)
    assert 'column "total" is removed\n            read by mart.total' in result.stdout
    assert "no longer defined" not in result.stdout


def test_the_log_of_a_dashboard_shows_the_file_the_mapping_the_sql_and_the_restatement(shop):
    commit(shop, "Start")
    shop.run()
    shop.wait(days=1)
    tuesday = shop.now
    shop.deliver("sales/2026-03-01/late.csv", "day,shop,Units\n2026-03-01,a,10\n")
    shop.run()
    shop.deliver("shops.csv", "shop,region\na,west\n")
    shop.run()
    shop.write("mart/total.sql", "SELECT SUM(total) * 100 AS total FROM warehouse.daily")
    in_cents = commit(shop, "Count in cents")
    shop.write("notes.txt", "Unrelated")
    head = commit(shop, "Add notes")
    shop.run()
    shop.amend("lake.sales", freeze_after="1d")
    shop.deliver("sales/2026-03-02/refund.csv", "day,shop,Units\n2026-03-02,a,-1\n")
    shop.restate("lake.sales", 2, "Refunds")
    shop.run()

    with shop.session() as session:
        entries = log_of(session, "workbook.board", since=tuesday).to_json()["entries"]
        one_day = log_of(session, "lake.sales", key_of(1)).to_json()["entries"]
    restated, mapped, late = (entry for entry in entries if entry["name"].startswith("lake."))
    assert (restated["kind"], restated["reason"], restated["by"]) == (
        "restatement",
        "Refunds",
        "tester",
    )
    assert (restated["commit"], restated["uncommitted"]) == (head, True)
    assert mapped["files"] == ["landing/shops.csv"]
    assert late["files"] == ["landing/sales/2026-03-01/late.csv"]
    (redefined,) = (entry for entry in entries if entry.get("definition_changed"))
    assert redefined["changed_in"] == {"id": in_cents, "author": "Ana", "subject": "Count in cents"}
    assert [entry["kind"] for entry in entries].count("refresh") == 3
    assert [e["rows"] for e in one_day] == [{"before": 1, "after": 2}, {"before": None, "after": 1}]
    said = tabflow(shop, "log", "sales").stdout
    assert "lake.sales restated 2026-03-02: 1 -> 2 rows\n  by tester: Refunds" in said
    assert "by Ana: Count in cents" in said

    # The records still tell of the last build and of each restatement.
    with shop.session() as session:
        history.History(session.state).forget("lake.sales")
        kinds = [entry.kind for entry in log_of(session, "lake.sales", key_of(2)).entries]
    assert sorted(kinds) == ["build", "restatement"]


def test_the_history_keeps_the_newest_builds_of_each_day_and_all_that_a_person_decided(shop):
    def entry(key, minutes, kind=history.BUILD):
        return history.Entry("lake.sales", key, shop.now + timedelta(minutes=minutes), kind, "why")

    with shop.session() as session:
        store = history.History(session.state)
        store.add([entry(key_of(2), 0), entry(key_of(1), 0, "erasure")])
        for minute in range(history.MOST_PER_PARTITION + 5):
            store.add([entry(key_of(1), minute)])
        kept = store.of("lake.sales")
        assert len(kept) == history.MOST_PER_PARTITION + 2
        assert kept[2].at == shop.now + timedelta(minutes=5)
        shop.now += history.KEPT_FOR + timedelta(days=1)
        store.add([entry(WHOLE, 0)])
        assert [each.kind for each in store.of("lake.sales")] == ["erasure", "build"]


def test_why_of_a_column_goes_down_to_the_files_and_up_to_the_workbooks(shop):
    assert tabflow(shop, "why", "warehouse.daily.TOTAL").stdout.splitlines() == [
        "warehouse.daily.total  INT64",
        "  SUM(n), in warehouse/sales/daily.sql",
        "  from lake.sales.n  INT64",
        '    read from landing/sales/{date}/*.csv, as "Units"',
        "",
        "Read by:",
        "  mart.total.total",
        '  tableau.sales "Sales"',
        "  workbook.board",
    ]
    shop.write("mart/total.sql", "SELECT totl FROM warehouse.daily")
    found = json.loads(tabflow(shop, "why", "lake.sales.n", "--json").stdout)
    assert found["readers"]["columns"] == ["warehouse.daily.total"]
    assert found["readers"]["unknown"] == ["mart.total", "tableau.sales"]
    with pytest.raises(UsageError, match='Did you mean "region"'):
        tabflow(shop, "why", "lake.shops.regin")


def test_views_and_merges_are_inferred_pinned_traced_and_switched_like_any_table(shop):
    shop.write("warehouse/big.sql", "SELECT day, shop, n FROM lake.sales WHERE n > 1")
    shop.write("warehouse/big.yaml", {"view": True})
    shop.write("warehouse/last.yaml", {"latest": {"of": "lake.sales", "key": ["shop"]}})
    shop.write("mart/big.sql", "SELECT SUM(n) AS n FROM warehouse.big")
    names = ("mart.big", "warehouse.last")
    assert shop.run(*names)["errors"] == []
    commit(shop, "Start")
    shop.write("warehouse/big.sql", "SELECT day, n * 1.5 AS n FROM lake.sales")
    plan = json.loads(tabflow(shop, "schema", "plan", "--against", "HEAD", "--json").stdout)
    assert plan["tables"]["warehouse.big"]["downstream"] == ["mart.big"]
    assert shop.run(*names)["errors"] == []
    assert shop.rows("mart.big") == [(4.5,)]
    assert "n * 1.5, in warehouse/big.sql" in tabflow(shop, "why", "mart.big.n").stdout
    assert "from lake.sales.n" in tabflow(shop, "why", "warehouse.last.n").stdout
    assert "lake.sales built" in tabflow(shop, "log", "mart.big", "--upstream").stdout
    for said in ("Wrote", "No change to"):
        lines = tabflow(shop, "schema", "infer", "warehouse.*", "mart.big").stdout.splitlines()
        assert [line.startswith(said) for line in lines] == [True] * 4
    assert days_in(shop.run(*names), "built") == {}


def test_automation_goes_on_around_a_fault_and_dagster_still_shows_what_it_stops(shop):
    shop.write("mart/total.sql", "SELECT totl FROM warehouse.daily")
    with shop.session(partial=True) as session:
        launched = {name for each in Scheduler(session).tick().launches for name in each.work.names}
        graph = automated_definitions(session.project).get_repository_def().asset_graph
    assert launched == {"lake.sales", "lake.shops", "warehouse.daily", "mart.shops"}
    groups = {".".join(node.key.path): node.group_name for node in graph.asset_nodes}
    assert groups["warehouse.daily"] == "warehouse/sales"
    assert groups["mart.total"] == groups["tableau.sales"] == "broken"


def test_five_tables_over_three_seeds_take_five_queries_and_nothing_else(sandbox):
    seeds = {"people": "id,name\n1,Ann", "orders": "id,person\n1,1\n2,1", "paid": "id,cents\n2,250"}
    for name, rows in seeds.items():
        sandbox.write(f"seeds/{name}.csv", f"{rows}\n")
        seed = str(sandbox.folder / f"seeds/{name}.csv")
        tabflow(sandbox, "schema", "infer", seed, "--table", f"lake.{name}")
    queries = {
        "warehouse/people": "SELECT id AS person, name FROM lake.people",
        "warehouse/orders": "SELECT * FROM lake.orders",
        "warehouse/paid": "SELECT id, cents / 100 AS amount FROM lake.paid",
        "mart/orders": "SELECT * FROM warehouse.orders LEFT JOIN warehouse.paid USING (id)",
        "mart/people": "SELECT name, COUNT(*) AS n, SUM(amount) AS spent "
        "FROM warehouse.people JOIN mart.orders USING (person) GROUP BY name",
    }
    for stem, sql in queries.items():
        sandbox.write(f"{stem}.sql", sql)
    assert sandbox.run()["errors"] == []
    assert sandbox.rows("mart.people") == [("Ann", 2, 2.5)]
    commit(sandbox, "Start")
    sandbox.write("seeds/paid.csv", "id,cents\n2,300\n")
    said = tabflow(sandbox, "schema", "plan", "--against", "HEAD").stdout
    assert "seeds/paid.csv changed\n            downstream: warehouse.paid, mart.orders" in said
