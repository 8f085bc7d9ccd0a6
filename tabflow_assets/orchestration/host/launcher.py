"""Starts each run of `tabflow up` in a process of its own, and notices at once if that dies."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import dagster as dg
from dagster._core.instance.ref import InstanceRef
from dagster._core.launcher.base import LaunchRunContext, RunLauncher
from dagster._grpc.impl import core_execute_run
from dagster._serdes import ConfigurableClass, ConfigurableClassData
from dagster._utils.hosted_user_process import recon_job_from_origin
from dagster._utils.interrupts import capture_interrupts

from tabflow_assets.core.project import Project
from tabflow_assets.orchestration.definitions import asset_definitions
from tabflow_assets.orchestration.history.instance import connect
from tabflow_assets.orchestration.host import location
from tabflow_assets.orchestration.keys import name_of
from tabflow_assets.orchestration.runs import DIED, fail_unless_finished

_SECONDS_TO_STOP = 4
# For a run to have the processor to itself, before the next worker does its imports.
_HEAD_START_SECONDS = 3
_LAST_WORDS_BYTES = 2000


@dataclass(frozen=True)
class _RunSpec:
    """All that a worker needs for a run. It goes through a pipe, as the project holds secrets."""

    project: Project
    instance: InstanceRef
    run_id: str
    variables: dict[str, str]

    def execute(self) -> None:
        os.environ.update(self.variables)
        with capture_interrupts(), connect(self.instance) as instance:
            run = instance.get_run_by_id(self.run_id)
            if run is None or run.job_code_origin is None:
                return
            location.serve(asset_definitions(self.project, _selected(run)))
            for _ in core_execute_run(
                recon_job_from_origin(run.job_code_origin), run, instance, inject_env_vars=False
            ):
                pass


def _selected(run: dg.DagsterRun) -> set[str] | None:
    if run.asset_selection is None:
        return None
    checked = (check.asset_key for check in run.asset_check_selection or ())
    return set(map(name_of, (*run.asset_selection, *checked)))


class _Worker:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `execute`)
        self._interrupted = False
        self.process = subprocess.Popen(
            # -P: a user's file in the current folder must not stand in for a library.
            [sys.executable, "-P", "-m", "tabflow_assets.orchestration.host.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
        )

    def execute(self, spec: _RunSpec | None) -> str:
        """Waits for the process to end, and says how it did."""
        assert self.process.stdin is not None
        with suppress(BrokenPipeError), self.process.stdin as pipe:
            pickle.dump(spec, pipe)
            pipe.flush()
            # The pipe stays open meanwhile: its closing tells a worker that we have died.
            self.process.wait()
        with self._errors as errors:
            code = self.process.wait()
            if code < 0:
                return f"It was ended by {signal.Signals(-code).name}."
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
            return f"It exited with {code}:\n{errors.read().decode(errors='replace')}"

    def interrupt(self) -> None:
        if self._interrupted:
            return
        self._interrupted = True
        self.process.terminate()
        killer = threading.Timer(_SECONDS_TO_STOP, self.process.kill)
        killer.daemon = True
        killer.start()

    def dismiss(self) -> None:
        self.process.kill()
        self.execute(None)


class WorkerLauncher(RunLauncher[dg.DagsterInstance], ConfigurableClass):
    project: Project
    """The last valid one. It is set before the queue starts."""
    on_end: Callable[[str], None]

    def __init__(self, inst_data: ConfigurableClassData | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._inst_data = inst_data
        self._guard = threading.Lock()
        self._spare: _Worker | None = None
        self._next_spare_at = 0.0
        self._running: dict[str, tuple[_Worker, threading.Thread]] = {}

    @property
    def inst_data(self) -> ConfigurableClassData | None:
        return self._inst_data

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]
    ) -> Self:
        return cls(inst_data)

    def keep_one_ready(self) -> None:
        """Starts a worker ahead of need, so that a late file need not wait for its imports."""
        with self._guard:
            if self._spare is None and time.monotonic() > self._next_spare_at:
                self._spare = _Worker()

    def launch_run(self, context: LaunchRunContext) -> None:
        run_id = context.dagster_run.run_id
        spec = _RunSpec(self.project, self._instance.get_ref(), run_id, dict(os.environ))
        with self._guard:
            worker, self._spare = self._spare, None
            self._next_spare_at = time.monotonic() + _HEAD_START_SECONDS
            if worker is not None and worker.process.poll() is not None:
                worker.dismiss()
                worker = None
            worker = worker or _Worker()
            thread = threading.Thread(target=self._follow, args=(worker, spec), daemon=True)
            self._running[run_id] = worker, thread
            thread.start()

    def terminate(self, run_id: str) -> bool:
        run, running = self._instance.get_run_by_id(run_id), self._running.get(run_id)
        if run is None or run.is_finished or running is None:
            return False
        if run.status is not dg.DagsterRunStatus.CANCELING:
            self._instance.report_run_canceling(run)
        running[0].interrupt()
        return True

    def interrupt_all(self) -> None:
        for run_id in list(self._running):
            self.terminate(run_id)

    def stop_all(self) -> None:
        with self._guard:
            spare, self._spare, running = self._spare, None, dict(self._running)
        if spare:
            spare.dismiss()
        self.interrupt_all()
        for worker, thread in running.values():
            thread.join(_SECONDS_TO_STOP + 1)
            worker.process.kill()

    def _follow(self, worker: _Worker, spec: _RunSpec) -> None:
        try:
            ending = worker.execute(spec)
            fail_unless_finished(self._instance, spec.run_id, f"{DIED} {ending}")
            self.on_end(spec.run_id)
        finally:
            with self._guard:
                del self._running[spec.run_id]
