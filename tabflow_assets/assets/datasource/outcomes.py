"""Finishes a datasource: records how it fared, asks Tableau for its view, and words it all."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from tabflow_assets.assets.datasource.cadence import (
    FAILS_FOR_GOOD,
    behind_notice,
    is_urgent,
    settings_digest,
)
from tabflow_assets.assets.datasource.incremental import JobPlan
from tabflow_assets.assets.datasource.policy import RetryCounts
from tabflow_assets.assets.datasource.state import (
    RefreshDetails,
    RefreshEvent,
    RefreshHistory,
    RefreshOutcome,
    RefreshState,
    Setback,
    Slot,
)
from tabflow_assets.assets.datasource.tableau import errors
from tabflow_assets.assets.datasource.tableau.catalog import ExtractTask, Job, Target, reread_task
from tabflow_assets.assets.datasource.tableau.client import TableauClient
from tabflow_assets.assets.datasource.tableau.errors import TableauError
from tabflow_assets.assets.datasource.verification import Verdict
from tabflow_assets.core.partitions import WHOLE
from tabflow_assets.core.project import Project
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.tableau import Datasource, TableauSettings, titled
from tabflow_assets.engine.session import Session


@dataclass(eq=False)
class RefreshRequest:
    """A datasource to refresh. The dispatcher holds it while it waits, a worker while it runs."""

    datasource: Datasource
    only_if_due: bool
    state: RefreshState
    """As it was when the datasource was submitted."""
    accept_loss: bool = False
    """Whether what its incremental extract lacks is to be put up with."""
    submitted_at: float = field(default_factory=time.time)
    target: Target | None = None
    not_before: float = 0.0
    """On the monotonic clock."""
    counts: RetryCounts = field(default_factory=RetryCounts)
    jobs_started: int = 0
    job_id: str | None = None
    last_error: TableauError | None = None
    tables_version: str | None = None
    """As the last job was sent."""
    check_only: bool = False

    def __post_init__(self) -> None:
        if self.only_if_due and (setback := self.standing_setback):
            self.counts = RetryCounts(signature=setback.signature, repeats=setback.repeats)

    @property
    def standing_setback(self) -> Setback | None:
        """That of earlier runs, unless the datasource's file has changed since."""
        setback = self.state.setback
        return setback if setback and setback.settings == settings_digest(self.datasource) else None

    @property
    def is_failing(self) -> bool:
        return self.counts.failed_attempts > 0 or self.state.setback is not None

    @property
    def name(self) -> str:
        return self.datasource.name

    @property
    def typical_seconds(self) -> float | None:
        typical = self.state.typical_duration
        return None if typical is None else typical.total_seconds()

    def is_urgent(self, settings: TableauSettings) -> bool:
        now = datetime.now(UTC)
        return not self.is_failing and is_urgent(
            self.datasource, self.state, now=now, tableau=settings
        )

    def rank(self, settings: TableauSettings) -> tuple[bool, bool, bool, float, float]:
        """The healthy first, by deadline. Then the longest, so that none runs alone at the end."""
        # One that keeps meeting the read limit may be too big for any company. It goes last, or
        # it would drag the level down for all the others.
        suspect = self.counts.read_limit_hits >= 2
        length = math.inf if self.typical_seconds is None else self.typical_seconds
        if not self.is_urgent(settings):
            return self.is_failing, True, suspect, 0, -length
        limit, last = self.datasource.settings.fresh_within, self.state.succeeded_at
        start_by = (last + limit).timestamp() - length if last and limit else -math.inf
        return False, False, suspect, start_by, -length


def seconds_text(seconds: float) -> str:
    return format_duration(timedelta(seconds=seconds))


def notify_of_expiry(session: Session, notice: str) -> str:
    """Has alerts tell of it once, and gives the sentence."""
    sentence = f"Tableau: {notice}."
    session.notifications.add("Tableau", {notice: (WHOLE, sentence)}, session.now())
    return sentence


def suspension_notice(task: ExtractTask) -> str:
    if not task.failed_too_often:
        return (
            "Tableau has suspended its task, as it does where nobody uses the content. Resume it "
            "on the Tasks page if you rely on its schedule"
        )
    return (
        f"its task has failed {task.failure_count} times in a row, so by default Tableau has "
        "suspended the task's own schedule. Resume it on the Tasks page if you rely on it"
    )


@dataclass(frozen=True)
class RefreshLogger:
    """Puts the datasource's names, and whether it is simulated, on everything that is said."""

    name: str
    title: str
    simulated: bool
    listener: Callable[[RefreshEvent], None]

    def sentence(self, text: str) -> str:
        mark = " (simulated)" if self.simulated else ""
        return f"{self.title}{mark}: {text.rstrip('.')}."

    def info(self, text: str) -> None:
        self.listener(RefreshEvent(self.name, self.sentence(text), "info"))

    def warn(self, text: str) -> None:
        self.listener(RefreshEvent(self.name, self.sentence(text), "warning"))


