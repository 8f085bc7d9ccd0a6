"""`tabflow up`: the UI, the daemons and the project in one process, and each run in another."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import NoReturn

import dagster as dg
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster._daemon.backfill import execute_backfill_iteration
from dagster._daemon.controller import DagsterDaemonController, create_daemon_of_type
from dagster._daemon.daemon import BackfillDaemon, DaemonIterator, IntervalDaemon

from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.core.errors import TabflowError, TransientError, UsageError, as_failure
from tabflow_assets.core.incidents import SENSOR_STOPPED
from tabflow_assets.core.project import Project
from tabflow_assets.core.table import LAYERS
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.alerts import project_invalid, sensor_seen, up_failed
from tabflow_assets.monitoring.state import Incidents
from tabflow_assets.orchestration.definitions import automated_definitions
from tabflow_assets.orchestration.history.housekeeping import forget_future_ticks, forget_old_runs
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.host import location
from tabflow_assets.orchestration.host.launcher import WorkerLauncher
from tabflow_assets.orchestration.host.watchdog import Pulse, StoredFiles, require_alive
from tabflow_assets.orchestration.host.web_ui import serving_ui
from tabflow_assets.orchestration.run_log import RunLog
from tabflow_assets.orchestration.runs import DIED, UNDER_WAY, fail_unless_finished, queue_settings
from tabflow_assets.project.environment import PROJECT_FILE
from tabflow_assets.project.loader import load_project

_FOLDERS = (*LAYERS, "datasources", "workbooks", "exports", "functions")
_BACKFILL_SECONDS = 3
_ROUND = timedelta(seconds=1)
_ROUNDS_TO_A_CHECK = 3
_HOUSEKEEPING_SECONDS = 3600

logger = logging.getLogger(__name__)


class ProjectFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loaded = self._seen = self._stamps()

    def changed(self) -> bool:
        """True once for each change, when two looks agree: a checkout is not read half-way."""
        before, self._seen = self._seen, self._stamps()
        if self._seen != before or self._seen == self._loaded:
            return False
        self._loaded = self._seen
        return True

    def _stamps(self) -> dict[str, tuple[int, int, int, int]]:
        paths = [str(self._folder / name) for name in (PROJECT_FILE, ".env")]
        for name in _FOLDERS:
            with suppress(OSError), os.scandir(self._folder / name) as entries:
                paths += [entry.path for entry in entries if not entry.name.startswith(".")]
        stamps = {}
        for path in paths:
            with suppress(OSError):
                stat = os.stat(path)  # noqa: PTH116 (a Path for each of thousands costs double)
                stamps[path] = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return stamps


def daemon_settings(project: Project) -> dict[str, object]:
    days = max(1, project.environment.automation.keep_runs.days)
    ticks = {"purge_after_days": {"skipped": 1, "failure": min(days, 7), "success": days}}
    return {
        "run_queue": queue_settings(project),
        "run_launcher": {"module": WorkerLauncher.__module__, "class": WorkerLauncher.__name__},
        "sensors": {"use_threads": True, "num_workers": 2},
        "retention": {"sensor": ticks, "schedule": {"purge_after_days": days}},
        "auto_materialize": {"enabled": False, "use_sensors": False},
    }


@contextmanager
def running_daemons(workspace: WorkspaceProcessContext) -> Iterator[DagsterDaemonController]:
    instance = workspace.instance
    # The daemons would upload whatever other instances left in ~/.dagster, whatever ours says.
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    forget_future_ticks(instance)
    with ExitStack() as stack:
        daemons = [
            _PromptBackfills(_BACKFILL_SECONDS)
            if kind == BackfillDaemon.daemon_type()
            else stack.enter_context(create_daemon_of_type(kind, instance))
            for kind in instance.get_required_daemon_types()
        ]
        yield stack.enter_context(DagsterDaemonController(workspace, daemons))


class _PromptBackfills(IntervalDaemon[WorkspaceProcessContext]):
    """The stock daemon looks every 30 s, and a backfill needs a look for each of its runs."""

    @classmethod
    def daemon_type(cls) -> str:
        return BackfillDaemon.daemon_type()

    def run_iteration(self, workspace_process_context: WorkspaceProcessContext) -> DaemonIterator:
        yield from execute_backfill_iteration(workspace_process_context, self._logger)


@dataclass(frozen=True)
class Listener:
    """The UI's socket, and who can reach it."""

    socket: socket.socket
    url: str
    public_names: Collection[str]
    """The machine's names, unless it listens on loopback."""
    require_sign_in: Callable[[Project], None]
    """Raises if the project's settings would leave the UI open to other machines."""


