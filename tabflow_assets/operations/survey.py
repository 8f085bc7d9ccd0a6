"""Looks and plans for a request, and changes nothing."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING

from tabflow_assets.assets.datasource.cadence import RefreshDecision
from tabflow_assets.assets.table.staleness import Plan, plan
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.partitions import DayKey, DayRange
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Action, DayState
from tabflow_assets.operations.building.news import tables_with_news
from tabflow_assets.operations.handoff.export_survey import days_to_export, plan_export
from tabflow_assets.operations.look import look
from tabflow_assets.operations.outcome import Outcome
from tabflow_assets.operations.refresh import decide_refreshes
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.facts import Facts
from tabflow_assets.planning.selection import Selection

if TYPE_CHECKING:
    from tabflow_assets.operations.extracting.extract import FetchPlan

Reasons = Mapping[DayKey, str]


@dataclass(frozen=True)
class Work:
    names: list[str]
    """Of everything that has a step to run, each after those that it needs."""
    days: DayRange | None
    """From the first day to be worked on to the last."""


@dataclass(frozen=True)
class Survey:
    selection: Selection
    facts: Facts
    plan: Plan
    refreshes: Mapping[str, RefreshDecision]
    """As they will stand once the planned builds are done."""
    extractions: Mapping[str, Reasons] = field(default_factory=dict)
    """The days that each is to fetch."""
    lapsed: Mapping[str, Collection[DayKey]] = field(default_factory=dict)
    """The days on which each failed, and that are no longer to be tried."""
    unforeseen: frozenset[str] = frozenset()
    """What may have work once files are fetched or loaded, which only its own step can tell."""
    with_news: frozenset[str] = frozenset()
    """Tables that have something to say, even with no day to build."""
    exports: Mapping[str, Outcome] = field(default_factory=dict)
    """As they will stand once the planned builds are done. The reasons are the days to export."""

    @property
    def work(self) -> Work:
        planned = self.plan.tables_to(Action.BUILD, Action.REFUSE)
        due = [name for name, decision in self.refreshes.items() if decision.due]
        wanted = {*planned, *due, *self.unforeseen, *self.with_news}
        wanted.update(name for name, outcome in self.exports.items() if outcome.reasons)
        selected = [*self.selection.days, *self.exports, *self.selection.datasources]
        days = self.days_of([*planned, *self.extractions, *self.exports])
        if not days:
            # An unpartitioned extraction can feed partitioned tables, whose steps need a range.
            lasts = (own[-1] for name, own in self.selection.days.items() if own and name in wanted)
            days = set(filter(None, lasts))
        return Work(
            [*self.extractions, *(name for name in selected if name in wanted)],
            DayRange(min(days), max(days)) if days else None,
        )

    def days_to_do(self, name: str) -> Iterable[DayKey]:
        """Those on which it is to be fetched, built or exported."""
        if name in self.exports:
            return self.exports[name].reasons
        if name in self.plan.verdicts:
            return [verdict.day for verdict in self.plan.verdicts[name] if verdict.has_step]
        return self.extractions.get(name, ())

    def days_of(self, names: Iterable[str]) -> set[date]:
        return {day for name in names for day in self.days_to_do(name) if day}


def survey(
    session: Session, selection: Selection, request: Request, facts: Facts | None = None
) -> Survey:
    """`facts` spares a new look, for a caller that has just had one."""
    project = session.project
    if facts is None:
        facts = look_around(session, selection)
    planned = plan(project, selection, facts, request)
    refreshes = decide_refreshes(
        session, selection.datasources, planned.records, planned.caveats, request
    )
    planned_fetches = _plan_fetches(session, selection, request)
    fetches = {table: found.reasons for table, found in planned_fetches.items() if found.reasons}
    lapsed = {extraction_name(table): found.lapsed for table, found in planned_fetches.items()}
    standing = {
        name: {day: failure for day, failure in failures.items() if day not in lapsed[name]}
        for name, failures in facts.failures.items()
        if name in lapsed
    }
    unsure = {*fetches, *planned.tables_in_doubt}
    return Survey(
        selection,
        replace(facts, failures={**facts.failures, **standing}),
        planned,
        refreshes,
        extractions={extraction_name(table): days for table, days in fetches.items()},
        lapsed=lapsed | dict(_mended_days(facts, planned)),
        unforeseen=frozenset(unsure).union(*map(project.downstream_of, unsure)),
        with_news=tables_with_news(session, planned),
        exports=_plan_exports(session, selection, request, facts, planned),
    )


def look_around(session: Session, selection: Selection) -> Facts:
    """The facts of a selection, with the caveats of failed days outside it, which may be read."""
    if not selection.days:
        return Facts(session.now(), {})
    facts, tables = look(session, selection.days), session.project.tables
    if not any(
        tables[name].has_day(day) and day not in days
        for name, days in selection.days.items()
        for day in facts.failures.get(name, ())
    ):
        return facts
    whole = Selection({name: tables[name].day_keys(facts.now) for name in selection.days}, (), ())
    stored = plan(session.project, whole, look(session, whole.days), Request(), foresee=False)
    return replace(facts, caveats=stored.caveats)


def _mended_days(facts: Facts, planned: Plan) -> Iterator[tuple[str, set[DayKey]]]:
    """By table, the days that failed on something that has since been put back as it was."""
    for name, failures in facts.failures.items():
        verdicts = planned.verdicts.get(name, ())
        if days := {v.day for v in verdicts if v.day in failures and v.state is DayState.CURRENT}:
            yield name, days


def _plan_exports(
    session: Session, selection: Selection, request: Request, facts: Facts, planned: Plan
) -> dict[str, Outcome]:
    outcomes = {}
    for name in () if request.refresh_now else selection.exports:
        export = session.project.exports[name]
        days = days_to_export(export, selection, request)
        records = planned.records.get(export.settings.table, {})
        failures = facts.failures.get(name, {})
        found = plan_export(
            session, export, days, request, records, failures, planned.caveats, planned.records
        )
        outcomes[name] = found.outcome
    return outcomes


def _plan_fetches(
    session: Session, selection: Selection, request: Request
) -> Mapping[str, "FetchPlan"]:
    tables = [table.name for table in session.project.extractions.values()]
    if not (wanted := {name: selection.days[name] for name in tables if name in selection.days}):
        return {}
    from tabflow_assets.operations.extracting.extract import plan_extractions

    return plan_extractions(session, wanted, request)
