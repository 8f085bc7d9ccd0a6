"""What `tabflow up` prints when a run ends."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from textwrap import indent
from typing import Any, cast

import dagster as dg

from tabflow_assets.core.errors import count
from tabflow_assets.engine.results import Message, RunReport, worded
from tabflow_assets.orchestration.keys import name_of
from tabflow_assets.orchestration.private import FINISHED_STATUSES, EngineEventData

_MOST_NAMES = 4
_MOST_LINES_OF_CAUSES = 12
_WARNINGS_KEY = "tabflow/warnings"
_SECONDS_BETWEEN_REPEATS = 24 * 3600
# A run's end is stored a moment after the time that it bears.
_OVERLAP = timedelta(seconds=10)


def record_warnings(instance: dg.DagsterInstance, run: dg.DagsterRun, report: RunReport) -> None:
    """Leaves a run's warnings in its log, where `tabflow up` finds them."""
    if warnings := report.warnings:
        listed = dg.MetadataValue.json([list(warning) for warning in warnings])
        message = f"The run gave {count(len(warnings), 'warning')}."
        instance.report_engine_event(message, run, EngineEventData({_WARNINGS_KEY: listed}))


class RunLog:
    """Remembers the warnings that it has shown, and shows a standing one once a day."""

    def __init__(
        self, instance: dg.DagsterInstance, ui_url: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._instance, self._ui_url, self._clock = instance, ui_url, clock
        self._began = self._looked_at = datetime.now(UTC)
        self._listed: set[str] = set()
        self._reported_at: dict[Message, float] = {}

    def newly_ended(self) -> list[dg.DagsterRun]:
        """The runs from the queue that have ended since this was last asked, the oldest first."""
        now = datetime.now(UTC)
        since = max(self._began, min(now, self._looked_at) - _OVERLAP)
        recent = dg.RunsFilter(statuses=FINISHED_STATUSES, updated_after=since)
        runs = [run for run in self._instance.get_runs(recent) if run.remote_job_origin]
        before, self._listed = self._listed, {run.run_id for run in runs}
        self._began, self._looked_at = min(now, self._began), now
        return [run for run in reversed(runs) if run.run_id not in before]

    def describe(self, run: dg.DagsterRun) -> str:
        names = sorted(map(name_of, run.asset_selection or ())) or ["everything"]
        more = len(names) - _MOST_NAMES
        shown = ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)
        heading = f"{run.status.value.lower()}: {shown}  {self._ui_url}/runs/{run.run_id}"
        # The heading names all that the run took on, most of which may have been published.
        causes = _causes(self._instance, run) if run.status is dg.DagsterRunStatus.FAILURE else []
        if len(causes) > _MOST_LINES_OF_CAUSES:
            causes[_MOST_LINES_OF_CAUSES:] = ["`tabflow status` has the rest."]
        warnings = worded(self._unreported(_warnings(self._instance, run)), "the run's log has")
        details = [*(f"warning: {text}" for text in warnings), *causes]
        return "\n".join([heading, *(indent(line, "  ") for line in details)])

    def _unreported(self, warnings: Sequence[Message]) -> list[Message]:
        now = self._clock()
        recent = now - _SECONDS_BETWEEN_REPEATS
        reported = {warning: at for warning, at in self._reported_at.items() if at > recent}
        self._reported_at = dict.fromkeys(warnings, now) | reported
        return [warning for warning in dict.fromkeys(warnings) if warning not in reported]


def _warnings(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[Message]:
    warnings: list[Message] = []
    for entry in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ENGINE_EVENT):
        if listed := entry.get_dagster_event().engine_event_data.metadata.get(_WARNINGS_KEY):
            warnings += map(tuple, cast(Any, listed.value))
    return warnings


def _causes(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[str]:
    causes = []
    for entry in instance.all_logs(run.run_id, of_type=dg.DagsterEventType.STEP_FAILURE):
        error = entry.get_dagster_event().step_failure_data.error
        while error and error.cause:
            error = error.cause
        if error:
            # Dagster puts the exception's class before its text.
            is_ours = error.cls_name == "Failure"
            causes.append(error.message.partition(": ")[2] if is_ours else error.message)
    return [line for cause in dict.fromkeys(causes) for line in cause.strip().splitlines()]
