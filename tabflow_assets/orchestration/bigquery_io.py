"""dagster-gcp's BigQuery IO manager, with its way of writing replaced by the one write path.

The stock one deletes a partition and then loads it, so a failed load leaves the day empty.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg
import pandas as pd
from dagster_gcp.bigquery.io_manager import BigQueryClient, BigQueryIOManager

from tabflow_assets.core.project import Project
from tabflow_assets.orchestration.io_manager import TableOutput, read_table, write_table
from tabflow_assets.orchestration.keys import name_of
from tabflow_assets.orchestration.private import DbIOManager, DbTypeHandler, TableSlice


class _Tables(DbTypeHandler[object]):
    """Takes a table's work in, and gives its rows out as a DataFrame."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @property
    def supported_types(self) -> Sequence[type[object]]:
        return [TableOutput, pd.DataFrame]

    def handle_output(
        self, context: dg.OutputContext, table_slice: TableSlice, obj: object, connection: None
    ) -> None:
        if not isinstance(obj, TableOutput):
            raise dg.Failure("To store a DataFrame as a Tabflow table, define it in a .py file.")
        write_table(context, obj)

    def load_input(
        self, context: dg.InputContext, table_slice: TableSlice, connection: None
    ) -> object:
        return read_table(self._project, context)


class _StagingClient(BigQueryClient):
    """Leaves out the steps that the stock client takes before a write."""

    @staticmethod
    @contextmanager
    def connect(context: object, table_slice: TableSlice) -> Iterator[None]:
        """The run has its own client, with its environment's credentials."""
        yield

    @staticmethod
    def ensure_schema_exists(context: object, table_slice: TableSlice, connection: None) -> None:
        """Datasets are created only once it is known that we may write."""

    @staticmethod
    def delete_table_slice(context: object, table_slice: TableSlice, connection: None) -> None:
        """Old rows go only in the transaction that publishes the new."""


class _TableIOManager(DbIOManager):
    def __init__(self, project: Project, database: str) -> None:
        super().__init__(
            type_handlers=[_Tables(project)],
            db_client=_StagingClient(),
            database=database,
            io_manager_name="BigQueryIOManager",
            default_load_type=pd.DataFrame,
        )
        self._project = project

    def _get_table_slice(
        self, context: dg.OutputContext | dg.InputContext, output_context: dg.OutputContext
    ) -> TableSlice:
        settings = self._project.environment.bigquery
        assert settings is not None
        table = self._project.tables[name_of(context.asset_key)]
        place = settings.place_of(table.name, table.settings.external or table.settings.table)
        return TableSlice(table=place.name, schema=place.dataset, database=place.project)


def bigquery_io_manager(project: Project) -> BigQueryIOManager:
    # Dagster rebuilds a resource from its config, so the project is closed over and not a field.
    class TabflowBigQueryIOManager(BigQueryIOManager):
        """Stages new days in BigQuery, checks them, and publishes them in one transaction."""

        @staticmethod
        def type_handlers() -> Sequence[DbTypeHandler[object]]:
            return [_Tables(project)]

        def create_io_manager(self, context: dg.InitResourceContext) -> DbIOManager:
            return _TableIOManager(project, self.project)

    settings = project.environment.bigquery
    assert settings is not None
    return TabflowBigQueryIOManager(project=settings.project, location=settings.location)
