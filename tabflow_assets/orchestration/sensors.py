"""The sensors and schedules."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack

import dagster as dg

from tabflow_assets.assets.datasource.tableau.errors import SiteUnusable
from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.core.environment import Schedule
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records, version_of
from tabflow_assets.core.tableau import TableauSettings
from tabflow_assets.monitoring.alerts import tick_failed
from tabflow_assets.operations.report import worded
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.unattended.automation import Tick, Ticker, scheduled_launches
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.orchestration.runs import ASSET_JOB, RunMonitor, run_request

# A look costs about four requests however many datasources there are, and none is a job query.
_SECONDS_BETWEEN_LOOKS = 300
# A wrong password, sent at every look, would lock its account.
_SECONDS_AFTER_A_REFUSAL = 3600
_CURSOR_FORMAT = 1
SENSOR_NAME = "tabflow_arrivals"
# Dagster's daemon comes round every 5 s, and would skip a round that came a moment too soon.
_SLACK_SECONDS = 2
_MOST_OF_A_CORE = 0.06
_LONGEST_REST_SECONDS = 30

logger = logging.getLogger(__name__)


def observation_sensor(project: Project, settings: TableauSettings) -> dg.SensorDefinition:
    @dg.sensor(
        name="tableau_observation",
        description="Records each datasource's last refresh, failure count and suspension.",
        minimum_interval_seconds=_SECONDS_BETWEEN_LOOKS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def observe(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        from tabflow_assets.assets.datasource.observe import observe_datasources

        cursor = json.loads(context.cursor or "{}")
        known = cursor["facts"] if cursor.get("format") == _CURSOR_FORMAT else {}
        not_before, now = cursor.get("not_before", 0), time.time()
        if now < not_before and not is_ahead(not_before - _SECONDS_AFTER_A_REFUSAL, now):
            return dg.SkipReason(cursor["reason"])
        try:
            with Session(project) as session:
                changes = observe_datasources(session, settings, known)
        except TabflowError as error:
            reason = f"Tableau could not be observed: {error}"
            if isinstance(error, SiteUnusable):
                later = time.time() + _SECONDS_AFTER_A_REFUSAL
                context.update_cursor(_cursor(known, not_before=later, reason=reason))
            return dg.SkipReason(reason)
        for warning in changes.warnings:
            context.log.warning(warning)
        facts = {name: changes.facts.get(name, known.get(name)) for name in project.datasources}
        return dg.SensorResult(
            asset_events=[
                dg.AssetObservation(asset_key(name), metadata=metadata)
                for name, metadata in changes.facts.items()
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
        with Session(project) as session:
            active = RunMonitor(session).active(context.instance)
            launches = scheduled_launches(session, schedule, active)
        yield from (run_request(launch, context.repository_def) for launch in launches)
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
    instance: dg.DagsterInstance | None = None,
    ui_url: str | None = None,
    may_tick: Callable[[], bool] = lambda: True,
) -> dg.SensorDefinition:
    """Given the `instance`, ticks do not each open it anew."""
    sensing = _Sensing(project, ui_url)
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
        tick = sensing.tick(instance or context.instance)
        if isinstance(tick, dg.SkipReason):
            return tick
        cursor = json.loads(context.cursor or "{}")
        known = cursor["versions"] if cursor.get("format") == _CURSOR_FORMAT else {}
        versions = {name: version_of(records) for name, records in tick.observed.items()}
        return dg.SensorResult(
            run_requests=[run_request(launch, context.repository_def) for launch in tick.launches],
            skip_reason=None if tick.launches else _why_idle(tick),
            asset_events=list(_observations(tick.observed, versions, known)),
            cursor=json.dumps({"format": _CURSOR_FORMAT, "versions": versions}),
        )

    return arrivals


class _Sensing:
    """What is kept from one tick to the next. Losing it costs one full look, and nothing else."""

    def __init__(self, project: Project, ui_url: str | None) -> None:
        self._project, self._ui_url = project, ui_url
        self._guard = threading.Lock()
        self._open = ExitStack()
        self._kept: tuple[RunMonitor, Ticker] | None = None
        self._costs = deque([0.0], maxlen=3)
        self._rest_until = 0.0
        self._told: set[str] = set()

    def tick(self, instance: dg.DagsterInstance) -> Tick | dg.SkipReason:
        with self._guard:
            if time.monotonic() < self._rest_until:
                return dg.SkipReason(
                    "Resting, so that a project of this size stays cheap while idle."
                )
            started = time.thread_time()
            try:
                return self._tick(instance, started)
            except Exception as error:
                # A connection may be broken, and what was half-updated cannot be trusted.
                self._kept = None
                self._open.close()
                with Session(self._project) as session:
                    tick_failed(session, error)
                if not isinstance(error, TabflowError):
                    raise
                self._tell({f"Nothing can be planned: {error}"})
                return dg.SkipReason(f"Nothing can be planned: {error}")

    def _tick(self, instance: dg.DagsterInstance, started: float) -> Tick:
        if self._kept is None:
            session = self._open.enter_context(Session(self._project))
            self._kept = RunMonitor(session), Ticker(session, self._ui_url)
        monitor, ticker = self._kept
        active = monitor.active(instance)
        tick = ticker.tick(active, monitor.touched(instance))
        self._tell({f"{name} is held up: {why}" for name, why in tick.troubles.items()})
        for text in worded(tick.warnings, "only Slack is told of"):
            logger.warning("warning: %s", text)
        self._costs.append(time.thread_time() - started)
        if not (active or tick.launches):
            rest = min(min(self._costs) / _MOST_OF_A_CORE, _LONGEST_REST_SECONDS)
            self._rest_until = time.monotonic() + rest - _SLACK_SECONDS
        return tick

    def _tell(self, troubles: set[str]) -> None:
        for message in sorted(troubles - self._told):
            logger.warning(message)
        self._told = troubles


def _why_idle(tick: Tick) -> str:
    held = [f"{name} is held up: {why}" for name, why in tick.troubles.items()]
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
