"""Warnings that are given once: about files, from watches, and of frozen days' inputs."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from tabflow_assets.assets.table.profiles import Profiles
from tabflow_assets.assets.table.staleness import Plan
from tabflow_assets.assets.table.watch import has_unwatched_days, watch_table
from tabflow_assets.core.partitions import DayKey, day_end
from tabflow_assets.core.records import BuildRecord, Records, digest_of
from tabflow_assets.core.status import Action, Verdict
from tabflow_assets.core.table import Table
from tabflow_assets.operations.notices import data_warnings
from tabflow_assets.operations.outcome import Notice, TableOutcome
from tabflow_assets.operations.session import Session
from tabflow_assets.state.notifications import Notices

WATCH_PREFIX = "watch_"
"""Of a watch's name among a table's checks."""

News = Mapping[str, tuple[DayKey, str]]


def tables_with_news(session: Session, plan: Plan) -> frozenset[str]:
    """Those that need a step for it, even with no day to build. It starts no query."""
    tables = (session.project.tables[name] for name, days in plan.verdicts.items() if days)
    return frozenset(
        table.name
        for table in tables
        if not session.project.is_external(table)
        and (
            _untold(session, table.name, _held_changes(table, plan.verdicts[table.name]))
            or _untold(session, table.name, _as_news(data_warnings(plan.verdicts[table.name])))
            or has_unwatched_days(session, table, plan.records[table.name])
        )
    )


def watch_external_tables(session: Session, plan: Plan) -> list[TableOutcome]:
    """Another tool writes them, so they have no step in which to be watched."""
    outcomes = []
    for table in map(session.project.tables.__getitem__, plan.verdicts):
        if session.project.is_external(table) and has_unwatched_days(
            session, table, plan.records[table.name]
        ):
            outcome = TableOutcome(table.name)
            with session.state.lock(f"watch:{table.name}"):
                tell_of_drift(session, table, outcome)
            outcomes.append(outcome)
    return outcomes


def tell_of_data(session: Session, name: str, warnings: Iterable[Notice]) -> None:
    """Keeps them for alerts and `status`. The run's own output has them already."""
    if news := _as_news(warnings):
        Notices(session.state).add(name, news, at=session.now())


def _as_news(warnings: Iterable[Notice]) -> News:
    return {f"data {day} {digest_of([message])}": (day, message) for day, message in warnings}


def tell_of_frozen_days(
    session: Session, table: Table, verdicts: Sequence[Verdict], outcome: TableOutcome
) -> None:
    _tell(session, _untold(session, table.name, _held_changes(table, verdicts)), outcome)


def tell_of_drift(session: Session, table: Table, outcome: TableOutcome) -> None:
    """Its caller holds the table's lock, and has published all that it will."""
    if not table.settings.watch.names:
        return
    records = session.warehouse.records([table])[table.name]
    findings, counts = watch_table(session, table, records)
    if not counts:
        return
    profiles = Profiles(session.state)
    news = {f.subject: (f.day, f.message) for f in reversed(findings)}
    told = _told_before(table, records, profiles.since(session.now()))
    old = {f.subject: news[f.subject] for f in findings if f.day in told}
    Notices(session.state).add(table.name, old, sent=True)
    fresh = _untold(session, table.name, dict(reversed(news.items())))
    _tell(session, fresh, outcome, at=session.now())
    profiles.put(table.name, counts)
    for watch in table.settings.watch.names:
        subjects = dict.fromkeys(f.subject for f in findings if f.watch == watch)
        found = [Notice(*fresh[subject]) for subject in subjects if subject in fresh]
        outcome.checks[WATCH_PREFIX + watch] = found


def _told_before(table: Table, records: Records, state_began: datetime) -> set[DayKey]:
    """Days that were complete before this state store began: a lost one has warned of them."""

    def settled(record: BuildRecord) -> datetime:
        if record.day is None or table.partition is None:
            return record.built_at
        return max(record.built_at, day_end(record.day, table.partition.zone))

    return {day for day, record in records.items() if settled(record) < state_began}


def _held_changes(table: Table, verdicts: Sequence[Verdict]) -> News:
    news = {}
    for verdict in verdicts:
        day, sources = verdict.day, verdict.sources
        if verdict.action is Action.HOLD and verdict.record and sources.change:
            seen = [verdict.record.version, *(file.digest for file in sources.files)]
            # Not inputs that are read whole, whose daily changes would repeat this for ever.
            seen += (read.digest for read in sources.inputs.values() if read.days)
            news[f"frozen {day} {digest_of(sorted(set(seen)))}"] = (
                day,
                f"It is frozen, so it keeps its figures although {sources.change}. To take that "
                f"in, run `tabflow restate {table.name} --from {day} --to {day} --reason TEXT`.",
            )
    return news


def _untold(session: Session, name: str, news: News) -> News:
    told = Notices(session.state).subjects(name) if news else set()
    return {subject: notice for subject, notice in news.items() if subject not in told}


def _tell(session: Session, news: News, outcome: TableOutcome, at: datetime | None = None) -> None:
    if news:
        Notices(session.state).add(outcome.name, news, at=at)
        outcome.warnings += [Notice(*notice) for notice in news.values()]
