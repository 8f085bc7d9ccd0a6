"""Datasources as one subsettable asset, so that a single process polls all their jobs."""

from collections.abc import Iterator, Sequence

import dagster as dg

from tabflow_assets.core.project import Project
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.tableau import Datasource
from tabflow_assets.orchestration.assets.metadata import shown
from tabflow_assets.orchestration.events import materialization, own_events, report_failure
from tabflow_assets.orchestration.keys import REFRESH_STEP, RUN_RESOURCE, asset_key, name_of
from tabflow_assets.orchestration.run_resource import current_run


def datasource_assets(project: Project, datasources: Sequence[Datasource]) -> dg.AssetsDefinition:
    # Named by a digest, since Dagster's outputs, unlike its keys, must have ASCII names.
    outputs = {f"datasource_{digest_of([d.name])}": d for d in datasources}

    @dg.multi_asset(
        name=REFRESH_STEP,
        outs={output: _output(project, datasource) for output, datasource in outputs.items()},
        deps=sorted({asset_key(name) for datasource in datasources for name in datasource.reads}),
        internal_asset_deps={output: set(map(asset_key, d.reads)) for output, d in outputs.items()},
        can_subset=True,
        required_resource_keys={RUN_RESOURCE},
        # Last, or waiting for Tableau would hold up tables that no datasource reads.
        op_tags={"dagster/priority": "-1"},
    )
    def refresh(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        failed = []
        names = sorted(map(name_of, context.selected_asset_keys))
        with own_events(context):
            for outcome in current_run(context).refresh(names):
                for warning in outcome.warnings:
                    context.log.warning(warning)
                if outcome.status == "failed":
                    report_failure(context, outcome.name, None, outcome.message)
                    failed.append(outcome.message)
                elif outcome.status == "skipped":
                    reason = {"skipped": outcome.message}
                    context.log_event(dg.AssetObservation(asset_key(outcome.name), metadata=reason))
                else:
                    metadata = {key: shown(value) for key, value in outcome.facts.items()}
                    metadata |= {"attempts": outcome.attempts, "simulated": outcome.simulated}
                    context.log_event(materialization(outcome.name, None, metadata))
                    yield dg.MaterializeResult(asset_key=asset_key(outcome.name))
        if failed:
            # Only now, so that re-execution repeats the failed ones alone.
            raise dg.Failure("\n".join(failed), allow_retries=False)

    return refresh


def _output(project: Project, datasource: Datasource) -> dg.AssetOut:
    settings, environment = datasource.settings, project.environment
    metadata = {
        "published as": "/".join([*settings.project_path, settings.name or settings.id or ""])
    }
    if environment.simulates_tableau:
        metadata["server"] = "simulated"
    return dg.AssetOut(
        key=asset_key(datasource.name),
        dagster_type=dg.Nothing,
        description=settings.description or None,
        group_name="tableau",
        kinds={"tableau"},
        metadata=metadata,
        is_required=False,
    )
