"""A Tableau datasource as an asset: its work is a refresh job, in the site's one queue."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from tabflow_assets.assets.datasource.cadence import (
    FAILS_FOR_GOOD,
    NEVER_REFRESHED,
    RefreshDecision,
    behind_notice,
    decide_refresh,
    disagreement,
    is_urgent,
    overdue_by,
    tables_version,
)
from tabflow_assets.assets.datasource.state import (
    RefreshHistory,
    RefreshOutcome,
    RefreshSlots,
    RefreshState,
)
from tabflow_assets.core.errors import count
from tabflow_assets.core.incidents import Issue, IssueKind, Subject
from tabflow_assets.core.partitions import WHOLE, PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Failure, Records
from tabflow_assets.core.request import Mode, Request
from tabflow_assets.core.settings import format_duration
from tabflow_assets.core.status import Caveat, State
from tabflow_assets.core.tableau import Datasource, Hours
from tabflow_assets.engine.asset import (
    Action,
    AnyAsset,
    Command,
    JobQueue,
    Monitor,
    PartitionPlan,
    PlanContext,
    Presentation,
    QueuedAsset,
)
from tabflow_assets.engine.results import AssetResult, Notice, Reporter, Summary
from tabflow_assets.engine.session import Session

_NO_TABLEAU = "this environment has real data but no `tableau`"
# The site's cap on queries is by the hour, so a check that it refuses may wait that long.
_TIME_TO_VERIFY = timedelta(minutes=90)


class RefreshFacts(NamedTuple):
    history: RefreshState
    is_refreshing: bool = False


@dataclass(slots=True, kw_only=True)
class RefreshPlan(PartitionPlan):
    facts: RefreshFacts
    is_old: bool
    """Whether it is past `fresh_within`, even if its `hours` force that on it."""
    goes_on_without: Sequence[str]


class DatasourceAsset(QueuedAsset[RefreshFacts, RefreshPlan]):
    section = "datasources"
    verbs = ("refresh", "refreshed")
    step_name = "tableau_refresh"

    def __init__(self, project: Project, datasource: Datasource) -> None:
        self.project, self.datasource = project, datasource
        self.name, self.deps = datasource.name, datasource.reads
        self._environment = project.environment

    @classmethod
    def of_project(cls, project: Project, earlier: Mapping[str, AnyAsset]) -> Iterable[AnyAsset]:
        return (cls(project, datasource) for datasource in project.datasources.values())

    def observe(
        self, session: Session, keys: Sequence[PartitionKey], stored: Records
    ) -> Mapping[PartitionKey, RefreshFacts]:
        if self._environment.skips_tableau:
            return {WHOLE: RefreshFacts(RefreshState())}
        history = RefreshHistory.of(self.project, session.state, [self.name]).state_of(self.name)
        slots = RefreshSlots(session.state).all()
        return {WHOLE: RefreshFacts(history, any(s.name == self.name and s.sent_at for s in slots))}

    def plan(self, context: PlanContext[RefreshFacts]) -> list[RefreshPlan]:
        facts, now = context.observed.get(WHOLE, RefreshFacts(RefreshState())), context.now
        last, limit = facts.history, self.datasource.settings.fresh_within
        version = tables_version(self.datasource, context.records)
        urgent = is_urgent(self.datasource, last, now=now, tableau=self._environment.tableau)
        decision = self._decide(context, last, version, urgent)
        is_old = bool(limit and last.succeeded_at and now - last.succeeded_at > limit)
        lacks_rows = last.behind or (version and version != last.tables_version)
        if last.failed_runs:
            state = State.FAILED
        elif version is None or decision.held or self._environment.skips_tableau:
            state = State.WAITING
        elif (decision.due and not decision.check_only) or is_old or lacks_rows:
            state = State.STALE
        else:
            state = State.CURRENT if last.succeeded_at else State.WAITING
        plan = RefreshPlan(
            WHOLE,
            state,
            Action.RUN if decision.due else Action.NONE,
            decision.reason,
            attempt=str(version),
            caveat=Caveat(State.WAITING, decision.causes) if decision.held else None,
            remarkable=decision.check_only,
            urgent=urgent,
            done_at=last.succeeded_at,
            facts=facts,
            is_old=is_old,
            goes_on_without=sorted(self._missing_from_its_tables(context)),
        )
        return [plan] * len(context.keys)

    def _decide(
        self,
        context: PlanContext[RefreshFacts],
        last: RefreshState,
        version: str | None,
        urgent: bool,
    ) -> RefreshDecision:
        request = context.request
        if self._environment.skips_tableau:
            return RefreshDecision(due=False, reason=_NO_TABLEAU)
        if request.mode is Mode.REFRESH and request.names_key(self.name, WHOLE):
            return RefreshDecision(due=True, reason="it was asked for")
        if last.behind and accepts_loss(request, self.name):
            return RefreshDecision(due=True, reason="what its extract lacks is to be accepted")
        is_forced = request.forces(self.name)
        decision = decide_refresh(
            self.datasource,
            RefreshState() if is_forced else last,
            version,
            now=context.now,
            zone=self.project.zone,
            tableau=self._environment.tableau,
            automatic=request.is_automatic,
        )
        if decision.due and not (is_forced or urgent or decision.check_only):
            return disagreement(self.project, self.datasource, context.caveats) or decision
        return decision

    def _missing_from_its_tables(self, context: PlanContext[RefreshFacts]) -> set[str]:
        """The assets whose failed, late or passed-over days its tables lack."""
        causes: set[str] = set()
        for table in map(self.project.tables.__getitem__, self.deps):
            caveats, due = context.caveats.get(table.name, {}), table.settings.due
            last_built = max(context.records[table.name], default=WHOLE) if caveats else WHOLE
            # A gap further upstream is noted as the table's name, and then its days.
            gaps = (record.lacks for record in context.records[table.name].values())
            causes.update(gap.partition(" ")[0] for gap in gaps if gap)
            for key, caveat in caveats.items():
                is_late = due is not None and table.partitioning.has_ended(key, context.now - due)
                if caveat.holds and (caveat.failed or is_late or key < last_built):
                    causes |= caveat.causes
        return causes

    @classmethod
    @contextmanager
    def open_queue(
        cls, session: Session, request: Request, reporter: Reporter
    ) -> Iterator[JobQueue]:
        from tabflow_assets.assets.datasource.jobs import RefreshJobs

        with closing(RefreshJobs(session, request, reporter)) as jobs:
            yield jobs

    def skipped(self, reason: str) -> AssetResult:
        environment = self._environment
        title, simulated = self.datasource.title, environment.simulates_tableau
        outcome = RefreshOutcome(self.name, "skipped", 0, simulated, reason)
        if reason.startswith(FAILS_FOR_GOOD):
            outcome = replace(outcome, status="failed", message=f"{title}: {reason.rstrip('.')}.")
        result = refresh_result(self.datasource, outcome)
        if environment.skips_tableau:
            result.warn([Notice(WHOLE, f"{title} was skipped: {reason}.")])
        return result

    def warnings(self, plans: Sequence[RefreshPlan], request: Request) -> Iterator[Notice]:
        for plan in plans:
            if (behind := plan.facts.history.behind) and not self.datasource.settings.allows_full:
                notice = behind_notice(self.datasource, behind)
                yield Notice(WHOLE, f"{self.datasource.title}: it is stale: {notice}.")

    @classmethod
    def monitor(cls, project: Project) -> Monitor | None:
        if project.environment.skips_tableau or not project.datasources:
            return None
        from tabflow_assets.assets.datasource.observe import TABLEAU_MONITOR

        return TABLEAU_MONITOR

    def summary(self, plans: Sequence[RefreshPlan], now: datetime) -> Summary:
        (plan,) = plans
        last, reason, simulated = (
            plan.facts.history,
            plan.reason,
            self._environment.simulates_tableau,
        )
        if plan.state is State.FAILED and not reason.startswith(FAILS_FOR_GOOD):
            reason = f"{reason}: {last.failure}"
        elif plan.state is State.CURRENT and plan.goes_on_without and not plan.remarkable:
            lacking = ", ".join(plan.goes_on_without)
            reason = f"it shows what its tables hold, and they still wait for days of {lacking}"
        if plan.facts.is_refreshing:
            reason = f"a refresh has been started; {reason}"
        note, at = " (simulated)" if simulated else "", last.succeeded_at
        age = when = "never refreshed"
        if at:
            age = f"refreshed {format_duration(max(now, at) - at)} ago"
            when = f"last refreshed {at.astimezone(self.project.zone):%Y-%m-%d %H:%M %Z}"
        said = "" if reason == NEVER_REFRESHED else reason
        text = f"{age}{note}" + (f"; {said}" if said and plan.state is not State.FAILED else "")
        json = {
            "state": plan.state,
            "reason": reason,
            "refreshed_at": at and at.isoformat(timespec="seconds"),
            "simulated": simulated,
        }
        if plan.remarkable:
            json["verified"] = False
        published = [f"published as {name}"] if (name := _published(self.datasource)) else []
        return Summary(
            plan.state, "; ".join([text, *published]), json, (said, when + note, *published)
        )

    def issues(
        self, plans: Sequence[RefreshPlan], failures: Mapping[PartitionKey, Failure], now: datetime
    ) -> Iterator[Issue]:
        limit, zone = self.datasource.settings.fresh_within, self.project.zone
        lead = f"{name}: " if (name := _published(self.datasource)) else ""
        for last in (plan.facts.history for plan in plans):
            if last.unverified and self.datasource.settings.verify:
                kind, cause = IssueKind.UNVERIFIED, lead + last.unverified
                yield Issue(
                    Subject(self.name, WHOLE, kind), kind, cause, "Tableau", grace=_TIME_TO_VERIFY
                )
            if last.failed_runs:
                note = " (simulated)" if last.simulated else ""
                cause = f"{lead}not refreshed{note}: {last.failure}"
                yield Issue(Subject(self.name), IssueKind.FAILED, cause)
            elif last.behind and not self.datasource.settings.allows_full:
                cause = lead + behind_notice(self.datasource, last.behind)
                yield Issue(Subject(self.name), IssueKind.OVERDUE, cause)
            elif limit and (over := overdue_by(self.datasource, last, now=now, zone=zone)):
                cause = (
                    f"{lead}its last {'simulated ' if last.simulated else ''}refresh was "
                    f"{format_duration(limit + over)} ago, and fresh_within is "
                    f"{format_duration(limit)}"
                )
                yield Issue(Subject(self.name), IssueKind.OVERDUE, cause)

    def has_recovered(self, plan: RefreshPlan, *, saw_everything: bool) -> bool:
        """Age outside its `hours` is no new issue, but neither does it end one."""
        return not (plan.is_old or plan.facts.history.behind)

    def advice(
        self,
        plans: Sequence[RefreshPlan],
        failures: Mapping[PartitionKey, Failure],
        command: Command,
        asked_about: str,
    ) -> Iterator[str]:
        if any(plan.state is State.FAILED for plan in plans):
            refresh = command("refresh", self.name)
            yield f"Mend what Tableau reports of {self.name}, then run {refresh}."
        elif any(plan.facts.history.behind and not plan.is_tried for plan in plans):
            accept = command("run", self.name, "--accept-loss")
            yield (
                f"Allow full refreshes with `full_every` in {self.datasource.file}; or refresh it "
                f"in full in Tableau and run {command('refresh', self.name)}; or run {accept}."
            )

    def presentation(self) -> Presentation:
        settings = self.datasource.settings
        path = "/".join([*settings.project_path, settings.name or settings.id or ""])
        silence = settings.fresh_within
        if silence and settings.hours:
            silence += timedelta(days=1) - Hours.parse(settings.hours).length
        server = {"server": "simulated"} if self._environment.simulates_tableau else {}
        return Presentation(
            group="tableau",
            description=settings.description,
            kinds=["tableau"],
            metadata={"published as": path, **server},
            longest_silence=silence,
        )


def accepts_loss(request: Request, name: str) -> bool:
    """Only for a datasource that is named, since the flag may be meant for a table's files."""
    return request.accept_loss and name in request.names


def _published(datasource: Datasource) -> str:
    """Its name in Tableau, in quotes, where that differs from its file's."""
    return datasource.title.removeprefix(datasource.name).strip()


def refresh_result(datasource: Datasource, outcome: RefreshOutcome) -> AssetResult:
    status, attempts, message = outcome.status, outcome.attempts, outcome.message
    note = (" (simulated)" if outcome.simulated else "") + ", not verified" * outcome.is_unverified
    text = f"{note}: {message}" if status == "skipped" else f"{note}, {count(attempts, 'attempt')}"
    if (name := _published(datasource)) and name not in text:
        text += f"; published as {name}"
    json: dict[str, object] = {"status": status, "attempts": attempts}
    json |= {"simulated": True} if outcome.simulated else {}
    json |= {"verified": False} if outcome.is_unverified else {}
    return AssetResult(
        datasource.name,
        DatasourceAsset.section,
        DatasourceAsset.verbs,
        error=message if status == "failed" else None,
        summary=Summary(status, text, json, (message,)),
    )
