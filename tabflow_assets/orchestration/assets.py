"""Every asset as a Dagster asset, with what the UI shows of its definition."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, cast
from urllib.parse import quote

import dagster as dg

from tabflow_assets.assets import KINDS
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import walk_columns
from tabflow_assets.engine.asset import AnyAsset, Presentation, QueuedAsset
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.engine.runner import Runner
from tabflow_assets.orchestration import steps
from tabflow_assets.orchestration.checks import UP_TO_DATE, up_to_date_spec
from tabflow_assets.orchestration.io_manager import LocalIOManager
from tabflow_assets.orchestration.keys import (
    IO_MANAGER,
    RUN_RESOURCE,
    TABLEAU,
    WAREHOUSE,
    asset_key,
    name_of,
)
from tabflow_assets.orchestration.partitions import partition_mapping, partitions_of
from tabflow_assets.orchestration.resources import TableauResource, WarehouseResource
from tabflow_assets.orchestration.run_resource import run_resource

_SHORTEST_FRESHNESS = timedelta(minutes=1)
_MOST_ORIGINS = 6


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


def dagster_asset(project: Project, graph: AssetGraph, asset: AnyAsset) -> dg.AssetsDefinition:
    key, shown = asset_key(asset.name), asset.presentation()

    def step(context: dg.AssetExecutionContext) -> Iterator[object]:
        yield from steps.build(context.op_execution_context, asset)

    storage: dict[str, Any] = {"dagster_type": dg.Nothing}
    if asset.is_loadable:
        storage = {"io_manager_key": IO_MANAGER}
    deps = [
        dg.AssetDep(asset_key(name), partition_mapping=partition_mapping(asset, graph[name]))
        for name in asset.deps
    ]
    define = dg.multi_asset(
        name=key.to_python_identifier(),
        outs={"result": _output(asset, shown, **storage)},
        deps=[*deps, *map(asset_key, shown.outside_deps)],
        partitions_def=partitions_of(asset.partitioning, project.zone),
        backfill_policy=dg.BackfillPolicy.single_run() if asset.partitioning else None,
        check_specs=[
            dg.AssetCheckSpec(
                name, asset=key, description=description, blocking=name not in shown.warning_checks
            )
            for name, description in shown.checks.items()
        ],
        # So that the checks can be executed alone.
        can_subset=True,
        required_resource_keys={RUN_RESOURCE},
    )
    return define(step)


def external_asset(project: Project, asset: AnyAsset) -> dg.AssetsDefinition:
    """Something else writes it, so Dagster can only observe it. Its step runs its watches."""
    output = _output(asset, asset.presentation())
    spec = output.to_spec(
        asset_key(asset.name), [], partitions_def=partitions_of(asset.partitioning, project.zone)
    )

    define = dg.multi_observable_source_asset(
        name=spec.key.to_python_identifier(),
        specs=[spec.with_io_manager_key(IO_MANAGER)],
        required_resource_keys={RUN_RESOURCE},
    )

    def step(context: dg.AssetExecutionContext) -> Iterator[dg.ObserveResult]:
        yield from steps.watch(context.op_execution_context, asset)

    return cast(dg.AssetsDefinition, define(step))


def queued_assets(assets: Sequence[QueuedAsset[Any, Any]]) -> dg.AssetsDefinition:
    """Those of one kind as one subsettable asset, so that a single process polls all their jobs."""
    # Named by a digest, since Dagster's outputs, unlike its keys, must have ASCII names.
    outputs = {f"job_{digest_of([asset.name])}": asset for asset in assets}
    own = {asset.name for asset in assets}

    @dg.multi_asset(
        name=assets[0].step_name,
        outs={
            output: _output(asset, _with_pointer(asset), dagster_type=dg.Nothing)
            for output, asset in outputs.items()
        },
        deps=sorted({asset_key(name) for a in assets for name in a.deps if name not in own}),
        internal_asset_deps={output: set(map(asset_key, a.deps)) for output, a in outputs.items()},
        check_specs=[up_to_date_spec(asset.name) for asset in assets],
        can_subset=True,
        required_resource_keys={RUN_RESOURCE, TABLEAU},
        # Last, or waiting for their service would hold up assets that none of them reads.
        op_tags={"dagster/priority": "-1"},
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[object]:
        yield from steps.follow_jobs(context.op_execution_context)

    return step


def _with_pointer(asset: AnyAsset) -> Presentation:
    """A page's head shows only a check's colour, so an empty description leads to its words."""
    shown, page = asset.presentation(), quote(asset_key(asset.name).to_user_string())
    pointer = f"[Is it up to date, and if not why?](/assets/{page}?view=checks)"
    return replace(shown, description=shown.description or pointer)


def last_step(keys: Sequence[dg.AssetKey]) -> dg.AssetChecksDefinition:
    """The check that says whether each of these is up to date. No other step depends on it."""
    specs = [up_to_date_spec(name_of(key)) for key in keys]

    @dg.multi_asset_check(
        name=UP_TO_DATE, specs=specs, can_subset=True, required_resource_keys={RUN_RESOURCE}
    )
    def check(context: dg.AssetCheckExecutionContext) -> Iterator[Any]:
        yield from steps.end_run(context.op_execution_context)

    return check


def _output(asset: AnyAsset, shown: Presentation, **storage: Any) -> dg.AssetOut:
    freshness = None
    if shown.longest_silence:
        # The UI shows this. Alerts come from the plan instead, and go by the exact deadlines.
        with warnings.catch_warnings(action="ignore"):
            window = max(shown.longest_silence, _SHORTEST_FRESHNESS)
            freshness = dg.FreshnessPolicy.time_window(fail_window=window)
    return dg.AssetOut(
        key=asset_key(asset.name),
        description=shown.description or None,
        group_name=shown.group,
        kinds=set(shown.kinds),
        metadata=_metadata(shown),
        code_version=shown.code_version,
        freshness_policy=freshness,
        is_required=False,
        **storage,
    )


def _metadata(shown: Presentation) -> Mapping[str, Any]:
    metadata: dict[str, Any] = dict(shown.metadata)
    for language, text in shown.code.items():
        metadata[language] = dg.MetadataValue.md(f"````{language}\n{text.strip()}\n````")
    if shown.schema:
        columns = [
            dg.TableColumn(
                name=path,
                type=f"ARRAY<{column.type}>" if column.repeated else str(column.type),
                description=_described(column.description, (shown.lineage or {}).get(path, ())),
                constraints=dg.TableColumnConstraints(nullable=not column.required),
                tags={"personal": ""} if path.partition(".")[0] in shown.personal else None,
            )
            for path, column in walk_columns(shown.schema)
        ]
        metadata["dagster/column_schema"] = dg.TableSchema(columns)
    if shown.lineage:
        metadata["dagster/column_lineage"] = dg.TableColumnLineage(
            {
                column: [dg.TableColumnDep(asset_key(name), own) for name, own in origins]
                for column, origins in shown.lineage.items()
            }
        )
    return metadata


def _described(description: str, origins: Sequence[tuple[str, str]]) -> str | None:
    """With its lineage, which the open-source UI would show only as JSON."""
    names = [f"`{table}.{column}`" for table, column in origins[:_MOST_ORIGINS]]
    more = f" and {len(origins) - len(names)} more" if len(origins) > len(names) else ""
    lineage = f"From {', '.join(names)}{more}." if names else ""
    return "\n\n".join(filter(None, [description, lineage])) or None
