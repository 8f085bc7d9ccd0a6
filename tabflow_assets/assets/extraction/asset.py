"""An extraction as an asset: it fetches a lake table's days, and lands them at `load.from`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from tabflow_assets.assets.extraction.landing import ExtractionSurvey
from tabflow_assets.assets.extraction.rules import ExtractionRules, Need, ObservedExtraction
from tabflow_assets.core.errors import TabflowError, TransientError
from tabflow_assets.core.files import Outlook
from tabflow_assets.core.partitions import PartitionKey
from tabflow_assets.core.project import Project
from tabflow_assets.core.records import Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Caveat, State
from tabflow_assets.core.table import Table
from tabflow_assets.engine.asset import (
    Action,
    AnyAsset,
    Asset,
    PartitionPlan,
    PlanContext,
    Presentation,
    Step,
)
from tabflow_assets.engine.results import PartitionResult
from tabflow_assets.engine.session import Session


@dataclass(slots=True, kw_only=True)
class FetchPlan(PartitionPlan):
    need: Need | None = None
    facts: ObservedExtraction


class ExtractionAsset(Asset[ObservedExtraction, FetchPlan]):
    section = "extractions"
    verbs = ("fetch", "fetched")
    reports_waiting = False

    def __init__(self, project: Project, name: str, table: Table) -> None:
        self.name, self.table, self.partitioning = name, table, table.partitioning
        self.rules = ExtractionRules.of(project, table)
        self.brings = [table.name]
        self.is_polled = self.awaits_files = self.rules.extract.files is not None
        self.lists = [each.path for each in (table.settings.load, self.rules.extract.files) if each]

    @classmethod
    def of_project(cls, project: Project, earlier: Mapping[str, AnyAsset]) -> Iterable[AnyAsset]:
        return (cls(project, name, table) for name, table in project.extractions.items())

    def observe(
        self, session: Session, keys: Sequence[PartitionKey], stored: Records
    ) -> Mapping[PartitionKey, ObservedExtraction]:
        """Lists what has landed, and what a `files` source offers. No API or database is asked."""
        now = session.now()
        begun = [key for key in keys if self.partitioning.has_begun(key, now)]
        try:
            return ExtractionSurvey(session, self.rules).facts(begun) if begun else {}
        except TabflowError as error:
            raise TransientError(f"{self.table.file('.yaml')}: {error}") from None

    def plan(self, context: PlanContext[ObservedExtraction]) -> list[FetchPlan]:
        return [self._plan_day(context, key) for key in context.keys]

    def execute(self, step: Step, plans: Sequence[FetchPlan]) -> Iterator[PartitionResult]:
        now = step.session.now()
        needs = {
            plan.key: (plan.need, plan.facts)
            for plan in plans
            if plan.action is Action.RUN and plan.need
            # Another run may have fetched it while this one waited for the lock.
            if not (plan.need.routine and plan.facts.fetched_between(step.began_at, now))
        }
        if needs:
            from tabflow_assets.assets.extraction.fetch import Fetch

            yield from Fetch(step, self.rules).days(needs)

    def _plan_day(self, context: PlanContext[ObservedExtraction], key: PartitionKey) -> FetchPlan:
        rules, request, now = self.rules, context.request, context.now
        facts, failure = context.observed.get(key), context.failures.get(key)
        if facts is None:
            reason = "it could not be looked at"
            if not self.partitioning.has_begun(key, now):
                reason = "it has not begun"
            return FetchPlan(key, State.WAITING, Action.NONE, reason, facts=ObservedExtraction())
        if (need := rules.need(key, facts, request, now)) is None:
            action = Action.UPDATE if failure else Action.NONE
            state, reason = self._without_fetch(key, facts, now)
            return FetchPlan(key, state, action, reason, facts=facts)
        waits = request.is_automatic and rules.is_held_back(key, need, facts, failure, now)
        if failure:
            state, reason = State.FAILED, failure.message if request.is_automatic else need.reason
        elif waits:
            state, reason = self._without_fetch(key, facts, now)
        else:
            state, reason = State.STALE, need.reason
        return FetchPlan(
            key,
            state,
            Action.NONE if waits else Action.RUN,
            reason,
            rules.attempt,
            Caveat(state, frozenset([self.name]), failed=True) if failure else None,
            unforeseen=not waits,
            need=need,
            facts=facts,
        )

    def _without_fetch(
        self, key: PartitionKey, facts: ObservedExtraction, now: datetime
    ) -> tuple[State, str]:
        """How a day stands that is not being fetched now."""
        load, is_over = self.table.settings.load, self.table.is_over(key, now)
        counts_as_empty = is_over and key and load and load.if_missing == "empty"
        if not (facts.receipt or facts.foreign or counts_as_empty):
            return State.WAITING, self.rules.missed_snapshot(
                key, facts, now
            ) or "nothing has landed"
        if is_over:
            return State.CURRENT, "it needs no fetch now"
        return State.PROVISIONAL, "it will be fetched again"

    def outlook(
        self, session: Session, keys: Sequence[PartitionKey]
    ) -> Mapping[PartitionKey, Outlook]:
        if not self.partitioning:
            return {}
        survey, rules, now = ExtractionSurvey(session, self.rules), self.rules, session.now()
        facts = survey.facts(keys, ask_source=False)
        owed = [
            key
            for key, known in facts.items()
            if rules.unfinished(key, known, now)
            and not (key in survey.records and survey.records[key].complete)
        ]
        if owed and rules.extract.files:
            # A listing can show, with no fetch, that nothing more has come.
            with suppress(TabflowError):
                offered = survey.facts(owed)
                owed = [key for key in owed if rules.need(key, offered[key], Request(), now)]
        missed = {key: rules.missed_snapshot(key, known, now) for key, known in facts.items()}
        return {key: Outlook(key in owed, why) for key, why in missed.items() if why or key in owed}

    def has_recovered(self, plan: FetchPlan, *, saw_everything: bool) -> bool:
        return True

    def presentation(self) -> Presentation:
        extract, load = self.rules.extract, self.table.settings.load
        assert load is not None
        return Presentation(
            group="extract",
            description=f"The raw files of {self.table.name}, as fetched from its source.",
            kinds=[extract.database.dialect if extract.database else extract.kind],
            metadata={"lands at": extract.landed_pattern(load), "snapshot": extract.snapshot},
        )
