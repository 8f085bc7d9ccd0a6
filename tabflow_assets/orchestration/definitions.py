"""A project as Dagster definitions: its assets, and the sensors and schedules that run them."""

import os
import warnings
from collections.abc import Callable, Collection
from typing import Any, cast

import dagster as dg

from tabflow_assets.assets import KINDS
from tabflow_assets.core.project import Project
from tabflow_assets.engine.asset import QueuedAsset
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.engine.runner import Runner
from tabflow_assets.orchestration.assets import (
    dagster_asset,
    external_asset,
    last_step,
    queued_assets,
)
from tabflow_assets.orchestration.io_manager import LocalIOManager
from tabflow_assets.orchestration.keys import (
    IO_MANAGER,
    RUN_RESOURCE,
    TABLEAU,
    WAREHOUSE,
    asset_key,
    prefix_keys,
)
from tabflow_assets.orchestration.resources import TableauResource, WarehouseResource
from tabflow_assets.orchestration.run_resource import run_resource
from tabflow_assets.orchestration.sensors import arrival_sensor, monitor_sensor, schedules
from tabflow_assets.orchestration.status_sensor import status_sensor
from tabflow_assets.orchestration.ticks import Ticks
from tabflow_assets.orchestration.workbooks import workbook_specs
from tabflow_assets.project.loader import load_project


def load_definitions(
    folder: str | os.PathLike[str], env: str | None, *, prefixed: bool = False
) -> dg.Definitions:
    """`prefixed` makes it one of several code locations in a workspace."""
    project = load_project(folder, env or os.environ.get("TABFLOW_ENV"))
    if prefixed:
        prefix_keys(project.name)
    # Otherwise each extraction and export warns of a beta that the user did not choose.
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return automated_definitions(project)


def automated_definitions(
    project: Project,
    instance: dg.DagsterInstance | None = None,
    ui_url: str | None = None,
    may_tick: Callable[[], bool] = lambda: True,
) -> dg.Definitions:
    plain = asset_definitions(project)
    names = list(AssetGraph(project, KINDS))
    selection = dg.AssetSelection.assets(*map(asset_key, names))
    monitors = filter(None, (kind.monitor(project) for kind in KINDS))
    ticks = Ticks(project, ui_url)
    sensors = [
        arrival_sensor(project, selection, ticks, instance, may_tick),
        status_sensor(project, ticks, instance),
        *(monitor_sensor(project, monitor) for monitor in monitors),
    ]
    automation = dg.Definitions(sensors=sensors, schedules=schedules(project) if names else [])
    return dg.Definitions.merge(plain, dg.Definitions(workbook_specs(project)), automation)


def asset_definitions(
    project: Project, only: Collection[str] | None = None, runner: Runner | None = None
) -> dg.Definitions:
    """The assets and their resources. The command line defines `only` those that it will run."""
    graph = runner.graph if runner else AssetGraph(project, KINDS)
    names = graph.in_order(graph if only is None else only)
    unqueued = [graph[name] for name in names if name not in graph.queued]
    observed = [external_asset(project, asset) for asset in unqueued if asset.is_external]
    own_steps = [
        dagster_asset(project, graph, asset) for asset in unqueued if not asset.is_external
    ]
    queues = graph.by_kind(name for name in names if name in graph.queued).values()
    shared_steps = [queued_assets(cast(list[QueuedAsset[Any, Any]], assets)) for assets in queues]
    return dg.Definitions(
        assets=[*observed, *own_steps, *shared_steps],
        asset_checks=[last_step([asset.key for asset in own_steps])] if own_steps else [],
        resources={
            IO_MANAGER: _io_manager(project),
            WAREHOUSE: WarehouseResource(project=project),
            TABLEAU: TableauResource(project=project),
            RUN_RESOURCE: run_resource(runner),
        },
    )


def _io_manager(project: Project) -> object:
    if project.environment.bigquery is None:
        return LocalIOManager(tabflow=project)
    from tabflow_assets.orchestration.bigquery_io import bigquery_io_manager

    return bigquery_io_manager(project)
