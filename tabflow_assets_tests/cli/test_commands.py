import json

import pytest

from tabflow_assets.core.version import VERSION
from tabflow_assets_tests.projects.two_zones import (
    built_shop,
    define_shop,
    deliver_orders,
    order_file,
    orders,
)


def test_run_json_has_the_documented_shape_and_errors_also_reach_people(sandbox):
    define_shop(sandbox)
    sandbox.write("datasources/total.yaml", "name: Total\nproject: R\nreads: [mart.total]")
    noisy = "import os\ndef build(inputs, day):\n    print('noise')\n    os.system('echo more')\n"
    noisy += "    return inputs['mart.total']"
    sandbox.table("mart.copy", "orders INT64, quantity INT64", python=noisy, inputs=["mart.total"])
    deliver_orders(sandbox, 1, 2)
    sandbox.deliver(order_file(3), orders(3, quantity=1.5))
    result = sandbox.cli("run", "--json", exit_code=1)
    report = json.loads(result.stdout)
    assert report["tables"]["lake.orders"] == {
        "built": ["2026-03-01", "2026-03-02"],
        "failed": ["2026-03-03"],
        "waiting": ["2026-03-04"],
        "frozen": [],
    }
    assert report["tables"]["mart.copy"]["built"] == ["all"]
    assert report["datasources"] == {
        "tableau.total": {"status": "refreshed", "attempts": 1, "simulated": True}
    }
    (error,) = report["errors"]
    assert (error["name"], error["day"]) == ("lake.orders", "2026-03-03")
    assert error["message"].splitlines()[0] in result.stderr

    assert "refreshed (simulated)" in sandbox.cli("refresh", "total").stdout


def test_a_run_with_nothing_to_do_imports_no_engine(sandbox):
    built_shop(sandbox)
    imports = sandbox.cli("run", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "pydantic" in loaded
    assert not loaded & {"dagster", "duckdb", "pandas", "pyarrow", "sqlglot", "requests"}


def test_a_dry_run_gives_the_reasons_and_changes_nothing(sandbox):
    built_shop(sandbox)
    sandbox.deliver(order_file(1, "late"), orders(1, first_id=90))
    assert f"{order_file(1, 'late')} came" in sandbox.cli("run", "--dry-run").stdout
    plan = sandbox.cli_json("run", "--dry-run")["plan"]
    assert plan["warehouse.sales"]["days"] == {"2026-03-02": "lake.orders changed on 2026-03-01"}
    assert sandbox.rows("mart.total") == [(6, 6)]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "mart.totl"], 'Did you mean "mart.total"?'),
        (["run", "--from", "2026-03-04", "--to", "2026-03-01"], "Swap them"),
        (["run", "--from", "04/03/2026"], "is not a day"),
        (["--env", "prod", "run"], 'no environment "prod"'),
        (["refresh", "nothing"], "no datasource"),
        (["query", "DELETE FROM lake.orders WHERE TRUE"], "DELETE"),
        (["query", "SELECT quantty FROM lake.orders"], "quantity"),
        (["init"], "exists already"),
        (["demo", "."], "not empty"),
    ],
)
def test_an_invalid_call_exits_with_2_and_says_why(sandbox, arguments, said):
    define_shop(sandbox)
    result = sandbox.cli(*arguments, exit_code=2)
    assert said in result.stderr
    assert result.stdout == ""


def test_query_writes_each_format(sandbox):
    built_shop(sandbox)
    sql = "-- The first.\nSELECT id, ts, NULL AS nothing, 'a,\"b' AS text "
    sql += "FROM lake.orders ORDER BY id LIMIT 1"
    assert json.loads(sandbox.cli("query", sql, "--format", "json").stdout) == [
        {"id": 10, "ts": "2026-03-01T03:00:00Z", "nothing": None, "text": 'a,"b'}
    ]
    as_csv = sandbox.cli("query", sql, "--format", "csv").stdout
    assert as_csv == 'id,ts,nothing,text\n10,2026-03-01T03:00:00Z,,"a,""b"\n'
    assert sandbox.cli("query", sql).stdout.splitlines()[2].split()[2] == "NULL"


def test_a_table_that_was_never_built_is_empty_with_a_warning(sandbox):
    define_shop(sandbox)
    result = sandbox.cli("query", "SELECT * FROM mart.total", "--format", "json")
    assert json.loads(result.stdout) == []
    assert "never built" in result.stderr


def test_a_query_that_fails_on_its_rows_exits_with_1_and_writes_nothing(sandbox):
    built_shop(sandbox)
    result = sandbox.cli("query", "SELECT 1 / (id - 41) FROM lake.orders", "--json", exit_code=1)
    assert (result.stdout, "zero" in result.stderr.lower()) == ("", True)


def test_init_starts_a_project_that_runs(sandbox):
    sandbox.cli("init", "new shop")
    report = sandbox.cli_json("run", env={"TABFLOW_PROJECT": "new shop"})
    assert len(report["tables"]["mart.daily_sales"]["built"]) == 1
    assert ".env" in (sandbox.folder / "new shop/.gitignore").read_text()


def test_doctor_reports_a_root_that_is_not_there(sandbox):
    findings = sandbox.cli_json("doctor")["findings"]
    assert [f["level"] for f in findings if "landing" in f["subject"]] == ["warning"]


def test_help_loads_every_command_and_the_version_shows(sandbox):
    assert "restate" in sandbox.cli("--help").stdout
    assert sandbox.cli("--version").stdout == f"tabflow {VERSION}\n"
