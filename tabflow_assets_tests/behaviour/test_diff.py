"""`diff` says what a run would publish, and changes nothing."""

import json
import random
import time
from collections import Counter

import pytest
import yaml
from markdown_it import MarkdownIt

from tabflow_assets.cli.diff import as_markdown, as_text
from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.request import Request
from tabflow_assets.engine.results import Reporter
from tabflow_assets.example.install import install_starter
from tabflow_assets.tools.diff import Change, open_trial
from tabflow_assets_tests.projects.regions import BY_REGION, Branch, lay_out, production_writes
from tabflow_assets_tests.sandbox import key_of, schema_json

ALL_WEST = BY_REGION.replace("day, region, SUM", "day, 'west' AS region, SUM").removesuffix(
    ", region"
)
DOUBLED = BY_REGION.replace("SUM(amount)", "SUM(amount) * 2")
LEFT_BY_A_KILL = "tabflow_diff_1000_0123abcd"


def tried(box, *names, first=None, last=None, by=None):
    request = Request(names, first and key_of(first), last and key_of(last))
    with box.session(partial=True) as session:
        change = Change(session, request)
        with open_trial(change, by, Reporter()) as trial:
            trial.estimate_bytes()
            return trial.carry_out(), change.project


def diff(box, *names, **options):
    return json.loads(json.dumps(tried(box, *names, **options)[0].to_json()))


def days(*numbers):
    return [key_of(number).label for number in numbers]


@pytest.fixture
def shop(sandbox):
    lay_out(sandbox, days=9).run()
    return sandbox


def test_it_shows_revenue_moving_between_regions_and_writes_nothing_to_production(anywhere):
    box = lay_out(anywhere, days=2)
    box.amend("mart.sales", checks={"unique": ["region"]})
    box.write("datasources/sales.yaml", {"name": "Sales", "reads": ["mart.sales"]})
    box.write("datasources/total.yaml", {"name": "Total", "reads": ["mart.total"]})
    box.write("workbooks/board.yaml", {"name": "Board", "datasources": ["tableau.sales"]})
    box.run("mart.total")
    if bigquery := box.environment.get("bigquery"):
        box.configure(bigquery=bigquery | {"maximum_bytes_billed": "1GB"})
        with box.session() as session:
            session.warehouse.connection.client.create_dataset(LEFT_BY_A_KILL)
    box.write("mart/sales.sql", ALL_WEST)
    with production_writes(box) as writes:
        found = diff(box, first=2, last=2, by="region")
    assert writes.to_production == []

    sales, total = found["tables"].values()
    assert (sales["days"], sales["errors"]) == (days(2), [])
    assert sales["rows"] == {"before": 2, "after": 1, "added": 1, "removed": 2}
    assert sales["sums"] == {"amount": {"before": 60, "after": 60}}
    assert {each["value"]: each["sums"]["amount"] for each in sales["by"]} == {
        "east": {"before": 20, "after": None},
        "west": {"before": 40, "after": 60},
    }
    east, west = sales["examples"]
    assert (east["key"]["region"], east["after"]) == ("east", None)
    assert (west["before"]["amount"], west["after"]["amount"]) == (40, 60)
    assert (total["sums"], total["rows"]["added"]) == ({"amount": {"before": 90, "after": 90}}, 0)
    assert "mart.sales 2026-03-01 as stored" in total["notes"][0]
    assert (found["datasources"], found["workbooks"]) == (["tableau.sales"], ["workbook.board"])

    if not bigquery:
        assert list((box.folder / ".tabflow/local/scratch").iterdir()) == []
        return
    (scratch,) = set(writes.elsewhere) - {LEFT_BY_A_KILL}
    made = [r for r in writes.proxy.requests if r.method == "POST" and not r.job]
    dataset, *tables = (json.loads(request.body) for request in made)
    assert dataset["defaultTableExpirationMs"]
    assert all(int(table["expirationTime"]) / 1000 < time.time() + 5 * 3600 for table in tables)
    assert not any(
        b"expirationTime" in r.body for r in writes.proxy.requests if r.method == "PATCH"
    )
    assert {job["query"]["maximumBytesBilled"] for job in writes.proxy.jobs()} == {str(1 << 30)}
    with box.session() as session:
        for name in (scratch, LEFT_BY_A_KILL):
            assert session.warehouse.connection.dataset(bigquery["project"], name) is None


