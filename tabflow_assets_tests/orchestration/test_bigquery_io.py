from datetime import date

import dagster as dg
import pandas as pd
from dagster_gcp import BigQueryIOManager

from tabflow_assets.orchestration.definitions import asset_definitions
from tabflow_assets.orchestration.keys import IO_MANAGER
from tabflow_assets_tests.sandbox import Sandbox


def test_tables_go_through_dagster_gcps_manager_and_come_out_as_exact_frames(
    google_cloud, tmp_path
):
    project = Sandbox(tmp_path / "shop", google_cloud)
    project.table("lake.orders", "day DATE, orderId INT64", load={"from": "landing/orders.csv"})
    project.deliver("orders.csv", f"day,orderId\n2026-01-01,{2**53 + 1}\n2026-01-02,\n")
    definitions = asset_definitions(project.load())

    @dg.asset(ins={"orders": dg.AssetIn(["lake", "orders"])}, io_manager_key="memory")
    def own(orders: pd.DataFrame):
        return orders.sort_values("day")

    resources = {**definitions.resources, "memory": dg.mem_io_manager}
    result = dg.materialize([*definitions.assets, own], resources=resources)

    assert isinstance(resources[IO_MANAGER], BigQueryIOManager)
    frame = result.output_for_node("own")
    assert list(frame["day"]) == [date(2026, 1, 1), date(2026, 1, 2)]
    assert list(frame["orderId"].dropna()) == [2**53 + 1]
    (built,) = result.asset_materializations_for_node("lake__orders")
    assert built.metadata["bytes_billed"].value == 0
    assert "tabflow_" in built.metadata["bigquery_job"].url
