"""dagster-gcp's BigQuery IO manager, which also publishes and loads Tabflow's tables.

A user's own asset is stored as dagster-gcp stores it, with the environment's credentials. That way
deletes a partition before it loads it, so Tabflow's tables are replaced in one transaction instead.
"""

import io
from collections.abc import Sequence
from contextlib import AbstractContextManager

import dagster as dg
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from dagster_gcp.bigquery.io_manager import BigQueryClient, BigQueryIOManager
from google.cloud import bigquery

from tabflow_assets.core.project import Project
from tabflow_assets.orchestration.io_manager import StagedTable, load_table, publish
from tabflow_assets.orchestration.keys import name_of
from tabflow_assets.orchestration.private import DbIOManager, DbTypeHandler, TableSlice
from tabflow_assets.orchestration.resources import WarehouseResource


class _Frames(DbTypeHandler[pd.DataFrame]):
    """The tables of a user's own assets."""

    def __init__(self, timeout: float | None = None) -> None:
        self._timeout = timeout

    @property
    def supported_types(self) -> Sequence[type[object]]:
        return [pd.DataFrame]

    def handle_output(
        self,
        context: dg.OutputContext,
        table_slice: TableSlice,
        obj: pd.DataFrame,
        connection: bigquery.Client,
    ) -> dict[str, int]:
        file, rows = io.BytesIO(), pa.Table.from_pandas(obj, preserve_index=False)
        pq.write_table(rows, file, coerce_timestamps="us", allow_truncated_timestamps=True)
        config = bigquery.LoadJobConfig(source_format=bigquery.SourceFormat.PARQUET)
        place = BigQueryClient.get_table_name(table_slice)
        job = connection.load_table_from_file(file, place, rewind=True, job_config=config)
        job.result(timeout=self._timeout)
        counted = "partition_row_count" if table_slice.partition_dimensions else "row_count"
        return {f"dagster/{counted}": len(obj)}

    def load_input(
        self, context: dg.InputContext, table_slice: TableSlice, connection: bigquery.Client
    ) -> pd.DataFrame:
        if table_slice.partition_dimensions and not context.asset_partition_keys:
            return pd.DataFrame()
        job = connection.query(BigQueryClient.get_select_statement(table_slice))
        rows = job.result(timeout=self._timeout).to_arrow(create_bqstorage_client=False)
        return rows.to_pandas()


class _Client(BigQueryClient):
    def __init__(self, warehouse: WarehouseResource, write_mode: str) -> None:
        super().__init__(write_mode)
        self._warehouse = warehouse

    def connect(  # type: ignore[override]
        self, context: object, table_slice: TableSlice
    ) -> AbstractContextManager[bigquery.Client]:
        return self._warehouse.get_client()


class _Manager(DbIOManager):
    def __init__(self, settings: "TabflowBigQueryIOManager") -> None:
        self._project = settings.tabflow
        super().__init__(
            type_handlers=[_Frames(settings.timeout)],
            db_client=_Client(WarehouseResource(project=self._project), settings.write_mode),
            database=settings.project,
            schema=settings.dataset,
            io_manager_name=type(settings).__name__,
        )

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        if isinstance(obj, StagedTable):
            publish(context, obj)
        else:
            super().handle_output(context, obj)

    def load_input(self, context: dg.InputContext) -> object:
        if context.has_asset_key and name_of(context.asset_key) in self._project.tables:
            return load_table(self._project, context)
        return super().load_input(context)


class TabflowBigQueryIOManager(BigQueryIOManager):
    """Publishes staged partitions in one transaction, and loads tables as DataFrames."""

    tabflow: dg.ResourceDependency[Project]

    @staticmethod
    def type_handlers() -> Sequence[DbTypeHandler[pd.DataFrame]]:
        return [_Frames()]

    def create_io_manager(self, context: dg.InitResourceContext) -> DbIOManager:
        return _Manager(self)


def bigquery_io_manager(project: Project) -> BigQueryIOManager:
    settings = project.environment.bigquery
    assert settings is not None
    return TabflowBigQueryIOManager(
        tabflow=project, project=settings.project, location=settings.location
    )
