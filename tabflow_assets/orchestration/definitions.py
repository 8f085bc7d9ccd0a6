"""A project as Dagster definitions: its assets, and the sensors and schedules that run them."""

import os
import warnings
from collections.abc import Callable

import dagster as dg

from tabflow_assets.assets import KINDS
from tabflow_assets.core.project import Project
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.orchestration.assets import (
    asset_definitions,
)
from tabflow_assets.orchestration.keys import (
    asset_key,
    prefix_keys,
)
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
