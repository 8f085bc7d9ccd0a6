"""A project as Dagster definitions."""

from collections.abc import Collection

import dagster as dg

from tabflow_assets.core.project import Project
from tabflow_assets.operations.run import Run
from tabflow_assets.orchestration.assets.datasources import datasource_assets
from tabflow_assets.orchestration.assets.exports import export_asset
from tabflow_assets.orchestration.assets.extraction import extraction_asset
from tabflow_assets.orchestration.assets.last_step import last_step
from tabflow_assets.orchestration.assets.tables import table_asset
from tabflow_assets.orchestration.io_manager import LocalIOManager
from tabflow_assets.orchestration.keys import IO_MANAGER, RUN_RESOURCE
from tabflow_assets.orchestration.run_resource import run_resource


def asset_definitions(
    project: Project, only: Collection[str] | None = None, run: Run | None = None
) -> dg.Definitions:
    """The assets and their resources. The command line defines `only` those that it will run."""
    wanted = set(project.names if only is None else only)
    by_day = [extraction_asset(project, t) for n, t in project.extractions.items() if n in wanted]
    tables = [table for table in project.tables.values() if table.name in wanted]
    by_day += [table_asset(project, t) for t in tables if not project.is_external(t)]
    by_day += [export_asset(project, e) for e in project.exports.values() if e.name in wanted]
    observed = [table_asset(project, t).get_asset_spec() for t in tables if project.is_external(t)]
    datasources = [d for d in project.datasources.values() if d.name in wanted]
    refreshed = [datasource_assets(project, datasources)] if datasources else []
    return dg.Definitions(
        assets=[*observed, *by_day, *refreshed],
        asset_checks=[last_step([asset.key for asset in by_day])] if by_day else [],
        resources={IO_MANAGER: _io_manager(project), RUN_RESOURCE: run_resource(project, run)},
    )


def _io_manager(project: Project) -> object:
    if project.environment.bigquery is None:
        return LocalIOManager(project)
    from tabflow_assets.orchestration.bigquery_io import bigquery_io_manager

    return bigquery_io_manager(project)
