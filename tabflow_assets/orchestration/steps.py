"""What the steps of a run do: build an asset, run its checks alone, and end the run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import cast

import dagster as dg

from tabflow_assets.core.partitions import WHOLE, PartitionKey, named
from tabflow_assets.core.records import Records
from tabflow_assets.engine.asset import AnyAsset, Step
from tabflow_assets.engine.plan import refusals
from tabflow_assets.engine.results import AssetResult, Reporter
from tabflow_assets.monitoring.status import plan_as_it_stands
from tabflow_assets.monitoring.verdicts import Level, Verdict, verdicts
from tabflow_assets.orchestration.backfills import BACKFILL_TAG, note_left_out
from tabflow_assets.orchestration.checks import (
    UP_TO_DATE,
    Findings,
    targeted,
    up_to_date,
    verdict_observation,
)
from tabflow_assets.orchestration.events import (
    Provenance,
    materializations,
    own_events,
    report_trouble,
    skip_observation,
    was_planned,
)
from tabflow_assets.orchestration.io_manager import StagedTable
from tabflow_assets.orchestration.keys import GOES_ON_TAG, TABLEAU, asset_key, name_of, step_name
from tabflow_assets.orchestration.partitions import partitions_of
from tabflow_assets.orchestration.resources import TableauResource, as_step_failure
from tabflow_assets.orchestration.run_resource import assets_of, current_runner, tagged_keys

Events = Iterator[object]
_Event = dg.DagsterEventType
_CAUSES = "failures"
_MOST_CAUSES = 10
_ASSET_RETRY_TAG = "dagster/is_asset_resume_retry"


def build(context: dg.OpExecutionContext, asset: AnyAsset) -> Events:
    """An asset's step. A table's stages and checks its rows, and its IO manager publishes them."""
    runner, name = current_runner(context), asset.name
    if not context.selected_asset_keys:
        yield from _check_stored_rows(context, asset)
        yield from _check_outputs(context)
        return
    provenance = Provenance.of(context.instance, runner.graph, name)
    with closing(runner.stage_step(name, context.run_id)) as batches:
        first = list(islice(batches, 1))
        if not asset.is_loadable:
            for batch in chain(first, batches):
                batch.publish()
        # Even after a failure, what follows goes on with the partitions that are there.
        with own_events(context, asset):
            yield dg.Output(StagedTable(chain(first, batches)) if asset.is_loadable else None)
        if not runner.has_reached(name):
            raise dg.Failure(f"{name} was staged, but only Tabflow's IO manager can publish it.")
    result = runner.report.results[name]
    yield from _report(context, result, provenance)
    yield from _check_outputs(context)
    causes = _causes(result)
    if (causes or result.held_up) and (outsiders := _outsiders_after(context, name)):
        # They load nothing, so nothing but a red step can keep them from a day that failed.
        causes += _grouped(name, result.held_up)
        raise _failure({name: [f"This stops {', '.join(outsiders)} too.", *causes]})
    if causes and _may_fail(context, name):
        raise _failure({name: causes})


def watch(context: dg.OpExecutionContext, asset: AnyAsset) -> Iterator[dg.ObserveResult]:
    """The step of a table that something else writes."""
    report_trouble(context, current_runner(context).run_step(asset.name, context.run_id))
    # The sensor reports each change, once.
    with own_events(context, asset):
        yield dg.ObserveResult(asset_key=asset_key(asset.name))


def follow_jobs(context: dg.OpExecutionContext) -> Events:
    """The step of a kind's queued assets. One whose check alone is selected is only observed."""
    runner, failed = current_runner(context), {}
    names = sorted(map(name_of, context.selected_asset_keys))
    done = []
    for result in runner.finish_jobs(names):
        yield from _report_job(context, result)
        if result.error:
            failed[result.name] = [result.error]
        elif result.done:
            done.append(result.name)
    with own_events(context):
        # Jobs end in any order, but Dagster wants an asset's output before those of its readers.
        yield from (dg.MaterializeResult(asset_key(name)) for name in runner.graph.in_order(done))
    yield from _answers(context, names, _failures(context.instance, context.run_id))
    if only_checked := sorted(_checked(context).difference(names)):
        tableau: TableauResource = getattr(context.resources, TABLEAU)
        for name, facts in tableau.observe(only_checked).items():
            yield dg.AssetObservation(asset_key(name), metadata=facts)
    if failed:
        # Only now, so that re-execution repeats the failed ones alone.
        raise _failure(failed)


