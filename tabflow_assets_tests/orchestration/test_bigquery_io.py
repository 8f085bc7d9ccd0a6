from datetime import date

import dagster as dg
import pandas as pd

from tabflow_assets import WarehouseResource
from tabflow_assets.orchestration.assets import asset_definitions
from tabflow_assets.orchestration.keys import IO_MANAGER
from tabflow_assets_tests.sandbox import Sandbox


def test_the_manager_publishes_and_loads_our_tables_and_stores_a_users_own_frames(
    google_cloud, tmp_path
):
    project = Sandbox(tmp_path / "shop", google_cloud)
    project.table("lake.orders", "day DATE, orderId INT64", load={"from": "landing/orders.csv"})
    project.deliver("orders.csv", f"day,orderId\n2026-01-01,{2**53 + 1}\n2026-01-02,\n")
    definitions = asset_definitions(project.load())

    @dg.asset(ins={"orders": dg.AssetIn(["lake", "orders"])}, io_manager_key="memory")
    def own(orders: pd.DataFrame):
        return orders.sort_values("day")

    dataset = project.environment["bigquery"]["datasets"]["mart"] + "_own"
    only_ids = dg.AssetIn(["lake", "orders"], metadata={"columns": ["orderId"]})

    @dg.asset(key=[dataset, "ids"], ins={"orders": only_ids}, io_manager_key=IO_MANAGER)
    def ids(orders: pd.DataFrame) -> pd.DataFrame:
        return orders.dropna()

    @dg.asset(ins={"stored": dg.AssetIn(ids.key)}, io_manager_key="memory")
    def read_back(stored: pd.DataFrame, tabflow_warehouse: WarehouseResource):
        with tabflow_warehouse.get_client() as client:
            (row,) = client.query_and_wait(f"SELECT COUNT(*) FROM {dataset}.ids")
        return stored.to_dict("list"), row[0]

    resources = {**definitions.resources, "memory": dg.mem_io_manager}
    result = dg.materialize([*definitions.assets, own, ids, read_back], resources=resources)

    assert result.output_for_node("read_back") == ({"orderId": [2**53 + 1]}, 1)
    frame = result.output_for_node("own")
    assert list(frame["day"]) == [date(2026, 1, 1), date(2026, 1, 2)]
    assert list(frame["orderId"].dropna()) == [2**53 + 1]
    (built,) = result.asset_materializations_for_node("lake__orders")
    assert built.metadata["bytes_billed"].value == 0
    assert "tabflow_" in built.metadata["bigquery_job"].url
