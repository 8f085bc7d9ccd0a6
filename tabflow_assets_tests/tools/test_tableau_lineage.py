"""What `import tableau`, `doctor` and the observation learn from the Metadata API."""

import time
from collections import Counter
from dataclasses import replace

import pytest
import yaml

from tabflow_assets.assets.datasource.lineage import TableNames
from tabflow_assets.assets.datasource.observe import observe_datasources
from tabflow_assets.assets.datasource.simulator.faults import InjectedFault, web_page
from tabflow_assets.assets.datasource.simulator.messages import json_reply
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.errors import Terminal
from tabflow_assets.core.bigquery import BigQuerySettings
from tabflow_assets.project.impact import workbooks_reading
from tabflow_assets.tools.doctor import diagnose_tableau
from tabflow_assets.tools.import_tableau import import_datasources

pytest_plugins = ["tabflow_assets_tests.servers.tableau"]

FULL, INCREMENTAL = "RefreshExtractTask", "IncrementExtractTask"
SALES = {"tables": ("acme.mart.sales",), "fields": ("Item", "Day"), "measures": ("Unit Cost",)}
VERIFY = {"field": "Day", "column": "day", "sums": {"Unit Cost": "unit_cost"}}


@pytest.fixture(autouse=True)
def tables(sandbox):
    sql = "SELECT DATE '2026-03-01' AS day, 'pen' AS item, 1 AS unit_cost"
    for name in ("mart.sales", "mart.stock"):
        sandbox.table(name, "day DATE, item STRING, unit_cost INT64", sql)


def imported(sandbox):
    with sandbox.session() as session:
        return import_datasources(session, {})


def keys_of(sandbox, file):
    return yaml.safe_load((sandbox.folder / file).read_text())


def warnings(sandbox):
    with sandbox.session() as session:
        return [f"{f.subject}: {f.message}" for f in diagnose_tableau(session) if f.level != "ok"]


def test_none_of_200_imported_datasources_needs_reads_typed(sandbox, tableau):
    ways = [
        (SALES, ["mart.sales"]),
        (
            {"tables": ("acme.mart.stock", "acme.mart.sales", "acme.other.x")},
            ["mart.sales", "mart.stock"],
        ),
        (
            {"custom_sql": ("SELECT * FROM `acme.mart.stock` WHERE day > <Parameters.From's>",)},
            ["mart.stock"],
        ),
        (
            {
                "custom_sql": (
                    "WITH stock AS (SELECT 1) FROM stock, `a-x`.mart.sales -- mart.stock",
                )
            },
            ["mart.sales"],
        ),
        (
            {
                "kind": "workbook",
                "custom_sql": ("SELECT ARRAY<<INT64>>[], a <<>> 1 FROM [acme:mart.sales]",),
                "tables": ("acme.mart.stock",),
            },
            ["mart.sales", "mart.stock"],
        ),
    ]
    for number in range(200):
        tableau.publish(f"d{number}", **ways[number % 5][0])
    tableau.api.node_limit = 150
    result, project = imported(sandbox), sandbox.load()
    assert (result.warnings, result.without_reads, len(project.workbooks)) == ([], 0, 40)
    reads = [list(project.datasources[f"tableau.d{number}"].reads) for number in range(200)]
    assert reads == [expected for _, expected in ways] * 40
    assert Counter(tableau.routes())["query"] == 1


def test_import_writes_each_extracts_kind_and_drafts_verify_where_it_will_hold(sandbox, tableau):
    tableau.publish("log", tasks=(INCREMENTAL,), **SALES)
    tableau.publish("both", tasks=(FULL, INCREMENTAL), filters=("Item",), **SALES)
    imported(sandbox)
    common = {"project": ["Default"], "incremental": True, "reads": ["mart.sales"]}
    assert keys_of(sandbox, "datasources/log.yaml") == {"name": "log", **common, "verify": VERIFY}
    assert keys_of(sandbox, "datasources/both.yaml") == {
        "name": "both",
        **common,
        "full_every": "7d",
    }
    assert "# verify:\n#   field: Day" in (sandbox.folder / "datasources/both.yaml").read_text()