class Host:
    def __init__(self, session: Session, files: ProjectFiles, listener: Listener) -> None:
        self._session, self._files, self._listener = session, files, listener
        self._url = listener.url
        self._stored = StoredFiles(self._project)
        with self._blaming_storage():
            self._instance = open_instance(self._project, daemon_settings(self._project))
        self._stored.note_open()
        self._run_log = RunLog(self._instance, self._url)
        self._pulse = Pulse(self._instance)
        launcher = self._instance.run_launcher
        assert isinstance(launcher, WorkerLauncher)
        self._launcher = launcher
        launcher.on_end = self._tell_of_run
        self._next_housekeeping = 0.0
        self._has_failed = False
        self._sensor_was_stopped: bool | None = None

    @property
    def _project(self) -> Project:
        """The last project that was valid."""
        return self._session.project

    def serve(self, stop: threading.Event, on_ready: Callable[[], None]) -> None:
        """Returns once `stop` is set. If it can no longer work, it ends the process with 1."""
        with self._blaming_storage(), self._instance, ExitStack() as stack:
            stack.callback(self._launcher.stop_all)
            self._launcher.keep_one_ready()
            self._fail_abandoned_runs()
            self._adopt(self._project)
            target = InProcessWorkspaceLoadTarget(location.ORIGIN)
            workspace = stack.enter_context(_Workspace(self._instance, target, dg.__version__))
            ui = stack.enter_context(
                serving_ui(
                    workspace,
                    self._listener.socket,
                    lambda: self._project.environment,
                    self._listener.public_names,
                )
            )
            running = stack.enter_context(ExitStack())
            daemons = running.enter_context(running_daemons(workspace))
            # Runs wind down while the daemons do.
            stack.callback(self._launcher.interrupt_all)
            on_ready()
            try:
                with self._blaming_storage():
                    while self._watch(workspace, ui, daemons, stop):
                        # They would sleep until the clock had caught up.
                        logger.warning("The clock was set back, so Dagster's daemons start again.")
                        running.close()
                        daemons = running.enter_context(running_daemons(workspace))
            except Exception as error:
                self._give_up(as_failure(error))

    def _watch(
        self,
        workspace: WorkspaceProcessContext,
        ui: threading.Thread,
        daemons: DagsterDaemonController,
        stop: threading.Event,
    ) -> bool:
        """Returns False when it is told to stop, and True if the clock was set back."""
        last_round = time.time()
        for round_ in count():
            if stop.wait(_ROUND.total_seconds()):
                break
            if is_ahead(last_round, last_round := time.time()):
                return True
            require_alive(ui, daemons)
            if round_ % _ROUNDS_TO_A_CHECK == 0:
                self._stored.require_sound()
                self._take_pulse()
            self._launcher.keep_one_ready()
            if self._files.changed():
                self._reload(workspace)
            self._keep_house()
        return False

    def _take_pulse(self) -> None:
        environment = self._project.environment
        try:
            self._pulse.take(_ROUND * _ROUNDS_TO_A_CHECK, environment.automation.look_every)
        except Exception as error:
            # A server comes back by itself, and no tick sends a heartbeat while it is away.
            if isinstance(error, TabflowError) or environment.state is None:
                raise
        else:
            self._tell_of_sensor(self._pulse.is_sensor_stopped)

    def _tell_of_sensor(self, stopped: bool) -> None:
        if stopped != self._sensor_was_stopped:
            try:
                Incidents(self._session.state).remember("sensor", "stopped" if stopped else "on")
            except TransientError:
                return
            if stopped:
                logger.warning("The arrival sensor is stopped. %s", SENSOR_STOPPED)
            elif self._sensor_was_stopped:
                logger.info("The arrival sensor is on again.")
            self._sensor_was_stopped = stopped
        sensor_seen(self._session, stopped=stopped)

    def _may_tick(self) -> bool:
        """False once storage is lost, so that no tick sends a heartbeat before we exit."""
        try:
            self._stored.require_usable()
        except TransientError:
            return False
        return not self._has_failed

    @contextmanager
    def _blaming_storage(self) -> Iterator[None]:
        """A lost or damaged file shows as all kinds of errors, none of which names it."""
        try:
            yield
        except Exception:
            self._stored.require_sound(now=True)
            raise

    def _give_up(self, error: TabflowError) -> NoReturn:
        self._has_failed = True
        logger.error("Tabflow can no longer work: %s", " ".join(str(error).split()))
        logging.disable()
        up_failed(self._project, error, self._url, has_state=not self._stored.has_lost_state)
        # Winding down would need what is broken. Workers end with us, as they do after a kill.
        os._exit(1)

    def _adopt(self, project: Project) -> None:
        location.serve(automated_definitions(project, self._instance, self._url, self._may_tick))
        self._launcher.project = self._session.project = project
        project_invalid(self._session, None)

    def _reload(self, workspace: WorkspaceProcessContext) -> None:
        try:
            project = load_project(self._project.folder, self._project.env_name)
            if _home_of(project) != _home_of(self._project):
                raise UsageError("`state` or the project's name changed. Restart `tabflow up`.")
            self._listener.require_sign_in(project)
            self._adopt(project)
        except Exception as error:
            cause = error if isinstance(error, TabflowError) else UsageError(repr(error))
            logger.error("The project cannot be reloaded, so the last good one runs on:\n%s", cause)
            project_invalid(self._session, cause)
        else:
            workspace.refresh_workspace()
            logger.info("The project was reloaded.")

    def _fail_abandoned_runs(self) -> None:
        """Those of an earlier `up`, whose workers died with it."""
        for run in self._instance.get_runs(dg.RunsFilter(statuses=UNDER_WAY)):
            origin = run.remote_job_origin
            if origin and origin.repository_origin.code_location_origin == location.ORIGIN:
                fail_unless_finished(self._instance, run.run_id, DIED)

    def _keep_house(self) -> None:
        if time.monotonic() < self._next_housekeeping:
            return
        self._next_housekeeping = time.monotonic() + _HOUSEKEEPING_SECONDS
        try:
            if forget_old_runs(self._instance, self._project.environment.automation.keep_runs):
                self._next_housekeeping = 0
        except Exception as error:
            logger.warning("Old runs could not be removed, and will be later: %s", error)

    def _tell_of_run(self, run_id: str) -> None:
        if run := self._instance.get_run_by_id(run_id):
            logger.info("%s", self._run_log.describe(run))


class _Workspace(WorkspaceProcessContext):
    """The UI's reload buttons show the last good project again, since edits reload themselves."""

    def reload_code_location(self, name: str) -> None:
        self.refresh_code_location(name)

    def reload_workspace(self) -> None:
        self.refresh_workspace()


def _home_of(project: Project) -> object:
    """What decides where state is kept, which cannot move while runs are under way."""
    state = project.environment.state
    return state and (state, project.name)
