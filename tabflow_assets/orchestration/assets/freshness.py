"""Deadlines as freshness policies, which the UI shows. Alerts come from the planner instead."""

from datetime import timedelta

import dagster as dg

from tabflow_assets.core.partitions import ONE_DAY
from tabflow_assets.core.project import Project
from tabflow_assets.core.tableau import Hours
from tabflow_assets.orchestration.keys import name_of

_SHORTEST_WINDOW = timedelta(minutes=1)


_Asset = dg.AssetsDefinition | dg.AssetSpec


def with_freshness(project: Project, asset: _Asset) -> _Asset:
    if isinstance(asset, dg.AssetSpec):
        return _with_policy(project, asset)
    if any(_longest_silence(project, name_of(key)) for key in asset.keys):
        return asset.map_asset_specs(lambda spec: _with_policy(project, spec))
    return asset


def _with_policy(project: Project, spec: dg.AssetSpec) -> dg.AssetSpec:
    window = _longest_silence(project, name_of(spec.key))
    if window is None:
        return spec
    policy = dg.FreshnessPolicy.time_window(fail_window=max(window, _SHORTEST_WINDOW))
    return spec.replace_attributes(freshness_policy=policy)


def _longest_silence(project: Project, name: str) -> timedelta | None:
    """How long it can go without being written while all is well."""
    if datasource := project.datasources.get(name):
        limit, hours = datasource.settings.fresh_within, datasource.settings.hours
        return limit + ONE_DAY - Hours.parse(hours).length if limit and hours else limit
    table = project.tables.get(name)
    if table is None or table.settings.due is None or (table.partition and table.partition.end):
        return None
    # A day can be built as it begins, and the next is not late until `due` after its end.
    return 2 * ONE_DAY + table.settings.due