def test_import_only_adds_to_a_file_and_says_what_a_written_reads_lacks(sandbox, tableau):
    texts = {
        "bare": "# Mine\r\nname: bare  # as published",
        "own": "name: own\nreads: mart.stock\n",
        "none": "name: none\nreads: []\n",
        "flow": "{name: flow}\n",
    }
    for name, text in texts.items():
        tableau.publish(name, tasks=(INCREMENTAL if name == "bare" else FULL,), **SALES)
        sandbox.write(f"datasources/{name}.yaml", text)
    result = imported(sandbox)
    assert result.completed == {"datasources/bare.yaml": ["incremental", "reads", "verify"]}
    assert [warning.split(":")[0] for warning in result.warnings] == ["tableau.flow", "tableau.own"]
    after = {name: (sandbox.folder / f"datasources/{name}.yaml").read_bytes() for name in texts}
    assert after.pop("bare").startswith(texts["bare"].encode() + b"\r\nincremental: true\r\n")
    assert all(text == texts[name].encode() for name, text in after.items())
    assert imported(sandbox).completed == {}


def test_workbooks_are_imported_with_their_columns_and_kept_up_to_date_until_edited(
    sandbox, tableau
):
    sales = tableau.publish("Sales", **SALES)
    live = tableau.publish("Stock", tables=("acme.mart.stock",), tasks=(), has_extract=False)
    workbook = {"kind": "workbook", "tasks": (), "has_extract": False}
    costs = tableau.publish("Costs", "Finance", shows={sales: ("Unit Cost",)}, **workbook)
    items = tableau.publish("Items", shows={sales: ("Item",), live: ()}, **workbook)
    gone = tableau.publish("Gone", shows={sales: ()}, **workbook)
    tableau.publish("Unrelated", tables=("acme.hr.pay",), **workbook)
    assert len(imported(sandbox).workbooks) == 3
    assert keys_of(sandbox, "workbooks/items.yaml") == {
        "name": "Items",
        "project": ["Default"],
        "id": items.id,
        "owner": "tabflow@example.com",
        "url": f"https://tableau.example.com/#/workbooks/{items.id[:8]}",
        "datasources": ["tableau.sales"],
        "reads": ["mart.stock"],
        "columns": {"mart.sales": ["item"]},
    }
    using = workbooks_reading(sandbox.load(), ["mart.sales"], "unit_cost")
    assert [each.name for each in using] == ["workbook.costs", "workbook.gone"]

    edited = (sandbox.folder / "workbooks/items.yaml").read_text() + "description: Mine\n"
    sandbox.write("workbooks/items.yaml", edited)
    costs.shows = items.shows = {sales: ("Day",)}
    tableau.site.content.remove(gone)
    outcomes = imported(sandbox).workbooks
    assert outcomes == {"workbooks/costs.yaml": "updated", "workbooks/gone.yaml": "removed"}
    assert (sandbox.folder / "workbooks/items.yaml").read_text() == edited


def test_a_partial_reply_is_taken_but_never_as_all_that_a_workbook_uses(sandbox, tableau):
    sales = tableau.publish("Sales", **SALES)
    tableau.publish("Wide", kind="workbook", tasks=(), shows={sales: ("Item",) * 30 + ("Day",)})
    tableau.api.node_limit = 20
    (warning,) = imported(sandbox).warnings
    assert "exceeded the 20 node limit" in warning
    keys = keys_of(sandbox, "workbooks/wide.yaml")
    assert (keys["datasources"], "columns" in keys) == (["tableau.sales"], False)


@pytest.mark.parametrize(
    ("route", "keys"), [("metadata", {"name", "project"}), ("query", {"name", "project", "reads"})]
)
def test_import_goes_on_without_a_service_that_is_off(sandbox, tableau, route, keys):
    tableau.publish("Sales", **SALES)
    tableau.faults.always(route, InjectedFault(web_page(404)))
    assert len(imported(sandbox).warnings) == 1
    assert keys_of(sandbox, "datasources/sales.yaml").keys() == keys


def test_doctor_and_the_observation_name_a_table_that_reads_lacks(sandbox, tableau):
    content = tableau.publish("売上", tables=("acme.mart.sales",))
    tableau.define("sales", name="売上", reads="mart.sales")
    with sandbox.session() as session:
        known, said = observe_datasources(session, {})
        assert said == warnings(sandbox) == []
        content.custom_sql, content.updated_at = ("SELECT 1 FROM mart.stock",), time.time()
        known, said = observe_datasources(session, known)
        assert known["tableau.sales"]["reads_lacks"] == "mart.stock"
        assert observe_datasources(session, known) == ({}, [])
        (alert,) = session.notifications.unsent()
    for text in (*said, *warnings(sandbox), alert.message):
        assert text.lower().startswith('tableau.sales "売上": it reads mart.stock, which `reads`')


