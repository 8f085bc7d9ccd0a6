"""Executes a command's work as a Dagster run, in this process."""

import sys
import uuid
import warnings
from contextlib import redirect_stderr
from typing import Any, TextIO, cast

import dagster as dg

from tabflow_assets.core.errors import TransientError
from tabflow_assets.engine.plan import Work
from tabflow_assets.engine.runner import Runner
from tabflow_assets.orchestration.assets import asset_definitions
from tabflow_assets.orchestration.executor import threaded_executor
from tabflow_assets.orchestration.history.instance import open_instance
from tabflow_assets.orchestration.keys import asset_key
from tabflow_assets.orchestration.liveness import LivenessLocks, one_process_tags
from tabflow_assets.orchestration.private import InMemoryJob, core_execute_in_process
from tabflow_assets.orchestration.run_resource import run_tags

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_UNSTORED_EVENT = "Exception while writing logger call to event log"


class _WithoutUnstoredEvents:
    """A stream less Dagster's line for each event that it cannot store. It raises the cause too."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return len(text) if text.startswith(_UNSTORED_EVENT) else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def execute(runner: Runner, work: Work) -> None:
    project, run_id = runner.session.project, str(uuid.uuid4())
    with (
        warnings.catch_warnings(action="ignore"),
        redirect_stderr(cast(TextIO, _WithoutUnstoredEvents(sys.stderr))),
        open_instance(project) as instance,
        # Before the run exists, since no launcher watches it.
        LivenessLocks(runner.session.state).holding(run_id),
    ):
        own = dg.Definitions(executor=threaded_executor(project, queued=False))
        definitions = dg.Definitions.merge(asset_definitions(project, work.names, runner), own)
        selection = frozenset(map(asset_key, work.names))
        job = definitions.resolve_implicit_global_asset_job_def()
        # The job's own `execute_in_process` would replace the executor.
        result = core_execute_in_process(
            _QUIET,
            InMemoryJob(job.get_subset(asset_selection=selection)),
            instance,
            output_capturing_enabled=False,
            raise_on_error=False,
            run_tags=run_tags(runner.request, work) | one_process_tags(project, run_id),
            run_id=run_id,
            asset_selection=selection,
        )
    if not result.success:
        runner.report.general_errors += _failures(result, explained=bool(runner.report.errors))


def _failures(result: dg.ExecuteInProcessResult, *, explained: bool) -> list[str]:
    """With `explained`, leaves out those that our own steps raise for a failed result."""
    causes = []
    for event in result.all_events:
        error = getattr(event.event_specific_data, "error", None)
        while (
            error is not None
            and error.cause is not None
            and error.cls_name != TransientError.__name__
        ):
            error = error.cause
        if error is None or (explained and error.cls_name == "Failure"):
            continue
        if error.cls_name in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"):
            raise KeyboardInterrupt
        if error.cls_name == TransientError.__name__:
            causes.append(error.message.partition(": ")[2].strip())
        else:
            causes.append(f"{error.message.strip()} (in Dagster run {result.run_id})")
    return list(dict.fromkeys(causes))
