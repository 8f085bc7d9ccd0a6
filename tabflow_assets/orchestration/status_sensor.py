"""The sensor that keeps Dagster's UI in line with `tabflow status`. It starts nothing."""

import threading
from datetime import UTC, datetime, timedelta

import dagster as dg

from tabflow_assets.assets import open_session
from tabflow_assets.core.errors import TabflowError, count
from tabflow_assets.core.incidents import SENSOR_STOPPED
from tabflow_assets.core.project import Project
from tabflow_assets.engine.plan import refusals
from tabflow_assets.engine.scheduler import Tick
from tabflow_assets.engine.session import UP_LOCK, Session
from tabflow_assets.monitoring.alerts import STALLED
from tabflow_assets.monitoring.state import Incidents
from tabflow_assets.monitoring.verdicts import Cause, Level, verdicts
from tabflow_assets.orchestration.backfills import leave_out
from tabflow_assets.orchestration.private import BulkActionsFilter, BulkActionStatus
from tabflow_assets.orchestration.reconcile import Reconciler
from tabflow_assets.orchestration.runs import RunMonitor
from tabflow_assets.orchestration.sensors import SENSOR_NAME
from tabflow_assets.orchestration.ticks import Ticks

_SECONDS_BETWEEN_TICKS = 8
_SECONDS_OF_WORK = 5
"""What is left then goes on at the next tick."""
_PATIENCE = timedelta(minutes=2)
_RECENT_BACKFILLS = 10
# On BigQuery each takes two requests.
_ASSETS_VETTED_IN_A_TICK = 100


def status_sensor(
    project: Project, arrivals: Ticks, instance: dg.DagsterInstance | None = None
) -> dg.SensorDefinition:
    """It takes the plan that `arrivals` last made, and makes its own while that makes none."""
    keeper, guard = _Keeper(project, arrivals), threading.Lock()

    @dg.sensor(
        name="tabflow_status",
        description="Keeps partitions and checks in line with `tabflow status`. It starts no run.",
        minimum_interval_seconds=_SECONDS_BETWEEN_TICKS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def status(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        dagster = instance or context.instance
        try:
            with guard, open_session(project) as session:
                return keeper.tick(dagster, session, is_stopped=_are_arrivals_off(context, dagster))
        except TabflowError as error:
            return dg.SkipReason(f"Nothing can be planned: {error}")

    return status


def _are_arrivals_off(context: dg.SensorEvaluationContext, instance: dg.DagsterInstance) -> bool:
    """Each project in a workspace has a sensor of that name, in a code location of its own."""
    here = context.code_location_origin
    return any(
        (state.instigator_name, state.status.name) == (SENSOR_NAME, "STOPPED")
        and (here is None or state.origin.location_name == here.location_name)
        for state in instance.all_instigator_state()
    )


class _Keeper:
    def __init__(self, project: Project, arrivals: Ticks) -> None:
        self._project, self._arrivals = project, arrivals
        self._own_ticks: Ticks | None = None
        self._reconciler = Reconciler()
        self._began = self._ticked_at = datetime.now(UTC)
        self._refused: dict[str, str] = {}
        self._vetted: set[str] = set()
        self._ended_backfills: set[str] = set()

    def tick(
        self, instance: dg.DagsterInstance, session: Session, *, is_stopped: bool
    ) -> dg.SkipReason:
        self._mend_backfills(instance)
        tick = self._latest(instance, is_stopped=is_stopped)
        if isinstance(tick, dg.SkipReason):
            return tick
        plan, runs = tick.plan, RunMonitor(session)
        since, self._ticked_at = self._ticked_at, datetime.now(UTC)
        self._reconciler.forget(runs.in_hand_since(instance, since))
        # A new definition comes with a reload, so only those that were refused can change.
        new = [name for name in plan.assets if name not in self._vetted][:_ASSETS_VETTED_IN_A_TICK]
        self._refused = refusals(session, [*self._refused, *new])
        self._vetted.update(new)
        blocked, launched = {**self._refused, **tick.refused}, set[str]()
        if self._own_ticks is None:
            blocked |= dict.fromkeys(tick.stalled, STALLED)
            launched = {name for launch in tick.launches for name in launch.work.names}
        events, is_done = self._reconciler.reconcile(
            instance,
            session,
            plan,
            verdicts(plan, blocked, _of_the_project(session, is_stopped=is_stopped)),
            lambda: launched | runs.in_hand_since(instance, plan.state.now),
            _SECONDS_OF_WORK,
        )
        is_done = is_done and self._vetted.issuperset(plan.assets)
        if not events and is_done:
            return dg.SkipReason("The UI is in line with the plan.")
        return dg.SkipReason(f"Reported {count(events, 'change')}{'' if is_done else ' so far'}.")

    def _latest(self, instance: dg.DagsterInstance, *, is_stopped: bool) -> Tick | dg.SkipReason:
        # That sensor may also be evaluated in another process, or be turned off by default.
        now, interval = datetime.now(UTC), self._project.environment.automation.look_every
        if is_stopped or now - (self._arrivals.ticked_at or self._began) > _PATIENCE + interval:
            own = self._own_ticks = self._own_ticks or Ticks(self._project, None, alerts=False)
            if own.last and own.ticked_at and now - own.ticked_at < interval:
                return own.last
            return own.tick(instance)
        self._own_ticks = None
        return self._arrivals.last or dg.SkipReason(f"{SENSOR_NAME} has yet to make a plan.")

    def _mend_backfills(self, instance: dg.DagsterInstance) -> None:
        statuses = [BulkActionStatus.REQUESTED, BulkActionStatus.COMPLETED_FAILED]
        for backfill in instance.get_backfills(
            BulkActionsFilter(statuses=statuses), limit=_RECENT_BACKFILLS
        ):
            if backfill.backfill_id not in self._ended_backfills:
                leave_out(instance, backfill.backfill_id)
                if backfill.status is BulkActionStatus.COMPLETED_FAILED:
                    self._ended_backfills.add(backfill.backfill_id)


def _of_the_project(session: Session, *, is_stopped: bool) -> list[Cause]:
    causes = []
    if (faults := Incidents(session.state).recall("invalid")) and session.state.is_locked(UP_LOCK):
        text = f"The project's files are invalid, so its last valid definitions run on:\n{faults}"
        causes.append(Cause(Level.BEHIND, text))
    if is_stopped:
        causes.append(Cause(Level.FINE, f"The arrival sensor is stopped. {SENSOR_STOPPED}"))
    return causes