def test_a_lasting_failure_is_tried_again_once_someone_edits_the_datasource(sandbox, tableau):
    content = tableau.publish("sales", failures=["Bad credentials"] * 2, updated_at=1, seconds=0)
    tableau.define("sales", fresh_within="2h")
    with sandbox.session() as session:
        for _ in range(3):
            sandbox.run("tableau.sales")
        known, _ = observe_datasources(session, {})
        assert len(tableau.jobs) == 2
        content.updated_at = time.time()
        observe_datasources(session, known)
    assert sandbox.run("tableau.sales")["datasources"]["tableau.sales"]["status"] == "refreshed"


@pytest.mark.parametrize(
    ("version", "settings", "advice"),
    [
        ("3.27", {}, "keep the task until datasources/log.yaml sets `incremental`"),
        ("3.19", {"incremental": True}, "keep the task: this version needs it"),
        ("3.27", {"incremental": True}, "or delete the task"),
    ],
)
def test_doctor_advises_deleting_an_incremental_task_only_where_that_is_safe(
    sandbox, tableau, version, settings, advice
):
    tableau.api.version = version
    content = tableau.publish("log", tasks=(INCREMENTAL,), schedule_minutes=60, seconds=0)
    tableau.define("log", fresh_within="2h", **settings)
    assert advice in warnings(sandbox)[0]
    content.tasks = ()
    sandbox.run("tableau.log")
    assert [job.incremental for job in tableau.jobs] == [True] * (version == "3.27")


def test_doctor_finds_both_tasks_a_live_connection_and_a_task_suspended_as_unused(sandbox, tableau):
    tableau.api.other_jobs = {"a": "create_extracts"}
    tableau.publish("both", tasks=(FULL, INCREMENTAL), owned=False)
    tableau.publish("live", has_extract=False)
    tableau.publish("unused", task_state="Suspended")
    for name in ("both", "live", "unused"):
        tableau.define(name)
    both, live, unused = warnings(sandbox)
    assert ("`full_every: 7d`" in both, "live connection" in live) == (True, True)
    assert "nobody uses the content" in unused


@pytest.mark.parametrize(("left", "warned"), [("13:23:00", 1), ("15:00:00", 0), ("200:59:59", 1)])
def test_a_token_that_expires_within_two_weeks_is_warned_of(sandbox, tableau, left, warned):
    tableau.api.secret_expires_in = left
    for name in "ab":
        tableau.publish(name, seconds=0)
        tableau.define(name, fresh_within="2h")
    said = [warning["message"] for warning in sandbox.run("tableau.a", "tableau.b")["warnings"]]
    with sandbox.session() as session:
        observe_datasources(session, {})
        alerts = [notice.message for notice in session.notifications.unsent()]
    for texts in (said, alerts, warnings(sandbox)):
        assert ['token "tabflow" expires on' in text for text in texts] == [True] * warned


def test_an_invalid_query_fails_and_a_workbook_is_as_old_as_its_oldest_extract(sandbox, tableau):
    content = tableau.publish("Book", kind="workbook")
    times = [{"extractLastUpdateTime": f"{year}-01-01T00:00:00Z"} for year in (2026, 2020)]
    reply = json_reply(
        {"data": {"workbooks": [{"luid": content.id, "embeddedDatasources": times}]}}
    )
    tableau.faults.next("metadata", InjectedFault(reply))
    with sandbox.session() as session:
        client = TableauClient(session.project, session.project.environment.tableau, session.state)
        found = client.metadata.extract_times(client.catalog.content("workbook"))
        assert found[content.id].updated.year == 2020
        with pytest.raises(Terminal, match="Cannot query field 'tables'"):
            list(client.metadata.nodes("{ workbooksConnection { nodes { tables } } }"))


@pytest.mark.parametrize(
    ("table", "ours"),
    [
        ({"fullName": "[acme.reports].[sales]", "name": "Renamed"}, True),
        ({"fullName": "[reports].[sales]", "database": {"name": "acme"}}, True),
        ({"name": "sales", "schema": "reports", "connectionType": "googlebigquery"}, True),
        ({"fullName": "`acme`.`reports`.`sales`"}, True),
        ({"fullName": "[acme-dev.reports].[sales]"}, False),
        ({"fullName": "[reports].[sales]", "database": {"name": "acme-dev"}}, False),
        ({"fullName": "[acme.mart].[sales]"}, False),
        ({"fullName": "[reports].[sales]", "connectionType": "postgres"}, False),
    ],
)
def test_on_bigquery_a_table_is_ours_only_in_its_own_project_and_dataset(sandbox, table, ours):
    project = sandbox.load()
    bigquery = BigQuerySettings(project="acme", datasets={"mart": "reports"})
    environment = project.environment.model_copy(update={"bigquery": bigquery})
    found = TableNames(replace(project, environment=environment)).of_table(table)
    assert found == ("mart.sales" if ours else None)
