import dagster as dg
import pandas as pd

from tabflow_assets import build_definitions
from tabflow_assets.core.partitions import KeyRange
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.partitions import range_tags
from tabflow_assets_tests.projects.two_zones import (
    built_shop,
    define_shop,
    deliver_orders,
    order_file,
    orders,
)
from tabflow_assets_tests.sandbox import days_in, key_of

ORDERS, SALES = dg.AssetKey(["lake", "orders"]), dg.AssetKey(["warehouse", "sales"])


def materialize(box, definitions, keys, **options):
    with open_instance(box.load()) as instance:
        job = definitions.resolve_implicit_global_asset_job_def()
        return job.execute_in_process(
            instance=instance, asset_selection=keys, raise_on_error=False, **options
        )


def test_the_graph_runs_from_the_lake_to_tableau_with_schemas_sql_and_checks(sandbox):
    define_shop(sandbox, checks={"unique": ["id"]})
    sandbox.write("datasources/売上 1.yaml", "name: Total\nproject: R\nreads: [mart.total]")
    definitions = build_definitions(sandbox.folder)
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    assert graph.get(dg.AssetKey(["tableau", "売上 1"])).parent_keys == {
        dg.AssetKey(["mart", "total"])
    }
    sales = graph.get(SALES)
    assert sales.partitions_def.get_partition_keys() == ["2026-03-02", "2026-03-03", "2026-03-04"]
    assert graph.get_partition_mapping(SALES, ORDERS).start_offset == -1
    assert "LEFT JOIN" in sales.metadata["sql"].value
    assert sales.metadata["dagster/column_schema"].columns[0].name == "day"
    described = {
        column.name: column.description
        for column in sales.metadata["dagster/column_schema"].columns
    }
    assert "From `lake.orders.id`." in described["id"]
    assert {"schema", "unique"} <= {check.name for check in graph.get(ORDERS).check_keys}


def test_a_run_with_one_bad_day_shows_exactly_the_days_that_were_published(sandbox):
    define_shop(sandbox, checks={"unique": ["id"]})
    deliver_orders(sandbox, 1, 2, 4)
    sandbox.deliver(order_file(3), orders(3) + orders(3).splitlines()[1])
    sandbox.cli("run", exit_code=1)
    definition = build_definitions(sandbox.folder).resolve_asset_graph().get(ORDERS).partitions_def
    with open_instance(sandbox.load()) as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.FAILURE]
        states = instance.get_status_by_partition(
            ORDERS, definition.get_partition_keys(), definition
        )
        assert [state.name for state in states.values()] == [
            *["MATERIALIZED"] * 2,
            "FAILED",
            "MATERIALIZED",
        ]
        assert instance.get_materialized_partitions(SALES) == {"2026-03-02"}
        latest = instance.get_latest_materialization_event(ORDERS).asset_materialization
        assert latest.metadata["dagster/partition_row_count"].value == 2
        assert latest.metadata["dagster/row_count"].value == 6
        check = instance.get_latest_asset_check_evaluation_record(
            dg.AssetCheckKey(ORDERS, "unique")
        )
        assert check.status.name == "FAILED"


def test_tables_with_no_day_in_common_share_a_run(sandbox):
    define_shop(sandbox)
    deliver_orders(sandbox, 1, 2)
    old = {"column": "day", "start": "2013-01-01", "end": "2013-01-01"}
    sandbox.table(
        "lake.old", "day DATE, n INT64", load={"from": "landing/{date}.csv"}, partition=old
    )
    sql = "SELECT * FROM lake.old WHERE day BETWEEN @start_date AND @end_date"
    sandbox.table("mart.old", "day DATE, n INT64", sql, partition={"column": "day"})
    sandbox.deliver("2013-01-01.csv", "n\n1\n")
    built = days_in(sandbox.cli_json("run"), "built")
    assert (built["mart.old"], built["warehouse.sales"]) == ([1], [2])


def test_materializing_a_partition_rebuilds_that_day_alone(sandbox):
    built_shop(sandbox)
    result = materialize(
        sandbox, build_definitions(sandbox.folder), [SALES], partition_key="2026-03-03"
    )
    assert result.success
    assert [event.partition for event in result.get_asset_materialization_events()] == [
        "2026-03-03"
    ]


def test_a_users_own_assets_take_tables_as_dataframes(sandbox):
    built_shop(sandbox)
    ours = build_definitions(sandbox.folder)
    days = ours.resolve_asset_graph().get(SALES).partitions_def

    @dg.asset(ins={"sales": dg.AssetIn(SALES)})
    def everything(sales: pd.DataFrame):
        return len(sales)

    @dg.asset(ins={"sales": dg.AssetIn(SALES)}, partitions_def=days, io_manager_key="memory")
    def one_day(sales: pd.DataFrame):
        return sorted(sales["id"])

    merged = dg.Definitions.merge(
        ours,
        dg.Definitions(assets=[everything, one_day], resources={"memory": dg.InMemoryIOManager()}),
    )
    two_days = range_tags(KeyRange(key_of(3), key_of(4)))
    result = materialize(sandbox, merged, [one_day.key], tags=two_days)
    assert result.output_for_node("one_day") == [21, 30, 31, 40]
    keys = [SALES, everything.key, one_day.key]
    result = materialize(sandbox, merged, keys, partition_key="2026-03-03")
    assert result.output_for_node("everything") == 6
    assert result.output_for_node("one_day") == [21, 30]
    assert {event.asset_key for event in result.get_asset_materialization_events()} == set(keys)
