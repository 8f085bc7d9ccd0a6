"""Fetches the days of lake tables from their sources, and lands them at `load.from`."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from tabflow_assets.assets.extraction.fetch import (
    ExtractionOutcome,
    ExtractionRun,
    open_source,
)
from tabflow_assets.assets.extraction.landing import ExtractionSurvey
from tabflow_assets.assets.extraction.rules import DayFacts, Need
from tabflow_assets.core.errors import Finding, TabflowError
from tabflow_assets.core.extract import extraction_name
from tabflow_assets.core.partitions import DayKey
from tabflow_assets.core.request import Request
from tabflow_assets.core.table import Table
from tabflow_assets.operations.reporter import Reporter
from tabflow_assets.operations.session import Session


class FetchPlan(NamedTuple):
    reasons: dict[DayKey, str]
    """The days to fetch, and why."""
    lapsed: set[DayKey]


def plan_extractions(
    session: Session, wanted: Mapping[str, Sequence[DayKey]], request: Request
) -> dict[str, FetchPlan]:
    """By lake table. No API or database is asked, and nothing is changed."""
    plans = {}
    for name, days in wanted.items():
        table = session.project.tables[name]
        days = [day for day in days if table.has_begun(day, session.now())]
        if not days:
            continue
        survey, now = ExtractionSurvey(session, table), session.now()
        try:
            facts = survey.facts(days)
            needs, lapsed = _needs(session, survey, facts, request, now)
        except TabflowError as error:
            # One day carries the failure, and the other tables go on.
            unseen = {days[-1]: Need(f"its files could not be listed: {error}")}
            needs = _not_held_back(session, survey, {days[-1]: DayFacts()}, unseen, request, now)
            lapsed = set()
        plans[name] = FetchPlan({day: need.reason for day, need in needs.items()}, lapsed)
    return plans


def extract_table(
    session: Session,
    table: Table,
    days: Sequence[DayKey],
    request: Request,
    run_id: str = "",
    reporter: Reporter | None = None,
) -> ExtractionOutcome:
    """Fetches those of the days that still need it. A failure is in the outcome, never raised."""
    survey, asked_at = ExtractionSurvey(session, table), session.now()
    days = [day for day in days if table.has_begun(day, asked_at)]
    run = ExtractionRun(session, survey, request, run_id)
    with survey.store.table_lock(table.name):
        try:
            facts = survey.facts(days)
        except TabflowError as error:
            run.fail(days, error)
            return run.outcome
        now = session.now()
        needs, lapsed = _needs(session, survey, facts, request, now)
        session.failures.clear(extraction_name(table.name), lapsed)
        for day, known in facts.items():
            # Another run may have fetched it while this one waited for the lock.
            if known.fetched_between(asked_at, now) and day in needs and needs[day].routine:
                del needs[day]
        if needs:
            run.fetch(needs, facts, reporter or Reporter())
    return run.outcome


def unfinished_days(session: Session, table: Table, days: Sequence[DayKey]) -> dict[DayKey, str]:
    """Days that must stay provisional, whatever the clock says, because a fetch is still owed."""
    if not (days and table.settings.extract and table.partition):
        return {}
    survey, now = ExtractionSurvey(session, table), session.now()
    reasons = {
        day: reason
        for day, known in survey.facts(days, ask_source=False).items()
        if (reason := survey.rules.unfinished(day, known, now))
        and not (day in survey.records and survey.records[day].complete)
    }
    if not (reasons and survey.rules.extract.files):
        return reasons
    # A listing can show, with no fetch, that nothing more has come.
    try:
        facts = survey.facts(list(reasons))
    except TabflowError:
        return reasons
    return {
        day: why
        for day, why in reasons.items()
        if survey.rules.need(day, facts[day], Request(), now)
    }


def missed_snapshots(session: Session, table: Table, days: Sequence[DayKey]) -> dict[DayKey, str]:
    """Past days that can never be fetched, each with what to do about it."""
    if not (days and table.settings.extract and table.settings.extract.snapshot):
        return {}
    survey, now = ExtractionSurvey(session, table), session.now()
    facts = survey.facts(days, ask_source=False)
    reasons = {day: survey.rules.missed_snapshot(day, known, now) for day, known in facts.items()}
    return {day: reason for day, reason in reasons.items() if reason}


def diagnose_extraction(session: Session, table: Table) -> Finding:
    """For `doctor`: tries the source with the table's latest day, and lands nothing."""
    survey, subject = ExtractionSurvey(session, table), f"The source of {table.name}"
    partition = table.partition
    days: list[DayKey] = [partition.start, *partition.begun(session.now())] if partition else [None]
    try:
        source = open_source(session, survey, survey.facts(days[-1:]))
        return Finding(subject, "ok", source.probe(days[-1]))
    except TabflowError as error:
        return Finding(subject, "error", f"{table.file('.yaml')}: {error}")
    except Exception as error:
        # A library's own words may quote a password.
        cause = f"an unexpected {type(error).__name__}. Check the settings under `extract`."
        return Finding(subject, "error", f"{table.file('.yaml')}: {cause}")


def _needs(
    session: Session,
    survey: ExtractionSurvey,
    facts: Mapping[DayKey, DayFacts],
    request: Request,
    now: datetime,
) -> tuple[dict[DayKey, Need], set[DayKey]]:
    """Also gives the failed days that need nothing: a file came, or a snapshot's day is over."""
    needs = {
        day: need
        for day, known in facts.items()
        if (need := survey.rules.need(day, known, request, now))
    }
    failed = session.failures.of(extraction_name(survey.table.name))
    lapsed = (failed.keys() & facts.keys()) - needs.keys()
    return _not_held_back(session, survey, facts, needs, request, now), lapsed


def _not_held_back(
    session: Session,
    survey: ExtractionSurvey,
    facts: Mapping[DayKey, DayFacts],
    needs: dict[DayKey, Need],
    request: Request,
    now: datetime,
) -> dict[DayKey, Need]:
    if not request.automatic:
        return needs
    failed = session.failures.of(extraction_name(survey.table.name))
    return {
        day: need
        for day, need in needs.items()
        if not survey.rules.is_held_back(day, need, facts[day], failed.get(day), now)
    }