class Outcomes:
    def __init__(
        self,
        project: Project,
        client: TableauClient,
        history: RefreshHistory,
        listener: Callable[[RefreshEvent], None],
    ) -> None:
        self._client, self._history, self._listener = client, history, listener
        self._titles = {name: each.title for name, each in project.datasources.items()}

    def found(self, name: str, target: Target) -> None:
        """Notes the published name, which a file with an `id` may lack or have wrong."""
        self._titles[name] = titled(name, target.content.name)

    def logger(self, name: str) -> RefreshLogger:
        title = self._titles.get(name, name)
        return RefreshLogger(name, title, self._client.simulated, self._listener)

    def skipped(self, request: RefreshRequest, reason: str) -> RefreshOutcome:
        if reason.startswith(FAILS_FOR_GOOD):
            return self._outcome(request, "failed", reason, {}, [])
        return self._outcome(request, "skipped", f"skipped, as {reason}", {}, [])

    def left_behind(self, request: RefreshRequest, version: str | None, why: str) -> RefreshOutcome:
        """For an incremental extract to which a job would bring nothing."""
        self._history.amend(request.name, tables_version=version, behind=why)
        warnings = [f"it is stale: {behind_notice(request.datasource, why)}"]
        self._set_quality_warning(request, warnings, stale=True)
        return self._outcome(
            request, "skipped", "skipped, as no rows can be appended", {}, warnings
        )

    def checked(self, request: RefreshRequest, verdict: Verdict) -> RefreshOutcome:
        """For a repeated check that found no mismatch."""
        failed_checks = request.state.failed_checks + 1 if verdict.unverified else 0
        self._history.amend(
            request.name,
            unverified=verdict.unverified,
            failed_checks=failed_checks,
            checked_at=datetime.now(UTC),
        )
        warnings = [*verdict.warnings, *_doubts(verdict)]
        found = "verified" if verdict.facts.get("verified") else "still not verified"
        text = f"needs no job, and its last refresh is {found}"
        return self._outcome(request, "skipped", text, verdict.facts, warnings)

    def refreshed(
        self,
        request: RefreshRequest,
        slot: Slot,
        job: Job,
        seconds: float,
        plan: JobPlan | None,
        verdict: Verdict,
    ) -> RefreshOutcome:
        """`plan` is that of an incremental extract."""
        sent_at = slot.sent_at or time.time()
        at = datetime.fromtimestamp(sent_at + seconds, UTC)
        appended = bool(plan and plan.incremental)
        behind = (plan and plan.missed) or verdict.mismatch
        self._history.record_success(
            request.name,
            slot.tables_version,
            at=at,
            duration=timedelta(seconds=seconds),
            wait=timedelta(seconds=max(0, sent_at - request.submitted_at)),
            incremental=plan is not None,
            behind=behind,
            unverified=verdict.unverified,
            failed_checks=int(bool(verdict.unverified)),
            checked_at=at,
            **({} if appended else {"full_at": at}),
        )
        facts: RefreshDetails = {"job_id": job.id, "duration_seconds": round(seconds, 3)}
        facts |= {"incremental": appended, **verdict.facts}
        warnings = [*verdict.warnings, *_doubts(verdict)]
        if behind:
            facts["lacks"] = behind
            warnings.append(f"it is stale: {behind_notice(request.datasource, behind)}")
        if request.last_error:
            facts["retried_after"] = str(request.last_error)
        if request.target:
            used = replace(request.target, incremental=appended)
            self._add_second_opinions(used, job, facts, warnings)
        self._set_quality_warning(request, warnings, stale=bool(behind))
        text = f"refreshed in {seconds_text(seconds)}{', not verified' * bool(verdict.unverified)}"
        outcome = self._outcome(request, "refreshed", text, facts, warnings)
        return replace(outcome, is_unverified=bool(verdict.unverified))

    def failed(self, request: RefreshRequest, error: Exception) -> RefreshOutcome:
        tries = f" after {request.jobs_started} attempts" if request.jobs_started > 1 else ""
        text, setback = f"not refreshed{tries}: {error}", _setback(request)
        if setback and setback.lasting_runs:
            text = f"{text.rstrip('.')}. Another job cannot mend that, so it gets few tries a day"
        self._history.record_failure(
            request.name, str(error), at=datetime.now(UTC), setback=setback
        )
        facts: RefreshDetails = {"job_id": request.job_id} if request.job_id else {}
        warnings: list[str] = []
        if request.target and not isinstance(error, errors.SiteUnusable):
            if task := self._current_task(request.target, facts):
                warnings += [suspension_notice(task)] if task.suspended else []
            self._set_quality_warning(request, warnings, stale=True)
        return self._outcome(request, "failed", text, facts, warnings)

    def _add_second_opinions(
        self, target: Target, job: Job, facts: RefreshDetails, warnings: list[str]
    ) -> None:
        """The job decides. The task and the Metadata API may lag, so they only warn."""
        if (task := self._current_task(target, facts)) and task.failure_count:
            warnings.append(
                f"job {job.id} succeeded, but its task's failure count is {task.failure_count}"
            )
            warnings += [suspension_notice(task)] if task.suspended else []
        times = self._client.metadata.extract_times([target.content]).get(target.content.id)
        if times and (updated_at := times.updated):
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
        self, request: RefreshRequest, warnings: list[str], *, stale: bool
    ) -> None:
        if not (self._client.settings.quality_warnings and (target := request.target)):
            return
        last_refresh = self._history.state_of(request.name).succeeded_at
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


def _doubts(verdict: Verdict) -> list[str]:
    again = "The check is repeated later, with no new job"
    return [f"refreshed, not verified: {verdict.unverified}. {again}"] if verdict.unverified else []


def _setback(request: RefreshRequest) -> Setback | None:
    """What this run's failed jobs have shown, if its last word was such a job's."""
    error, counts, before = request.last_error, request.counts, request.standing_setback
    if not (isinstance(error, errors.JobFailed) and counts.failed_attempts):
        return None
    earlier = before.lasting_runs if before and before.signature == counts.signature else 0
    lasting_runs = earlier + 1 if earlier or counts.is_lasting(error) else 0
    return Setback(
        counts.signature,
        max(counts.repeats, lasting_runs),
        lasting_runs,
        settings_digest(request.datasource),
        request.tables_version,
    )
