"""A project's definitions, with the sensors and schedules that keep it up to date."""

import os
import warnings
from collections.abc import Callable

import dagster as dg

from tabflow_assets.core.project import Project
from tabflow_assets.orchestration.assets.freshness import with_freshness
from tabflow_assets.orchestration.definitions import asset_definitions
from tabflow_assets.orchestration.keys import prefix_keys
from tabflow_assets.orchestration.sensors import arrival_sensor, observation_sensor, schedules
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
    assets = [a for a in plain.assets or () if isinstance(a, dg.AssetsDefinition | dg.AssetSpec)]
    keys = [key for a in assets if isinstance(a, dg.AssetsDefinition) for key in a.keys]
    sensors = [arrival_sensor(project, dg.AssetSelection.assets(*keys), instance, ui_url, may_tick)]
    if project.environment.tableau and project.datasources:
        sensors.append(observation_sensor(project, project.environment.tableau))
    return dg.Definitions(
        assets=[with_freshness(project, asset) for asset in assets],
        asset_checks=plain.asset_checks,
        resources=plain.resources,
        sensors=sensors,
        schedules=schedules(project) if keys else [],
    )
