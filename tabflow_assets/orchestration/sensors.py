"""The sensors and schedules."""

import json
import time
from collections.abc import Callable, Iterator, Mapping

import dagster as dg

from tabflow_assets.assets import open_session
from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.core.environment import Schedule
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records, digest_of, version_of
from tabflow_assets.engine.asset import Monitor
from tabflow_assets.engine.scheduler import Tick, scheduled_launches
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.orchestration.run_resource import ASSET_JOB
from tabflow_assets.orchestration.runs import RunMonitor, run_request
from tabflow_assets.orchestration.ticks import Ticks, holdups

# A look costs about four requests however many datasources there are, and none is a job query.
_SECONDS_BETWEEN_LOOKS = 300
_SECONDS_AFTER_A_REFUSAL = 3600
_CURSOR_FORMAT = 1
SENSOR_NAME = "tabflow_arrivals"
# Dagster's daemon comes round every 5 s, and would skip a round that came a moment too soon.
_SLACK_SECONDS = 2


def monitor_sensor(project: Project, monitor: Monitor) -> dg.SensorDefinition:
    @dg.sensor(
        name=monitor.name,
        description=monitor.description,
        minimum_interval_seconds=_SECONDS_BETWEEN_LOOKS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def observe(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        cursor = json.loads(context.cursor or "{}")
        known = cursor["facts"] if cursor.get("format") == _CURSOR_FORMAT else {}
        not_before, now = cursor.get("not_before", 0), time.time()
        if now < not_before and not is_ahead(not_before - _SECONDS_AFTER_A_REFUSAL, now):
            return dg.SkipReason(cursor["reason"])
        try:
            with open_session(project) as session:
                changed, warnings = monitor.look(session, known)
        except TabflowError as error:
            reason = f"{monitor.service} could not be observed: {error}"
            if monitor.is_refusal(error):
                later = time.time() + _SECONDS_AFTER_A_REFUSAL
                context.update_cursor(_cursor(known, not_before=later, reason=reason))
            return dg.SkipReason(reason)
        for warning in warnings:
            context.log.warning(warning)
        facts = {name: seen for name, seen in {**known, **changed}.items() if name in session.graph}
        return dg.SensorResult(
            asset_events=[
                dg.AssetObservation(asset_key(name), metadata=metadata)
                for name, metadata in changed.items()
            ],
            cursor=_cursor(facts),
        )

    return observe


def _cursor(facts: object, **more: object) -> str:
    return json.dumps({"format": _CURSOR_FORMAT, "facts": facts, **more})


def schedules(project: Project) -> list[dg.ScheduleDefinition]:
    """A project's own schedule named `repair` replaces the built-in one."""
    repair = Schedule(cron="0 4 * * *", description="Builds missing days, and retries failed ones.")
    everything = {"repair": repair, **project.schedules}
    return [_definition(project, name, schedule) for name, schedule in everything.items()]


def _definition(project: Project, name: str, schedule: Schedule) -> dg.ScheduleDefinition:
    def evaluate(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest | dg.SkipReason]:
        with open_session(project) as session:
            active = RunMonitor(session).active(context.instance)
            launches = scheduled_launches(session, schedule, active)
        for launch in launches:
            # Dagster tells a tick's runs apart by their keys, and refuses several without.
            key = digest_of([launch.request.to_json(), *launch.work.names])
            yield run_request(launch, context.repository_def, key)
        if not launches:
            yield dg.SkipReason("Everything is current, or is being worked on.")

    return dg.ScheduleDefinition(
        name=f"tabflow_{name}",
        description=schedule.description or None,
        cron_schedule=schedule.cron,
        execution_timezone=project.zone.key,
        job_name=ASSET_JOB,
        execution_fn=evaluate,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def arrival_sensor(
    project: Project,
    assets: dg.AssetSelection,
    ticks: Ticks,
    instance: dg.DagsterInstance | None = None,
    may_tick: Callable[[], bool] = lambda: True,
) -> dg.SensorDefinition:
    """Given the `instance`, ticks do not each open it anew."""
    interval = project.environment.automation.look_every.total_seconds()

    @dg.sensor(
        name=SENSOR_NAME,
        description="Builds the days whose files or inputs changed, and refreshes what is due.",
        asset_selection=assets,
        minimum_interval_seconds=max(1, int(interval) - _SLACK_SECONDS),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def arrivals(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        if not may_tick():
            return dg.SkipReason("`tabflow up` can no longer work, and is about to exit.")
        tick = ticks.tick(instance or context.instance)
        if isinstance(tick, dg.SkipReason):
            return tick
        cursor = json.loads(context.cursor or "{}")
        known = cursor["versions"] if cursor.get("format") == _CURSOR_FORMAT else {}
        graph, stored = tick.plan.graph, tick.plan.state.records
        external = {name: stored[name] for name in graph if graph[name].is_external}
        versions = {name: version_of(records) for name, records in external.items()}
        return dg.SensorResult(
            run_requests=[run_request(launch, context.repository_def) for launch in tick.launches],
            skip_reason=None if tick.launches else _why_idle(tick),
            asset_events=list(_observations(external, versions, known)),
            cursor=json.dumps({"format": _CURSOR_FORMAT, "versions": versions}),
        )

    return arrivals


def _why_idle(tick: Tick) -> str:
    held = holdups(tick)
    more = f" ({len(held) - 1} more are held up.)" if len(held) > 1 else ""
    return held[0] + more if held else "There is nothing new to start."


def _observations(
    observed: Mapping[str, Records], versions: Mapping[str, str], known: Mapping[str, str]
) -> Iterator[dg.AssetObservation]:
    for name, records in observed.items():
        if records and versions[name] != known.get(name):
            metadata = {"dagster/row_count": sum(record.rows for record in records.values())}
            tags = {"dagster/data_version": versions[name]}
            yield dg.AssetObservation(asset_key(name), metadata=metadata, tags=tags)
