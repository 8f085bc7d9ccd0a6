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
    explaining,
)
from tabflow_assets.orchestration.private import (
    InstanceRef,
    NoOpComputeLogManager,
    SqliteScheduleStorage,
)

_HEADER = "# Written by Tabflow, which replaces it. Edits are lost.\n"


def dagster_home(project: Project) -> Path:
    return project.home / "dagster"


def open_instance(
    project: Project, extra_settings: Mapping[str, object] | None = None
) -> dg.DagsterInstance:
    home = dagster_home(project)
    home.mkdir(parents=True, exist_ok=True)
    # Two first openings would collide while they create the tables.
    with FileLock(home / "setup.lock"):
        if project.environment.state is None:
            _write_settings(home, _in_sqlite(home))
            with explaining(home):
                return _open(home, extra_settings)
        from tabflow_assets.orchestration.history.postgres_storage import postgres_storage

        with postgres_storage(project) as storage:
            _write_settings(home, storage)
            return _open(home, extra_settings)


def connect(reference: InstanceRef) -> dg.DagsterInstance:
    instance = dg.DagsterInstance.from_ref(reference)
    # Otherwise each event opens a connection to Postgres of its own.
    instance.optimize_for_webserver(statement_timeout=0, pool_recycle=300, max_overflow=20)
    return instance


def _open(home: Path, extra_settings: Mapping[str, object] | None) -> dg.DagsterInstance:
    return connect(InstanceRef.from_dir(str(home), overrides=extra_settings))


def _in_sqlite(home: Path) -> dict[str, object]:
    classes = {
        "event_log_storage": (PooledEventLog, home / "history" / "runs"),
        "run_storage": (PooledRuns, home / "history"),
        "schedule_storage": (SqliteScheduleStorage, home / "schedules"),
    }
    return {
        key: {
            "module": kind.__module__,
            "class": kind.__name__,
            "config": {"base_dir": str(folder)},
        }
        for key, (kind, folder) in classes.items()
    }


def _write_settings(home: Path, storage: Mapping[str, object]) -> None:
    settings = {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        # Capturing a step's output takes over the terminal, and costs two more processes.
        "compute_logs": {
            "module": NoOpComputeLogManager.__module__,
            "class": NoOpComputeLogManager.__name__,
        },
        **storage,
    }
    file, text = home / "dagster.yaml", _HEADER + yaml.safe_dump(settings)
    # The caller holds the lock, so any draft is one that a killed process left.
    for draft in home.glob(".*.tmp"):
        draft.unlink()
    if not file.exists() or file.read_bytes() != text.encode():
        write_atomically(file, text)
