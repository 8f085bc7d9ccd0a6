"""Finishes a datasource: records how it fared, asks Tableau for its view, and words it all."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

from tabflow_assets.assets.datasource.cadence import is_urgent
from tabflow_assets.assets.datasource.policy import RetryCounts
from tabflow_assets.assets.datasource.state import (
    RefreshDetails,
    RefreshEvent,
    RefreshHistory,
    RefreshOutcome,
    RefreshState,
    Slot,
)
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import ExtractTask, Job, Target, reread_task
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.errors import TableauError
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.tableau import Datasource, TableauSettings


@dataclass(eq=False)
class RefreshRequest:
    """A datasource to refresh. The dispatcher holds it while it waits, a worker while it runs."""

    datasource: Datasource
    only_if_due: bool
    state: RefreshState
    """As it was when the datasource was submitted."""
    submitted_at: float = field(default_factory=time.time)
    target: Target | None = None
    not_before: float = 0.0
    """On the monotonic clock."""
    counts: RetryCounts = field(default_factory=RetryCounts)
    jobs_started: int = 0
    job_id: str | None = None
    last_error: TableauError | None = None

    @property
    def name(self) -> str:
        return self.datasource.name

    @property
    def typical_seconds(self) -> float | None:
        typical = self.state.typical_duration
        return None if typical is None else typical.total_seconds()

    def is_urgent(self, settings: TableauSettings) -> bool:
        return is_urgent(self.datasource, self.state, now=datetime.now(UTC), tableau=settings)

    def rank(self, settings: TableauSettings) -> tuple[bool, bool, float]:
        """Deadlines first. Then the longest, so that none is left to run alone at the end."""
        # One that keeps meeting the read limit may be too big for any company. It goes last, or
        # it would drag the level down for all the others.
        suspect = self.counts.read_limit_hits >= 2
        typical = self.typical_seconds
        return not self.is_urgent(settings), suspect, -(math.inf if typical is None else typical)


def seconds_text(seconds: float) -> str:
    return format_duration(timedelta(seconds=seconds))


def suspension_notice(task: ExtractTask) -> str:
    return (
        f"its task has failed {task.failure_count} times in a row, so by default Tableau has "
        "suspended the task's own schedule. Resume it on the Tasks page if you rely on it"
    )


@dataclass(frozen=True)
class RefreshLogger:
    """Puts the datasource's name, and whether it is simulated, on everything that is said."""

    name: str
    simulated: bool
    listener: Callable[[RefreshEvent], None]

    def sentence(self, text: str) -> str:
        mark = " (simulated)" if self.simulated else ""
        return f"{self.name}{mark}: {text.rstrip('.')}."

    def info(self, text: str) -> None:
        self.listener(RefreshEvent(self.name, self.sentence(text), "info"))

    def warn(self, text: str) -> None:
        self.listener(RefreshEvent(self.name, self.sentence(text), "warning"))


class Outcomes:
    def __init__(
        self,
        client: TableauClient,
        history: RefreshHistory,
        listener: Callable[[RefreshEvent], None],
    ) -> None:
        self._client, self._history, self._listener = client, history, listener

    def logger(self, name: str) -> RefreshLogger:
        return RefreshLogger(name, self._client.simulated, self._listener)

    def skipped(self, request: RefreshRequest, reason: str) -> RefreshOutcome:
        return self._outcome(request, "skipped", f"skipped, as {reason}", {}, [])

    def refreshed(
        self,
        request: RefreshRequest,
        slot: Slot,
        job: Job,
        seconds: float,
        checked: tuple[RefreshDetails, list[str]],
    ) -> RefreshOutcome:
        sent_at = slot.sent_at or time.time()
        self._history.record_success(
            request.name,
            slot.tables_version,
            at=datetime.fromtimestamp(sent_at + seconds, UTC),
            duration=timedelta(seconds=seconds),
            wait=timedelta(seconds=max(0, sent_at - request.submitted_at)),
        )
        facts, warnings = checked
        facts = {"job_id": job.id, "duration_seconds": round(seconds, 3), **facts}
        if request.last_error:
            facts["retried_after"] = str(request.last_error)
        if request.target:
            self._add_second_opinions(request.target, job, facts, warnings)
            self._set_quality_warning(request.name, request.target, warnings, stale=False)
        return self._outcome(
            request, "refreshed", f"refreshed in {seconds_text(seconds)}", facts, warnings
        )

    def failed(self, request: RefreshRequest, error: Exception) -> RefreshOutcome:
        tries = f" after {request.jobs_started} attempts" if request.jobs_started > 1 else ""
        text = f"not refreshed{tries}: {error}"
        self._history.record_failure(request.name, str(error), at=datetime.now(UTC))
        facts: RefreshDetails = {"job_id": request.job_id} if request.job_id else {}
        warnings: list[str] = []
        if request.target and not isinstance(error, errors.SiteUnusable):
            if task := self._current_task(request.target, facts):
                warnings += [suspension_notice(task)] if task.suspended else []
            self._set_quality_warning(request.name, request.target, warnings, stale=True)
        return self._outcome(request, "failed", text, facts, warnings)

    def _add_second_opinions(
        self, target: Target, job: Job, facts: RefreshDetails, warnings: list[str]
    ) -> None:
        """The job decides. The task and the Metadata API may lag, so they only warn."""
        facts["incremental"] = target.incremental
        if (task := self._current_task(target, facts)) and task.failure_count:
            warnings.append(
                f"job {job.id} succeeded, but its task's failure count is {task.failure_count}"
            )
            warnings += [suspension_notice(task)] if task.suspended else []
        times = self._client.extracts.update_times([target.content])
        if updated_at := times.get(target.content.id):
            facts["extract_updated_at"] = updated_at.isoformat()
            if job.created_at and updated_at < job.created_at:
                warnings.append(
                    f"job {job.id} succeeded, but the Metadata API's extract time is still "
                    f"{updated_at.isoformat()}, from before the job"
                )

    def _current_task(self, target: Target, facts: RefreshDetails) -> ExtractTask | None:
        with suppress(errors.TableauError):
            if target.task and (task := reread_task(self._client.connection, target.task)):
                facts["failure_count"] = task.failure_count
                return task
        return None

    def _set_quality_warning(
        self, name: str, target: Target, warnings: list[str], *, stale: bool
    ) -> None:
        if not self._client.settings.quality_warnings:
            return
        last_refresh = self._history.state_of(name).succeeded_at
        try:
            self._client.quality_warnings.set(target.content, last_refresh, stale=stale)
        except errors.TableauError as error:
            warnings.append(f"its data quality warning could not be updated: {error}")

    def _outcome(
        self,
        request: RefreshRequest,
        status: Literal["refreshed", "failed", "skipped"],
        text: str,
        facts: RefreshDetails,
        warnings: list[str],
    ) -> RefreshOutcome:
        logger = self.logger(request.name)
        if request.target:
            facts = {**facts, "tableau_id": request.target.content.id}
        return RefreshOutcome(
            name=request.name,
            status=status,
            attempts=request.jobs_started,
            simulated=logger.simulated,
            message=logger.sentence(text),
            warnings=tuple(map(logger.sentence, warnings)),
            facts=facts,
        )
