"""Takes the partitions that wait, are frozen or need nothing out of a backfill from the UI.

Dagster fails a backfill that leaves any partition unmaterialized, and starts nothing downstream.
"""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import dagster as dg

from tabflow_assets.core.partitions import PartitionKey, named
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.orchestration.private import (
    AssetGraphSubset,
    BulkActionStatus,
    EngineEventData,
    PartitionBackfill,
)

BACKFILL_TAG = "dagster/backfill"
_LEFT_OUT = "tabflow/left_out"
_DESCRIPTION = "Partitions that wait or need no work were left out. Its runs' logs name them."


def note_left_out(context: dg.OpExecutionContext, name: str, keys: Iterable[PartitionKey]) -> None:
    """Leaves them in the run's log, where `leave_out` finds them from any process."""
    if BACKFILL_TAG in context.run.tags and (listed := list(keys)):
        data = EngineEventData({_LEFT_OUT: dg.MetadataValue.json({name: list(map(str, listed))})})
        message = f"The backfill leaves out {named(name, listed)}, with nothing to do there now."
        context.instance.report_engine_event(message, context.run, data)


def leave_out(instance: dg.DagsterInstance, backfill_id: str) -> None:
    """It can be repeated, as it must be: Dagster's daemon may overwrite it with an older copy."""
    runs = instance.get_runs(dg.RunsFilter(tags={BACKFILL_TAG: backfill_id}))
    if not (labels := _left_out(instance, runs)):
        return
    backfill = instance.get_backfill(backfill_id)
    if backfill is None or backfill.asset_backfill_data is None:
        return
    changed = _without(
        backfill, labels, any_run_failed=any(run.is_failure_or_canceled for run in runs)
    )
    if changed != backfill:
        instance.update_backfill(changed)


def _left_out(
    instance: dg.DagsterInstance, runs: Iterable[dg.DagsterRun]
) -> dict[dg.AssetKey, set[str]]:
    labels: dict[dg.AssetKey, set[str]] = {}
    for run in runs:
        for entry in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ENGINE_EVENT):
            if noted := entry.get_dagster_event().engine_event_data.metadata.get(_LEFT_OUT):
                for name, own in cast(Any, noted.value).items():
                    labels.setdefault(asset_key(name), set()).update(own)
    return labels


def _without(
    backfill: PartitionBackfill, labels: Mapping[dg.AssetKey, set[str]], *, any_run_failed: bool
) -> PartitionBackfill:
    data = backfill.asset_backfill_data
    assert data is not None
    target, failed = data.target_subset, data.failed_and_downstream_subset
    left_out: AssetGraphSubset = target._replace(
        partitions_subsets_by_asset_key={
            key: targeted & targeted.empty_subset().with_partition_keys(labels[key])
            for key, targeted in target.partitions_subsets_by_asset_key.items()
            if key in labels
        },
        non_partitioned_asset_keys=target.non_partitioned_asset_keys & labels.keys(),
    )
    if left_out.is_empty:
        return backfill
    if backfill.status is BulkActionStatus.COMPLETED_FAILED and not any_run_failed:
        backfill = backfill._replace(status=BulkActionStatus.REQUESTED, backfill_end_timestamp=None)
        failed -= failed
    data = data._replace(failed_and_downstream_subset=failed - left_out)
    if (target - data.requested_subset - failed).is_empty:
        data = data._replace(
            target_subset=target - left_out,
            requested_subset=data.requested_subset - left_out,
            materialized_subset=data.materialized_subset - left_out,
        )
    else:
        # Until the last run is launched they count as done, since only that starts what follows.
        data = data._replace(materialized_subset=data.materialized_subset | left_out)
    description = backfill.description or _DESCRIPTION
    return backfill._replace(asset_backfill_data=data, description=description)
