"""`tabflow up`: it supervises Dagster's daemon and code server, and serves Dagster's UI.

The UI is served from this process so that it has no port but the one behind our guard.
"""

import logging
import os
import shutil
import socket
import tempfile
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
from dagster._core.workspace.load_target import WorkspaceFileTarget

from tabflow_assets.core.backoff import is_ahead
from tabflow_assets.core.errors import (
    InvalidProject,
    TabflowError,
    TransientError,
    UsageError,
    as_failure,
)
from tabflow_assets.core.incidents import SENSOR_STOPPED
from tabflow_assets.core.project import Project
from tabflow_assets.engine.session import Session
from tabflow_assets.monitoring.alerts import project_invalid, sensor_seen, up_failed
from tabflow_assets.monitoring.state import Incidents
from tabflow_assets.orchestration.definitions import automated_definitions
from tabflow_assets.orchestration.history.housekeeping import (
    forget_future_ticks,
    forget_old_events,
    forget_old_runs,
)
from tabflow_assets.orchestration.history.instance import dagster_home, open_instance
from tabflow_assets.orchestration.host.handover import Handover, offer
from tabflow_assets.orchestration.host.processes import LOCATION, Deployment, Process
from tabflow_assets.orchestration.host.watchdog import Pulse, StoredFiles
from tabflow_assets.orchestration.host.web_ui import serving_ui
from tabflow_assets.orchestration.run_log import RunLog
from tabflow_assets.orchestration.runs import DIED, UNDER_WAY, fail_unless_finished
from tabflow_assets.project.environment import PROJECT_FILE
from tabflow_assets.project.faults import DEFINITION_FOLDERS
from tabflow_assets.project.loader import load_project

