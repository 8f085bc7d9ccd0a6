"""Gives the steps of a Dagster run their Tabflow `Run`."""

import platform
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from typing import cast

import dagster as dg

from tabflow_assets.assets.datasource.state import RefreshEvent
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.partitions import DayRange
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import digest_of
from tabflow_assets.core.request import Request
from tabflow_assets.operations.reporter import Reporter
from tabflow_assets.operations.run import Run, open_run
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.survey import Work
from tabflow_assets.orchestration.events import OWN_EVENTS_TAGS
from tabflow_assets.orchestration.keys import REQUEST_TAG, RUN_RESOURCE, name_of
from tabflow_assets.orchestration.liveness import RunSeats
from tabflow_assets.orchestration.partitions import (
    RANGE_END_TAG,
    RANGE_START_TAG,
    range_tags,
)
from tabflow_assets.orchestration.run_log import record_warnings

IN_PROCESS: dict[str, object] = {"config": {"in_process": {}}}
SEATED_TAG = ".dagster/tabflow_seated"
"""Marks a run that holds a seat for as long as it lives. The UI hides tags that start so."""


def current_run(context: dg.AssetExecutionContext) -> Run:
    return cast(Run, getattr(context.resources, RUN_RESOURCE))


def run_resource(project: Project, given: Run | None = None) -> dg.ResourceDefinition:
    """`given` is the command line's own run; otherwise one is made from the run's tags."""

    @dg.resource(description="The request that a run serves, and its connections.")
    def tabflow_run(context: dg.InitResourceContext) -> Iterator[Run]:
        record, instance = context.run, context.instance
        assert record is not None
        assert instance is not None
        assert context.log is not None
        selected = {name_of(key) for key in record.asset_selection or ()}
        names = [name for name in project.names if name in selected or not selected]
        with ExitStack() as held:
            try:
                session = given.session if given else held.enter_context(Session(project))
                in_one_process = given is not None or _is_in_one_process(instance, record)
                if in_one_process:
                    held.enter_context(RunSeats(session.state).seated(record.run_id))
                    instance.add_run_tags(record.run_id, {SEATED_TAG: seating_of(project)})
                run = given or held.enter_context(open_run(session, _request(record, names)))
                if given is None and {*project.tables, *project.exports}.intersection(names):
                    run.preflight()
            except TabflowError as error:
                if given:
                    given.report.general_errors.append(str(error))
                raise dg.Failure(str(error), allow_retries=False) from None
            if given is None:
                held.callback(record_warnings, instance, record, run.report)
            run.reporters.listeners.append(_RunLog(context.log))
            # A datasource can start early only where one process runs all the steps.
            run.expect(names if in_one_process else [])
            yield run

    return tabflow_run


def seating_of(project: Project) -> str:
    """Names the state that a seat is in, since an instance may also hold other projects' runs."""
    shared = project.environment.state is not None
    place = [project.name, project.env_name] if shared else [platform.node(), str(project.home)]
    return digest_of(place)


def run_tags(request: Request, work: Work) -> dict[str, str]:
    return {**OWN_EVENTS_TAGS, **range_tags(work.days), REQUEST_TAG: request.to_json()}


def tagged_days(run: dg.DagsterRun) -> DayRange | None:
    single = run.tags.get("dagster/partition", "")
    try:
        ends = (run.tags.get(tag, single)[:10] for tag in (RANGE_START_TAG, RANGE_END_TAG))
        return DayRange(*map(date.fromisoformat, ends))
    except ValueError:
        return None


def _is_in_one_process(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    if run.run_config.get("execution") == IN_PROCESS:
        return True
    plan = run.execution_plan_snapshot_id
    executor = instance.get_execution_plan_snapshot(plan).executor_name if plan else None
    return executor == dg.in_process_executor.name


def _request(run: dg.DagsterRun, names: list[str]) -> Request:
    if tagged := run.tags.get(REQUEST_TAG):
        # Automation leaves the names to the run's selection: a tag has no room for a thousand.
        request = Request.from_json(tagged)
        return replace(request, names=request.names or tuple(names))
    # Someone who clicks Materialize means it, as with --force.
    days = tagged_days(run)
    first, last = (days.first, days.last) if days is not None else (None, None)
    return Request(tuple(names), first, last, force=True)


class _RunLog(Reporter):
    def __init__(self, log: dg.DagsterLogManager) -> None:
        self._log = log

    def refresh_event(self, event: RefreshEvent) -> None:
        write = self._log.warning if event.level == "warning" else self._log.info
        write(event.message)
