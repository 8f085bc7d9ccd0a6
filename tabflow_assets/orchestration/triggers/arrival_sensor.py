"""The sensor that starts whatever the planner finds to do."""

import json
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack

import dagster as dg

from tabflow_assets.model.errors import TabflowError
from tabflow_assets.model.project import Project
from tabflow_assets.model.records import Records, version_of
from tabflow_assets.operations.monitoring.alerting import tick_failed
from tabflow_assets.operations.report import worded
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.unattended.automation import Tick, Ticker
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.orchestration.triggers.run_monitor import RunMonitor
from tabflow_assets.orchestration.triggers.run_queue import run_request

SENSOR_NAME = "tabflow_arrivals"
_CURSOR_FORMAT = 1
# Dagster's daemon comes round every 5 s, and would skip a round that came a moment too soon.
_SLACK_SECONDS = 2
_MOST_OF_A_CORE = 0.06
_LONGEST_REST_SECONDS = 30

logger = logging.getLogger(__name__)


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
