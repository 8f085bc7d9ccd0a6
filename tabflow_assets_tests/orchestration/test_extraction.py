from datetime import date

import dagster as dg

from tabflow_assets import build_definitions
from tabflow_assets_tests.projects.extracted_ads import write_project

EXTRACTION, TABLE = dg.AssetKey(["extract", "ads"]), dg.AssetKey(["lake", "ads"])
FUNCTION = """
def extract(day):
    if day.day == 2:
        raise ConnectionError("the source is down")
    return [{"id": 1}]
"""


def test_dagster_shows_exactly_the_days_that_landed_and_the_table_loads_them(tmp_path):
    extract = {"python": {"file": "ads.py"}}
    write_project(tmp_path, extract, start=date(2020, 3, 1), end=date(2020, 3, 2))
    (tmp_path / "ads.py").write_text(FUNCTION)
    definitions = build_definitions(tmp_path)
    assert definitions.resolve_asset_graph().get(TABLE).parent_keys == {EXTRACTION}

    with dg.DagsterInstance.ephemeral() as instance:
        result = definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=instance,
            tags={
                "dagster/asset_partition_range_start": "2020-03-01",
                "dagster/asset_partition_range_end": "2020-03-02",
            },
            raise_on_error=False,
        )
        for key in (EXTRACTION, TABLE):
            assert instance.get_materialized_partitions(key) == {"2020-03-01"}
        landed = instance.get_latest_materialization_event(EXTRACTION).asset_materialization
    assert landed.metadata["rows"].value == 1
    assert not result.success


def test_a_table_named_like_an_extracted_one_depends_on_what_it_reads(sandbox):
    write_project(sandbox.folder, {"python": {"file": "ads.py"}}, start=None)
    sandbox.write("ads.py", FUNCTION)
    sandbox.table("mart.ads", "id INT64", "SELECT id FROM lake.ads")
    graph = build_definitions(sandbox.folder).resolve_asset_graph()
    assert graph.get(dg.AssetKey(["mart", "ads"])).parent_keys == {TABLE}
