"""One Dagster instance for each environment, shared by the command line and the UI."""

from collections.abc import Mapping
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock

from tabflow_assets.core.project import Project
from tabflow_assets.core.stored import write_atomically
from tabflow_assets.orchestration.history.sqlite_storage import (
    PooledEventLog,
    PooledRuns,
    PooledTicks,
    explaining,
)
from tabflow_assets.orchestration.private import (
    InstanceRef,
    NoOpComputeLogManager,
)
from tabflow_assets.orchestration.runs import queue_settings

_HEADER = "# Written by Tabflow, which replaces it. Edits are lost.\n"


def dagster_home(project: Project) -> Path:
    return project.home / "dagster"


def open_instance(project: Project) -> dg.DagsterInstance:
    home = dagster_home(project)
    home.mkdir(parents=True, exist_ok=True)
    # Two first openings would collide while they create the tables.
    with FileLock(home / "setup.lock"):
        if project.environment.state is None:
            _write_settings(project, _in_sqlite(home))
            with explaining(home):
                return connect(InstanceRef.from_dir(str(home)))
        from tabflow_assets.orchestration.history.postgres_storage import postgres_storage

        with postgres_storage(project) as storage:
            _write_settings(project, storage)
            return connect(InstanceRef.from_dir(str(home)))


def connect(reference: InstanceRef) -> dg.DagsterInstance:
    return keep_connections(dg.DagsterInstance.from_ref(reference))


def keep_connections(instance: dg.DagsterInstance) -> dg.DagsterInstance:
    """Otherwise each event opens a connection to Postgres of its own."""
    instance.optimize_for_webserver(statement_timeout=0, pool_recycle=300, max_overflow=20)
    return instance


def _in_sqlite(home: Path) -> dict[str, object]:
    classes = {
        "event_log_storage": (PooledEventLog, home / "history" / "runs"),
        "run_storage": (PooledRuns, home / "history"),
        "schedule_storage": (PooledTicks, home / "schedules"),
    }
    return {
        key: {
            "module": kind.__module__,
            "class": kind.__name__,
            "config": {"base_dir": str(folder)},
        }
        for key, (kind, folder) in classes.items()
    }


def _write_settings(project: Project, storage: Mapping[str, object]) -> None:
    home, days = dagster_home(project), max(1, project.environment.automation.keep_runs.days)
    ticks = {"purge_after_days": {"skipped": 1, "failure": min(days, 7), "success": days}}
    settings = {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        # Capturing a step's output takes over the terminal, and costs two more processes.
        "compute_logs": {
            "module": NoOpComputeLogManager.__module__,
            "class": NoOpComputeLogManager.__name__,
        },
        **storage,
        # The rest is for the daemon that `tabflow up` starts.
        "run_queue": {**queue_settings(project), "dequeue_use_threads": True},
        "sensors": {"use_threads": True, "num_workers": 2},
        "retention": {"sensor": ticks, "schedule": {"purge_after_days": days}},
        "auto_materialize": {"enabled": False, "use_sensors": False},
    }
    file, text = home / "dagster.yaml", _HEADER + yaml.safe_dump(settings)
    # The caller holds the lock, so any draft is one that a killed process left.
    for draft in home.glob(".*.tmp"):
        draft.unlink()
    if not file.exists() or file.read_bytes() != text.encode():
        write_atomically(file, text)
