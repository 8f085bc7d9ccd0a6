import shutil
from pathlib import Path

import dagster as dg
import pytest

from tabflow_assets import build_definitions, example
from tabflow_assets.core.errors import InvalidProject
from tabflow_assets.project.impact import workbooks_reading


@pytest.fixture
def shop(sandbox):
    sandbox.table(
        "lake.orders", "item STRING, cost INT64, paid BOOL", load={"from": "landing/o.csv"}
    )
    sandbox.table(
        "mart.sales", "item STRING, total INT64", "SELECT item, cost AS total FROM lake.orders"
    )
    sandbox.table("mart.paid", "n INT64", "SELECT 1 AS n FROM lake.orders WHERE paid")
    sandbox.write("datasources/sales.yaml", {"name": "売上", "reads": "mart.sales"})
    for key, settings in {
        "items": {"datasources": "tableau.sales", "columns": {"mart.sales": ["item"]}},
        "totals": {"datasources": "tableau.sales", "columns": {"mart.sales": ["Total"]}},
        "unknown": {"datasources": "tableau.sales"},
        "live": {"reads": "mart.paid", "columns": {"mart.paid": ["n"]}},
    }.items():
        sandbox.write(f"workbooks/{key}.yaml", {"name": key.title(), **settings})
    return sandbox


def test_a_table_reaches_all_its_workbooks_and_a_column_those_that_may_use_it(shop):
    project = shop.load()

    def reading(name, column=None):
        return {workbook.settings.name for workbook in workbooks_reading(project, [name], column)}

    assert reading("lake.orders") == {"Items", "Totals", "Unknown", "Live"}
    assert reading("mart.sales") == reading("tableau.sales") == {"Items", "Totals", "Unknown"}
    assert reading("lake.orders", "cost") == {"Totals", "Unknown"}
    assert reading("mart.sales", "ITEM") == {"Items", "Unknown"}
    assert reading("lake.orders", "paid") == {"Live"}


def test_a_workbook_that_outlives_its_datasource_only_warns(shop):
    (shop.folder / "datasources/sales.yaml").unlink()
    warnings = [str(warning) for warning in shop.load().warnings]
    assert sum("the project has no tableau.sales" in warning for warning in warnings) == 3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"verify": {"field": "a", "column": "item", "sums": {"b": "item"}}}, "has no SUM"),
        ({"verify": {"field": "a", "column": "item", "sums": {"b": "totl"}}}, "total"),
        ({"incremental": False, "full_every": "7d"}, "is for incremental extracts"),
    ],
)
def test_settings_of_a_datasource_that_cannot_work_are_refused(shop, settings, words):
    shop.write("datasources/sales.yaml", {"name": "Sales", "reads": "mart.sales", **settings})
    with pytest.raises(InvalidProject, match=words):
        shop.load()


def test_the_demos_graph_runs_from_files_to_dashboards(tmp_path):
    shutil.copytree(Path(example.__file__).with_name("project"), tmp_path / "demo")
    (tmp_path / "demo/workbooks/変な 名前.yaml").write_text("name: Odd\nowner: EXAMPLE\\ben\n")
    graph = build_definitions(tmp_path / "demo").resolve_asset_graph()
    spend = graph.get(dg.AssetKey(["workbook", "monthly_spend"]))
    upstream = dg.AssetSelection.assets(spend.key).upstream().resolve(graph)
    assert {dg.AssetKey(["tableau", "ad_spend"]), dg.AssetKey(["lake", "ads"])} < upstream
    assert (list(spend.owners), spend.is_materializable) == (["ben@example.com"], False)
    assert spend.metadata["link"].value.startswith("https://tableau.example.com/")
    assert graph.get(dg.AssetKey(["workbook", "変な 名前"])).metadata["owner"] == "EXAMPLE\\ben"
