"""Every asset as a Dagster asset, and its results as Dagster's events."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, cast

import dagster as dg

from tabflow_assets.core.project import Project
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.schema import walk_columns
from tabflow_assets.engine.asset import AnyAsset, Presentation, QueuedAsset
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.engine.results import AssetResult, CheckResult
from tabflow_assets.orchestration.events import FAILURE_KEY, own_events, report_done, report_trouble
from tabflow_assets.orchestration.io_manager import TableOutput
from tabflow_assets.orchestration.keys import IO_MANAGER, RUN_RESOURCE, asset_key, name_of
from tabflow_assets.orchestration.partitions import partition_mapping, partitions_of
from tabflow_assets.orchestration.run_resource import current_runner

_LAST_STEP = "no_day_failed"
_MOST_DAYS_SHOWN = 20
_SHORTEST_FRESHNESS = timedelta(minutes=1)


def dagster_asset(project: Project, graph: AssetGraph, asset: AnyAsset) -> dg.AssetsDefinition:
    key, shown = asset_key(asset.name), asset.presentation()

    def step(context: dg.AssetExecutionContext) -> Iterator[object]:
        if key not in context.selected_asset_keys:
            return
        output = TableOutput(current_runner(context), asset.name)
        if not asset.is_loadable:
            output.result = output.runner.run_step(asset.name, context.run.run_id)
            report_done(context, output.result)
        # Even after a failure, what follows goes on with the partitions that are there.
        with own_events(context):
            yield dg.Output(output if asset.is_loadable else None)
        assert output.result is not None
        report_trouble(context, output.result)
        selected = {check.name for check in context.selected_asset_check_keys}
        checks = output.result.checks.items()
        yield from (_check_result(key, name, found) for name, found in checks if name in selected)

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
        # Not blocking for Dagster: they have already kept their days from being published.
        check_specs=[
            dg.AssetCheckSpec(name, asset=key, description=description)
            for name, description in shown.checks.items()
        ],
        # This makes the checks optional: with no day to build, none of them runs.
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
        result = current_runner(context).run_step(asset.name, context.run.run_id)
        report_trouble(context, result)
        # The sensor reports each change, once.
        with own_events(context):
            yield dg.ObserveResult(asset_key=spec.key)

    return cast(dg.AssetsDefinition, define(step))


def queued_assets(assets: Sequence[QueuedAsset[Any, Any]]) -> dg.AssetsDefinition:
    """Those of one kind as one subsettable asset, so that a single process polls all their jobs."""
    # Named by a digest, since Dagster's outputs, unlike its keys, must have ASCII names.
    outputs = {f"job_{digest_of([asset.name])}": asset for asset in assets}

    @dg.multi_asset(
        name=assets[0].step_name,
        outs={
            output: _output(asset, asset.presentation(), dagster_type=dg.Nothing)
            for output, asset in outputs.items()
        },
        deps=sorted({asset_key(name) for asset in assets for name in asset.deps}),
        internal_asset_deps={output: set(map(asset_key, a.deps)) for output, a in outputs.items()},
        can_subset=True,
        required_resource_keys={RUN_RESOURCE},
        # Last, or waiting for their service would hold up assets that none of them reads.
        op_tags={"dagster/priority": "-1"},
    )
    def step(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        failed = []
        names = sorted(map(name_of, context.selected_asset_keys))
        with own_events(context):
            for result in current_runner(context).finish_jobs(names):
                report_trouble(context, result)
                report_done(context, result)
                if result.error:
                    failed.append(result.error)
                elif result.done:
                    yield dg.MaterializeResult(asset_key=asset_key(result.name))
                else:
                    context.log_event(_skipped(result))
        if failed:
            # Only now, so that re-execution repeats the failed ones alone.
            raise dg.Failure("\n".join(failed), allow_retries=False)

    return step


def last_step(keys: Sequence[dg.AssetKey]) -> dg.AssetChecksDefinition:
    """Fails a run in which a partition failed.

    An asset's own step must not raise for one, since Dagster would then skip all that follows it.
    So this check, which nothing depends on, raises in its place.
    """
    description = "Every day that the last run tried was published."
    specs = [dg.AssetCheckSpec(_LAST_STEP, asset=key, description=description) for key in keys]

    @dg.multi_asset_check(name=_LAST_STEP, specs=specs, can_subset=True)
    def check(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        failures = _failures(context)
        selected = sorted(check.asset_key for check in context.selected_asset_check_keys)
        for key in selected:
            yield dg.AssetCheckResult(
                asset_key=key,
                check_name=_LAST_STEP,
                passed=not failures[key],
                description=failures[key][0] if failures[key] else None,
                metadata={"failed days": len(failures[key])},
            )
        if failed := [f"{name_of(key)}: {failures[key][0]}" for key in selected if failures[key]]:
            raise dg.Failure("\n".join(failed), allow_retries=False)

    return check


def _failures(context: dg.AssetCheckExecutionContext) -> dict[dg.AssetKey, list[str]]:
    """From the event log, since the steps may have run in other processes."""
    failures = defaultdict(list)
    kind = dg.DagsterEventType.ASSET_OBSERVATION
    for entry in context.instance.all_logs(context.run.run_id, of_type=kind):
        observation = entry.asset_observation
        if observation and FAILURE_KEY in observation.metadata:
            failures[observation.asset_key].append(str(observation.metadata[FAILURE_KEY].value))
    return failures


def _skipped(result: AssetResult) -> dg.AssetObservation:
    reason = result.summary.details[0] if result.summary else ""
    return dg.AssetObservation(asset_key(result.name), metadata={"skipped": reason})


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
                description=column.description or None,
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


def _check_result(key: dg.AssetKey, name: str, result: CheckResult) -> dg.AssetCheckResult:
    details: dict[str, str] = {}
    for day, message in result.found[:_MOST_DAYS_SHOWN]:
        details[day.label] = f"{details.get(day.label, '')} {message}".lstrip()
    severity = dg.AssetCheckSeverity.WARN if result.only_warns else dg.AssetCheckSeverity.ERROR
    return dg.AssetCheckResult(
        asset_key=key, check_name=name, passed=not result.found, severity=severity, metadata=details
    )
