import codecs
from datetime import timedelta

import pytest

from tabflow_assets.core.errors import InvalidProject, UsageError
from tabflow_assets.project.loader import load_project
from tabflow_assets_tests.projects.two_zones import SALES, define_orders, define_shop
from tabflow_assets_tests.sandbox import key_of

ORDERS = "load:\n  from: landing/o/{date}/*.csv\npartition: {column: utc_day, start: 2026-03-01}\n"


@pytest.fixture
def shop(sandbox):
    define_shop(sandbox)
    return sandbox


def problems(box, env=None):
    with pytest.raises(InvalidProject) as raised:
        load_project(box.folder, env)
    return [str(problem) for problem in raised.value.problems]


def test_dependencies_and_days_come_from_the_sql(shop):
    project = shop.load()
    assert list(project.tables)[2:] == ["warehouse.sales", "mart.total"]
    sales = project.tables["warehouse.sales"]
    assert list(sales.inputs) == ["lake.orders", "lake.products"]
    assert (sales.partitioning.start, sales.partitioning.end) == (key_of(2), key_of(4))
    assert project.warnings == ()


def test_every_fault_is_reported_in_one_go_with_the_nearest_name(shop):
    shop.write("lake/orders.yaml", ORDERS + "cheks: {}\nchecks:\n  unique: [idd]\n")
    shop.write("warehouse/sales.sql", SALES.replace("o.quantity", "o.quantty AS quantity"))
    shop.write("mart/total.sql", "SELECT 1 AS orders,\n  2 AS quantity\nFROM warehouse.sale")
    shop.table("mart.a", "n INT64", "SELECT n FROM mart.b")
    shop.table("mart.b", "n INT64", "SELECT n FROM mart.a")
    shop.table("mart.typed", "n INT64", "SELECT 'text' AS n")
    shop.write("datasources/d.yaml", "name: D\nproject: P\nreads: [mart.totl]\n")
    found = "\n".join(problems(shop))
    for expected in (
        'lake/orders.yaml, line 4: "cheks" is not a known key. Did you mean "checks"?',
        'lake/orders.yaml, line 6: "idd" is not a column in lake/orders.schema.json. Did you',
        "warehouse/sales.sql, line 2",
        'mart/total.sql, line 3: "warehouse.sale" is not a table of this project. Did you mean',
        "in a cycle: mart.",
        "mart/typed.sql, line 1",
        'datasources/d.yaml, line 3: "mart.totl" is not a table',
    ):
        assert expected in found


@pytest.mark.parametrize(
    ("path", "content", "said"),
    [
        ("lake/orders.yaml", ORDERS + "due: 3 hours\n", 'line 4: due: "3 hours" is not a duration'),
        ("lake/orders.yaml", ORDERS + "lookback: 1d\n", "line 4: lookback is not for lake"),
        ("lake/orders.yaml", ORDERS + "load: {}\n", 'line 4: "load" is also on line 1'),
        ("lake/orders.yaml", ORDERS + "checks:\n\tunique: id\n", "Indent with spaces"),
        ("lake/orders.yaml", ORDERS.replace("landing", "landng"), 'Did you mean "landing"?'),
        ("lake/orders.yaml", ORDERS.replace("{date}", "x"), "needs {date}"),
        ("lake/orders.yaml", ORDERS.replace("o/", "../"), "must be a storage root and then"),
        ("lake/orders.yaml", ORDERS.replace("utc_day", "id"), "must be a DATE"),
        ("lake/orders.yaml", ORDERS.replace("03-01", "02-30"), '"2026-02-30" is not a day'),
        ("lake/orders.yaml", ORDERS.replace(", start: 2026-03-01", ""), "start is required"),
        ("lake/orders.yaml", ORDERS.replace("  from", "  keep: last\n  from"), '"latest"'),
        ("lake/orders.yaml", ORDERS + "checks: {accepted_values: {id: [x]}}", "INT64"),
        ("lake/orders.yaml", "- a\n", "`key: value`"),
        ("lake/orders.yaml", "a: " + "[" * 9999, "nests"),
        ("lake/orders.yaml", "description: 注文\n".encode("cp932"), "Save the file as UTF-8"),
        ("lake/extra.yml", "", "rename it to extra.yaml"),
        ("lake/my-table.yaml", "", "Rename the file"),
        ("mart/lonely.py", "def build(inputs, day): ...", "needs mart/lonely.schema.json"),
        ("mart/total.py", "def build(inputs, day): ...", "exactly one of"),
        ("mart/total.yaml", "inputs: [lake.orders]", "does not read"),
        ("mart/total.yaml", "freeze_after: 7d", "is for partitioned tables"),
        ("mart/total.schema.json", '[\n{"name": "orders",}]', "line 2: this is not JSON"),
        ("mart/total.schema.json", '[\n\n{"name": "n", "type": "INT46"}]', 'line 3: column "n"'),
        ("mart/total.schema.json", '[{"name": "n", "type": "RECORD"}]', "a list of columns"),
        ("warehouse/sales.sql", SALES + "AND EXISTS(SELECT 1 FROM mart.total)", "own layer"),
        ("tabflow.yaml", "name: x\ntimezone: Asia/Tokio", 'Did you mean "Asia/Tokyo"?'),
        ("tabflow.yaml", "name: x\nversion: 2", "Upgrade"),
        ("tabflow.yaml", "name: x\nenviroments: {local: }", 'Did you mean "environments"?'),
    ],
)
def test_a_fault_names_its_file_and_its_fix(shop, path, content, said):
    shop.write(path, content)
    assert any(p.startswith(path.rpartition(".")[0]) and said in p for p in problems(shop))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
    ],
)
def test_files_read_the_same_however_an_editor_saved_them(shop, save):
    before = shop.load().tables
    for pattern in ("*.yaml", "*/*.yaml", "*/*.sql", "*/*.json"):
        for file in shop.folder.glob(pattern):
            file.write_bytes(save(file.read_text()))
    assert shop.load().tables == before


