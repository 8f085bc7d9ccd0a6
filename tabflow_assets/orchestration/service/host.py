"""`tabflow up`: the UI, the daemons and the project in one process, and each run in another."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

import dagster as dg
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget

from tabflow_assets.model.clock import is_ahead
from tabflow_assets.model.errors import InvalidCall, Outage, TabflowError
from tabflow_assets.model.project import Project
from tabflow_assets.operations.monitoring.alerting import project_invalid
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.unattended.reloading import ProjectFiles
from tabflow_assets.orchestration.automated import automated_definitions
from tabflow_assets.orchestration.history.housekeeping import forget_old_runs
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.service import location
from tabflow_assets.orchestration.service.daemons import daemon_settings, running_daemons
from tabflow_assets.orchestration.service.launcher import WorkerLauncher
from tabflow_assets.orchestration.service.run_log import describe_run
from tabflow_assets.orchestration.service.web_ui import serving_ui
from tabflow_assets.orchestration.triggers.run_monitor import DIED, UNDER_WAY, fail_unless_finished
from tabflow_assets.project.loader import load_project

_ROUND_SECONDS = 1
_HOUSEKEEPING_SECONDS = 3600

logger = logging.getLogger(__name__)


class Host:
    def __init__(self, session: Session, files: ProjectFiles, url: str) -> None:
        self._session, self._files, self._url = session, files, url
        self._instance = open_instance(self._project, daemon_settings(self._project))
        launcher = self._instance.run_launcher
        assert isinstance(launcher, WorkerLauncher)
        self._launcher = launcher
        launcher.on_end = self._tell_of_run
        self._next_housekeeping = 0.0

    @property
    def _project(self) -> Project:
        """The last valid one."""
        return self._session.project

    def serve(
        self, listener: socket.socket, stop: threading.Event, on_ready: Callable[[], None]
    ) -> None:
        with self._instance, ExitStack() as stack:
            stack.callback(self._launcher.stop_all)
            self._launcher.keep_one_ready()
            self._fail_abandoned_runs()
            self._adopt(self._project)
            target = InProcessWorkspaceLoadTarget(location.ORIGIN)
            workspace = stack.enter_context(_Workspace(self._instance, target, dg.__version__))
            ui = stack.enter_context(serving_ui(workspace, listener))
            running = stack.enter_context(ExitStack())
            daemons, last_round = running.enter_context(running_daemons(workspace)), time.time()
            # Runs wind down while the daemons do.
            stack.callback(self._launcher.interrupt_all)
            on_ready()
            while not stop.wait(_ROUND_SECONDS):
                if not ui.is_alive():
                    raise Outage("The UI's server stopped. Start `tabflow up` again.")
                if is_ahead(last_round, time.time()):
                    # The daemons would sleep until the clock had caught up.
                    logger.warning("The clock was set back, so Dagster's daemons start again.")
                    running.close()
                    daemons = running.enter_context(running_daemons(workspace))
                last_round = time.time()
                daemons.check_daemon_threads()
                self._launcher.keep_one_ready()
                if self._files.changed():
                    self._reload(workspace)
                self._keep_house()

    def _adopt(self, project: Project) -> None:
        location.serve(automated_definitions(project, self._instance, self._url))
        self._launcher.project = self._session.project = project
        project_invalid(self._session, None)

    def _reload(self, workspace: WorkspaceProcessContext) -> None:
        try:
            project = load_project(self._project.folder, self._project.env_name)
            if _home_of(project) != _home_of(self._project):
                raise InvalidCall("`state` or the project's name changed. Restart `tabflow up`.")
            self._adopt(project)
        except Exception as error:
            cause = error if isinstance(error, TabflowError) else InvalidCall(repr(error))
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
            logger.info("%s", describe_run(self._instance, run, self._url))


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
