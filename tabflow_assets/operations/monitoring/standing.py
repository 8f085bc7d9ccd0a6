"""The state of everything in a selection, with its reason. `status` and `why` both show this."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from tabflow_assets.assets.datasource.cadence import NEVER_REFRESHED
from tabflow_assets.assets.datasource.state import RefreshSlots, RefreshState
from tabflow_assets.core.incidents import Kind
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Action, DayState, Verdict
from tabflow_assets.operations.handoff.export_survey import days_to_export
from tabflow_assets.operations.monitoring.troubles import Troubles
from tabflow_assets.operations.refresh import tables_version
from tabflow_assets.operations.session import Session
from tabflow_assets.operations.stored_days import select_days
from tabflow_assets.operations.survey import Survey, survey
from tabflow_assets.planning.consequences import followers_of


class DayStanding(NamedTuple):
    state: DayState
    reason: str


Days = Mapping[DayKey, DayStanding]


@dataclass(frozen=True)
class DatasourceStanding:
    state: DayState
    reason: str
    refreshed_at: datetime | None
    simulated: bool

    @property
    def says_only_never(self) -> bool:
        """Whether the reason adds nothing to "never refreshed"."""
        return self.reason == NEVER_REFRESHED

    def to_json(self) -> dict[str, object]:
        return {
            "state": self.state,
            "reason": self.reason,
            "refreshed_at": self.refreshed_at and self.refreshed_at.isoformat(timespec="seconds"),
            "simulated": self.simulated,
        }


class Standing:
    """It changes nothing, and waits for no build."""

    def __init__(self, session: Session, names: tuple[str, ...] = (), day: DayKey = None) -> None:
        # As automation plans: a day that failed is not taken to succeed next time.
        request = self._request = Request(names, day, day, automatic=True)
        self.found: Survey = survey(session, select_days(session, request), request)
        self.project = session.project
        self.now = self.found.facts.now
        self.troubles = Troubles(session, self.found, whole=not (names or day))
        self.tables: dict[str, Days] = {
            name: {verdict.day: _of_verdict(verdict) for verdict in verdicts}
            for name, verdicts in self.found.plan.verdicts.items()
        }
        self.extractions: dict[str, Days] = {
            name: dict(self._fetched_days(name, table.name))
            for name, table in self.project.extractions.items()
            if table.name in self.tables
        }
        self.exports: dict[str, Days] = {
            name: dict(self._exported_days(name)) for name in self.found.selection.exports
        }
        self.errors = {
            trouble.subject.name: trouble.cause
            for trouble in self.troubles.all
            if trouble.kind is Kind.BLOCKED
        }
        """What kept a thing's days from being worked out."""
        sent = {slot.name for slot in RefreshSlots(session.state).all() if slot.sent_at}
        self.datasources = {
            name: self._datasource(name, state, is_refreshing=name in sent)
            for name, state in self.troubles.refreshes.items()
        }

    @property
    def by_day(self) -> dict[str, Days]:
        return {**self.extractions, **self.tables, **self.exports}

    def held_days(self, name: str) -> list[DayKey]:
        """Frozen days that would otherwise be rebuilt."""
        return [v.day for v in self.found.plan.verdicts.get(name, ()) if v.action is Action.HOLD]

    @cached_property
    def _holding_up(self) -> dict[str, list[str]]:
        causes: dict[str, list[str]] = {}
        for name in sorted({trouble.subject.name for trouble in self.troubles.days.troubles}):
            for held in followers_of(self.project, [name]):
                causes.setdefault(held, []).append(name)
        return causes

    def _fetched_days(self, name: str, table: str) -> Iterator[tuple[DayKey, DayStanding]]:
        failures = self.found.facts.failures.get(name, {})
        planned = self.found.extractions.get(name, {})
        for verdict in self.found.plan.verdicts[table]:
            day, sources = verdict.day, verdict.sources
            if day in failures:
                yield day, DayStanding(DayState.FAILED, failures[day].message)
            elif day in planned:
                yield day, DayStanding(DayState.STALE, planned[day])
            elif verdict.state is DayState.WAITING:
                yield day, _of_verdict(verdict)
            elif sources.complete:
                yield day, DayStanding(DayState.CURRENT, "it needs no fetch now")
            else:
                yield day, DayStanding(DayState.PROVISIONAL, "it will be fetched again")

    def _exported_days(self, name: str) -> Iterator[tuple[DayKey, DayStanding]]:
        failures, planned = self.found.facts.failures.get(name, {}), self.found.exports[name]
        for day in days_to_export(self.project.exports[name], self.found.selection, self._request):
            if day in failures or day in planned.failed:
                why = failures[day].message if day in failures else planned.failed[day]
                yield day, DayStanding(DayState.FAILED, why)
            elif day in planned.reasons:
                yield day, DayStanding(DayState.STALE, planned.reasons[day])
            elif planned.error:
                yield day, DayStanding(DayState.WAITING, "its folder could not be looked at")
            elif day in planned.waiting:
                yield day, DayStanding(DayState.WAITING, planned.waiting[day])
            else:
                yield day, DayStanding(DayState.CURRENT, "it has been exported as it stands")

    def _datasource(
        self, name: str, last: RefreshState, *, is_refreshing: bool
    ) -> DatasourceStanding:
        datasource, decision = self.project.datasources[name], self.found.refreshes[name]
        version = tables_version(datasource, self.found.plan.records)
        limit, reason = datasource.settings.fresh_within, decision.reason
        is_old = limit and (last.succeeded_at is None or self.now - last.succeeded_at > limit)
        if last.failed_runs:
            state, reason = DayState.FAILED, f"{reason}: {last.failure}"
        elif version is None or decision.held or self.project.environment.skips_tableau:
            state = DayState.WAITING
        elif decision.due or is_old or (version and version != last.tables_version):
            state = DayState.STALE
        else:
            state = DayState.CURRENT if last.succeeded_at else DayState.WAITING
        if state is DayState.CURRENT and (causes := self._holding_up.get(name)):
            reason = (
                f"it shows what its tables hold, and went ahead without days of {', '.join(causes)}"
            )
        if is_refreshing:
            reason = f"a refresh has been started; {reason}"
        simulated = self.project.environment.simulates_tableau
        return DatasourceStanding(state, reason, last.succeeded_at, simulated)


def days_by_state(days: Days) -> dict[DayState, list[DayKey]]:
    grouped: dict[DayState, list[DayKey]] = {state: [] for state in DayState}
    for day, standing in days.items():
        grouped[standing.state].append(day)
    return grouped


def _of_verdict(verdict: Verdict) -> DayStanding:
    if verdict.action is Action.HOLD:
        return DayStanding(verdict.state, f"it keeps its figures although {verdict.reason}")
    return DayStanding(verdict.state, verdict.reason)