def test_it_takes_the_last_seven_complete_days_and_leaves_the_frozen_ones(shop):
    assert diff(shop)["tables"] == {}
    shop.amend("mart.sales", frozen_through="2026-03-04")
    shop.write("mart/sales.sql", DOUBLED)
    found = diff(shop)
    sales, total = found["tables"].values()
    assert (sales["frozen"], sales["days"]) == (days(3, 4), days(5, 6, 7, 8, 9))
    assert total["sums"]["amount"] == {"before": 1350, "after": 2400}
    assert diff(Branch(shop)) == found
    assert list(diff(shop, "mart.total")["tables"]) == ["mart.sales", "mart.total"]


def test_it_takes_the_running_month_too_and_shows_fractions_as_numbers(sandbox):
    box, february = sandbox, {"column": "day", "start": "2026-02-01"}
    load = {"from": "landing/*.csv", "keep": "latest"}
    box.table("lake.ads", "day DATE, ad STRING, cost NUMERIC", partition=february, load=load)
    box.deliver("ads.csv", "day,ad,cost\n2026-02-01,1.5,1\n2026-03-19,1.5,3\n")
    close = """SELECT DATE_TRUNC(day, MONTH) AS month, ad, SUM(cost) AS cost FROM lake.ads
    WHERE day BETWEEN @start_date AND @end_date GROUP BY month, ad"""
    box.write("mart/close.sql", close)
    months = {"column": "month", "every": "month"}
    box.write("mart/close.yaml", {"partition": months, "freeze_after": "5d"})
    box.run()
    box.write("mart/close.sql", close.replace("SUM(cost)", "SUM(cost) * 3 / 2"))
    found, project = tried(box, by="cost")
    written = json.loads(json.dumps(found.to_json()))["tables"]["mart.close"]
    assert (written["frozen"], written["days"]) == (["2026-02-01"], ["2026-03-01"])
    assert written["examples"][-1]["after"]["cost"] == "4.5"
    text = "\n".join(as_text(found, project))
    assert 'ad="1.5", cost=4.5' in text
    assert '"4.5"' not in text


def test_changed_columns_seeds_names_and_partitioning_are_compared(shop):
    sql = BY_REGION.replace("region, SUM(amount)", "COUNT(*) AS n, SUM(amount) / 1")
    shop.write("mart/sales.sql", sql)
    sales, total = diff(shop, first=1, last=1)["tables"].values()
    assert sales["columns"] == {"added": ["n"], "removed": ["region"], "retyped": ["amount"]}
    assert (sales["rows"]["added"], sales["sums"]["n"]) == (0, {"before": None, "after": 2})
    assert total["sums"]["amount"] == {"before": 1350, "after": 1350}

    shop.write("mart/sales.sql", BY_REGION)
    shop.amend("mart.sales", partition={"column": "day", "every": "week"})
    assert diff(shop)["tables"]["mart.sales"]["rows"]["before"] == 18

    shop.amend("mart.sales", partition={"column": "day"})
    shop.write("seeds/shops.csv", "shop,region\na,east\nb,north\n")
    (shop.folder / "mart/total.sql").rename(shop.folder / "mart/all.sql")
    shop.write("mart/all.yaml", {"renamed_from": "mart.total"})
    shops, sales, renamed = diff(shop)["tables"].values()
    assert (shops["rows"]["added"], sales["rows"]["added"]) == (1, 7)
    assert renamed["rows"] == {"before": 1, "after": 1, "added": 0, "removed": 0}


def test_a_changed_lake_table_and_a_python_table_are_built_and_a_kill_leaves_nothing(shop):
    code = "def build(inputs, day):\n    return inputs['lake.orders'][['amount']] * {}\n"
    shop.table("mart.py", "amount INT64", python=code.format(1), inputs=["lake.orders"])
    shop.run()
    shop.write("mart/py.py", code.format(2))
    columns = "day DATE, id STRING, shop STRING, amount INT64, email STRING"
    shop.write("lake/orders.schema.json", schema_json(columns))
    orders, python, sales = map(diff(shop)["tables"].get, ["lake.orders", "mart.py", "mart.sales"])
    assert (orders["columns"]["retyped"], orders["rows"]["added"]) == (["id"], 0)
    assert (python["rows"]["after"], sales["rows"]["added"]) == (18, 0)

    rows = shop.rows("mart.py")
    shop.write("mart/py.py", "import os\n\ndef build(inputs, day):\n    os._exit(9)\n")
    shop.cli("diff", "mart.py", exit_code=9)
    scratch = shop.folder / ".tabflow/local/scratch"
    assert list(scratch.rglob("*.parquet"))
    assert (shop.rows("mart.py"), list(scratch.iterdir())) == (rows, [])


