"""Reports exactly the days that were published.

Left to itself, Dagster marks a run's whole range as materialized, or none of it. A private run tag
turns that off, and we report each day ourselves.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import dagster as dg
from dagster._core.events import AssetMaterializationPlannedData
from dagster._core.storage.tags import EXTERNALLY_MANAGED_ASSETS_TAG

from tabflow_assets.core.partitions import DayKey
from tabflow_assets.operations.outcome import Outcome
from tabflow_assets.orchestration.keys import asset_key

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


def materialization(name: str, day: DayKey, metadata: Mapping[str, Any]) -> dg.AssetMaterialization:
    partition = day.isoformat() if day else None
    return dg.AssetMaterialization(asset_key(name), partition=partition, metadata=metadata)


def report_failure(context: dg.AssetExecutionContext, name: str, day: DayKey, message: str) -> None:
    """A day that was planned and not materialized shows as failed once its run has failed."""
    partition = day.isoformat() if day else None
    planned = dg.DagsterEvent.build_asset_materialization_planned_event(
        context.job_name,
        context.get_step_execution_context().step.key,
        AssetMaterializationPlannedData(asset_key(name), partition=partition),
    )
    context.instance.report_dagster_event(planned, context.run.run_id)
    context.log.error(f"{name} {partition}: {message}" if day else f"{name}: {message}")
    metadata = {FAILURE_KEY: dg.MetadataValue.text(message)}
    context.log_event(dg.AssetObservation(asset_key(name), partition=partition, metadata=metadata))


def report_trouble(context: dg.AssetExecutionContext, outcome: Outcome) -> None:
    """Everything about an outcome but the days that were published."""
    for day, message in outcome.failed.items():
        report_failure(context, outcome.name, day, message)
    if outcome.error:
        report_failure(context, outcome.name, None, outcome.error)
    for day, message in outcome.warnings:
        context.log.warning(f"{outcome.name}{f' {day}' if day else ''}: {message}")
    for state, days in (("wait", outcome.waiting), ("are frozen", outcome.frozen)):
        if days:
            first = next(iter(days.values()))
            context.log.info(f"{len(days)} days of {outcome.name} {state}. The first: {first}.")
