"""What Dagster is told of a partition: that it was built, that it failed, or why it waits.

Left to itself, Dagster marks a run's whole range as materialized, or none of it. A private run tag
turns that off, and we report each partition ourselves.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import dagster as dg

from tabflow_assets.core.partitions import WHOLE, KeyRange, PartitionKey, describe_keys
from tabflow_assets.core.records import BuildRecord, Records, digest_of
from tabflow_assets.core.status import State
from tabflow_assets.engine.asset import AnyAsset
from tabflow_assets.engine.graph import AssetGraph
from tabflow_assets.engine.results import AssetResult
from tabflow_assets.orchestration.keys import REQUEST_TAG, asset_key
from tabflow_assets.orchestration.partitions import RANGE_START_TAG, range_tags
from tabflow_assets.orchestration.private import (
    EXTERNALLY_MANAGED_ASSETS_TAG,
    AssetMaterializationPlannedData,
)

OWN_EVENTS_TAGS = {EXTERNALLY_MANAGED_ASSETS_TAG: "true"}
DATA_VERSION_TAG = "dagster/data_version"
CODE_VERSION_TAG = "dagster/code_version"
STATE_TAG = "tabflow/state"
"""On an observation, a digest of what it says, by which it is said only once."""
MOST_EXPLAINED = 100
"""How many of an asset's partitions say on their own page why they are not current."""
_DURATION = re.compile(r"\b(\d+(\.\d+)?(ms|[dhms]) ?)+\b")


@contextmanager
def own_events(context: dg.OpExecutionContext, asset: AnyAsset | None = None) -> Iterator[None]:
    """Sets the tag for this step alone: runs from the UI lack it, and may hold users' assets.

    A run that names no partitions is given the asset's, since Dagster asks for them at each output.
    """
    wanted = dict(OWN_EVENTS_TAGS)
    if asset and asset.partitioning and not (context.has_partition_key or _has_range(context)):
        start = asset.partitioning.start
        wanted |= range_tags(KeyRange(start, start))
    tags = cast(dict[str, str], context.run.tags)
    added = wanted.keys() - tags.keys()
    tags.update({tag: wanted[tag] for tag in added})
    try:
        yield
    finally:
        for tag in added:
            tags.pop(tag, None)


def _has_range(context: dg.OpExecutionContext) -> bool:
    return RANGE_START_TAG in context.run.tags


class Provenance(NamedTuple):
    """What Dagster compares to tell that a partition's code or inputs have changed."""

    code_version: str
    inputs: Mapping[str, str]

    @classmethod
    def of(cls, instance: dg.DagsterInstance, graph: AssetGraph, name: str) -> "Provenance":
        """As Dagster itself would note it, if the asset were built now."""
        shown, inputs = graph[name].presentation(), {}
        for dep in (*graph[name].deps, *shown.outside_deps):
            key, is_observed = asset_key(dep), dep in graph and graph[dep].is_external
            latest = instance.get_latest_data_version_record(key, is_observed)
            tags = (latest and latest.event_log_entry.tags) or {}
            version = tags.get(DATA_VERSION_TAG, "INITIAL")
            inputs[f"dagster/input_data_version/{key.to_user_string()}"] = version
            pointer = str(latest.storage_id) if latest else "NULL"
            inputs[f"dagster/input_event_pointer/{key.to_user_string()}"] = pointer
        return cls(shown.code_version or "none", inputs)

    def tags(self, record: BuildRecord | None) -> dict[str, str]:
        if record is None:
            return {**self.inputs, CODE_VERSION_TAG: self.code_version}
        return {
            **self.inputs,
            CODE_VERSION_TAG: record.definition,
            DATA_VERSION_TAG: record.version,
            "dagster/data_version_is_user_provided": "true",
        }


def materializations(
    result: AssetResult, provenance: Provenance, records: Records
) -> Iterator[dg.AssetMaterialization]:
    for key, done in result.done.items():
        reason = {"because": result.reasons[key]} if key in result.reasons else {}
        given = {**reason, **result.metadata, **done.metadata}
        yield dg.AssetMaterialization(
            asset_key(result.name),
            partition=partition_label(key),
            metadata={label: _linked(value) for label, value in given.items()},
            tags=provenance.tags(records.get(key)),
        )


def _linked(value: object) -> Any:
    is_link = isinstance(value, str) and value.startswith(("https://", "http://"))
    return dg.MetadataValue.url(str(value)) if is_link else value


def partition_label(key: PartitionKey) -> str | None:
    return key.label if key else None


def gist(*texts: str) -> str:
    """A digest of texts, less the durations in them, which the clock alone changes."""
    return digest_of(_DURATION.sub("", text) for text in texts)


def state_observation(
    name: str, key: PartitionKey, state: State, reason: str
) -> dg.AssetObservation:
    """Says on a partition's page how it stands, and why."""
    heading = {"state": str(state)} if key else {"up to date": "no"}
    return dg.AssetObservation(
        asset_key(name),
        partition=partition_label(key),
        metadata={**heading, "why": reason},
        tags={STATE_TAG: gist(state, reason)},
    )


def skip_observation(result: AssetResult) -> dg.AssetObservation:
    """Says why a queued asset started no job, until the status sensor has more to say."""
    why = f"No job was started: {result.summary.details[0] if result.summary else ''}"
    metadata = {"why": why}
    return dg.AssetObservation(
        asset_key(result.name), metadata=metadata, tags={STATE_TAG: gist(why)}
    )


def as_markdown(text: str) -> str:
    """The same text when rendered, since messages quote users' files. Code spans stay as such."""
    parts = re.split(r"(`[^`\n]+`)", text)
    parts[::2] = (re.sub(r"[\\`*_\[\]<>#|~!&@]", r"\\\g<0>", part) for part in parts[::2])
    return "  \n".join(line.strip() for line in "".join(parts).splitlines())


def planned_event(name: str, key: PartitionKey, job: str = "", step: str = "") -> dg.DagsterEvent:
    """A partition that was planned and not materialized shows as failed once its run has failed."""
    data = AssetMaterializationPlannedData(asset_key(name), partition=partition_label(key))
    return dg.DagsterEvent.build_asset_materialization_planned_event(job, step, data)


def report_trouble(context: dg.OpExecutionContext, result: AssetResult) -> None:
    """Everything about a result but the partitions that were published."""
    name, step = result.name, context.get_step_execution_context().step.key
    failed = [*result.failed.items(), *([(WHOLE, result.error)] if result.error else [])]
    for key, message in failed:
        planned = planned_event(name, key, context.job_name, step)
        context.instance.report_dagster_event(planned, context.run_id)
        context.log.error(f"{name} {key}: {message}" if key else f"{name}: {message}")
        context.log_event(state_observation(name, key, State.FAILED, message))
    for key, message in result.warnings:
        context.log.warning(f"{name}{f' {key}' if key else ''}: {message}")
    for words, keys in (("waits", result.waiting), ("is frozen", result.frozen)):
        if keys:
            last = max(keys)
            context.log.info(f"{name}, {describe_keys(keys)}, {words}. On {last}: {keys[last]}.")
    if was_planned(context.run):
        for key in sorted(result.waiting)[-MOST_EXPLAINED:]:
            context.log_event(state_observation(name, key, State.WAITING, result.waiting[key]))


def was_planned(run: dg.DagsterRun) -> bool:
    """Whether someone asked Dagster for all of the run's partitions and checks."""
    return REQUEST_TAG not in run.tags