def end_run(context: dg.OpExecutionContext) -> Events:
    """Says which assets are up to date, and fails the run for those whose own steps could not.

    Dagster's own executors stop all that follows a failed step, good partitions too.
    """
    instance, run = context.instance, context.run
    built = assets_of(instance, run).executed
    if run.parent_run_id and (left := _failures(instance, run.parent_run_id).keys() - built):
        # Re-executing from failure selects this step alone, so it has to try them again itself.
        yield from _try_again(context, left & assets_of(instance, run).selected)
    failed = _failures(instance, run.run_id)
    yield from _answers(context, built, failed)
    red = {entry.step_key for entry in instance.all_logs(run.run_id, of_type=_Event.STEP_FAILURE)}
    if unmarked := {name: why for name, why in failed.items() if step_name(name) not in red}:
        raise _failure(unmarked)


def _report(context: dg.OpExecutionContext, result: AssetResult, provenance: Provenance) -> Events:
    runner, name = current_runner(context), result.name
    session, asset = runner.session, runner.graph[name]
    wants_checks = result.checks or was_planned(context.run)
    records = result.records or {}
    if result.records is None and (result.done or wants_checks) and not result.error:
        records = asset.records(session)
    yield from materializations(result, provenance, records)
    report_trouble(context, result)
    if wants_checks and not result.error:
        yield from _evaluations(context, result, result.done, records)
    if causes := _causes(result):
        _mark_failed(context, name, causes)
    if BACKFILL_TAG in context.run.tags and not result.error:
        asked = _asked_for(context, asset)
        note_left_out(context, name, (k for k in asked if k not in result.done | result.failed))


def _report_job(context: dg.OpExecutionContext, result: AssetResult) -> Events:
    report_trouble(context, result)
    if result.done:
        provenance = Provenance.of(context.instance, current_runner(context).graph, result.name)
        yield from materializations(result, provenance, {})
    elif not result.error:
        yield skip_observation(result)
        note_left_out(context, result.name, [WHOLE])


def _asked_for(context: dg.OpExecutionContext, asset: AnyAsset) -> list[PartitionKey]:
    """As Dagster counts them, which may be one that has yet to begin in the asset's own zone."""
    definition = partitions_of(asset.partitioning, current_runner(context).session.project.zone)
    if definition is None or (keys := tagged_keys(context.run)) is None:
        return [WHOLE]
    asked = dg.PartitionKeyRange(keys.first.label, keys.last.label)
    return list(map(PartitionKey.parse, definition.get_partition_keys_in_range(asked)))


# Checks.


def _check_stored_rows(context: dg.OpExecutionContext, asset: AnyAsset) -> Events:
    runner = current_runner(context)
    step = Step.aside(runner.session, runner.request, Reporter(), asset.name)
    keys: Sequence[PartitionKey] = ()
    with as_step_failure():
        # That retry selects every check that had nothing to build, and would scan their tables.
        if _ASSET_RETRY_TAG not in context.run.tags:
            keys = runner.selection[asset.name]
            asset.check_stored(step, keys)
        records = asset.records(runner.session)
    yield from _evaluations(context, step.result, keys, records)


def _evaluations(
    context: dg.OpExecutionContext,
    result: AssetResult,
    stored: Collection[PartitionKey],
    records: Records,
) -> Iterator[dg.AssetCheckEvaluation]:
    """Of all that stands, and not only of what this step found."""
    runner, name = current_runner(context), result.name
    shown = runner.graph[name].presentation()
    if not shown.checks:
        return
    findings = Findings(runner.session.state, name, shown.checks)
    failures = runner.session.failures.of(name)
    findings.note(result, stored, failures, records)
    is_asked_for = was_planned(context.run) or not context.selected_asset_keys
    selected = {c.name for c in context.selected_asset_check_keys if c.asset_key == asset_key(name)}
    for check in shown.checks:
        if check in selected and (
            check in result.checks or (is_asked_for and findings.has_run(check))
        ):
            only_warns = check in shown.warning_checks
            evaluation = findings.evaluation(check, failures, records, only_warns=only_warns)
            yield targeted(context.instance, evaluation)


def _check_outputs(context: dg.OpExecutionContext) -> Events:
    """What follows waits for those of blocking checks, also where they had nothing to check."""
    selected = context.selected_asset_check_keys
    for output, spec in context.assets_def.check_specs_by_output_name.items():
        if spec.blocking and spec.key in selected:
            yield dg.Output(None, output)


def _checked(context: dg.OpExecutionContext) -> set[str]:
    return {name_of(check.asset_key) for check in context.selected_asset_check_keys}


