"""The one planner behind `run`, the sensors, `status` and `why`, so that they cannot disagree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from tabflow_assets.model.days import DayKey
from tabflow_assets.model.project import Project
from tabflow_assets.model.records import BuildRecord, Records
from tabflow_assets.model.table import Table
from tabflow_assets.planning.decision import DayUnderReview
from tabflow_assets.planning.derived import InputComparison
from tabflow_assets.planning.facts import Facts
from tabflow_assets.planning.input_days import PLANNED_VERSION
from tabflow_assets.planning.lake import FileComparison
from tabflow_assets.planning.request import Request
from tabflow_assets.planning.selection import Selection
from tabflow_assets.planning.verdict import Action, Caveat, Caveats, DayState, Sources, Verdict

_BUILDS_REMEMBERED = 100


@dataclass(frozen=True)
class Plan:
    verdicts: Mapping[str, Sequence[Verdict]]
    """By table, in build order."""
    records: Mapping[str, Records]
    """What will be stored if all goes well."""
    caveats: Caveats
    """What will still be amiss then."""

    @property
    def tables_in_doubt(self) -> frozenset[str]:
        """Those that may have work once their inputs are built, which only then can be told."""
        return frozenset(
            name
            for name, verdicts in self.verdicts.items()
            if any(verdict.sources.unloaded for verdict in verdicts)
        )

    def tables_to(self, *actions: Action) -> list[str]:
        return [
            name
            for name, verdicts in self.verdicts.items()
            if any(verdict.action in actions for verdict in verdicts)
        ]


def plan(
    project: Project, selection: Selection, facts: Facts, request: Request, *, foresee: bool = True
) -> Plan:
    """Judges each table as if the work planned for those before it had succeeded.

    Without `foresee`, it judges each against what is stored.
    """
    records, caveats = dict(facts.records), dict(facts.caveats)
    foreseen = replace(facts, records=records, caveats=caveats)
    verdicts = {}
    for name, days in selection.days.items():
        table = project.tables[name]
        verdicts[name] = plan_table(project, table, days, foreseen, request)
        changes = _foreseen_records(table, verdicts[name], request, facts.now) if foresee else {}
        if changes:
            records[name] = {**records[name], **changes}
        found = {
            verdict.day: None
            if foresee and verdict.action is Action.BUILD
            else verdict.caveat(name)
            for verdict in verdicts[name]
        }
        caveats[name] = updated_caveats(caveats.get(name, {}), found)
    return Plan(verdicts, records, caveats)


def updated_caveats(
    known: Mapping[DayKey, Caveat], found: Mapping[DayKey, Caveat | None]
) -> dict[DayKey, Caveat]:
    return {day: caveat for day, caveat in {**known, **found}.items() if caveat}


def plan_table(
    project: Project, table: Table, days: Sequence[DayKey], facts: Facts, request: Request
) -> list[Verdict]:
    """Judges one table's days against what is stored."""
    records = facts.records[table.name]
    if project.is_external(table):
        return [_observed(table, day, records.get(day)) for day in days]
    arrivals = facts.arrivals.get(table.name, {})
    files = FileComparison(table, arrivals, records, request, facts.now)
    failures = facts.failures.get(table.name, {})
    inputs = InputComparison(project, table, days, facts)
    verdicts = []
    for day in days:
        record = records.get(day)
        sources = files.compare(day) if table.source is None else inputs.compare(day, record)
        review = DayUnderReview(table, day, sources, record, failures.get(day), request, facts.now)
        verdicts.append(review.decide())
    return verdicts


def new_record(
    table: Table, verdict: Verdict, request: Request, version: str, now: datetime
) -> BuildRecord:
    """The record under which a day that is about to be built will be published."""
    restatements = verdict.record.restatements if verdict.record else ()
    if request.restatement and request.restates(table.name, verdict.day):
        restatements = (*restatements, request.restatement)
    last = verdict.record if verdict.day is None else None
    return BuildRecord(
        day=verdict.day,
        version=version,
        definition=table.fingerprint,
        built_at=now,
        complete=verdict.sources.complete,
        files=verdict.sources.loaded_files,
        inputs=verdict.sources.inputs,
        lacks=verdict.sources.lacks,
        restatements=restatements,
        earlier_builds=(*last.earlier_builds, last.changed_at)[-_BUILDS_REMEMBERED:]
        if last
        else (),
    )


def _foreseen_records(
    table: Table, verdicts: Sequence[Verdict], request: Request, now: datetime
) -> dict[DayKey, BuildRecord]:
    changes = {}
    for verdict in verdicts:
        if verdict.action is Action.BUILD:
            record = new_record(table, verdict, request, PLANNED_VERSION, now)
            spans = verdict.record.spans if verdict.record else {}
            changes[verdict.day] = replace(record, spans=spans)
        elif verdict.action is Action.AMEND and verdict.record:
            changes[verdict.day] = verdict.record
    return changes


def _observed(table: Table, day: DayKey, record: BuildRecord | None) -> Verdict:
    source = table.settings.external
    if record is None:
        missing = f"{source} does not have it yet"
        sources = Sources(False, missing=missing)
        return Verdict(day, DayState.WAITING, Action.NONE, missing, sources, None)
    state = DayState.CURRENT if record.complete else DayState.PROVISIONAL
    reason = f"another tool writes it, as {source}"
    return Verdict(day, state, Action.NONE, reason, Sources(record.complete), record)
