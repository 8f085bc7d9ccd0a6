"""Gives the steps of a Dagster run their Tabflow `Runner`."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple, cast

import dagster as dg

from tabflow_assets.core.errors import UsageError
from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.engine.plan import Work
from tabflow_assets.engine.results import Reporter
from tabflow_assets.engine.runner import Runner, open_runner
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.alerts import SlaTimer
from tabflow_assets.orchestration.backfills import BACKFILL_TAG, leave_out
from tabflow_assets.orchestration.events import OWN_EVENTS_TAGS
from tabflow_assets.orchestration.keys import (
    FORCE_TAG,
    REQUEST_TAG,
    RUN_RESOURCE,
    WAREHOUSE,
    name_of,
)
from tabflow_assets.orchestration.liveness import LivenessLocks, is_in_one_process, one_process_tags
from tabflow_assets.orchestration.partitions import (
    RANGE_END_TAG,
    RANGE_START_TAG,
    range_tags,
)
from tabflow_assets.orchestration.resources import as_step_failure
from tabflow_assets.orchestration.run_log import record_warnings

IN_PROCESS: dict[str, object] = {"config": {"in_process": {}}}
_MOST_PLANS = 100
ASSET_JOB = "__ASSET_JOB"
_AUTOMATION_TAGS = ("dagster/schedule_name", "dagster/sensor_name", "dagster/auto_materialize")


def current_runner(context: dg.OpExecutionContext) -> Runner:
    return cast(Runner, getattr(context.resources, RUN_RESOURCE))


def run_resource(given: Runner | None = None) -> dg.ResourceDefinition:
    """`given` is the command line's own run; otherwise one is made from the run's tags."""

    @dg.resource(
        description="The request that a run serves, and its plan.",
        required_resource_keys={WAREHOUSE},
    )
    def tabflow_run(context: dg.InitResourceContext) -> Iterator[Runner]:
        run, instance = context.run, context.instance
        assert run is not None
        assert instance is not None
        assert context.log is not None
        assets = assets_of(instance, run)
        with ExitStack() as held:
            if given is None:
                with as_step_failure():
                    session = held.enter_context(getattr(context.resources, WAREHOUSE).session())
                    runner = _open(session, instance, run, assets, held)
            else:
                runner = given
            runner.reporters.listeners.append(_RunLog(context.log))
            # A queued asset can start early only where one process runs all the steps.
            if given is not None or is_in_one_process(instance, run):
                runner.expect([name for name in runner.graph if name in assets.executed])
            yield runner

    return tabflow_run


def _open(
    session: Session,
    instance: dg.DagsterInstance,
    run: dg.DagsterRun,
    assets: "RunAssets",
    held: ExitStack,
) -> Runner:
    held.enter_context(LivenessLocks(session.state).holding(run.run_id))
    if is_in_one_process(instance, run):
        instance.add_run_tags(run.run_id, one_process_tags(session.project, run.run_id))
    names = [name for name in session.graph if name in assets.selected or name in assets.checked]
    runner = held.enter_context(open_runner(session, _request(run, names)))
    if not runner.graph.queued.issuperset(executed := assets.executed.intersection(names)):
        runner.prepare(runner.graph.upstream(executed))
    held.callback(record_warnings, instance, run, runner.report)
    if BACKFILL_TAG in run.tags:
        held.callback(leave_out, instance, run.tags[BACKFILL_TAG])
    runner.reporters.listeners.append(SlaTimer(session))
    return runner


class RunAssets(NamedTuple):
    """Names, among which may be some that are not Tabflow's."""

    selected: frozenset[str] = frozenset()
    executed: frozenset[str] = frozenset()
    """Those whose steps it executes, which a re-execution narrows."""
    checked: frozenset[str] = frozenset()
    only_followed: Mapping[str, frozenset[str]] = MappingProxyType({})
    """For each asset or plain op that it executes, those that it follows without loading them."""


def assets_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> RunAssets:
    """From its steps, since the run of a named job does not list its assets."""
    if run.execution_plan_snapshot_id is None:
        names = frozenset(map(name_of, run.asset_selection or ()))
        return RunAssets(names, names, names)
    if (known := _assets_by_plan.get(run.execution_plan_snapshot_id)) is not None:
        return known
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    to_execute = set(plan.step_keys_to_execute)
    keys = {key: step.key in to_execute for step in plan.steps for key in step.entity_keys}
    own = {name_of(key): runs for key, runs in keys.items() if isinstance(key, dg.AssetKey)}
    checked = (name_of(key.asset_key) for key in keys if isinstance(key, dg.AssetCheckKey))
    made = {
        step.key: [name_of(key) for key in step.entity_keys if isinstance(key, dg.AssetKey)]
        for step in plan.steps
    }
    only_followed = {
        name: frozenset(
            dep
            for given in step.inputs
            if given.dagster_type_key == "Nothing"
            for output in given.upstream_output_handles
            for dep in made.get(output.step_key, ())
        )
        for step in plan.steps
        if step.key in to_execute
        for name in (made[step.key] if step.entity_keys else [step.key])
    }
    executed = frozenset(filter(own.get, own))
    found = RunAssets(frozenset(own), executed, frozenset(checked), only_followed)
    if len(_assets_by_plan) >= _MOST_PLANS:
        _assets_by_plan.clear()
    _assets_by_plan[run.execution_plan_snapshot_id] = found
    return found


# A plan's id is a digest of it, and each step and each tick asks.
_assets_by_plan: dict[str, RunAssets] = {}


def run_tags(request: Request, work: Work) -> dict[str, str]:
    return {**OWN_EVENTS_TAGS, **range_tags(work.keys), REQUEST_TAG: request.to_json()}


def tagged_keys(run: dg.DagsterRun) -> KeyRange | None:
    single = run.tags.get("dagster/partition", "")
    try:
        ends = (run.tags.get(tag, single)[:10] for tag in (RANGE_START_TAG, RANGE_END_TAG))
        return KeyRange(*map(PartitionKey.parse, ends))
    except ValueError:
        return None


def _request(run: dg.DagsterRun, names: list[str]) -> Request:
    if tagged := run.tags.get(REQUEST_TAG):
        # Automation leaves the names to the run's selection: a tag has no room for a thousand.
        request = Request.from_json(tagged)
        if run.parent_run_id and request.is_automatic:
            # Whoever re-executes a run wants its failures tried again, and told of if they stand.
            request = replace(request, mode=Mode.RETRY)
        return replace(request, names=request.names or tuple(names))
    days = tagged_keys(run)
    first, last = (days.first, days.last) if days is not None else (None, None)
    return Request(tuple(names), first, last, force=_is_forced(run))


def _is_forced(run: dg.DagsterRun) -> bool:
    """Someone who clicks Materialize means it. A job, a schedule or a sensor has to ask."""
    if FORCE_TAG not in run.tags:
        return run.job_name == ASSET_JOB and run.tags.keys().isdisjoint(_AUTOMATION_TAGS)
    if (value := run.tags[FORCE_TAG].lower()) not in ("true", "false"):
        raise UsageError(f'The tag {FORCE_TAG} is "{run.tags[FORCE_TAG]}". Make it true or false.')
    return value == "true"


class _RunLog(Reporter):
    def __init__(self, log: dg.DagsterLogManager) -> None:
        self._log = log

    def job_event(self, name: str, message: str, *, is_warning: bool) -> None:
        (self._log.warning if is_warning else self._log.info)(message)
