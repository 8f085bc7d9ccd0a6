"""Gives the steps of a Dagster run their Tabflow `Runner`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import cast

import dagster as dg

from tabflow_assets.assets import open_session
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.partitions import KeyRange, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.request import Request
from tabflow_assets.engine.plan import Work
from tabflow_assets.engine.results import Reporter
from tabflow_assets.engine.runner import Runner, open_runner
from tabflow_assets.monitoring.alerts import SlaTimer
from tabflow_assets.orchestration.events import OWN_EVENTS_TAGS
from tabflow_assets.orchestration.keys import REQUEST_TAG, RUN_RESOURCE, name_of
from tabflow_assets.orchestration.liveness import LivenessLocks, is_in_one_process, one_process_tags
from tabflow_assets.orchestration.partitions import (
    RANGE_END_TAG,
    RANGE_START_TAG,
    range_tags,
)
from tabflow_assets.orchestration.run_log import record_warnings

IN_PROCESS: dict[str, object] = {"config": {"in_process": {}}}


def current_runner(context: dg.AssetExecutionContext) -> Runner:
    return cast(Runner, getattr(context.resources, RUN_RESOURCE))


def run_resource(project: Project, given: Runner | None = None) -> dg.ResourceDefinition:
    """`given` is the command line's own run; otherwise one is made from the run's tags."""

    @dg.resource(description="The request that a run serves, and its connections.")
    def tabflow_run(context: dg.InitResourceContext) -> Iterator[Runner]:
        record, instance = context.run, context.instance
        assert record is not None
        assert instance is not None
        assert context.log is not None
        selected = {name_of(key) for key in record.asset_selection or ()}
        with ExitStack() as held:
            try:
                session = given.session if given else held.enter_context(open_session(project))
                names = [name for name in session.graph if name in selected or not selected]
                in_one_process = given is not None or is_in_one_process(instance, record)
                if given is None:
                    held.enter_context(LivenessLocks(session.state).holding(record.run_id))
                if given is None and in_one_process:
                    instance.add_run_tags(record.run_id, one_process_tags(project, record.run_id))
                runner = given or held.enter_context(open_runner(session, _request(record, names)))
                if given is None and not runner.graph.queued.issuperset(names):
                    runner.prepare(runner.graph.upstream(names))
            except TabflowError as error:
                if given:
                    given.report.general_errors.append(str(error))
                raise dg.Failure(str(error), allow_retries=False) from None
            if given is None:
                held.callback(record_warnings, instance, record, runner.report)
                runner.reporters.listeners.append(SlaTimer(session))
            runner.reporters.listeners.append(_RunLog(context.log))
            # A queued asset can start early only where one process runs all the steps.
            runner.expect(names if in_one_process else [])
            yield runner

    return tabflow_run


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
        return replace(request, names=request.names or tuple(names))
    # Someone who clicks Materialize means it, as with --force.
    days = tagged_keys(run)
    first, last = (days.first, days.last) if days is not None else (None, None)
    return Request(tuple(names), first, last, force=True)


class _RunLog(Reporter):
    def __init__(self, log: dg.DagsterLogManager) -> None:
        self._log = log

    def job_event(self, name: str, message: str, *, is_warning: bool) -> None:
        (self._log.warning if is_warning else self._log.info)(message)
