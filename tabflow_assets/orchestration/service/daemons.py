"""Dagster's daemons, as threads of `tabflow up`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._daemon.backfill import execute_backfill_iteration
from dagster._daemon.controller import DagsterDaemonController, create_daemon_of_type
from dagster._daemon.daemon import BackfillDaemon, DaemonIterator, IntervalDaemon

from tabflow_assets.model.project import Project
from tabflow_assets.orchestration.history.housekeeping import forget_future_ticks
from tabflow_assets.orchestration.service.launcher import WorkerLauncher
from tabflow_assets.orchestration.triggers.run_queue import queue_settings

_BACKFILL_SECONDS = 3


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