_POLL_SECONDS = 0.1
_SECONDS_FOR_RUNS_TO_STOP = 5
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
        for name in DEFINITION_FOLDERS:
            for folder, subfolders, files in os.walk(self._folder / name, followlinks=True):
                subfolders[:] = [each for each in subfolders if not each.startswith((".", "_"))]
                paths += [f"{folder}/{file}" for file in files if not file.startswith(".")]
        stamps = {}
        for path in paths:
            with suppress(OSError):
                stat = os.stat(path)  # noqa: PTH116 (a Path for each of thousands costs double)
                stamps[path] = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        return stamps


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
            self._instance = open_instance(self._project)
        self._stored.note_open()
        self._run_log = RunLog(self._instance, self._url)
        self._pulse = Pulse(self._instance)
        self._next_housekeeping = 0.0
        self._folder = Path(tempfile.mkdtemp(prefix="tabflow-up-"))
        self._processes: dict[str, Process] = {}
        self._sensor_was_stopped: bool | None = None

    @property
    def _project(self) -> Project:
        """The last project that was valid."""
        return self._session.project

    def serve(self, stop: threading.Event, on_ready: Callable[[], None]) -> None:
        """Returns once `stop` is set. If it can no longer work, it ends the process with 1."""
        with self._blaming_storage(), self._instance, ExitStack() as stack:
            stack.callback(self._end_processes)
            variables = offer(self._handover)
            deployment = Deployment(self._folder, dagster_home(self._project), variables)
            self._processes["code"] = deployment.start_code_server()
            self._fail_abandoned_runs()
            project_invalid(self._session, None)
            while not deployment.is_listening():
                self._processes["code"].require_alive()
                if stop.wait(_POLL_SECONDS):
                    return
            self._start_daemon(deployment)
            target = WorkspaceFileTarget([str(deployment.workspace_file)])
            workspace = stack.enter_context(
                WorkspaceProcessContext(self._instance, target, dg.__version__)
            )
            _require_loaded(workspace)
            ui = stack.enter_context(
                serving_ui(
                    workspace,
                    self._listener.socket,
                    lambda: self._project.environment,
                    self._listener.public_names,
                )
            )
            on_ready()
            try:
                with self._blaming_storage():
                    while self._watch(workspace, ui, stop):
                        # It would sleep until the clock had caught up.
                        logger.warning("The clock was set back, so Dagster's daemon starts again.")
                        self._processes.pop("daemon").kill()
                        self._start_daemon(deployment)
            except Exception as error:
                # systemd may signal every process at once.
                if not stop.is_set():
                    self._give_up(as_failure(error))
            self._cancel_runs()

    def _handover(self) -> Handover:
        reference, variables = self._instance.get_ref(), dict(os.environ)
        return Handover(self._project, reference, self._stored, self._url, Path.cwd(), variables)

    def _start_daemon(self, deployment: Deployment) -> None:
        forget_future_ticks(self._instance)
        self._processes["daemon"] = deployment.start_daemon()

    def _watch(
        self, workspace: WorkspaceProcessContext, ui: threading.Thread, stop: threading.Event
    ) -> bool:
        """Returns False when it is told to stop, and True if the clock was set back."""
        last_round = time.time()
        for round_ in count():
            if stop.wait(_ROUND.total_seconds()):
                break
            if is_ahead(last_round, last_round := time.time()):
                return True
            if not ui.is_alive():
                raise TransientError("The UI's server has stopped. Start `tabflow up` again.")
            for process in self._processes.values():
                process.require_alive()
            if workspace.has_code_location_error(LOCATION):
                logger.warning("The code server does not answer, so it loads the project again.")
                _load_again(workspace)
            if round_ % _ROUNDS_TO_A_CHECK == 0:
                self._stored.require_sound()
                self._take_pulse()
            self._tell_of_runs()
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

    @contextmanager
    def _blaming_storage(self) -> Iterator[None]:
        """A lost or damaged file shows as all kinds of errors, none of which names it."""
        try:
            yield
        except Exception:
            self._stored.require_sound(now=True)
            raise

    def _give_up(self, error: TabflowError) -> NoReturn:
        self._end_processes()
        logger.error("Tabflow can no longer work: %s", " ".join(str(error).split()))
        logging.disable()
        up_failed(self._project, error, self._url, has_state=not self._stored.has_lost_state)
        # Winding down would need what is broken.
        os._exit(1)

    def _reload(self, workspace: WorkspaceProcessContext) -> None:
        try:
            project = load_project(self._project.folder, self._project.env_name, partial=True)
            if project.broken.keys() - self._project.broken.keys():
                raise InvalidProject(project.problems)
            if _home_of(project) != _home_of(self._project):
                raise UsageError("`state` or the project's name changed. Restart `tabflow up`.")
            self._listener.require_sign_in(project)
            automated_definitions(project).get_repository_def()
        except Exception as error:
            cause = error if isinstance(error, TabflowError) else UsageError(repr(error))
            logger.error("The project cannot be reloaded, so the last good one runs on:\n%s", cause)
            project_invalid(self._session, cause)
        else:
            self._session.project = project
            _load_again(workspace)
            project_invalid(self._session, None)
            logger.info("The project was reloaded.")

    def _runs_under_way(self) -> list[str]:
        """The ids of those that an `up` has launched."""
        return [
            run.run_id
            for run in self._instance.get_runs(dg.RunsFilter(statuses=UNDER_WAY))
            if run.remote_job_origin and run.remote_job_origin.location_name == LOCATION
        ]

    def _fail_abandoned_runs(self) -> None:
        """For when no process of ours can be running them."""
        for run_id in self._runs_under_way():
            fail_unless_finished(self._instance, run_id, DIED)

    def _cancel_runs(self) -> None:
        self._processes.pop("daemon").kill()
        deadline = time.monotonic() + _SECONDS_FOR_RUNS_TO_STOP
        # Whatever fails here, they are killed next, and the next `up` puts their status right.
        with suppress(Exception):
            for run_id in self._runs_under_way():
                self._instance.run_launcher.terminate(run_id)
            while self._runs_under_way() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        self._processes.pop("code").kill()
        with suppress(Exception):
            self._fail_abandoned_runs()
            self._tell_of_runs()

    def _end_processes(self) -> None:
        while self._processes:
            self._processes.popitem()[1].kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _keep_house(self) -> None:
        if time.monotonic() < self._next_housekeeping:
            return
        self._next_housekeeping = time.monotonic() + _HOUSEKEEPING_SECONDS
        try:
            keep = self._project.environment.automation.keep_runs
            if forget_old_runs(self._instance, keep) or forget_old_events(self._instance, keep):
                self._next_housekeeping = 0
        except Exception as error:
            logger.warning("Old runs could not be removed, and will be later: %s", error)

    def _tell_of_runs(self) -> None:
        # The pulse tells a fault of the storage from an outage that will pass.
        with suppress(Exception):
            for run in self._run_log.newly_ended():
                logger.info("%s", self._run_log.describe(run))


def _load_again(workspace: WorkspaceProcessContext) -> None:
    """The code server starts a new process for it, and ends the old one once its runs have."""
    workspace.reload_code_location(LOCATION)
    _require_loaded(workspace)


def _require_loaded(workspace: WorkspaceProcessContext) -> None:
    if error := workspace.create_request_context().get_code_location_error(LOCATION):
        cause = error.to_string().strip().splitlines()[0]
        raise TransientError(
            f"Dagster's code server cannot load the project ({cause}). Start `tabflow up` again."
        )


def _home_of(project: Project) -> object:
    """What decides where state is kept, which cannot move while runs are under way."""
    state = project.environment.state
    return state and (state, project.name)