def _answers(
    context: dg.OpExecutionContext, built: Collection[str], failed: Collection[str]
) -> Events:
    """Whether the step's assets are up to date now. Those that `failed` have said so already."""
    session = current_runner(context).session
    held_up = set(session.graph.downstream(session.graph.keys() & failed))
    names = _checked(context).difference(failed)
    if not was_planned(context.run):
        # The status sensor tells of the rest, which saves automation and commands a second look.
        names -= set(built).difference(held_up)
    if not names:
        return
    with as_step_failure():
        plan = plan_as_it_stands(session, tuple(names))
        found = verdicts(plan, refusals(session, plan.assets))
    for name in plan.graph.in_order(names):
        is_to_retry = name in held_up and found[name].level is Level.BEHIND
        yield targeted(context.instance, up_to_date(name, found[name], blocking=is_to_retry))
        if not plan.graph[name].partitioning:
            yield verdict_observation(name, found[name])


# Failures.


def _causes(result: AssetResult) -> list[str]:
    own = [f"{result.name}: {result.error}"] if result.error else []
    return [*own, *_grouped(result.name, result.failed)]


def _grouped(name: str, messages: Mapping[PartitionKey, str]) -> list[str]:
    """Each message once, with the partitions that it is about."""
    by_message: dict[str, list[PartitionKey]] = {}
    for key, message in messages.items():
        by_message.setdefault(message, []).append(key)
    return [f"{named(name, keys)}: {message}" for message, keys in by_message.items()]


def _mark_failed(context: dg.OpExecutionContext, name: str, causes: Sequence[str]) -> None:
    """For `end_run`, and for re-execution from asset failure. Yielding it would fail the step."""
    evaluation = up_to_date(name, Verdict(Level.BROKEN, causes[:_MOST_CAUSES]), blocking=True)
    metadata = {**evaluation.metadata, _CAUSES: dg.MetadataValue.json(list(causes[:_MOST_CAUSES]))}
    event = dg.DagsterEvent(
        _Event.ASSET_CHECK_EVALUATION.value,
        context.job_name,
        event_specific_data=targeted(context.instance, evaluation.with_metadata(metadata)),
        step_key=context.get_step_execution_context().step.key,
    )
    context.instance.report_dagster_event(event, context.run_id)


def _failures(instance: dg.DagsterInstance, run_id: str) -> dict[str, list[str]]:
    """From the event log, since the steps may have run in other processes."""
    entries = instance.all_logs(run_id, of_type=_Event.ASSET_CHECK_EVALUATION)
    evaluations = (entry.get_dagster_event().asset_check_evaluation_data for entry in entries)
    return {
        name_of(each.asset_key): cast(list[str], each.metadata[_CAUSES].value)
        for each in evaluations
        if each.check_name == UP_TO_DATE and _CAUSES in each.metadata
    }


def _may_fail(context: dg.OpExecutionContext, name: str) -> bool:
    """Whether the asset's own step can fail without stopping another of ours."""
    if GOES_ON_TAG in context.run.tags:
        return True
    readers = current_runner(context).graph.downstream([name])[1:]
    return assets_of(context.instance, context.run).executed.isdisjoint(readers)


def _outsiders_after(context: dg.OpExecutionContext, name: str) -> list[str]:
    """The users' assets in the run that have only `deps` on this one, or on what follows it."""
    graph, assets = current_runner(context).graph, assets_of(context.instance, context.run)
    # One that is queued gives no output unless its job has run, which keeps its followers back.
    after = assets.executed.intersection(graph.downstream([name])) - graph.queued
    return sorted(
        other for other, deps in assets.only_followed.items() if other not in graph and deps & after
    )


def _failure(causes: Mapping[str, Sequence[str]]) -> dg.Failure:
    """It links to each asset."""
    links = {name: dg.MetadataValue.asset(asset_key(name)) for name in causes}
    text = "\n".join(cause for own in causes.values() for cause in own[:_MOST_CAUSES])
    return dg.Failure(text, metadata=links, allow_retries=False)


def _try_again(context: dg.OpExecutionContext, failed: Collection[str]) -> Events:
    """Runs these assets' steps, and those that follow them in the run."""
    runner = current_runner(context)
    selected = assets_of(context.instance, context.run).selected
    names = [name for name in runner.graph.downstream(failed) if name in selected]
    with as_step_failure():
        runner.prepare(runner.graph.upstream(names))
    for name in (name for name in names if name not in runner.graph.queued):
        provenance = Provenance.of(context.instance, runner.graph, name)
        yield from _report(context, runner.run_step(name, context.run_id), provenance)
    for result in runner.finish_jobs([name for name in names if name in runner.graph.queued]):
        yield from _report_job(context, result)
        if result.error:
            _mark_failed(context, result.name, [result.error])
