"""What the arrival sensor keeps between ticks, and the bound on how long one takes."""

import logging
import threading
import time
import weakref
from collections.abc import Collection, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from datetime import UTC, datetime

import dagster as dg

from tabflow_assets.assets import open_session
from tabflow_assets.core.errors import TabflowError
from tabflow_assets.core.project import Project
from tabflow_assets.engine.scheduler import ActiveRun, Scheduler, Tick
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.alerts import STALLED, tick_ended, tick_failed
from tabflow_assets.orchestration.runs import RunMonitor

SECONDS_OF_PATIENCE = 15
"""How long a tick waits for its look at the project. Dagster gives up on a tick after 60."""
_SECONDS_UNTIL_OVERDUE = 300

logger = logging.getLogger(__name__)


class Ticks:
    """Losing it costs one full look at the project, and nothing else.

    A look that outlasts its tick, as the first at a large project does, goes on in its thread,
    and a later tick takes its result.
    """

    def __init__(self, project: Project, ui_url: str | None, *, alerts: bool = True) -> None:
        self._project, self._ui_url, self._alerts = project, ui_url, alerts
        self.ticked_at: datetime | None = None
        self.last: Tick | None = None
        self._guard = threading.Lock()
        self._open = ExitStack()
        # Dagster tells definitions nothing when it reloads them, and only drops the old ones.
        weakref.finalize(self, self._open.close).atexit = False
        self._kept: tuple[Session, RunMonitor] | None = None
        self._scheduler: Scheduler | None = None
        self._look: Future[Tick] | None = None
        self._look_began = 0.0
        self._reported: set[str] = set()

    def tick(self, instance: dg.DagsterInstance) -> Tick | dg.SkipReason:
        with self._guard:
            self.ticked_at = datetime.now(UTC)
            try:
                tick = self._tick(instance)
            except Exception as error:
                # A connection may be broken, and what was half-updated cannot be trusted.
                self._kept = self._scheduler = self.last = None
                self._open.close()
                if not self._alerts:
                    raise
                with open_session(self._project) as session:
                    tick_failed(session, error)
                if not isinstance(error, TabflowError):
                    raise
                self._log_new({f"Nothing can be planned: {error}"})
                return dg.SkipReason(f"Nothing can be planned: {error}")
            return tick or self._still_looking()

    def _tick(self, instance: dg.DagsterInstance) -> Tick | None:
        """None while the look goes on."""
        if self._kept is None:
            session = self._open.enter_context(open_session(self._project))
            self._kept = session, RunMonitor(session)
        session, runs = self._kept
        if self._look is None:
            self._look = self._begin_look(session, runs.active(instance), runs.touched(instance))
        if not wait([self._look], SECONDS_OF_PATIENCE).done:
            return None
        look, self._look = self._look, None
        tick = self.last = look.result()
        if self._alerts:
            tick_ended(session, tick, ui_url=self._ui_url)
            self._log_new(set(holdups(tick)))
        return tick

    def _begin_look(
        self, session: Session, active: Sequence[ActiveRun], touched: Collection[str]
    ) -> Future[Tick]:
        result: Future[Tick] = Future()

        def look() -> None:
            try:
                self._scheduler = self._scheduler or Scheduler(session)
                result.set_result(self._scheduler.tick(active, touched))
            except BaseException as error:
                result.set_exception(error)

        self._look_began = time.monotonic()
        # Not a pool's thread, for which the process would wait at its end.
        threading.Thread(target=look, name="look", daemon=True).start()
        return result

    def _still_looking(self) -> dg.SkipReason:
        seconds = time.monotonic() - self._look_began
        message = f"The look for files that began {seconds:.0f} seconds ago is still going on."
        if seconds > _SECONDS_UNTIL_OVERDUE:
            # A skipped tick counts as a healthy one.
            raise dg.Failure(message)
        return dg.SkipReason(message)

    def _log_new(self, messages: set[str]) -> None:
        for message in sorted(messages - self._reported):
            logger.warning(message)
        self._reported = messages


def holdups(tick: Tick) -> list[str]:
    """What cannot be observed, may not be written or gets nowhere."""
    causes = {**tick.plan.state.errors, **tick.refused, **dict.fromkeys(tick.stalled, STALLED)}
    return [f"{name} is held up: {why}" for name, why in causes.items()]
