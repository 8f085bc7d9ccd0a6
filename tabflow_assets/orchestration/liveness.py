"""Tells a live run from one whose process died: each holds a lock, which dies with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from enum import Enum, auto
from platform import node
from typing import Any, cast

import dagster as dg

from tabflow_assets.core.project import Project
from tabflow_assets.core.records import digest_of
from tabflow_assets.engine.session import Session
from tabflow_assets.state.database import StateStore

THREADS = "tabflow_threads"
"""The name of our own executor, whose steps share one process."""
# The UI hides tags that start so.
_ONE_PROCESS_TAG = ".dagster/tabflow_seated"
# A run in one process is without its lock only while it ends.
_TIME_TO_END = timedelta(seconds=3)
# Enough for a cluster to find a machine for the next step.
_TIME_BETWEEN_STEPS = timedelta(minutes=5)


class LivenessLocks:
    def __init__(self, state: StateStore) -> None:
        self._state = state

    @contextmanager
    def holding(self, run_id: str) -> Iterator[None]:
        """Each process that executes steps of the run holds one."""
        with self._state.first_free_lock(_lock_name) as number:
            self._state.execute(
                "INSERT INTO run_seats VALUES (?, ?) "
                "ON CONFLICT (seat) DO UPDATE SET run_id = excluded.run_id",
                [number, run_id],
            )
            yield

    def is_alive(self, run_id: str) -> bool:
        rows = self._state.execute("SELECT seat FROM run_seats WHERE run_id = ?", [run_id])
        return any(self._state.is_locked(_lock_name(number)) for (number,) in rows)


def _lock_name(number: int) -> str:
    return f"run-{number}"


def is_in_one_process(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    execution = cast(dict[str, Any], run.run_config.get("execution") or {})
    if dg.in_process_executor.name in (execution.get("config") or {}):
        return True
    plan = run.execution_plan_snapshot_id
    executor = instance.get_execution_plan_snapshot(plan).executor_name if plan else None
    return executor in (dg.in_process_executor.name, THREADS)


def one_process_tags(project: Project, run_id: str) -> dict[str, str]:
    """The tags of a run that holds one lock for as long as it lives.

    They name the state that has the lock, since an instance may serve other projects, and the run,
    since re-execution copies tags.
    """
    shared = project.environment.state is not None
    place = [project.name, project.env_name] if shared else [node(), str(project.home)]
    return {_ONE_PROCESS_TAG: digest_of([*place, run_id])}


class Liveness(Enum):
    ALIVE = auto()
    SILENT = auto()
    """None of our steps has been at work for long. It may be dead, or busy with a user's own."""
    DEAD = auto()


class LivenessMonitor:
    """Remembers since when each run has been without a lock."""

    def __init__(self, session: Session) -> None:
        self._project = session.project
        self._locks = LivenessLocks(session.state)
        self._unlocked_since: dict[str, datetime] = {}

    def judge(self, runs: list[dg.DagsterRun], now: datetime) -> dict[str, Liveness]:
        """By id. `runs` are all that are unfinished."""
        before, self._unlocked_since = self._unlocked_since, {}
        verdicts = dict.fromkeys((run.run_id for run in runs), Liveness.ALIVE)
        for run in runs:
            if one_process_tags(self._project, run.run_id).items() <= run.tags.items():
                patience, verdict = _TIME_TO_END, Liveness.DEAD
            elif run.status in (dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING):
                patience, verdict = _TIME_BETWEEN_STEPS, Liveness.SILENT
            else:
                continue
            if not self._locks.is_alive(run.run_id):
                since = self._unlocked_since[run.run_id] = before.get(run.run_id, now)
                if now - since > patience:
                    verdicts[run.run_id] = verdict
        return verdicts