def test_a_query_that_fails_breaks_a_check_or_is_invalid_is_a_result(shop):
    shop.write("mart/sales.sql", BY_REGION.replace("SUM(amount)", "DIV(7200, SUM(amount) - 90)"))
    sales = diff(shop)["tables"]["mart.sales"]
    assert (sales["days"], sales["errors"][0]["day"]) == (days(3, 4, 5, 6, 7, 8), "2026-03-09")
    shop.write("mart/sales.sql", ALL_WEST + ", shop")
    shop.amend("mart.sales", checks={"unique": ["region"]})
    assert "unique" in diff(shop, last=1)["tables"]["mart.sales"]["errors"][0]["message"]
    shop.write("mart/sales.sql", BY_REGION.replace("SUM(amount)", "SUM(amont)"))
    sales, total = diff(shop)["tables"].values()
    assert ("amont" in sales["errors"][0]["message"], total["waiting"]) == (True, ["all"])
    with pytest.raises(UsageError, match=r"lake\.orders"):
        diff(shop, "lake.order")
    with pytest.raises(UsageError, match='no table that is compared has a column "regoin"'):
        diff(shop, "lake.shops", by="regoin")


def test_no_personal_value_is_shown_and_other_values_stay_text_in_markdown(shop):
    sql = (
        "SELECT email, LOWER(email) AS copy, amount, {} AS note FROM lake.orders WHERE amount = 10"
    )
    shop.write("mart/people.sql", sql.format("'x'"))
    shop.write("mart/people.yaml", {"checks": {"unique": ["email"]}})
    shop.run()
    note = "a|b <img src=x> `c` *d* _e_ [f](g) @h\\n# i"
    shop.write("mart/people.sql", sql.format(f"'{note}'"))
    with pytest.raises(UsageError, match="personal"):
        diff(shop, by="copy")
    shop.amend("lake.orders", personal=None)
    found, project = tried(shop, by="note")
    text, markdown = ("\n".join(write(found, project)) for write in (as_text, as_markdown))
    assert "example.test" not in text + markdown + json.dumps(found.to_json())
    assert f'changed a row: note from "x" to "{note}"' in text
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    inline = [child for token in tokens for child in token.children or ()]
    assert {t.content for t in inline if t.type != "text"} == {"<code>", "</code>"}
    assert f'note="{note}"' in [token.content for token in inline]


def test_rows_with_columns_of_any_type_are_compared(sandbox):
    values = (
        "[1, {0}] AS a, STRUCT({0} AS x, ['y'] AS y) AS r, JSON '{{}}' AS j, b'b' AS b, TRUE AS t, "
        "NUMERIC '1.25' * {0} AS n, CAST('NaN' AS FLOAT64) AS f, TIME '01:00:00' AS `at`"
    )
    sandbox.write("mart/all.sql", f"SELECT {values.format(1)} UNION ALL SELECT {values.format(2)}")
    sandbox.run()
    sandbox.write("mart/all.sql", f"SELECT {values.format(1)} UNION ALL SELECT {values.format(1)}")
    found = diff(sandbox, by="a")["tables"]["mart.all"]
    assert found["rows"] == {"before": 2, "after": 2, "added": 1, "removed": 1}
    assert found["sums"]["n"] == {"before": 3.75, "after": 2.5}


WINDOW = "day BETWEEN @start_date AND @end_date"
KINDS = {
    "warehouse.kept": (
        "SELECT day, id, amount FROM lake.orders WHERE MOD(amount, 7) != {}",
        {"view": True},
    ),
    "warehouse.daily": (
        f"SELECT day, id, MOD(amount, 40 + {{}}) AS amount FROM warehouse.kept WHERE {WINDOW}",
        {"partition": {"column": "day"}, "frozen_through": "2026-03-02"},
    ),
    "mart.rolling": (
        "SELECT @partition_date AS day, DIV(SUM(amount), {}) AS amount FROM warehouse.daily "
        "WHERE day BETWEEN DATE_SUB(@partition_date, INTERVAL 2 DAY) AND @partition_date",
        {"partition": {"column": "day"}},
    ),
    "mart.weekly": (
        "SELECT @partition_date AS day, SUM(amount) * {} AS amount FROM warehouse.daily "
        f"WHERE {WINDOW}",
        {"partition": {"column": "day", "every": "week"}},
    ),
    "mart.balance": (
        "SELECT @partition_date AS day, SUM(amount) + {} AS amount FROM ("
        "SELECT amount FROM warehouse.daily WHERE day = @partition_date UNION ALL SELECT amount "
        "FROM mart.balance WHERE day = DATE_SUB(@partition_date, INTERVAL 1 DAY))",
        {"partition": {"column": "day"}},
    ),
    "mart.whole": ("SELECT id, SUM(amount) + {} AS amount FROM warehouse.daily GROUP BY id", {}),
}
MERGES = {
    "mart.newest": {"latest": {"of": "warehouse.daily", "key": ["id"]}},
    "mart.past": {"history": {"of": "warehouse.daily", "key": ["id"], "track": ["amount"]}},
}