def test_values_that_yaml_would_reinterpret_stay_as_written(shop):
    values = "[NO, on, 007, 1.10, 9:30, null, true, 12]"
    shop.write("lake/orders.yaml", ORDERS + f"checks:\n  accepted_values: {{product: {values}}}")
    accepted = shop.load().tables["lake.orders"].settings.checks.accepted_values["product"]
    assert f"[{', '.join(accepted)}]" == values


def test_variables_are_filled_for_the_chosen_environment_only(shop, monkeypatch):
    prod = {"storage": {"landing": "gs://${BUCKET}/${FOLDER}"}}
    environments = {"local": shop.environment, "prod": prod}
    shop.write("tabflow.yaml", {**shop.head, "environments": environments})
    assert shop.load().env_name == "local"
    assert "${BUCKET} is not set" in problems(shop, "prod")[0]
    shop.write(".env", "BUCKET=from-file\nFOLDER='in'\n")
    monkeypatch.setenv("BUCKET", "exported")
    assert load_project(shop.folder, "prod").environment.storage["landing"] == "gs://exported/in"
    assert 'Did you mean "prod"?' in problems(shop, "prd")[0]


def test_a_variables_value_never_appears_in_a_problem(shop, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    shop.write("lake/orders.yaml", ORDERS + "due: ${SECRET}\n")
    (problem,) = problems(shop)
    assert "${SECRET}" in problem
    assert "hunter2" not in problem


def test_a_start_that_cuts_off_an_inputs_history_is_warned_of(sandbox):
    define_orders(sandbox)
    late = {"column": "day", "start": "2026-03-03"}
    sandbox.table("lake.ads", "day DATE", load={"from": "landing/a/{date}.csv"}, partition=late)
    sql = """SELECT day FROM lake.ads JOIN lake.orders ON day = utc_day
    WHERE day BETWEEN @start_date AND @end_date AND utc_day BETWEEN @start_date AND @end_date"""
    sandbox.table("mart.both", "day DATE", sql, partition={"column": "day"})
    assert any("cuts off the history of lake.orders" in w.message for w in sandbox.load().warnings)


def test_an_input_overrides_the_tables_lookback(shop):
    shop.amend("warehouse.sales", lookback="2d", inputs={"lake.orders": {"back": "0d"}})
    assert shop.load().tables["warehouse.sales"].inputs["lake.orders"].back == timedelta(0)


def test_fingerprints_stay_what_users_have_stored(shop):
    fingerprints = {name: table.fingerprint for name, table in shop.load().tables.items()}
    assert fingerprints == {
        "lake.orders": "d59c1a31ebbe3c1d352f",
        "lake.products": "30a621ebce88e0821ac9",
        "warehouse.sales": "4dbd0190e0030ce590ce",
        "mart.total": "4279ae7629d375c2a37f",
    }


def test_a_folder_that_is_no_project_says_how_to_start(tmp_path):
    with pytest.raises(UsageError, match="tabflow init"):
        load_project(tmp_path)
