"""Looks at an export's folders and plans its days, and changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from tabflow_assets.assets.export.rules import ExportPlanner, ExportVerdict, ProvisionalInputs, Step
from tabflow_assets.core.errors import Outage
from tabflow_assets.core.export import Export
from tabflow_assets.core.manifest import ExportedDay, Manifest
from tabflow_assets.core.partitions import DayKey, describe_days
from tabflow_assets.core.records import Failure, Records
from tabflow_assets.core.request import Request
from tabflow_assets.core.status import Caveats
from tabflow_assets.operations.outcome import Notice, Outcome
from tabflow_assets.operations.session import Session
from tabflow_assets.planning.selection import Selection
from tabflow_assets.project.personal import PersonalValues
from tabflow_assets.storage.handoff import look_in_folder


@dataclass
class ExportPlan:
    outcome: Outcome
    """Its `reasons` are the days that have work."""
    verdicts: dict[DayKey, ExportVerdict] = field(default_factory=dict)
    folders: dict[DayKey, ExportedDay] = field(default_factory=dict)


def days_to_export(export: Export, selection: Selection, request: Request) -> list[DayKey]:
    """Not those that its table builds only because another table looks back to them."""
    days = selection.days.get(export.settings.table, ())
    return [day for day in days if request.names_day(export.name, day)]


def plan_export(
    session: Session,
    export: Export,
    days: Sequence[DayKey],
    request: Request,
    records: Records,
    failures: Mapping[DayKey, Failure],
    caveats: Caveats,
    planned: Mapping[str, Records] | None = None,
) -> ExportPlan:
    """A folder that cannot be listed holds up its own export, and nothing else.

    Where `records` are those of a plan, `planned` has that plan's records of all tables.
    """
    outcome = Outcome(export.name)
    try:
        plan = ExportPlan(outcome, folders=look_in_folder(session, export.folder, days))
    except Outage as outage:
        outcome.error = str(outage)
        return ExportPlan(outcome)
    provisional = _provisional_input(session, export)
    table = session.project.tables[export.settings.table]
    exposures = partial(PersonalValues.of(session, planned).exposures, table)
    all_folders = cache(partial(_all_folders, session, export))

    def delivered(day: DayKey) -> Manifest | None:
        found = plan.folders.get(day) or all_folders().get(day)
        return found.manifest if found else None

    planner = ExportPlanner(
        session.project,
        export,
        request,
        session.now(),
        exposures,
        delivered,
        provisional,
        caveats.get(table.name, {}),
    )
    held: dict[str, list[DayKey]] = {}
    for day, found in plan.folders.items():
        verdict = planner.decide(day, records.get(day), found, failures.get(day))
        if verdict.step is Step.HOLD:
            held.setdefault(verdict.reason, []).append(day)
        if verdict.step in (Step.WAIT, Step.HOLD):
            outcome.waiting[day] = verdict.reason
        elif verdict.step is not Step.NONE:
            plan.verdicts[day] = verdict
        if verdict.step in (Step.REFUSE, Step.REST):
            outcome.failed[day] = verdict.reason
        if verdict.step in (Step.SEND, Step.COMPARE, Step.TIDY, Step.REFUSE):
            outcome.reasons[day] = verdict.reason
    for reason, kept in held.items():
        subject = describe_days(kept) if any(kept) else "It"
        outcome.warnings.append(Notice(None, f"{subject} cannot leave: {reason}."))
    return plan


def _all_folders(session: Session, export: Export) -> dict[DayKey, ExportedDay]:
    days = session.project.tables[export.settings.table].day_keys(session.now())
    try:
        return look_in_folder(session, export.folder, days)
    except Outage:
        return {}


def _provisional_input(session: Session, export: Export) -> tuple[str, DayKey] | None:
    project = session.project
    table = project.tables[export.settings.table]
    if table.partition or export.settings.allow_provisional:
        return None
    records = session.warehouse.records(project.upstream_of(table.inputs))
    return next(ProvisionalInputs(project.tables, records, session.now()).of(table), None)