def test_what_it_predicts_is_what_a_run_then_publishes(sandbox):
    box, chance = lay_out(sandbox, days=10), random.Random(20)
    for name, (sql, settings) in KINDS.items():
        box.write(f"{name.replace('.', '/')}.sql", sql.format(1))
        box.write(f"{name.replace('.', '/')}.yaml", settings)
    box.table("mart.balance", "day DATE, amount INT64", partition={"column": "day"})
    for name, settings in MERGES.items():
        box.write(f"{name.replace('.', '/')}.yaml", settings)
    box.table(
        "lake.spend",
        "day DATE, amount INT64",
        load={"from": "./seeds/spend.csv", "keep": "latest"},
        partition={"column": "day", "start": "2026-03-01", "end": "2026-03-10"},
    )
    stored, moved = [*list(KINDS)[1:], *MERGES, "lake.spend"], set()

    def edit_seed():
        rows = (f"2026-03-{day:02},{chance.randint(1, 2)}\n" for day in range(1, 11))
        box.write("seeds/spend.csv", "day,amount\n" + "".join(rows))

    def contents():
        with box.session() as session:
            found = {}
            for name in stored:
                with session.catalog.read(name) as rows:
                    found[name] = rows.as_dicts()
            return found

    edit_seed()
    assert box.run()["errors"] == []
    after = contents()
    for turn, first in enumerate([None, 2, None, 5]):
        for name in {list(KINDS)[turn], chance.choice(list(KINDS))}:
            box.write(f"{name.replace('.', '/')}.sql", KINDS[name][0].format(turn + 2))
        edit_seed()
        last = first and chance.randint(first, 8)
        predicted = diff(box, first=first, last=last)["tables"]
        assert box.run(first=first, last=last)["errors"] == []
        before, after = after, contents()
        for name in predicted.keys() & stored:
            own = predicted[name]
            assert (own["errors"], bool(own["days"] or own["frozen"])) == ([], True), name
            labels = {*own["days"]}
            old, new = (
                [r for r in side[name] if "all" in labels or str(r["day"]) in labels]
                for side in (before, after)
            )
            olds, news = (Counter(map(repr, rows)) for rows in (old, new))
            counts = len(old), len(new), (news - olds).total(), (olds - news).total()
            assert tuple(own["rows"].values()) == counts, (turn, name)
            if labels:
                assert own["sums"]["amount"]["after"] == sum(row["amount"] or 0 for row in new)
            moved |= {name} if own["rows"]["added"] else set()
        if not first:
            assert [n for n in stored if n not in predicted and before[n] != after[n]] == []
        else:
            box.run()
            after = contents()
    assert moved == set(stored)


def test_the_command_fails_its_check_and_restate_shows_the_same_comparison(shop):
    shop.write("mart/sales.sql", ALL_WEST)
    asked = ("mart.sales", "--from", "2026-03-01", "--to", "2026-03-01", "--by", "region")
    shown = shop.cli("diff", *asked, "--check", exit_code=1).stdout
    preview = shop.cli("restate", *asked, "--reason", "Regions", exit_code=2).stdout
    assert 'region="west" rows 1 1 1 added, 1 removed sum of amount 20 30' in " ".join(
        shown.split()
    )
    assert " ".join(preview.split()) in " ".join(shown.split())


def test_the_workflow_that_init_writes_compares_without_productions_secrets(sandbox, monkeypatch):
    (sandbox.folder / "tabflow.yaml").unlink()
    install_starter(sandbox.folder, sandbox.now.date())
    jobs = yaml.safe_load((sandbox.folder / ".github/workflows/tabflow.yaml").read_text())["jobs"]
    runs = [step.get("run", "").split() for job in jobs.values() for step in job["steps"]]
    commands = [words[1] for words in runs if words[:1] == ["tabflow"]]
    assert commands == ["validate", "test", "schema", "diff"]
    for name in jobs["diff"]["env"]:
        monkeypatch.setenv(name, "x1")
    assert sandbox.load(env="dev").base.env_name == "prod"
