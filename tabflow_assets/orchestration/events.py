"""Reports exactly the days that were published.

Left to itself, Dagster marks a run's whole range as materialized, or none of it. A private run tag
turns that off, and we report each day ourselves.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import dagster as dg

from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.engine.results import AssetResult
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.orchestration.private import (
    EXTERNALLY_MANAGED_ASSETS_TAG,
    AssetMaterializationPlannedData,
)

OWN_EVENTS_TAGS = {EXTERNALLY_MANAGED_ASSETS_TAG: "true"}
FAILURE_KEY = "tabflow/failure"


@contextmanager
def own_events(context: dg.AssetExecutionContext) -> Iterator[None]:
    """Sets the tag for this step alone: runs from the UI lack it, and may hold users' assets."""
    tags = cast(dict[str, str], context.run.tags)
    before = dict(tags)
    tags.update(OWN_EVENTS_TAGS)
    try:
        yield
    finally:
        tags.clear()
        tags.update(before)


def materializations(result: AssetResult) -> Iterator[dg.AssetMaterialization]:
    for key, done in result.done.items():
        reason = {"because": result.reasons[key]} if key in result.reasons else {}
        given = {**reason, **result.metadata, **done.metadata}
        metadata = {label: _linked(value) for label, value in given.items()}
        yield dg.AssetMaterialization(
            asset_key(result.name), partition=_partition(key), metadata=metadata
        )


def report_done(context: dg.AssetExecutionContext, result: AssetResult) -> None:
    for event in materializations(result):
        context.log_event(event)


def _linked(value: object) -> Any:
    is_link = isinstance(value, str) and value.startswith(("https://", "http://"))
    return dg.MetadataValue.url(str(value)) if is_link else value


def _partition(key: PartitionKey) -> str | None:
    return key.label if key else None


def _report_failure(
    context: dg.AssetExecutionContext, name: str, key: PartitionKey, message: str
) -> None:
    """A day that was planned and not materialized shows as failed once its run has failed."""
    partition = _partition(key)
    planned = dg.DagsterEvent.build_asset_materialization_planned_event(
        context.job_name,
        context.get_step_execution_context().step.key,
        AssetMaterializationPlannedData(asset_key(name), partition=partition),
    )
    context.instance.report_dagster_event(planned, context.run.run_id)
    context.log.error(f"{name} {partition}: {message}" if key else f"{name}: {message}")
    metadata = {FAILURE_KEY: dg.MetadataValue.text(message)}
    context.log_event(dg.AssetObservation(asset_key(name), partition=partition, metadata=metadata))


def report_trouble(context: dg.AssetExecutionContext, result: AssetResult) -> None:
    """Everything about a result but the days that were published."""
    for key, message in result.failed.items():
        _report_failure(context, result.name, key, message)
    if result.error:
        _report_failure(context, result.name, WHOLE, result.error)
    for key, message in result.warnings:
        context.log.warning(f"{result.name}{f' {key}' if key else ''}: {message}")
    for state, days in (("wait", result.waiting), ("are frozen", result.frozen)):
        if days:
            first = next(iter(days.values()))
            context.log.info(f"{len(days)} days of {result.name} {state}. The first: {first}.")
